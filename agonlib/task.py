"""A task is problems, prompts and a grader."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Problem:
    text: str
    answer: str = ""  # the gold answer, as it was typed
    tests: tuple[tuple[str, str], ...] = ()  # a programming problem's (input, expected output) pairs
    seconds: float | None = None  # its time limit for one test, where the data gives one


# Takes a problem and the one answer found in a response. None means that the grader itself failed.
# It is called from several threads at once.
Grader = Callable[[Problem, str], bool | None]


@dataclass
class Splits:
    train: list[Problem]
    validation: list[Problem]
    test: list[Problem]
    notes: list[str] = field(default_factory=list)  # what the user should know, such as rows left out and why


def fingerprint(text: str) -> int:
    """A hash that is the same on every machine, and for texts that differ only in spacing or letter case."""
    return int.from_bytes(hashlib.sha256("".join(text.casefold().split()).encode(errors="replace")).digest()[:8])


def split_by_hash(problems: Iterable[Problem]) -> Splits:
    """About 80% to train, 10% to validate, 10% to test. Duplicates land together, whatever the order of the rows."""
    splits = Splits([], [], [])
    for problem in problems:
        tenth = fingerprint(problem.text) % 10
        (splits.test if tenth == 0 else splits.validation if tenth == 1 else splits.train).append(problem)
    return splits
