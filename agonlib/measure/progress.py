"""Held-out scores while a run trains (`--eval-every`). The result is validation.json (docs/runs.md)."""

from statistics import fmean

from agonlib.engine.seams import Game
from agonlib.errors import UserError
from agonlib.measure.escalation import bits, right
from agonlib.measure.evaluation import _partial, play, validation_problems
from agonlib.rollouts import Sampling
from agonlib.settings import PRESETS, Settings
from agonlib.store.runs import Run
from agonlib.task import Task, identify


def check(task: Task, settings: Settings) -> None:
    """A preset's validation is skipped where there is nothing to validate on. One that was asked for is refused."""
    if not task.splits.validation and settings.eval_every not in (0, PRESETS[settings.preset].eval_every):
        raise UserError(f"{settings.data} has no validation problem: add problems, or leave out --eval-every.")


def due(game: Game, done: int, steps: int) -> bool:
    every = game.settings.eval_every
    return bool(every and game.task.splits.validation) and (done % every == 0 or done == steps)


def validate(run: Run, game: Game, done: int) -> dict[str, float]:
    """Record the players after `done` steps, and return the scores for metrics.jsonl.

    A goes first, with the same draws each time, and none of them is training's.
    """
    problems, followed = validation_problems(game), game.task.followed
    sampling = Sampling((game.settings.seed, "validation"))
    stages = play(game, game.roles(0)[: 1 + game.arm.cascade], problems, sampling)
    named = {"pass@1": stages[-1]} | ({"draft": stages[0]} if len(stages) > 1 else {})
    # Both players get the same draws too, so that twins would solve the same problems.
    solvers = game.coach.order(game) or game.players
    alone = {player.name: game.draft(player, followed, sampling) for player in solvers if followed}

    steps = run.read("validation.json")["steps"] if run.has("validation.json") else {}
    steps[str(done)] = {name: bits(right(rollouts)) for name, rollouts in (named | alone).items()}
    asked = {"problems": list(map(identify, problems)), "followed": list(map(identify, followed))}
    run.write("validation.json", asked | {"steps": steps})

    line = {name: fmean(right(rollouts)) for name, rollouts in named.items()}
    if _partial(stages[-1]):
        line["score"] = fmean(r.correct for r in stages[-1])
    return {f"validation/{name}": round(value, 4) for name, value in line.items()}
