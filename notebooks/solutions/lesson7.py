"""The solutions of lesson 7."""

from agon import RIGHT, WRONG, RewardTable


def make_zero_sum(table: RewardTable, bonus: float) -> RewardTable:
    drafter, challenger = table[WRONG, RIGHT]
    return {**table, (WRONG, RIGHT): (drafter - bonus, challenger + bonus)}


def shuffled(drafts: list[str], samples: int) -> list[str]:
    """A control that leaks looks as good as the real thing, and you would conclude that the channel is unused."""
    return drafts[samples:] + drafts[:samples]
