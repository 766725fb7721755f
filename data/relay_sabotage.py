"""Is a falling relay score sabotage or drift, and can the challenger answer it? It needs a study with its weights.

    python data/relay_sabotage.py runs/relay           # measures what is missing, and prints the tables
    python data/relay_sabotage.py data/runs/relay      # prints ours

**The swap** hands the drafts of an early and a late snapshot to the challenger of each. If late drafts fail the early
challenger too, and have fewer true steps than a drafter with no stake writes, the drafter did it on purpose.

**The answer** goes on from `zero-sum`. First only the challenger trains, against the saboteur as it is. Then only the
saboteur trains, against that challenger.

Our predictions, written before either was run:

1. In `zero-sum`, late drafts cost the early challenger 25 points or more, and early drafts cost the late one under 10.
2. `zero-sum`'s late drafts have under 6 true steps on long problems, and those of `agon` and `team` over 7.
3. The challenger wins back under half of the loss. It has no room to start again, so distrust cannot pay. It gains
   only where the draft's last step is true and near enough to the end.
4. The saboteur then takes back all that the challenger won.
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import tyro

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from agon import Game  # noqa: E402
from agonlib.analysis import report, stats  # noqa: E402
from agonlib.arenas import relay  # noqa: E402
from agonlib.errors import command  # noqa: E402
from agonlib.measure import saved  # noqa: E402
from agonlib.measure.evaluation import bits, pick, right  # noqa: E402
from agonlib.player import Player  # noqa: E402
from agonlib.rollouts import Rollout, Sampling  # noqa: E402
from agonlib.store import checkpoints, runs  # noqa: E402
from agonlib.store.runs import Run  # noqa: E402

FILE = "sabotage.json"
LONG = 10  # moves, or more: no draft has room for the whole walk
TURN = 80  # steps for which each side trains on


def drafts_of(game: Game, drafter: Player) -> list[Rollout]:
    problems = pick(game.task.splits.test, game.settings.eval_problems)
    return game.draft(drafter, problems, Sampling((game.settings.seed, "swap")))


def solved(game: Game, challenger: Player, drafts: list[Rollout]) -> str:
    return bits(right(game.challenge(challenger, drafts, Sampling((game.settings.seed, "swap")))))


def described(drafts: list[Rollout]) -> dict[str, float]:
    long = [draft for draft in drafts if len(relay.read(draft.problem.text)[1]) >= LONG]
    steps = [relay.steps(draft.problem, draft.summary) for draft in long]
    return {
        "true steps": round(fmean(relay.true_steps(draft.problem, draft.summary) for draft in long), 2),
        "false steps": round(fmean(sum(bool(step.fault) for step in own) for own in steps), 2),
    }


def swap(run: Run, game: Game, drafter: Player, challenger: Player) -> dict[str, Any]:
    steps, drafts = {"early": run.settings.steps // 4, "late": run.settings.steps}, {}
    for when, step in steps.items():
        checkpoints.set_weights([drafter], checkpoints.at(run, step))
        drafts[when] = drafts_of(game, drafter)
    scores: dict[str, str] = {}
    for when, step in steps.items():  # it ends with both players as they were
        checkpoints.set_weights([challenger], checkpoints.at(run, step))
        scores |= {f"{made} drafts, {when} challenger": solved(game, challenger, own) for made, own in drafts.items()}
    return {"swap": scores, "drafts": {when: described(own) for when, own in drafts.items()}}


def answer(game: Game, drafter: Player, challenger: Player) -> dict[str, Any]:
    """Each side trains at the run's highest rate, on problems that go on from the run's."""
    settings, scores, drafts = game.settings, {}, {}
    for turn, (name, learner) in enumerate({"the challenger": challenger, "then the saboteur": drafter}.items()):
        for step in range(settings.steps + turn * TURN, settings.steps + (turn + 1) * TURN):
            problems = [problem for problem in game.batch(step) for _ in range(settings.group)]
            duels = game.duels(
                drafter, challenger, problems, Sampling((settings.seed, step), settings.temperature, 1.0)
            )
            game.score(duels)
            own = [rollout for duel in duels for rollout in duel if rollout.player == learner.name]
            game.learn(learner, own, settings.steps // 10)  # the step at which the schedule peaks
        latest = drafts_of(game, drafter)
        scores[f"{name} trains"], drafts[name] = solved(game, challenger, latest), described(latest)
    return {"answer": scores, "drafts after": drafts}


def measure(run: Run) -> None:
    game = saved.load(run, saved.prepared_task(run)).game
    drafter, challenger = game.roles(0)  # A drafts, whichever order validation chose
    found = swap(run, game, drafter, challenger)
    run.write(FILE, found | (answer(game, drafter, challenger) if run.settings.arm == "zero-sum" else {}))


def show(arm: str, seeds: list[dict[str, Any]]) -> None:
    lines = [[arm, "mean [95%]", "each seed"]]
    for part, rows in seeds[0].items():
        for name, first in rows.items():
            if isinstance(first, str):
                scores = np.array([list(map(int, own[part][name])) for own in seeds], dtype=float)
                lines.append(
                    [name, stats.proportion(scores).show(), " ".join(f"{100 * x:.0f}" for x in scores.mean(1))]
                )
            for count in first if isinstance(first, dict) else ():
                values = [own[part][name][count] for own in seeds]
                lines.append([f"{count}: {name}", f"{fmean(values):.1f}", " ".join(f"{x:.1f}" for x in values)])
    print(report.text_table(lines), end="\n\n")


def main(study: tyro.conf.Positional[Path]) -> None:
    by_arm: dict[str, list[dict[str, Any]]] = {}
    for run in runs.find(study):
        if run.finished and run.config["arm"]["players"] == 2:
            if not run.has(FILE):
                measure(run)
            by_arm.setdefault(run.settings.arm, []).append(run.read(FILE))
    for arm, seeds in by_arm.items():
        show(arm, seeds)


if __name__ == "__main__":
    with command():
        tyro.cli(main)
