"""`--init RUN`: a new run starts from another run's players, with new optimisers and a new schedule."""

from dataclasses import asdict, replace
from string import ascii_lowercase

from agon import Arm, Game
from agonlib.errors import UserError
from agonlib.settings import Settings, preset
from agonlib.store import checkpoints, resuming, rules
from agonlib.store.runs import CHECKPOINT, Run


def source(folder: str) -> Run:
    if not (Run(folder).has("config.json") and Run(folder).has(CHECKPOINT)):
        raise UserError(f"{folder} holds no run with weights: give --init a run's folder, or one run of a study.")
    return Run(folder)


def defaults(typed: Settings, given: set[str]) -> Settings:
    """The earlier run's preset, and what its user chose beyond it. Its grader and instruction belong to its data."""
    saved = source(typed.init or "").settings
    data = typed.data if "data" in given else saved.data
    usual = asdict(preset(saved.preset, data=saved.data))
    chosen = {name: value for name, value in asdict(saved).items() if value != usual[name]}
    for name in ("grader", "instruction") if "data" in given else ():
        chosen.pop(name, None)
    settings = preset(typed.preset if "preset" in given else saved.preset, data=data)
    return replace(replace(settings, **chosen), model=saved.model, rank=saved.rank)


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
    tensors = checkpoints.read(source(game.settings.init or "").path / CHECKPOINT)
    for name, fresh in checkpoints.weights(game.players[1:]).items():
        if name not in tensors and (twin := f"a{name[1:]}") in tensors:
            tensors[name] = tensors[twin] + fresh.detach().cpu() if name.endswith(".up") else tensors[twin]
    checkpoints.set_weights(game.players, tensors)
