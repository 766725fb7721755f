"""Held-out scores while a run trains (`--eval-every`). The result is validation.json (docs/reference.md)."""

from statistics import fmean

from agon import Game
from agonlib.evaluation import bits, has_partial_scores, right, solvers, validation_problems
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run
from agonlib.task import identify


def validate(run: Run, game: Game, done: int) -> dict[str, float]:
    """Record the players after `done` steps, and return the scores for metrics.jsonl.

    A goes first, with the same draws each time, and none of them is training's.
    """
    problems, followed = validation_problems(game), game.task.followed
    sampling = Sampling((game.settings.seed, "validation"))
    stages = game.answer(game.lineups()[0], problems, sampling)
    named = {"pass@1": stages[-1]} | ({"draft": stages[0]} if len(stages) > 1 else {})
    # Both players get the same draws too, so that twins would solve the same problems.
    alone = {player.name: game.draft(player, followed, sampling) for player in solvers(game) if followed}

    steps = run.read("validation.json")["steps"] if run.has("validation.json") else {}
    steps[str(done)] = {name: bits(right(rollouts)) for name, rollouts in (named | alone).items()}
    asked = {"problems": list(map(identify, problems)), "followed": list(map(identify, followed))}
    run.write("validation.json", asked | {"steps": steps})

    line = {name: fmean(right(rollouts)) for name, rollouts in named.items()}
    if has_partial_scores(stages[-1]):
        line["score"] = fmean(r.correct for r in stages[-1])
    return {f"validation/{name}": round(value, 4) for name, value in line.items()}
