"""A question calls a student's function on fresh inputs, and judges what came back. Judging runs in our process.

Each line of a rubric is judged alone, so that one slip costs one line. A line therefore starts from inputs on which
the other lines' mistakes cannot show. It goes on to richer inputs only where the student has what those need.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Function = Callable[..., Any]
Call = tuple[Any, ...]  # the arguments
Values = list[Any]  # what each of a question's calls returned, which can be any JSON


class Part(NamedTuple):
    """One line of the rubric."""

    points: int
    what: str  # as the sheet words it
    fault: Callable[[Values], str | None]  # what the student is told, or None where the line is earned


@dataclass(frozen=True)
class Question:
    number: str
    solution: Function  # it has the name of the function that the student writes
    calls: list[Call]
    parts: list[Part]
    hints: dict[str, Callable[[Values], bool]] = field(default_factory=dict)  # each with a test for its mistake
    lent: Function | None = None  # replaces the student's function of that name, which another question has marked

    @property
    def name(self) -> str:
        return self.solution.__name__

    @property
    def points(self) -> int:
        return sum(part.points for part in self.parts)

    def mark(self, values: Values) -> tuple[int, str]:
        """The points, and a line of feedback for each part that was missed."""
        points, remarks = 0, []
        for part in self.parts:
            fault = part.fault(values)
            if fault is None:
                points += part.points
            else:
                remarks.append(f"Missed: {part.what}. {fault}".strip())
        if remarks:
            remarks += [hint for hint, recognises in self.hints.items() if recognises(values)]
        return points, "\n".join(remarks)


def numbers(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The value as an array, if it is finite numbers in this shape."""
    try:
        array = np.array(value)
    except ValueError:  # rows of unequal length
        return None
    fits = array.dtype.kind in "biuf" and array.shape == shape and np.isfinite(array).all()
    return array.astype(float) if fits else None


def shown(value: Any, depth: int = 0) -> str:
    """As a student would type it, to five digits."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list) and depth < 4:
        return "[" + ", ".join(shown(item, depth + 1) for item in value[:20]) + "]"
    if isinstance(value, list | dict):
        return f"a {type(value).__name__}"
    return f"{value + 0:.5g}" if isinstance(value, float) else repr(value)[:40]


def described(name: str, call: Call, value: Any) -> str:
    gave = "no result" if value is None else shown(value)[:400]
    return f"{name}({', '.join(map(shown, call))}) gave {gave}"


def _whole(result: np.ndarray, call: Call) -> np.ndarray:
    return result


@dataclass(frozen=True, eq=False)
class Case:
    """Some calls of one kind. They count only for a student who is right on the cases in `given`."""

    calls: Sequence[Call]
    given: Sequence["Case"] = ()
    view: Callable[[np.ndarray, Call], np.ndarray] = _whole  # what is compared of a result


def compared(
    number: str, solution: Function, mistakes: Mapping[str, Function], *lines: tuple[int, str, Sequence[Case]]
) -> Question:
    """A question with one right value for each call. A line is its points, its wording and its cases.

    It is earned where at least one of its cases counts, and all that count are right.
    """
    calls: list[Call] = []
    starts: dict[Case, int] = {}
    for _, _, cases in lines:
        for case in cases:
            starts[case] = len(calls)
            calls += case.calls

    def difference(function: Function, case: Case, values: Values) -> str | None:
        for call, value in zip(case.calls, values[starts[case] :], strict=False):
            wanted = np.array(function(*call))
            got = numbers(value, wanted.shape)
            # Wide enough for float32, or for a small epsilon in a divisor.
            if got is None or not np.allclose(case.view(got, call), case.view(wanted, call), rtol=1e-3, atol=1e-5):
                return f"{described(solution.__name__, call, value)}, and should give {shown(wanted)}."
        return None

    def counts(case: Case, values: Values) -> bool:
        return all(difference(solution, needed, values) is None for needed in case.given)

    def fault(cases: Sequence[Case], values: Values) -> str | None:
        found = [difference(solution, case, values) for case in cases if counts(case, values)]
        if not found:
            return "It builds on the other lines, so it could not be tried."
        return next(filter(None, found), None)

    def behaves_as(mistake: Function, values: Values) -> bool:
        return all(difference(mistake, case, values) is None for case in starts)

    parts = [Part(points, what, partial(fault, cases)) for points, what, cases in lines]
    hints: dict[str, Callable[[Values], bool]] = {hint: partial(behaves_as, wrong) for hint, wrong in mistakes.items()}
    return Question(number, solution, calls, parts, hints)
