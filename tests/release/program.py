"""A user's program, written against commit 6616356, with an arm and a task of its own.

Its only edits are the upgrade steps of CHANGELOG.md.
"""

import sys

import agon
from agonlib.analysis.results import Study
from agonlib.arenas import countdown
from agonlib.arms.latent import bridge
from agonlib.graders import routes
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Problem, Task, split_by_hash
from eval import load_game
from train import train


def other_words(duel, settings):
    return 0.25 * routes.distance(duel.draft.summary, duel.challenge.summary)


def main(folder):
    problems = [Problem(f"use {a} {b} 9 to make {a + b + 9}") for a in range(1, 9) for b in range(a, 9)]
    task = Task(split_by_hash(problems), countdown.grade, "own", "Reach the target.")
    harsh = agon.Arm({**agon.AGON, (agon.RIGHT, agon.WRONG): (3, -1)}, format_reward=0.1, extra=other_words)
    settings = preset(arm="harsh", steps=2, problems=2, group=4, eval_samples=1, escalation=0, dtype="float32")
    seen = []
    game = train(settings, folder, arm=harsh, task=task, on_step=lambda history: seen.append(len(history)))
    assert seen == [1, 2] and Run(folder).finished and Study.load(folder).row("harsh")["seeds"] == 1

    duels = game.play(problems[:2], 0)
    game.score(duels)
    assert all(d.challenge.terms["other_words"] == other_words(d, settings) for d in duels)

    loaded, steps = load_game(folder, task)
    ours, theirs = (g.cascade(*g.players, problems[:2], Sampling((0,))) for g in (game, loaded))
    assert steps == 2 and [d.challenge.text for d in ours] == [d.challenge.text for d in theirs]

    silent = agon.Game(agon.Arm(agon.NO_BONUS, game=agon.ARMS["latent"].game), task, settings)
    assert all(bridge.soft_ids(duel.challenge.prompt) for duel in silent.round(problems[:1], 0).duels)
    print("The program ran to its end.")


if __name__ == "__main__":
    main(sys.argv[1])
