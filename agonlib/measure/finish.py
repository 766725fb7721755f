"""What a run folder records about its game, and the scoring that closes a run."""

import io
import sys
from dataclasses import asdict
from typing import Any

from agonlib.engine.player import Player
from agonlib.engine.seams import Game
from agonlib.measure import escalation, evaluation
from agonlib.rollouts import Sampling
from agonlib.store import checkpoints, rules
from agonlib.store.runs import Run, write_atomically
from agonlib.task import fingerprint


def facts(game: Game) -> dict[str, Any]:
    """For config.json, beside the settings: what was in effect, and what resuming must find unchanged."""
    base, splits = game.players[0].base, game.task.splits
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    digest = fingerprint(repr([fingerprint(repr(problem)) for part in parts.values() for problem in part]))
    return {
        "arm": rules.of(game.arm),
        "files": {},  # train.py names those of the user
        "task": game.task.kind,
        "prompts": asdict(game.task.prompts_for(game.settings)),
        "pictures": any(problem.image for part in parts.values() for problem in part),  # they choose the examples
        "problems": {name: len(part) for name, part in parts.items()} | {"digest": f"{digest:016x}"},
        "effective": {
            "device": base.device.type,
            "dtype": str(base.dtype).removeprefix("torch."),
            "token_cap": game.players[0].settings.max_tokens,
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
    run.write("escalation.json", escalation.measure(game, _named(game, names), checkpoints.snapshots(run), problems))


def _named(game: Game, names: list[str]) -> list[Player]:
    return [player for name in names for player in game.players if player.name == name]


def score(run: Run, game: Game, step: int) -> None:
    """outcomes.json is written last: it marks the run as finished."""
    print("Scoring on the test problems.", file=sys.stderr)
    result = outcomes(game, step)
    if game.settings.escalation and game.arm.trained:
        probe(run, game, result["order"], game.settings.escalation)
    if game.task.picture:
        solve = evaluation.solver(game, _named(game, result["order"]), Sampling((game.settings.seed, "picture")))
        figure = game.task.picture(solve, evaluation.pick(game.task.splits.test, game.settings.eval_problems))
        figure.savefig(png := io.BytesIO(), format="png")
        write_atomically(run.path / "picture.png", png.getvalue())
    if game.coach.argues:
        from agonlib.measure import argue

        argue.write(run, game, _named(game, result["order"]))
    run.write("outcomes.json", result)
