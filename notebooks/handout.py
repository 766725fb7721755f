"""Build the students' copy of the project: every file that git tracks, less the answers.

python notebooks/handout.py FOLDER
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nbformat
import tyro

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from agonlib.errors import UserError, command, parse_flags
from notebooks import refresh, setup_cell

ROOT = Path(__file__).resolve().parents[1]
LEFT_OUT = [
    "notebooks/TEACHING.md",
    "notebooks/handout.py",
    "notebooks/homework/grade.py",
    "notebooks/homework/marking",
    "notebooks/solutions",
    "tests/course",
]
USES_ANSWERS = re.compile(rb"^\s*(?:from|import) notebooks\b(?:.*|[^\n(]*\([^)]*)\b(?:solutions|marking)\b", re.M)
LINK = re.compile(r"!?\[([^\[\]]*)\]\(([^()\s#]*)[^()\s]*\)")


@dataclass(frozen=True)
class Flags:
    """Build the students' copy of the project, with no solutions and no history."""

    folder: tyro.conf.Positional[Path]
    """New or empty."""


def tracked(root: Path) -> list[Path]:
    """Only these, so that a stray folder of submissions or a file of grades is never published."""
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=root, capture_output=True)
    names = [Path(os.fsdecode(name)) for name in listed.stdout.split(b"\0") if name]
    if not names:
        raise UserError(f"Git tracks no file in {root}. Work in a clone, or run `git init` and `git add .` there.")
    return [name for name in names if (root / name).is_file()]


def holds_answers(root: Path, name: Path) -> bool:
    """A link could lead to the answers, and a test that imports them could not run without them."""
    path = root / name
    listed = any(path.resolve().is_relative_to((root / part).resolve()) for part in LEFT_OUT)
    return listed or (name.suffix == ".py" and bool(USES_ANSWERS.search(path.read_bytes())))


def unlink(text: str, page: Path, root: Path, folder: Path) -> str:
    """A link to something that was left out keeps only its words."""

    def mend(link: re.Match[str]) -> str:
        gone = os.path.exists(root / page.parent / link[2]) and not os.path.exists(folder / page.parent / link[2])
        return link[1] if gone else link[0]

    return LINK.sub(mend, text)


def build(root: Path, folder: Path) -> int:
    """Returns how many files it wrote."""
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Give a new one.")
    kept = [name for name in tracked(root) if not holds_answers(root, name)]
    for name in kept:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, folder / name)
    for name in kept:
        path = folder / name
        if name.suffix == ".md":
            text = path.read_text(encoding="utf-8")
            path.write_text(unlink(text, name, root, folder), encoding="utf-8", newline="\n")
    for path in refresh.numbered(folder / "notebooks"):
        notebook = nbformat.read(path, 4)
        refresh.set_up(notebook)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = unlink(cell.source, path.relative_to(folder), root, folder)
        nbformat.write(notebook, path)
    return len(kept)


def main(argv: Sequence[str] | None = None) -> None:
    with command():
        flags, _ = parse_flags(Flags(tyro.MISSING), argv)
        try:
            count = build(ROOT, flags.folder)
        except (OSError, ValueError, KeyboardInterrupt) as error:  # the advice that `command` gives is for training
            raise UserError(f"The copy is not complete: {str(error) or 'interrupted'}. Delete it.") from error
        print(f"Wrote {count} files to {flags.folder}, with no solutions and no history.")
        if setup_cell.ADDRESS:
            print(f"Colab will fetch the course from {setup_cell.ADDRESS}, so push this copy there.")
        else:
            print("ADDRESS in notebooks/setup_cell.py is empty, so Colab will ask each student for it.")


if __name__ == "__main__":
    main()
