"""A task is problems in three splits, a grader, and the words in which a problem is put to each player."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agonlib import calls
from agonlib.errors import UserError
from agonlib.prompts import DRAFT_LAST, Prompts, fill
from agonlib.reward_funcs import Progress, terms_of
from agonlib.rollouts import Episode, Problem, Rollout, Turns, settled
from agonlib.settings import SHIPPED, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRADING = ThreadPoolExecutor(max_workers=2)
# Takes a problem and the one answer found in a response. Gives True, False or a partial score from 0 to 1.
# None means that the grader itself failed.
Grader = Callable[[Problem, str], float | None]
# Takes problems, and whether the trained players answer or the untrained base. An episode ends with the answer.
Solve = Callable[[Sequence[Problem], bool], list[Episode]]


@dataclass
class Splits:
    train: list[Problem]
    validation: list[Problem]
    test: list[Problem]
    notes: list[str] = field(default_factory=list)  # what the user should know, such as rows left out and why
    places: dict[str, list[str]] = field(default_factory=dict, compare=False)  # every row that a note is about
    why: str = field(default="", compare=False)  # the grader that was chosen for these problems, and the reason
    columns: tuple[str, ...] = field(default=(), compare=False)  # the --columns with which a table was read
    as_read: "Splits | None" = field(default=None, compare=False, repr=False)  # with held-out rows that were trained on

    @property
    def everything(self) -> list[Problem]:
        return self.train + self.validation + self.test


def fingerprint(text: str) -> int:
    """A hash that is the same on every machine, and for texts that differ only in spacing or letter case."""
    return int.from_bytes(hashlib.sha256("".join(text.casefold().split()).encode(errors="replace")).digest()[:8])


def identify(problem: Problem) -> str:
    """What stands for a problem in a run folder."""
    return f"{fingerprint(problem.key):016x}"[:8]


def split_by_hash(problems: Iterable[Problem]) -> Splits:
    """About 80% to train, 10% to validate, 10% to test. Duplicates land together, whatever the order of the rows."""
    splits = Splits([], [], [])
    for problem in problems:
        tenth = fingerprint(problem.key) % 10
        if tenth == 0:
            splits.test.append(problem)
        elif tenth == 1:
            splits.validation.append(problem)
        else:
            splits.train.append(problem)
    return splits


@dataclass(frozen=True)
class Example:
    """A worked example for the prompt. The challenger sees its draft only if `Prompts.challenger_example` asks."""

    problem: str
    draft: str
    summary: str
    answer: str


class Step(NamedTuple):
    """One step of a worked solution."""

    at: int  # where it begins in the text
    text: str  # empty for a check of the whole, such as whether a route arrives
    fault: str | None = None


def ungraded(problem: Problem, answer: str) -> bool:
    """The grader of problems with no gold answer."""
    return False


def _score(verdict: Any) -> float | None:
    """True, False, a float between 0 and 1, or None. Going by truth would make a -1 or a [0.0] right."""
    if getattr(verdict, "ndim", None) == 0:  # a scalar of numpy or torch
        verdict = verdict.item()
    if verdict is None:
        return None
    if not (isinstance(verdict, Real | Decimal) and 0 <= (score := float(verdict)) <= 1):
        cure = "it must give True, False, or a number from 0 to 1. Put any other reward in the task's reward_funcs"
        raise UserError(f"The grader gave {verdict!r:.60}: {cure}.")
    return score if 0 < score < 1 else bool(score)


@dataclass
class Task:
    splits: Splits
    grade: Grader
    kind: str = "own"  # a name, by which a run finds the task again
    instruction: str = "Solve the problem."
    answer_is: str = "the final answer alone"
    examples: tuple[Example, ...] = ()
    # Takes a summary and its answer, and removes what else the challenger must not see.
    withhold: Callable[[str, str | None], str] = lambda summary, answer: summary
    # The two prompts. None: those that suit the model, or those that a saved run was trained with.
    prompts: Prompts | None = field(default=None, kw_only=True)

    # The turns before a problem that has none of its own.
    before: Turns = field(default=(), kw_only=True)
    # Further terms of the reward, in TRL's form: f(prompts, completions, **columns) -> a number for each.
    reward_funcs: Sequence[Callable[..., Any]] = field(default=(), kw_only=True)
    progress: Progress = field(default_factory=Progress, kw_only=True, compare=False, repr=False)

    # The rest is optional, and Agon trains without it. docs/code.md says who uses each.
    # Answers that give one value count as one in a majority vote. None: a vote makes no sense.
    canonical: Callable[[str], object] | None = lambda answer: "".join(answer.split())
    # Turns what was typed after --ask into a problem. Only a task whose grader needs no gold answer has it.
    ask: Callable[[str], Problem] | None = None
    # Takes a problem, a summary and its answer: can the answer be read off the summary?
    gives_away: Callable[[Problem, str, str], bool] | None = None
    # The problems that the grader could not judge, each with the reason.
    unusable: Callable[[Sequence[Problem]], dict[Problem, str]] = lambda problems: {}
    # Both take `solve` and test problems. A probe gives a 0 or a 1 for each problem: {"short": "0110"}.
    probes: Callable[[Solve, list[Problem]], dict[str, Any]] = lambda solve, problems: {}
    picture: Callable[[Solve, list[Problem]], "Figure"] | None = None
    # Each player answers these alone whenever validation runs, for pictures of its progress.
    followed: tuple[Problem, ...] = ()
    # Cuts a summary into steps and checks each, without the gold answer.
    steps: Callable[[Problem, str], list[Step]] | None = None
    # An expert's answer, or "".
    expert: Callable[[Problem], str] = lambda problem: problem.answer

    def batch(self, seed: int, step: int, size: int, skip: int = 0) -> list[Problem]:
        """A step's problems, from the seed and the step alone. Each pass over the data has an order of its own."""
        train, first = self.splits.train, skip + step * size
        places = [divmod(i, len(train)) for i in range(first, first + size)]  # (epoch, place in it)
        epochs = {epoch for epoch, _ in places}
        orders = {epoch: np.random.default_rng([seed, epoch]).permutation(len(train)) for epoch in epochs}
        return [train[orders[epoch][place]] for epoch, place in places]

    def verdict(self, problem: Problem, answer: str | None) -> float | None:
        if answer is None:
            return False
        ours = calls.is_ours(self.grade)
        return _score(self.grade(problem, answer) if ours else calls.grade(self.grade, problem, answer))

    def submit(self, problem: Problem, answer: str | None) -> Future[float | None]:
        """The verdict. Our graders work it out in the background while the model goes on, and a user's at once."""
        if calls.is_ours(self.grade):
            return _GRADING.submit(self.verdict, problem, answer)
        return settled(self.verdict(problem, answer))

    def further_terms(self, rollouts: Sequence[Rollout]) -> list[dict[str, float]]:
        """What the task's `reward_funcs` give each response, by the function's name."""
        return terms_of(self.reward_funcs, rollouts, self.progress, len(self.splits.train))

    def prompts_for(self, settings: Settings) -> Prompts:
        shipped = settings.model in SHIPPED or settings.model_b in SHIPPED
        return self.prompts or (DRAFT_LAST if shipped else Prompts())

    def asking(self) -> "Task":
        """With prompts of its own that ask for an answer block, where nothing else does."""
        if not self.prompts or self.grade is ungraded:
            return self
        return replace(self, prompts=self.prompts.asking(self.instruction + "".join(text for _, text in self.before)))

    def turns(self, problem: str, summary: str | None, settings: Settings, thinking: bool, before: Turns = ()) -> Turns:
        """The drafter's chat where `summary` is None, else the challenger's. prompts.py has the words."""
        prompts = self.prompts_for(settings)
        if summary is None:
            system, shown, asked = prompts.drafter_system, prompts.drafter, prompts.drafter
        else:
            system, shown, asked = prompts.challenger_system, prompts.challenger_example, prompts.challenger
        how = prompts.how_thinking if thinking else prompts.how

        def filled(template: str, problem: str, summary: str) -> str:
            own = {"instruction": self.instruction, "answer_is": self.answer_is, "how": how}
            return fill(template, problem=problem, summary=summary, **own)

        system = filled(system, problem, summary or "").removeprefix(" ")  # the instruction may be empty
        before = before or self.before
        if before and before[0][0] == "system":  # most chat templates take one system turn, so ours joins theirs
            system, before = f"{before[0][1]}\n\n{system}".rstrip(), before[1:]
        turns = [("system", system)] if system else []
        for example in self.examples if settings.examples else ():
            thought = f"<think>{example.summary}</think>\n" if thinking else ""
            turns.append(("user", filled(shown, example.problem, example.draft)))
            turns.append(("assistant", f"{thought}{example.summary}\n<answer>{example.answer}</answer>"))
        return (*turns, *before, ("user", filled(asked, problem, summary or "")))
