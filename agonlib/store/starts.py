"""`--init RUN`: a new run starts from another run's players, with new optimisers and a new schedule."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from agonlib.engine.player import Player
from agonlib.engine.seams import Coach
from agonlib.errors import UserError
from agonlib.settings import Settings, preset
from agonlib.store import checkpoints, rules
from agonlib.store.runs import Run
from agonlib.task import Task


def _source(folder: str) -> Run:
    if not (Run(folder).has("config.json") and Run(folder).has(checkpoints.CHECKPOINT)):
        raise UserError(f"{folder} holds no run with weights: give --init a run's folder, or one run of a study.")
    return Run(folder)


def defaults(typed: Settings, given: set[str]) -> Settings:
    """The earlier run's preset, and what its user chose beyond it. Its grader and instruction belong to its data."""
    saved = _source(typed.init or "").settings
    data = typed.data if "data" in given else saved.data
    usual = asdict(preset(saved.preset, data=saved.data))
    chosen = {name: value for name, value in asdict(saved).items() if value != usual[name]}
    for name in ("grader", "instruction") if "data" in given else ():
        chosen.pop(name, None)
    settings = preset(typed.preset if "preset" in given else saved.preset, data=data)
    return replace(replace(settings, **chosen), model=saved.model, rank=saved.rank)


def as_begun(run: Run | None, settings: Settings, task: Task) -> tuple[Settings, Task]:
    """Players that were trained before keep the prompts and the rounding that they learned with."""
    if run and run.has("config.json"):
        earlier = run
    elif settings.init:
        earlier = _source(settings.init)
    else:
        return settings, task
    return replace(settings, round_attention=earlier.settings.round_attention), earlier.prompted(task)


def _bases(settings: Settings, players: int) -> dict[str, str]:
    return {chr(ord("a") + i): (i and settings.model_b) or settings.model for i in range(players)}


def check(settings: Settings, arm: Any) -> None:
    """Do that run's players fit this one? Another model of the same shape would take their weights without a word."""
    run = _source(settings.init or "")
    saved, theirs = run.settings, _bases(run.settings, run.config["arm"]["players"])
    for name, base in _bases(settings, arm.players).items():
        if base != (trained := theirs.get(name, saved.model)) or settings.rank != saved.rank:
            raise UserError(
                f"{run.path} gives player {name.upper()} an adapter of rank {saved.rank} for {trained}: "
                "leave out --model, --model-b and --rank."
            )
    if (channel := rules.of(arm)["channel"]) not in (None, run.config["arm"]["channel"]):
        raise UserError(f"The players of {run.path} cannot read the channel {channel}: start this arm without --init.")
    warms_up = arm.coach and type(arm.coach).warm_up is not Coach.warm_up
    warmed_up = run.config["arm"]["coach"] and run.has("warm_up.json")
    if (warms_up or warmed_up) and rules.of(arm)["coach"] != run.config["arm"]["coach"]:
        raise UserError(f"{run.path} and this arm differ in their warm-up, so in their format: leave out --init.")
    run.verify()


def inherit(run: Run, players: Sequence[Player], references: Mapping[Player, Player]) -> None:
    """Give the players, and the references of the KL penalty, the weights that `run` starts with."""
    if run.has(checkpoints.CHECKPOINT):  # it has begun, and needs the earlier run or the warm-up no more
        if not references:
            return
        tensors = checkpoints.read(run.path / "snapshots" / "000000.safetensors")
    else:
        tensors = checkpoints.read(_source(players[0].settings.init or "").path / checkpoints.CHECKPOINT)
        for name, fresh in checkpoints.weights(players[1:]).items():
            if name not in tensors and (twin := f"a{name[1:]}") in tensors:  # a twin of A, with its usual noise
                tensors[name] = tensors[twin] + fresh.detach().cpu() * name.endswith(".up")
    checkpoints.set_weights(players, tensors)
    anchor(references)


def anchor(references: Mapping[Player, Player]) -> None:
    """The KL penalty pulls towards the players as they are now."""
    for player, reference in references.items():
        reference._become(player)
