"""The `frozen-rival` arm, a control: B plays Agon against an A that never learns.

A is paid nothing, so its groups are flat and it takes no step. If B learns as well here as in `agon`, then a rival
that keeps improving was not what taught it.
"""

from collections.abc import Sequence

from agon import Game
from agonlib.rollouts import Duel


class FrozenRival(Game):
    def pay(self, duels: Sequence[Duel]) -> None:
        super().pay(duels)
        for rollout in (rollout for duel in duels for rollout in duel):
            if rollout.player != "b":
                rollout.terms = {"frozen": 0.0}


CHANGES = {"game": FrozenRival}
