"""The `disagree` arm: Agon, with problems drawn more often where the rivals' verdicts differ.

Half of a step's problems come in the usual order. The others are earlier ones, drawn with

    P(problem) proportional to d, the share of its last N duels in which exactly one side was right

Where the verdicts differ, a group is seldom flat and the bonus is at stake. The idea is query by committee's.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from agon import Game
from agonlib.rollouts import Duel, by_problem
from agonlib.task import Problem
from agonlib.team import team


class Disagree(Game):
    def batch(self, step: int) -> list[Problem]:
        usual, disputes = super().batch(step), self.players[0].memory.get("disputes", {})
        if not (count := min(len(usual) // 2, len(disputes))):
            return usual
        places, d = list(disputes), np.array(list(disputes.values()))
        drawn = np.random.default_rng([self.settings.seed, step]).choice(len(d), count, replace=False, p=d / d.sum())
        return [self.task.splits.train[int(places[i])] for i in drawn] + usual[count:]

    def review(self, duels: Sequence[Duel]) -> dict[str, float]:
        own = {}
        for group in by_problem(duels):
            place = self.task.splits.train.index(group[0].draft.problem)
            own[str(place)] = fmean(draft.right != challenge.right for draft, challenge in group)
        disputes = self.players[0].memory.get("disputes", {})
        for part in team().gather(own):
            disputes |= part
        self.players[0].memory["disputes"] = {place: d for place, d in disputes.items() if d}
        return {"verdicts differ": fmean(own.values())}


CHANGES = {"game": Disagree}
