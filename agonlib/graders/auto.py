"""Choose a grader from the gold answers."""

import re
from collections.abc import Sequence

from agonlib.graders.math.plain import CODE, ENDLESS, NOTHING, number
from agonlib.graders.math.text import FUNCTIONS, GREEK, is_word, tidy
from agonlib.graders.options import options_of, pick
from agonlib.task import Problem

NEUTRAL = re.compile(r"(?i)(?:yes|no|true|false|none|unknown|undefined|missing|na)\.?")
MATH_WORDS = re.compile(rf"{FUNCTIONS}|{GREEK}|and|or|mod|inf|all real numbers")
NAME = re.compile(r"[A-Z][a-z]|[A-Z]{3,}|[Ά-ώ]{3,}")  # Fe, DNA, Greek words
DIGITS_AS_TEXT = re.compile(r"0\d{3,}|\d+(?:-\d+){2,}|\d+(?:\.\d+){2,}|\d+/\d+/\d+")  # codes, dates, versions


def is_sentence(gold: str) -> bool:
    """A sentence about a number, such as "He has 42 apples.", where the number was meant."""
    if gold.count(" ") < 3 or not re.search(r"\d", gold):
        return False
    words = [word for word in re.findall(r"(?<![\\\w{])[A-Za-z]+", gold) if is_word(word) and word not in ("and", "or")]
    reasons = len(words) > 3 and re.search(r"(?i)\b(?:so|thus|hence|therefore|we|gives)\b", gold)
    states = len(words) > 2 and gold.endswith(".") and not re.search(r"[=\\]", gold)
    return bool(reasons or states) and not number(tidy(gold[:200]))


def is_text(gold: str) -> bool:
    """Whether a gold is a name, a phrase or a code, and no number or formula."""
    if not re.search(r"\w", gold) and not re.search(r"\w", tidy(gold)):  # brackets or other signs alone, but not ∞
        return bool(gold)
    if re.search(r"[\\$=^<>{}]", gold) or is_sentence(gold):
        return False
    if DIGITS_AS_TEXT.fullmatch(gold) or CODE.fullmatch(gold):
        return True
    if re.match(r"\W*\d", gold):  # "12 eggs", but "4 July 1776"
        return bool(re.search(r"\b[A-Z][a-z]{2}", gold))
    if any(words.fullmatch(gold) for words in (*NOTHING, ENDLESS, MATH_WORDS)):
        return False
    words = [word for word in re.findall(r"[^\W\d_]+", gold) if not MATH_WORDS.fullmatch(word)]
    return any(is_word(word) or NAME.fullmatch(word) for word in words)


def is_choice(problem: Problem) -> bool:
    """Whether the problem has options, and its gold is the letter of one."""
    if problem.options:
        return True
    lettered = re.match(r"(?:\\\w+\{)?\(?[A-Za-z](?:[).]|\}?$)", problem.answer)
    return bool(lettered and (options := options_of(problem)) and pick(problem.answer, options))


def fits_choice(problem: Problem) -> bool:
    """Whether the choice grader can judge it: the gold names an option, or is a letter."""
    options = options_of(problem)
    return bool(pick(problem.answer, options) if options else re.fullmatch(r"\(?[A-Za-z]\)?", problem.answer))


def choose(problems: Sequence[Problem]) -> tuple[str, str]:
    """The grader that suits most of the problems, and why."""
    if 2 * (count := sum(map(is_choice, problems))) > len(problems):
        return "choice", f"{count:,} of {len(problems):,} problems have lettered options"
    golds = [p.answer for p in problems if not p.options and not NEUTRAL.fullmatch(p.answer)]
    if problems and not golds:
        return "text", "the gold answers are words such as yes and no"
    if 2 * (count := sum(map(is_text, golds))) > len(golds):
        return "text", f"{count:,} of {len(problems):,} gold answers are words or codes"
    return "math", f"{len(golds) - count:,} of {len(problems):,} gold answers are numbers or formulas"
