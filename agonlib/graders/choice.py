"""Grade a multiple-choice answer: the right letter, its text, or both."""

import re

from agonlib.graders import text
from agonlib.graders.math.plain import same_words
from agonlib.graders.math.prose import box_in_prose
from agonlib.graders.math.text import tidy, unboxed
from agonlib.graders.options import names_another, options_of, pick
from agonlib.task import Problem


def grade(problem: Problem, answer: str) -> bool:
    """Whether the answer names the gold's option and no other."""
    if _names_gold(problem, answer):
        return True
    box = box_in_prose(answer, problem.text)
    return box is not None and _names_gold(problem, box) and not names_another(problem, answer, box)


def _names_gold(problem: Problem, answer: str) -> bool:
    if options := options_of(problem):
        right = pick(problem.answer, options)
        return bool(right) and pick(answer, options, problem.text) == right
    return same_words(tidy(problem.answer), tidy(unboxed(answer[:1000])))  # only the letter can be checked


def canonical(answer: str) -> str:
    """For a majority vote, "B", "(b)" and "B) whale" are one answer."""
    letter = re.match(r"\(?([a-z])(?:[).:]|$)", answer := text.canonical(answer))
    return letter[1] if letter else answer
