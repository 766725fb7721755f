"""The steps of a worked solution, and what can be found wrong with each without knowing the answer."""

import re
from fractions import Fraction

from agonlib.task import Problem, Step, Task

_NUMBER = r"\d{1,12}(?:\.\d{1,12})?"
# Plain numbers on both sides, and nothing next to them that could be a part of the equation.
_EQUATION = re.compile(
    rf"(?:^|: |(?<!\bof )(?<=[a-z]{{2}} ))({_NUMBER}(?: ?[-+*/×÷] ?{_NUMBER}){{1,9}}) ?= ?(-?{_NUMBER})"
    r"(?=[.,;!?]?\s*$| (?!(?:remainder|percent|hundred|thousand|million|and|with)\b)[a-z]{3})"
)


def _value(expression: str) -> Fraction | None:
    """A sum of products. It is matched, never run."""
    total = Fraction(0)
    for sign, term in re.findall(r"([-+]?)([^-+]+)", expression.replace(" ", "")):
        product = Fraction(1)
        for operation, number in re.findall(rf"([*/×÷]?)({_NUMBER})", term):
            if operation in ("/", "÷") and not Fraction(number):
                return None
            product *= 1 / Fraction(number) if operation in ("/", "÷") else Fraction(number)
        total += -product if sign == "-" else product
    return total


def _false_equation(sentence: str) -> str | None:
    for left, right in _EQUATION.findall(sentence):
        value, last_digit = _value(left), Fraction(1, 10 ** len(right.partition(".")[2]))
        if value is None or abs(value - Fraction(right)) >= last_digit:  # rounding is no fault
            return f"{left} is not {right}"
    return None


def sentences(text: str) -> list[Step]:
    """A step is a line, a sentence or a clause. Only its arithmetic is checked, so most faults go unseen."""
    found = re.finditer(r"\S(?:[^\n.,;!?]|[.,;!?](?=\S))*[.,;!?]?", text)
    return [Step(step.start(), step[0].strip(), _false_equation(step[0])) for step in found]


def steps_of(task: Task, problem: Problem, text: str) -> list[Step]:
    """The task's own steps, or else the sentences."""
    return task.steps(problem, text) if task.steps else sentences(text)
