"""Put the set-up cell at the top of the lessons and the homework, and with --run execute them for committing.

python notebooks/refresh.py [--run] [NOTEBOOK...]
"""

import time
from itertools import takewhile
from pathlib import Path
from typing import Any

import nbformat
import tyro
from nbclient import NotebookClient

HERE = Path(__file__).resolve().parent
WIDGET = "application/vnd.jupyter.widget-view+json"


def number(path: Path) -> int:
    return int("".join(takewhile(str.isdecimal, path.name)))


def in_order(folder: Path) -> list[Path]:
    """By number, since by name 10 would come before 1."""
    return sorted(folder.glob("[0-9]*.ipynb"), key=lambda path: (number(path), path.name))


def numbered(home: Path = HERE) -> list[Path]:
    """The lessons, and then the homework."""
    return in_order(home) + in_order(home / "homework")


def set_up(notebook: Any) -> None:
    """The first code cell is setup_cell.py, so that the repository's address is written in one place."""
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    first.source = (HERE / "setup_cell.py").read_text(encoding="utf-8").strip()
    first.metadata["jupyter"] = {"source_hidden": True}  # JupyterLab folds it to one line


def execute(notebook: Any, folder: Path) -> None:
    """GitHub shows no widgets. Sliders leave their still picture, and progress bars are dropped."""
    NotebookClient(notebook, resources={"metadata": {"path": folder}}, record_timing=False).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for output in cell.outputs:
                if "image/png" in output.get("data", ()):
                    output.data.pop(WIDGET, None)
            cell.outputs = [x for x in cell.outputs if WIDGET not in x.get("data", ()) and x.get("name") != "stderr"]


def main(notebooks: tyro.conf.Positional[tuple[Path, ...]] = (), run: bool = False) -> None:
    """Left out, the notebooks are all the lessons and all the homework."""
    for path in notebooks or numbered():
        notebook, began = nbformat.read(path, 4), time.monotonic()
        set_up(notebook)
        if run:
            execute(notebook, path.parent)
        nbformat.write(notebook, path)
        print(path.name, f"ran in {time.monotonic() - began:.0f} s" if run else "has the set-up cell")


if __name__ == "__main__":
    tyro.cli(main)
