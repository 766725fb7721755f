"""An arm or a task is one file: ours are found in their folder, and a user's is named as `file.py:name`."""

import pkgutil
import re
import runpy
import traceback
from pathlib import Path
from typing import TypeVar

from agonlib.errors import UserError

T = TypeVar("T")


def discover(package: str, path: list[str]) -> dict[str, str]:
    """The modules of a package, none of them imported, by the name that a flag takes: zero_sum.py is zero-sum."""
    return {found.name.replace("_", "-"): f"{package}.{found.name}" for found in pkgutil.iter_modules(path)}


def file_of(spec: str) -> Path | None:
    """The file in `mine.py` or `mine.py:name`, and None for anything else."""
    match = re.fullmatch(r"(.+\.py)(:\w+)?", spec, re.IGNORECASE)
    return Path(match[1]) if match else None


def load(spec: str, default: str, kind: type[T]) -> T:
    """Run the user's file, and take the named object from it."""
    path = file_of(spec)
    if not (path and path.is_file()):
        raise UserError(f"There is no file {path}: check the path.")
    name = spec.rpartition(":")[2] if not spec.lower().endswith(".py") else default
    try:
        defined = runpy.run_path(str(path), run_name=f"agon_file_{path.stem}")
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise UserError(f"{path} failed{where} ({type(error).__name__}: {error}): mend it.") from error
    if not isinstance(defined.get(name), kind):
        found = ", ".join(key for key, value in defined.items() if isinstance(value, kind))
        cure = f"write {path}:NAME, with one of {found}" if found else f"add `{name} = {kind.__name__}(...)` to it"
        raise UserError(f"{path} has no {kind.__name__} named {name!r}: {cure}.")
    return defined[name]
