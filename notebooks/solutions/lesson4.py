"""The solutions of lesson 4."""

import itertools


def repair_rate(line: dict[str, float]) -> float:
    return line["repaired"] / (line["repaired"] + line["both_wrong"])


def has_cycle(scores: list[list[float]]) -> bool:
    trios = itertools.permutations(range(len(scores)), 3)
    return any(min(scores[i][j], scores[j][k], scores[k][i]) > 0.5 for i, j, k in trios)


def chained_score(first: float, second: float) -> float:
    odds = first / (1 - first) * second / (1 - second)
    return odds / (1 + odds)


def error_overlap(a: list[bool], b: list[bool]) -> float:
    pairs = list(zip(a, b, strict=True))
    return sum(not x and not y for x, y in pairs) / sum(not x or not y for x, y in pairs)
