"""`--init RUN`: a new run starts from another run's players, with new optimisers and a new schedule."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from agon import Arm, Game
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.problems import tasks
from agonlib.settings import Settings, flag, preset
from agonlib.store import checkpoints, restoring, resuming, rules
from agonlib.store.runs import CHECKPOINT, Run, listed
from agonlib.task import Task


def source(folder: str) -> Run:
    if not (Run(folder).has("config.json") and Run(folder).has(CHECKPOINT)):
        raise UserError(f"{folder} holds no run with weights: give --init a run's folder, or one run of a study.")
    return Run(folder)


def defaults(typed: Settings, given: set[str]) -> Settings:
    """The earlier run's preset, and what its user chose beyond it."""
    run = source(typed.init or "")
    saved, data = run.settings, typed.data if "data" in given else resuming.local_file(run, "data")
    usual = asdict(preset(saved.preset, data=saved.data))
    chosen = {name: value for name, value in asdict(saved).items() if value != usual[name]}
    chosen |= {"model": saved.model, "rank": saved.rank, "data": data}
    if "arm" not in given:
        chosen["arm"] = resuming.local_file(run, "arm")
    settings = replace(preset(typed.preset if "preset" in given else saved.preset, data=data), **chosen)
    return carried_over(run, settings, given) if "data" in given else settings


def carried_over(run: Run, settings: Settings, given: set[str]) -> Settings:
    """A run's --grader and --instruction hold for other data of the same kind. Either way, the user is told."""
    unset: dict[str, Any] = {"grader": "auto", "instruction": None}
    unset = {name: x for name, x in unset.items() if name not in given and getattr(run.settings, name) != x}
    if not unset:
        return settings

    def kind(own: Settings) -> str:
        return tasks.task_of(replace(own, grader="auto", unsafe_code=True)).kind  # nothing is graded

    before = run.config["task"]
    if run.settings.grader != "auto" and tasks.is_path(run.settings.data) and not plugins.file_of(run.settings.data):
        before = kind(run.settings)
    now, flags = kind(settings), " and ".join(f"{flag(name)} {getattr(run.settings, name)!r}" for name in unset)
    if now == before:
        print(f"note: Keeping the run's {flags}. Give a flag again to replace it.", file=sys.stderr)
        return settings
    print(f"note: Dropping the run's {flags}, since this data is {now} and its own was {before}.", file=sys.stderr)
    return replace(settings, **unset)


def as_begun(run: Run | None, settings: Settings, task: Task) -> tuple[Settings, Task]:
    """Players that were trained before keep their prompts and rounding, and go on with the next problems."""
    if run and run.has("config.json"):
        earlier, drawn = run, 0
    elif settings.init:
        earlier = source(settings.init)
        drawn = int(restoring.read(earlier.path / CHECKPOINT)["step"]) * earlier.settings.problems
    else:
        return settings, task
    saved = earlier.settings
    settings = replace(settings, round_attention=saved.round_attention, problems_before=saved.problems_before + drawn)
    return settings, earlier.prompted(task)


def _bases(settings: Settings, players: int) -> dict[str, str]:
    rivals = dict.fromkeys(ascii_lowercase[1:players], settings.model_b or settings.model)
    return {"a": settings.model} | rivals


def check(settings: Settings, arm: Arm) -> None:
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
        if taught_a_format or hasattr(arm.game, "warm_up"):
            raise UserError(f"{run.path} and this arm differ in their warm-up, so in their format: leave out --init.")
    resuming.verify(run)


def inherit(game: Game) -> None:
    """Give the players the weights of the earlier run. A player that it lacks is a twin of A, with its usual noise."""
    tensors = restoring.read(source(game.settings.init or "").path / CHECKPOINT)
    for name, fresh in checkpoints.weights(game.players[1:]).items():
        if name not in tensors and (twin := f"a{name[1:]}") in tensors:
            tensors[name] = tensors[twin] + fresh.detach().cpu() if name.endswith(".up") else tensors[twin]
    restoring.set_weights(game.players, tensors)


def trained_on(run: Run) -> set[str]:
    """The training problems of this run, and of those that it started from."""
    if run.has("trained_on.json"):
        return set(run.read("trained_on.json"))
    from agonlib.measure import saved  # formats 1 and 2 kept no list, so their data is read again

    earlier: set[str] = set()
    try:
        if (init := run.settings.init) and Path(init) != run.path.resolve():
            earlier = trained_on(Run(init))
        task = saved.prepared_task(run, unsafe_code=True)  # nothing is graded
    except UserError as error:
        print(f"warning: The training problems of {run.path} cannot be left out of a test. {error}", file=sys.stderr)
        return earlier
    return earlier | listed(task, task.splits.train)
