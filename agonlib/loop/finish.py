"""The scoring that closes a run."""

import io
import sys

from agon import Game
from agonlib.measure import escalation, evaluation
from agonlib.measure.evaluation import named
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run, write_atomically


def score(run: Run, game: Game, step: int) -> None:
    """outcomes.json is written last: it marks the run as finished."""
    print("Scoring on the test problems.", file=sys.stderr)
    result = evaluation.outcomes(game, step)
    if game.settings.escalation and game.arm.trained:
        escalation.write(run, game, result["order"], game.settings.escalation)
    if game.task.picture:
        solve = evaluation.solver(game, named(game, result["order"]), Sampling((game.settings.seed, "picture")))
        figure = game.task.picture(solve, evaluation.pick(game.task.splits.test, game.settings.eval_problems))
        figure.savefig(png := io.BytesIO(), format="png")
        write_atomically(run.path / "picture.png", png.getvalue())
    if game.argues:
        from agonlib.measure import argue  # it needs scipy

        argue.write(run, game, named(game, result["order"]))
    run.write("outcomes.json", result)
