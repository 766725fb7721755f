"""What a user's Python file rests on, so that a run can tell whether its rewards are still the same."""

import ast
import copy
import hashlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

OURS = ["agon", "agonlib", "train", "eval"]
READERS = ("agonlib.problems.kinds", "agonlib.pictures")  # what these open counts through the problems' digest
_opened: dict[Path, set[str]] = {}  # by Python file, what it read when it was last run
_running: list[Path] = []


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hear(event: str, details: tuple[Any, ...]) -> None:
    if event == "open" and _running and isinstance(details[0], str | Path):
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        if not details[2] & (os.O_WRONLY | os.O_RDWR) and not any(name in READERS for name in callers):
            _opened[_running[-1]].add(os.path.abspath(details[0]))


@cache
def _listen() -> None:
    sys.addaudithook(_hear)  # it cannot be taken out again


@contextmanager
def watching(path: Path) -> Iterator[None]:
    """Note the files that are opened for reading while this Python file runs."""
    _listen()
    _opened[path.resolve()] = set()
    _running.append(path.resolve())
    try:
        yield
    finally:
        _running.pop()


def _homes(path: Path) -> list[Path]:
    return [path.resolve().parent, Path.cwd()]


def reads(path: Path) -> dict[str, str]:
    """The digests of the modules that it imports and the files that it opened, in its folder or the working folder."""
    finder = ModuleFinder(list(map(str, _homes(path))), excludes=OURS)
    finder.run_script(str(path))
    files = {vars(module)["__file__"] for name, module in finder.modules.items() if name != "__main__"}
    files |= {file for file in _opened.get(path.resolve(), ()) if not file.endswith((".py", ".pyc"))}
    found = {}
    for file in sorted(Path(file).resolve() for file in files if file and Path(file).is_file()):
        installed = any(map(file.is_relative_to, (Path(sys.prefix) / "lib", Path(__file__).parent)))
        home = next((home for home in _homes(path) if file.is_relative_to(home)), None)
        if home and not installed and not any(part[0] == "." for part in file.relative_to(home).parts):
            found[file.relative_to(home).as_posix()] = sha256(file)
    return found


def changed(path: Path, saved: dict[str, str]) -> list[str]:
    """Those of its `reads` that are now different or gone."""
    now = {name: next((home / name for home in _homes(path) if (home / name).is_file()), None) for name in saved}
    return [name for name, file in now.items() if not file or sha256(file) != saved[name]]


def _statements(source: bytes) -> Iterator[tuple[str | None, ast.AST]]:
    """Each with the name that it defines, or None if it may do more than that."""
    for node in ast.parse(source).body:
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    name = (alias.asname or alias.name).partition(".")[0]
                    alone = copy.copy(node)
                    alone.names = [alias]
                    yield None if name == "*" else name, alone
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                yield name, node
            case ast.Expr(value=ast.Constant()):
                pass
            case _:
                yield None, node


def code_of(path: Path, name: str) -> str:
    """A digest of the statements that one name of a file needs. Other definitions may come and go."""
    statements, needed = list(_statements(path.read_bytes())), {None, name}
    while True:
        kept = [node for defined, node in statements if defined in needed]
        used = {part.id for node in kept for part in ast.walk(node) if isinstance(part, ast.Name)}
        if used <= needed:
            return hashlib.sha256("\n".join(map(ast.unparse, kept)).encode()).hexdigest()
        needed |= used
