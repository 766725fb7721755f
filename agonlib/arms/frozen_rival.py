"""The `frozen-rival` arm, a control: B plays Agon against an A that never learns.

A is paid nothing, so its groups are flat and it takes no step. If B learns as well here as in `agon`, then a rival
that keeps improving was not what taught it.
"""

from collections.abc import Sequence

from agonlib.engine.seams import Game
from agonlib.rollouts import Episode, Terms


def only_b_is_paid(game: Game, duels: Sequence[Episode]) -> list[list[Terms]]:
    earned = [zip(duel, game.arm.terms(duel, game.settings), strict=True) for duel in duels]
    return [[terms if rollout.player == "b" else {"frozen": 0.0} for rollout, terms in duel] for duel in earned]


CHANGES = {"pay": only_b_is_paid}
