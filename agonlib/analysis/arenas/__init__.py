"""Pictures of an arena's runs, in a file of its name with `figures`, `can_draw`, `duel` and `animation`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from agonlib.analysis.results import Study
from agonlib.errors import UserError
from agonlib.plugins import discover
from agonlib.store.runs import Run, write_atomically


def of(study: Study) -> ModuleType | None:
    run, _ = study.first(study.focus)
    module = discover("analysis.arenas").get(run.settings.data)
    return import_module(module) if module and run.config["task"] == run.settings.data else None


def animate(found: list[Run], outcomes: Callable[[Run], dict[str, Any]], path: Path) -> None:
    if path.suffix.lower() != ".gif" or path.exists():
        raise UserError(f"--animate writes a new .gif file, and {path} is not one: choose another name.")
    study = Study(found, list(map(outcomes, found)))
    if not (arena := of(study)):
        cure = "train one with --preset maze or --preset relay"
        raise UserError(f"{found[0].path} is not a run in the maze or the relay, so it has no map to show: {cure}.")
    write_atomically(path, arena.animation(study, study.focus))
