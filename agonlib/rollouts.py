"""Plain records of what was asked, sampled and paid. They keep their token ids: text is never tokenised twice."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from agonlib.pictures import Picture
from agonlib.responses import parse

Turns = tuple[tuple[str, str], ...]  # a chat, as (role, content)


@dataclass(frozen=True)
class Problem:
    text: str
    answer: str = ""  # the gold answer, as it was typed
    tests: tuple[tuple[str, str], ...] = ()  # a programming problem's (input, expected output) pairs
    seconds: float | None = None  # its time limit for one test, where the data gives one
    options: tuple[str, ...] = field(default=(), repr=False)  # of a multiple-choice problem; `text` shows them too
    accepted: tuple[str, ...] = field(default=(), repr=False)  # other answers that are as right as the gold
    where: str = field(default="", repr=False, compare=False)  # "problems.csv, line 7"
    image: Picture | None = field(default=None, repr=False)
    before: Turns = field(default=(), repr=False)  # the data's own system prompt, and any turns before the question
    columns: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)  # its row, as it was read

    @property
    def key(self) -> str:
        """What tells problems apart: many pictures may share one question."""
        return f"{self.text} {self.image.digest}" if self.image else self.text

    def __repr__(self) -> str:
        """A run's digest is made of this, so a field that older runs lack shows only where it is set."""
        shown = [f.name for f in fields(self) if f.repr or (f.compare and getattr(self, f.name))]
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"{type(self).__qualname__}({values})"


@dataclass(frozen=True)
class Prompt:
    problem: Problem
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Sampling:
    key: tuple[int | str, ...]  # all randomness derives from this, such as (seed, step, role)
    temperature: float = 0.6  # the defaults are those of evaluation
    top_p: float = 0.95

    def then(self, *parts: int | str) -> "Sampling":
        """The same settings with randomness of their own."""
        return Sampling((*self.key, *parts), self.temperature, self.top_p)


@dataclass(frozen=True)
class Completion:
    """What the model wrote."""

    tokens: tuple[int, ...]  # with the stop token, where there is one
    logprobs: list[float]  # as the sampler saw them, before top-p
    finished: bool  # False: cut off at the token cap
    text: str


@dataclass(eq=False)
class Rollout:
    """One response, from its prompt to its advantage. Its `len` is its number of tokens."""

    player: str  # by name
    prompt: Prompt
    completion: Completion
    summary: str  # all that a rival may read
    answer: str | None
    well_formed: bool
    verdict: Future[float | None]  # graded in the background; None where the grader failed
    terms: dict[str, float] = field(default_factory=dict)  # the parts of its reward, by name
    advantage: float = 0.0
    credit: list[float] = field(default_factory=list)  # added to the advantage, token by token. The paper has none.
    notes: dict[str, Any] = field(default_factory=dict)  # what a task's reward functions logged about it

    @property
    def reward(self) -> float:
        return float(sum(self.terms.values()))

    @property
    def advantages(self) -> list[float]:
        """One for each token."""
        if self.credit:
            return [self.advantage + own for own in self.credit]
        return [self.advantage] * len(self)

    @property
    def correct(self) -> float:
        """True, False, or a partial score between them. It waits for the grader."""
        verdict = self.verdict.result()
        return verdict if isinstance(verdict, float) else bool(verdict)

    @property
    def judged(self) -> bool:
        return self.verdict.result() is not None

    @property
    def right(self) -> bool:
        """Wholly right, which is what pass@1 counts."""
        return self.correct == 1

    @property
    def problem(self) -> Problem:
        return self.prompt.problem

    @property
    def working(self) -> str:
        """The summary as it was written, with nothing withheld."""
        return parse(self.text, finished=self.completion.finished).summary

    @property
    def text(self) -> str:
        return self.completion.text

    def __len__(self) -> int:
        return len(self.completion.tokens)


def settled(verdict: float | None) -> Future[float | None]:
    future: Future[float | None] = Future()
    future.set_result(verdict)
    return future


Episode = tuple[Rollout, ...]  # one problem played once, in the order of speaking. A duel is one.
Stages = tuple[list[Rollout], ...]  # many problems played once, turn by turn. The last turn holds the answers.


class Duel(NamedTuple):
    """A draft and the challenge to it."""

    draft: Rollout
    challenge: Rollout


def by_problem(duels: Iterable[Duel]) -> list[list[Duel]]:
    """Each problem's duels, however many they are. A problem that a step draws twice has one group, twice as large."""
    found: dict[Problem, list[Duel]] = {}
    for duel in duels:
        found.setdefault(duel[0].problem, []).append(duel)
    return list(found.values())


def distinct(rollouts: Iterable[Rollout]) -> list[Rollout]:
    """Each once, even if a subclass has one draft challenged several times."""
    return list(dict.fromkeys(rollouts))


def look_up(table: Mapping[tuple[bool, bool], tuple[float, float]], draft: float, challenge: float) -> list[float]:
    """`table[draft, challenge]`: what the drafter and the challenger get.

    A partial score c counts as a chance c of being right, and so pays something between two of the table's cells.
    """

    def between(if_wrong: float, if_right: float, c: float) -> float:
        if c == 1:  # exact, so that flat groups stay flat
            return float(if_right)
        return float(if_wrong + (if_right - if_wrong) * c)

    paid = []
    for side in (0, 1):
        after_wrong_draft = between(table[False, False][side], table[False, True][side], challenge)
        after_right_draft = between(table[True, False][side], table[True, True][side], challenge)
        paid.append(between(after_wrong_draft, after_right_draft, draft))
    return paid


class Update(NamedTuple):
    loss: float
    grad_norm: float


class Round(NamedTuple):
    duels: list[Duel]  # N for each problem, with their rewards and advantages filled in
    updates: dict[str, Update]  # by player
