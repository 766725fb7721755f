"""The solutions of lesson 6."""

from agonlib.task import fingerprint


def grade_number(gold: str, answer: str) -> bool:
    return answer.strip() == gold


def is_held_out(numbers: list[int], target: int) -> bool:
    return fingerprint(f"{sorted(numbers)} {target}") % 10 == 0
