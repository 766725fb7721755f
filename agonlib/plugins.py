"""Find things by name: our arms and arenas in their folders, a player by --decoder, and a user's `file.py:name`."""

import pkgutil
import re
from collections import UserDict
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from agonlib.dependencies import sha256
from agonlib.errors import UserError
from agonlib.settings import Settings

T = TypeVar("T")
FILES = ("arm", "data", "judge")  # the settings that may name a Python file


def discover(package: str) -> dict[str, str]:
    """The modules of a folder, none of them imported, by the name that a flag takes: zero_sum.py is zero-sum."""
    found = pkgutil.iter_modules([str(Path(__file__).parent.joinpath(*package.split(".")))])
    return {x.name.replace("_", "-"): f"agonlib.{package}.{x.name}" for x in found if not x.name.startswith("_")}


class Arms(UserDict[str, T]):
    """The given rows, and one for each file in agonlib/arms. A file is imported when its row is first asked for."""

    def __init__(self, rows: dict[str, T]) -> None:
        files: dict[str, Any] = discover("arms")
        super().__init__(rows | {name: module for name, module in files.items() if name not in rows})

    def __getitem__(self, name: str) -> T:
        rows: dict[str, Any] = self.data
        if isinstance(rows[name], str):
            rows[name] = replace(rows["agon"], **import_module(rows[name]).CHANGES)
        return rows[name]


def player_class(decoder: str) -> Any:
    if decoder == "stock":
        return import_module("agonlib.player").Player
    return import_module("agonlib.engine.player").FastPlayer


def file_of(spec: str) -> Path | None:
    """The file in `mine.py` or `mine.py:name`, and None for anything else."""
    match = re.fullmatch(r"(.+\.py)(:\w+)?", spec, re.IGNORECASE)
    return Path(match[1]) if match else None


def name_in(spec: str) -> str:
    return "" if spec.lower().endswith(".py") else spec.rpartition(":")[2]


def full_path(spec: str) -> str:
    """`mine.py:name` as it is found from any working folder. Anything else stays as it is."""
    path = file_of(spec)
    return f"{path.resolve()}:{name_in(spec)}".removesuffix(":") if path else spec


def label(arm: str) -> str:
    """An arm's name in folders and tables: `mine.py:harsh` is harsh, and `mine.py` is mine."""
    path = file_of(arm)
    return re.sub(r"[^\w-]+", "-", name_in(arm) or path.stem) if path else arm


def existing(spec: str) -> Path:
    path = file_of(spec)
    if not (path and path.is_file()):
        raise UserError(f"There is no file {path}: check the path, or put the file back.")
    return path


def digests(settings: Settings, *flags: str) -> dict[str, dict[str, str]]:
    """What identifies the user's Python files in all settings, or in the given ones. None of them is run."""
    specs = {flag: getattr(settings, flag) or "" for flag in flags or FILES}
    return {
        flag: {"name": name_in(spec), "sha256": sha256(existing(spec))} for flag, spec in specs.items() if file_of(spec)
    }
