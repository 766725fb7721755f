"""A question calls a student's function on fresh inputs, and judges what came back. Judging runs in our process.

Each line of a rubric is judged alone, so that one slip costs one line. A line therefore starts from inputs on which
the other lines' mistakes cannot show, or from two calls in whose difference or ratio they cancel. It goes on to richer
inputs only where the student has what those need.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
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


def _array(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        array = np.array(value)
    except ValueError:  # rows of unequal length
        return None
    return array.astype(float) if array.dtype.kind in "biuf" and array.shape == shape else None


def numbers(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The value as an array, if it is finite numbers in this shape."""
    array = _array(value, shape)
    return array if array is not None and np.isfinite(array).all() else None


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


def _close(got: np.ndarray | None, wanted: np.ndarray) -> bool:
    """Wide enough for float32, or for a small epsilon in a divisor."""
    return got is not None and np.allclose(got, wanted, rtol=1e-3, atol=1e-5)


@dataclass(frozen=True, eq=False)
class Case:
    """Some calls of one kind. They count only for a student who is right on the cases in `given`."""

    calls: Sequence[Call]
    given: Sequence["Case | Either"] = ()
    view: Callable[[np.ndarray, Call], np.ndarray] = _whole  # what is compared of a result
    beside: Sequence[Call] = ()  # a second call for each. Then only the two results' `relation` is compared
    relation: Function = np.subtract


@dataclass(frozen=True, eq=False)
class Either:
    """Right where one of its cases counts and is right."""

    cases: Sequence[Case]
    given: Sequence["Case | Either"] = ()


class Line(NamedTuple):
    """It is earned where all of its cases that count are right. Where none counts, `fallback` decides."""

    points: int
    what: str
    cases: Sequence[Case | Either]
    fallback: Case | Either | None = None


def _within(*cases: Case | Either | None) -> Iterator[Case]:
    for case in filter(None, cases):
        yield from _within(*case.given)
        yield from _within(*case.cases) if isinstance(case, Either) else [case]


class _Judge:
    """Compares what came back from the calls of some lines with what the solution returns."""

    def __init__(self, solution: Function, lines: Sequence[Line]) -> None:
        self.name = solution.__name__
        self.calls: list[Call] = []
        self.starts: dict[Case, int] = {}
        for case in dict.fromkeys(case for line in lines for case in _within(*line.cases, line.fallback)):
            self.starts[case] = len(self.calls)
            self.calls += [*case.calls, *case.beside]
        self.wanted = [np.array(solution(*call), float) for call in self.calls]

    def fault(self, line: Line, values: Values) -> str | None:
        return self._first_fault(self._counted(line.cases, values) or self._counted([line.fallback], values), values)

    def behaves_as(self, mistake: Function, values: Values) -> bool:
        results = (np.array(mistake(*call), float) for call in self.calls)
        return all(_close(_array(value, x.shape), x) for value, x in zip(values, results, strict=True))

    def _counted(self, cases: Sequence[Case | Either | None], values: Values) -> list[Case | Either]:
        return [case for case in cases if case and not any(self._fault(needed, values) for needed in case.given)]

    def _first_fault(self, cases: Sequence[Case | Either], values: Values) -> str | None:
        if not cases:
            return "It builds on the other lines, so it could not be tried."
        return next(filter(None, (self._fault(case, values) for case in cases)), None)

    def _fault(self, case: Case | Either, values: Values) -> str | None:
        if isinstance(case, Either):
            counted = self._counted(case.cases, values)
            return self._first_fault(counted, values) if all(self._fault(one, values) for one in counted) else None
        for first in range(self.starts[case], self.starts[case] + len(case.calls)):
            places = [first, first + len(case.calls)] if case.beside else [first]
            got = {i: _array(values[i], self.wanted[i].shape) for i in places}
            if not _close(self._seen(case, got), self._seen(case, {i: self.wanted[i] for i in places})):
                i = next((i for i in places if not _close(got[i], self.wanted[i])), first)
                return f"{described(self.name, self.calls[i], values[i])}, and should give {shown(self.wanted[i])}."
        return None

    def _seen(self, case: Case, results: Mapping[int, np.ndarray | None]) -> Any:
        """What a case compares of one result, or of two."""
        with np.errstate(all="ignore"):  # a student's NaN is simply not close
            views = [case.view(result, self.calls[i]) for i, result in results.items() if result is not None]
            if len(views) < len(results):
                return None
            return case.relation(*views) if case.beside else views[0]


def compared(number: str, solution: Function, mistakes: Mapping[str, Function], *lines: Line) -> Question:
    """A question with one right value for each call."""
    judge = _Judge(solution, lines)
    parts = [Part(line.points, line.what, partial(judge.fault, line)) for line in lines]
    hints: dict[str, Callable[[Values], bool]] = {hint: partial(judge.behaves_as, f) for hint, f in mistakes.items()}
    calls = [deepcopy(call) for call in judge.calls]  # calls share arrays, and a student may write in them
    return Question(number, solution, calls, parts, hints)
