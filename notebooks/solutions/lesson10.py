"""The solutions of lesson 10."""

from agon import RIGHT, WRONG, RewardTable


def make_zero_sum(table: RewardTable, bonus: float) -> RewardTable:
    drafter, challenger = table[WRONG, RIGHT]
    return {**table, (WRONG, RIGHT): (drafter - bonus, challenger + bonus)}


def mean_pay(table: RewardTable, for_format: float, p_right: float, p_repair: float) -> float:
    if_wrong = p_repair * table[WRONG, RIGHT][0] + (1 - p_repair) * table[WRONG, WRONG][0]
    return for_format + p_right * table[RIGHT, RIGHT][0] + (1 - p_right) * if_wrong


def most_moves(cap: int, passes: int) -> int:
    """The answer takes the room of two moves, and each hand-over the room of one."""
    return passes * (cap // 2) - 2 - (passes - 1)
