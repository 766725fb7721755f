"""Submissions for the tests: the real sheets, filled in as a student would."""

import csv
import inspect
import json

from conftest import ROOT

from notebooks.homework import grade
from notebooks.homework.marking import silent_bugs


def cell(kind, source):
    return {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}


def sheet(number, solved=False, before=(), after=(), prose=None, answers=None):
    """`before` and `after` are more code cells. `prose` maps the start of a text cell to what is typed after it.

    `answers` maps a function's name to the source that stands in place of its solution.
    """
    homework = grade.HOMEWORK[number]
    prose = {"**Your name": " A Student"} | (prose or {})
    notebook = json.loads((ROOT / "notebooks" / "homework" / homework.SHEET).read_bytes())
    for one in notebook["cells"]:
        source = "".join(one["source"])
        for name in homework.MISTAKES if solved else ():
            if source.startswith(f"def {name}("):
                answer = (answers or {}).get(name) or solution(homework, name)
                source = "\n\n".join([answer, *source.split("\n\n\n")[1:]])
        one["source"] = source + "".join(text for start, text in prose.items() if source.startswith(start))
    notebook["cells"] = [*(cell("code", x) for x in before), *notebook["cells"], *(cell("code", x) for x in after)]
    return notebook


def solution(homework, name):
    if name == "causes":
        return f"def causes():\n    return {silent_bugs.causes()}"
    return "import itertools\nArray = np.ndarray\n" + inspect.getsource(getattr(homework, name))


def edited(source, right, wrong):
    """A solution with one slip in it."""
    assert right in source, right
    return source.replace(right, wrong)


def hand_in(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def graded(home, files, *flags):
    grade.main([str(hand_in(home / "in", files)), "--out", str(home / "grades.csv"), *flags])
    with (home / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}
