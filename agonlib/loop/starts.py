"""All that comes before the model loads. With `--init RUN`, a new run starts from another run's players."""

from dataclasses import replace
from string import ascii_lowercase
from typing import Any, NamedTuple

import agon
from agon import Arm, Game
from agonlib import dependencies, plugins
from agonlib.errors import UserError
from agonlib.loop import mirrors
from agonlib.measure import lineage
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
    trained_on: set[str]  # the training problems of this run, and of those that it starts from


def prepare(run: Run, settings: Settings, resume: bool, arm: Arm | None = None, task: Task | None = None) -> Start:
    """An `arm` or a `task` replaces the one that `settings` names."""
    team().on_first(lambda: resuming.check_folder(run, settings, resume))
    files: dict[str, Any] = plugins.digests(settings)  # as they are about to be run
    arm = arm or user_arms.find(settings.arm)
    check(run, settings, arm)
    settings, task = as_begun(run, settings, task or tasks.task_of(settings))
    for name, file in files.items():
        path = plugins.existing(getattr(settings, name))
        file["reads"] = dependencies.reads(path)
        if name == "arm":
            file["code"] = dependencies.code_of(path, file["name"] or "arm")
    task, known = held_out(run, settings, screening.prepare(task, settings, training=True))
    agon.without_players(arm, task, settings).check(task, settings)
    if team().first and (paid := arm.under(settings).format_reward) != arm.format_reward:
        lineage.note(f"A well-formed response earns {paid:g} (--format-reward), in place of {arm.format_reward:g}.")
    return Start(arm, tasks.withholding(task, settings), settings, resume, files, known)


def held_out(run: Run | None, settings: Settings, task: Task) -> tuple[Task, set[str]]:
    """The task without held-out problems that its players train on, or have trained on, and the list of those."""
    if run and run.has("trained_on.json"):
        known = lineage.trained_on(run)
    else:
        known = lineage.listed(task) | (lineage.trained_on(Run(settings.init)) if settings.init else set())
    # A curve must keep its problems, and format 3 left none out.
    older = run and run.has("config.json") and run.config["format_version"] < 4
    return lineage.unseen(task, known, ("test",) if older else ("validation", "test")), known


def check(run: Run | None, settings: Settings, arm: Arm) -> None:
    """Refuse a --log or an --init that cannot work."""
    if settings.log:
        mirrors.check(settings)
    if settings.step is not None and not settings.init:
        raise UserError("--step names a snapshot of the run in --init: give both. The number of steps is --steps.")
    if settings.init and not (run and run.has(CHECKPOINT)):
        _check_source(settings, arm)


def source(folder: str) -> Run:
    if not (Run(folder).has("config.json") and checkpoints.has_weights(Run(folder))):
        raise UserError(f"{folder} holds no run with weights: give --init a run's folder, or one run of a study.")
    return Run(folder)


def as_begun(run: Run | None, settings: Settings, task: Task) -> tuple[Settings, Task]:
    """Players that were trained before keep their prompts and rounding, and go on with the next problems."""
    if run and run.has("config.json"):
        earlier, drawn = run, 0
    elif settings.init:
        earlier = source(settings.init)
        drawn = int(checkpoints.at(earlier, settings.step)["step"]) * earlier.settings.problems
        task = earlier.with_its_turns(task) if settings.judge else task
    else:
        return settings, task.asking()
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
    checkpoints.at(run, settings.step)


def inherit(game: Game) -> None:
    """Give the players the weights of the earlier run. A player that it lacks is a twin of A, with its usual noise."""
    run = source(game.settings.init or "")
    tensors = checkpoints.at(run, game.settings.step)
    if team().first:
        lineage.note(f"Starting from step {int(tensors['step'])} of {run.settings.steps} of {run.path}.")
    for name, fresh in checkpoints.weights(game.players[1:]).items():
        if name not in tensors and (twin := f"a{name[1:]}") in tensors:
            tensors[name] = tensors[twin] + fresh.detach().cpu() if name.endswith(".up") else tensors[twin]
    checkpoints.set_weights(game.players, tensors)
