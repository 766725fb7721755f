"""The lessons run, and are saved as a reader should find them."""

import re

import nbformat
import pytest
import reduced
from conftest import ENV, ROOT, python

from notebooks import refresh

LESSONS = refresh.in_order(ROOT / "notebooks")
# One process runs them all, each in a namespace of its own: a kernel apiece would import torch each time.
RUN = """
import sys, nbformat, pathlib
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for path in sys.argv[1:]:
    shell.reset()
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code":
            shell.run_cell(cell.source).raise_error()
    print("finished", pathlib.Path(path).name)
"""


def test_the_lessons_come_in_the_order_of_their_numbers_and_of_the_readme():
    assert [refresh.number(path) for path in LESSONS] == list(range(11))
    listed = re.findall(r"\]\((\d\w+\.ipynb)\)", (ROOT / "notebooks" / "README.md").read_text("utf-8"))
    assert listed == [path.name for path in LESSONS]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_committed_executed_small_and_plain(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not any(output.output_type == "error" for output in outputs) and path.stat().st_size < 1.5e6
    assert not re.search(r"site-packages|/home/|/tmp/\w|/root/|jupyter\.widget", text := path.read_text("utf-8"))
    assert f"{ROOT}/" not in text
    first = next(cell for cell in cells if not cell.metadata.get("jupyter", {}).get("source_hidden"))
    assert any("image/png" in output.get("data", {}) for output in first.outputs), "a picture comes first"


@pytest.mark.parametrize("path", refresh.numbered(), ids=lambda path: path.stem)
def test_every_link_leads_to_a_file_that_jupyterlab_can_open(path):
    prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    targets = [(path.parent / to).resolve() for to in re.findall(r"\]\(([\w./-]+)[#)]", prose)]
    assert targets and not [to for to in targets if not (to.is_file() and to.is_relative_to(ROOT))]


def test_every_lesson_runs_at_reduced_size(tmp_path, monkeypatch):
    monkeypatch.setitem(ENV, "IPYTHONDIR", str(tmp_path))
    result = python("-c", RUN, *reduced.course(tmp_path), cwd=tmp_path / "notebooks")
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    assert re.findall(r"finished (\S+ipynb)", result.stdout) == [path.name for path in LESSONS]
