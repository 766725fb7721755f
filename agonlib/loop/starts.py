"""All that comes before the model loads. With `--init RUN`, a new run starts from another run's players."""

from dataclasses import replace
from string import ascii_lowercase
from typing import Any, NamedTuple

import agon
from agon import Arm, Game
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.loop import mirrors
from agonlib.problems import screening, tasks, user_arms
from agonlib.settings import Settings
from agonlib.store import checkpoints, resuming, rules
from agonlib.store.runs import CHECKPOINT, Run
from agonlib.task import Task
from agonlib.team import team


class Start(NamedTuple):
    arm: Arm
    task: Task
    settings: Settings
    resume: bool
    files: dict[str, Any]  # what identifies the user's own Python files


def prepare(run: Run, settings: Settings, resume: bool, arm: Arm | None = None, task: Task | None = None) -> Start:
    """An `arm` or a `task` replaces the one that `settings` names."""
    team().on_first(lambda: resuming.check_folder(run, settings, resume))
    files = plugins.digests(settings)  # as they are about to be run
    arm = arm or user_arms.find(settings.arm)
    check(run, settings, arm)
    settings, task = as_begun(run, settings, task or tasks.task_of(settings))
    task = screening.prepare(task, settings, training=True)
    agon.without_players(arm, task, settings).check(task, settings)
    return Start(arm, tasks.withholding(task, settings), settings, resume, files)


def check(run: Run | None, settings: Settings, arm: Arm) -> None:
    """Refuse a --log or an --init that cannot work."""
    if settings.log:
        mirrors.check(settings)
    if settings.init and not (run and run.has(CHECKPOINT)):
        _check_source(settings, arm)


def source(folder: str) -> Run:
    if not (Run(folder).has("config.json") and Run(folder).has(CHECKPOINT)):
        raise UserError(f"{folder} holds no run with weights: give --init a run's folder, or one run of a study.")
    return Run(folder)


def as_begun(run: Run | None, settings: Settings, task: Task) -> tuple[Settings, Task]:
    """Players that were trained before keep their prompts and rounding, and go on with the next problems."""
    if run and run.has("config.json"):
        earlier, drawn = run, 0
    elif settings.init:
        earlier = source(settings.init)
        drawn = int(checkpoints.read(earlier.path / CHECKPOINT)["step"]) * earlier.settings.problems
    else:
        return settings, task
    saved = earlier.settings
    settings = replace(settings, round_attention=saved.round_attention, problems_before=saved.problems_before + drawn)
    return settings, earlier.prompted(task)


def _bases(settings: Settings, players: int) -> dict[str, str]:
    rivals = dict.fromkeys(ascii_lowercase[1:players], settings.model_b or settings.model)
    return {"a": settings.model} | rivals


def _check_source(settings: Settings, arm: Arm) -> None:
    """Do that run's players fit this one? Another model of the same shape would take their weights without a word."""
    run = source(settings.init or "")
    saved, theirs = run.settings, _bases(run.settings, run.config["arm"]["players"])
    for name, base in _bases(settings, arm.players).items():
        if base != (trained := theirs.get(name, saved.model)) or settings.rank != saved.rank:
            raise UserError(
                f"{run.path} gives player {name.upper()} an adapter of rank {saved.rank} for {trained}: "
                "leave out --model, --model-b and --rank."
            )
    new, old = rules.of(arm), run.config["arm"]
    if new["game"] != old["game"]:
        if "brief" in new["overrides"]:
            raise UserError(f"The players of {run.path} cannot read the channel {new['game']}: leave out --init.")
        taught_a_format = run.has("warm_up.json") and "brief" not in old["overrides"]
        if taught_a_format or "warm_up" in new["overrides"]:
            raise UserError(f"{run.path} and this arm differ in their warm-up, so in their format: leave out --init.")
    resuming.verify(run)


def inherit(game: Game) -> None:
    """Give the players the weights of the earlier run. A player that it lacks is a twin of A, with its usual noise."""
    tensors = checkpoints.read(source(game.settings.init or "").path / CHECKPOINT)
    for name, fresh in checkpoints.weights(game.players[1:]).items():
        if name not in tensors and (twin := f"a{name[1:]}") in tensors:
            tensors[name] = tensors[twin] + fresh.detach().cpu() if name.endswith(".up") else tensors[twin]
    checkpoints.set_weights(game.players, tensors)
