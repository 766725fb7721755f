"""A copy of the course in which every lesson runs at a fraction of its cost. The lessons hold nothing for the tests."""

import shutil

import nbformat
from conftest import ROOT

from notebooks import refresh

TINY = "steps=1, problems=1, max_tokens=4, eval_problems=2"
# For each lesson's number: (this in a code cell, becomes this).
SMALLER = {
    0: [("steps=80, eval_every=10", "steps=4, problems=2, eval_problems=8, eval_every=2"), ("test[:60]", "test[:2]")],
    1: [("size=40", "size=3")],
    2: [("validation[:100]", "validation[:2]"), ("size=60", "size=2")],
    3: [('dtype="float32"', 'dtype="float32", max_tokens=4'), ("size=24", "size=1"), ("range(12)", "range(1)")],
    4: [("steps=120", TINY), ("% 10 == 0", "% 1 == 0"), ("validation[::2]", "validation[:3]")],
    5: [("100, 4000", "100, 100")],
    6: [
        ("largest=12", "largest=6"),
        ("steps=14, eval_problems=60", TINY),
        ("size=16", "size=2"),
        ("steps=14", TINY),
        ("torch.cuda.is_available()", "False"),
        ('preset("smol"', 'preset("pocket"'),  # so that nothing is downloaded
        ("steps=2, problems=1, group=4, max_tokens=48, eval_problems=2", f"{TINY}, escalation=0"),
    ],
    7: [("steps=20", "steps=1, problems=1, group=2, max_tokens=8"), ("[:150]", "[:4]"), ("size=8", "size=1")],
    8: [("task.splits.validation", "task.splits.validation[:12]")],
    9: [],
    10: [
        ("eval_problems=200", "problems=1, group=2, eval_problems=2"),
        ("steps=160", "steps=4"),
        ("AGON, steps=40", "AGON, steps=1"),
        ("mine, steps=40", "mine, steps=1"),
        ("validation[:200]", "validation[:4]"),
    ],
}


def course(home):
    """Makes the copy, with no saved outputs, and returns its lessons. Its runs stay in `home`."""
    shutil.copytree(ROOT / "notebooks", home / "notebooks", ignore=shutil.ignore_patterns(".*", "__pycache__", "runs"))
    for name in "agon.py", "train.py", "eval.py":
        shutil.copy(ROOT / name, home)
    for name in "agonlib", "data":
        (home / name).symlink_to(ROOT / name, target_is_directory=True)
    lessons = refresh.in_order(home / "notebooks")
    for path in lessons:
        notebook = nbformat.read(path, 4)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for full, small in SMALLER[refresh.number(path)]:
            (cell,) = (cell for cell in cells if full in cell.source)
            cell.source = cell.source.replace(full, small)
        for cell in cells:
            cell.outputs, cell.execution_count = [], None
        nbformat.write(notebook, path)
    return lessons
