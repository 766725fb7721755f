"""What a run folder records about its game, and the scoring that closes a run."""

import sys
from typing import Any

from agonlib.measure import escalation, evaluation
from agonlib.measure.evaluation import Game
from agonlib.rollouts import Sampling
from agonlib.store import checkpoints
from agonlib.store.runs import Run
from agonlib.task import fingerprint


def facts(game: Game) -> dict[str, Any]:
    """For config.json, beside the settings: what was in effect, and what resuming must find unchanged."""
    arm, base, splits = game.arm, game.players[0].base, game.task.splits
    rules = {name: getattr(value, "__name__", value) for name, value in vars(arm).items()}
    rules["rewards"] = [[*outcome, *paid] for outcome, paid in arm.rewards.items()]
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    digest = fingerprint(repr([fingerprint(repr(problem)) for part in parts.values() for problem in part]))
    return {
        "arm": rules,
        "task": game.task.kind,
        "problems": {name: len(part) for name, part in parts.items()} | {"digest": f"{digest:016x}"},
        "effective": {
            "device": base.device.type,
            "dtype": str(base.dtype).removeprefix("torch."),
            "stop_tokens": sorted(base.chat.stops),
            "training": {"temperature": game.settings.temperature, "top_p": 1.0, "top_k": 0},
            "scoring": {"temperature": Sampling.temperature, "top_p": Sampling.top_p, "top_k": 0},
        },
    }


def outcomes(game: Game, step: int) -> dict[str, Any]:
    order, validation = evaluation.choose_order(game)
    return {"step": step, "validation": validation, **evaluation.evaluate(game, order, game.task.splits.test)}


def probe(run: Run, game: Game, names: list[str], problems: int) -> None:
    """Write escalation.json. `names` are the players in the order that validation chose."""
    order = [player for name in names for player in game.players if player.name == name]
    run.write("escalation.json", escalation.measure(game, order, checkpoints.snapshots(run), problems))


def score(run: Run, game: Game, step: int) -> None:
    """outcomes.json is written last: it marks the run as finished."""
    print("Scoring on the test problems.", file=sys.stderr)
    result = outcomes(game, step)
    if game.settings.escalation and game.arm.trained:
        probe(run, game, result["order"], game.settings.escalation)
    run.write("outcomes.json", result)
