"""Countdown, the pocket arena: reach a target with three given numbers, each used once, and + - *."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from agonlib.errors import UserError
from agonlib.graders.steps import sentences
from agonlib.responses import THINK_CLOSE, THINK_OPEN, parse
from agonlib.task import Example, Problem, Solve, Splits, Step, Task, fingerprint, split_by_hash

LARGEST = 12  # of the given numbers
LIMIT = 99  # of every value on the way: the pocket model has one token a number
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
EXAMPLE = Example("use 2 4 16 to make 36", "2 + 16 = 18 , 18 + 4 = 22", "2 * 16 = 32 , 32 + 4 = 36", "(2 * 16) + 4")


class Attempt(NamedTuple):
    """(a first b) second c, by way of x, gives y."""

    a: int
    first: str
    b: int
    x: int
    second: str
    c: int
    y: int

    def steps(self) -> str:
        return f"{self.a} {self.first} {self.b} = {self.x} , {self.x} {self.second} {self.c} = {self.y}"

    def expression(self) -> str:
        return f"( {self.a} {self.first} {self.b} ) {self.second} {self.c}"


def attempts(numbers: Sequence[int]) -> Iterator[Attempt]:
    for a, b, c in sorted(set(itertools.permutations(numbers))):
        for first, second in itertools.product(OPERATIONS, repeat=2):
            x = OPERATIONS[first](a, b)
            y = OPERATIONS[second](x, c)
            if 0 <= x <= LIMIT and 0 <= y <= LIMIT:
                yield Attempt(a, first, b, x, second, c, y)


def make_problem(numbers: Sequence[int], target: int) -> Problem:
    """The numbers are sorted, so a problem has one text, and with it one side of the split."""
    return Problem(f"use {' '.join(map(str, sorted(numbers)))} to make {target}", str(target))


def read(problem: Problem) -> tuple[list[int], int]:
    *numbers, target = map(int, re.findall(r"\d+", problem.text))
    return numbers, target


def solvable(largest: int) -> list[Problem]:
    triples = itertools.combinations_with_replacement(range(1, largest + 1), 3)
    return [make_problem(triple, y) for triple in triples for y in sorted({a.y for a in attempts(triple)})]


def splits() -> Splits:
    return split_by_hash(solvable(LARGEST))


def ask(text: str) -> Problem:
    """A problem as a person types it: "3 5 7 22", "use 3, 5 and 7 to make 22" or "reach 22 with 3 5 7"."""
    numbers = [int(n) for n in re.findall(r"(?<![\d.-])\d{1,9}(?!\.?\d)", text)]
    if len(numbers) != 4 or len(re.findall(r"\d+", text)) != 4 or max(numbers) > LIMIT:
        raise UserError(f'Countdown takes three whole numbers and a target, 0 to {LIMIT}: try "use 3 5 7 to make 22".')
    target_first = re.match(r"\D*\b(make|reach|target|get)\b\D*\d+\D*\b(with|from|using|numbers|of)\b", text.lower())
    target = numbers.pop(0 if target_first else -1)
    return make_problem(numbers, target)


def evaluate(expression: str) -> tuple[tuple[int, ...], int] | None:
    """The sorted numbers and the value of an expression with three numbers. It is matched, never run."""
    text = re.sub(r"\s*([-+*()])\s*", r"\1", expression.strip().replace("×", "*").replace("−", "-"))
    if len(text) > 40:
        return None
    numbers = tuple(sorted(map(int, re.findall(r"[0-9]+", text))))
    values: list[int] = []  # a reduced part is written as one letter, which indexes this list

    def hold(value: int) -> str:
        values.append(value)
        return chr(ord("a") + len(values) - 1)

    def apply(match: re.Match[str]) -> str:
        return hold(OPERATIONS[match[2]](values[ord(match[1]) - ord("a")], values[ord(match[3]) - ord("a")]))

    if len(numbers) != 3 or not re.fullmatch(r"[-+*()0-9]+", text):
        return None
    text = re.sub(r"[0-9]+", lambda match: hold(int(match[0])), text)
    while len(text) > 1:
        reduced = re.sub(r"\(([a-z])\)", r"\1", text, count=1)
        for pattern in (r"(?<!\*)([a-z])(\*)([a-z])", r"(?<![-+*])([a-z])([-+])([a-z])(?!\*)"):
            if reduced == text:
                reduced = re.sub(pattern, apply, text, count=1)
        if reduced == text:
            return None
        text = reduced
    return numbers, values[-1]


def grade(problem: Problem, answer: str) -> bool:
    numbers, target = read(problem)
    expression, equals, claimed = answer.partition("=")
    if equals and claimed.strip() != str(target):
        return False
    return evaluate(expression) == (tuple(sorted(numbers)), target)


def implies(problem: Problem, summary: str, answer: str) -> bool:
    """Can the answer be read off the summary?"""
    return any((a.steps(), a.expression()) == (summary, answer) for a in attempts(read(problem)[0]))


def _steps(problem: Problem, summary: str) -> list[Step]:
    target = read(problem)[1]
    arrives = re.findall(r"\d+", summary)[-1:] == [str(target)]
    return [*sentences(summary), Step(len(summary), "", None if arrives else f"it does not end at {target}")]


def _expert(problem: Problem) -> str:
    numbers, target = read(problem)
    return next((attempt.expression() for attempt in attempts(numbers) if attempt.y == target), "")


def out_of_range() -> list[Problem]:
    """Problems with a number from 13 to 15, which no demonstration and no training problem is given."""
    problems = [problem for problem in solvable(LARGEST + 3) if max(read(problem)[0]) > LARGEST]
    return sorted(problems, key=lambda problem: fingerprint(problem.text))


def steps_are_valid(problem: Problem, text: str) -> bool:
    """Is every step true? Each attempt uses the given numbers and right arithmetic, each yes or no is deserved,
    the summary is the last attempt and the answer is the summary. An honest miss is valid."""
    numbers, target = read(problem)
    response = parse(text, thinking=True)
    if not response.well_formed:
        return False
    legal = {attempt.steps(): attempt for attempt in attempts(numbers)}
    *tried, rest = re.split(r"\b(yes|no)\b", THINK_CLOSE.split(THINK_OPEN.split(text)[1])[0])
    checked = [(legal.get(steps.strip()), verdict) for steps, verdict in zip(tried[::2], tried[1::2], strict=True)]
    summary = legal.get(response.summary)
    return (
        not rest.strip()
        and all(attempt and (attempt.y == target) == (verdict == "yes") for attempt, verdict in checked)
        and summary is not None
        and (not checked or summary == checked[-1][0])
        and summary.expression() == response.answer
    )


def probes(solve: Solve, problems: list[Problem]) -> dict[str, dict[str, str]]:
    """On test problems and on larger numbers. A digit is 2 c(answer) + [every step of the response is true]."""
    traces = {}
    for where, chosen in (("test", problems), ("outside", out_of_range()[: len(problems)])):
        for when, trained in (("before", False), ("after", True)):
            final = [episode[-1] for episode in solve(chosen, trained)]
            traces[f"{where}/{when}"] = "".join(str(2 * r.right + steps_are_valid(r.problem, r.text)) for r in final)
    return {"traces": traces}


def task(splits: Splits) -> Task:
    instruction = "Reach the target with + - * and each of the three numbers exactly once."
    prompt = instruction, "the expression", (EXAMPLE,)
    own = Task(splits, grade, "countdown", *prompt, canonical=evaluate, ask=ask, gives_away=implies, probes=probes)
    return replace(own, steps=_steps, expert=_expert)
