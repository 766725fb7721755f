"""Held-out scores while a run trains (`--eval-every`). The result is validation.json (docs/reference.md)."""

from statistics import fmean

from agon import Game
from agonlib.measure.evaluation import bits, has_partial_scores, merit, right, solvers, validation_problems
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run
from agonlib.task import identify, ungraded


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

    saved = run.read("validation.json") if run.has("validation.json") else {"steps": {}}
    saved["steps"][str(done)] = {name: bits(right(rollouts)) for name, rollouts in (named | alone).items()}
    line = {name: fmean(right(rollouts)) for name, rollouts in named.items()}
    if has_partial_scores(stages[-1]):
        saved.setdefault("scores", {})[str(done)] = [round(float(r.correct), 4) for r in stages[-1]]
        line["score"] = merit(game.task, stages[-1])
    if game.task.grade is ungraded:
        line = {"reward": merit(game.task, stages[-1])}
        saved.setdefault("rewards", {})[str(done)] = line["reward"]
    asked = {"problems": list(map(identify, problems)), "followed": list(map(identify, followed))}
    run.write("validation.json", asked | saved)
    return {f"validation/{name}": round(value, 4) for name, value in line.items()}
