"""The solutions of lesson 9."""

import math


def vote(answers: list[str | None]) -> str | None:
    """Members that fail to answer all fail alike, so unless they abstain they outvote one that succeeds."""
    cast = [answer for answer in answers if answer is not None]
    return max(cast, key=cast.count, default=None)


def chance_of_majority(p: float, voters: int) -> float:
    return sum(math.comb(voters, k) * p**k * (1 - p) ** (voters - k) for k in range(voters // 2 + 1, voters + 1))


def standing(count: int, attacks: list[tuple[int, int]]) -> set[int]:
    inside: set[int] = set()
    for _ in range(count):
        out = {target for source, target in attacks if source in inside}
        inside = {i for i in range(count) if all(source in out for source, target in attacks if target == i)}
    return inside
