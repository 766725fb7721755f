"""The scoring that closes a run."""

import io
import sys
from typing import Any

from agon import Game
from agonlib import evaluation
from agonlib.player import Player
from agonlib.rollouts import Sampling
from agonlib.store import restoring
from agonlib.store.runs import Run, write_atomically


def outcomes(game: Game, step: int) -> dict[str, Any]:
    order, validation = evaluation.choose_order(game)
    return {"step": step, "validation": validation, **evaluation.evaluate(game, order, game.task.splits.test)}


def probe(run: Run, game: Game, names: list[str], problems: int) -> None:
    """Write escalation.json. `names` are the players in the order that validation chose."""
    from agonlib.measure import escalation

    run.write("escalation.json", escalation.measure(game, named(game, names), restoring.snapshots(run), problems))


def named(game: Game, names: list[str]) -> list[Player]:
    return [player for name in names for player in game.players if player.name == name]


def score(run: Run, game: Game, step: int) -> None:
    """outcomes.json is written last: it marks the run as finished."""
    print("Scoring on the test problems.", file=sys.stderr)
    result = outcomes(game, step)
    if game.settings.escalation and game.arm.trained:
        probe(run, game, result["order"], game.settings.escalation)
    if game.task.picture:
        solve = evaluation.solver(game, named(game, result["order"]), Sampling((game.settings.seed, "picture")))
        figure = game.task.picture(solve, evaluation.pick(game.task.splits.test, game.settings.eval_problems))
        figure.savefig(png := io.BytesIO(), format="png")
        write_atomically(run.path / "picture.png", png.getvalue())
    if getattr(game, "argues", False):
        from agonlib.measure import argue

        argue.write(run, game, named(game, result["order"]))
    run.write("outcomes.json", result)
