"""The `cross-label` arm: each player's majority answer labels the other's responses. No verifier.

    R(response of A) = 2 [its answer = the most common of B's N answers], and the same for B

Majority labels are TTRL's (arXiv:2504.16084), and taking them from another view is Co-rewarding's (arXiv:2508.00410).
Nothing ties a label to the truth: two players that always give the same wrong answer are paid in full.
"""

from collections.abc import Sequence
from statistics import fmean

from agon import Game
from agonlib.arms import _voting
from agonlib.player import Player
from agonlib.rollouts import Duel
from agonlib.settings import Settings
from agonlib.task import Task

MATCH = "matches the label"


class CrossLabel(Game):
    labellers = 1, 0  # for each side of a duel, the side whose majority is its label

    def check(self, task: Task, settings: Settings) -> None:
        _voting.check(task)

    def pay(self, duels: Sequence[Duel]) -> None:
        for side, labeller in enumerate(self.labellers):
            label = _voting.ballot(self.task, _voting.majority(self.task, [duel[labeller] for duel in duels]))
            for rollout in (duel[side] for duel in duels):
                matches = label is not None and _voting.ballot(self.task, rollout) == label
                rollout.terms = {MATCH: 2.0 * matches, "format": self.arm.format_reward * rollout.well_formed}

    def review(self, duels: Sequence[Duel]) -> dict[str, float]:
        """A collapse shows as more responses that match their label, and fewer labels that are right."""
        n = self.settings.group
        groups = [group for i in range(0, len(duels), n) for group in self.groups(duels[i : i + n])]
        return {
            MATCH: fmean(r.terms[MATCH] > 0 for group in groups for r in group),
            "the label is right": fmean(_voting.majority(self.task, group).right for group in groups),
        }

    def lineups(self) -> list[list[Player]]:
        return [self.players[:1]]  # picking the better player would take a verifier


CHANGES = {"exchange": False, "cascade": False, "game": CrossLabel}
