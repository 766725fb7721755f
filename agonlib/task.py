"""A task is problems, prompts and a grader."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np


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


@dataclass(frozen=True)
class Example:
    """A worked example for the prompt. The challenger's version of it shows the draft too."""

    problem: str
    draft: str
    summary: str
    answer: str


@dataclass
class Task:
    splits: Splits
    grade: Grader
    kind: str = "own"  # countdown, arithmetic, math or code for ours
    instruction: str = "Solve the problem."
    answer_is: str = "the final answer alone"
    examples: tuple[Example, ...] = ()
    # Takes a summary and its answer, and removes what else the challenger must not see.
    withhold: Callable[[str, str | None], str] = lambda summary, answer: summary
    # Answers that give one value count as one in a majority vote. None: a vote makes no sense.
    canonical: Callable[[str], object] | None = lambda answer: "".join(answer.split())

    def batch(self, seed: int, step: int, size: int) -> list[Problem]:
        """A step's problems, from the seed and the step alone. Each pass over the data has an order of its own."""
        train = self.splits.train
        places = [divmod(i, len(train)) for i in range(step * size, (step + 1) * size)]
        orders = {epoch: np.random.default_rng([seed, epoch]).permutation(len(train)) for epoch, _ in places}
        return [train[orders[epoch][i]] for epoch, i in places]

    def verdict(self, problem: Problem, answer: str | None) -> bool | None:
        return False if answer is None else self.grade(problem, answer)

    def turns(self, problem: str, summary: str | None, thinking: bool, examples: bool) -> tuple[tuple[str, str], ...]:
        """(role, content) of the drafter's chat where `summary` is None, else the challenger's."""
        reads = summary is not None
        system = [
            self.instruction,
            "A rival's draft follows the problem. It may be wrong: check it, then give your own solution." * reads,
            "Think privately first. Then write" if thinking else "Write",
            f"a short worked solution, and end with {self.answer_is} between <answer> and </answer>.",
        ]
        turns = [("system", " ".join(filter(None, system)))]
        for example in self.examples if examples else ():
            thought = f"<think>{example.summary}</think>\n" if thinking else ""
            turns.append(("user", example.problem + f"\n\nDraft: {example.draft}" * reads))
            turns.append(("assistant", f"{thought}{example.summary}\n<answer>{example.answer}</answer>"))
        turns.append(("user", problem + f"\n\nDraft: {summary}" * reads))
        return tuple(turns)
