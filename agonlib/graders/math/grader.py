"""Grade a math answer. A wrong answer that is accepted gets learned, so doubt scores 0. See docs/reference.md."""

import os
import re
from collections.abc import Sequence

from agonlib.graders.math import borrowed
from agonlib.graders.math.declared import with_base
from agonlib.graders.math.plain import is_words, number, settle
from agonlib.graders.math.prose import box_in_prose
from agonlib.graders.math.question import without_domain, without_label
from agonlib.graders.math.text import tidy, unboxed
from agonlib.graders.options import names_another, options_of, pick
from agonlib.graders.workers import Pool
from agonlib.task import Problem

MAX_CHARACTERS = 1000  # of an answer
QUESTION_CHARACTERS = 2000  # a problem's end says in which form it wants the answer
POOL = Pool("agonlib.graders.math.compare", "judge", seconds=5, megabytes=1024, size=min(4, os.cpu_count() or 1))
CUT_OFF = re.compile(
    r"(?:(?<![\^])[-+]|[=/^_,\\]|\\(?:frac|sqrt|cdot))$|\\frac\{[^{}]*\}(?! ?[{\w\\])|\\(?:frac|sqrt)\{\}"
)
BAD_CELL = re.compile(r"(?i)nan|null|n/a|unknown|missing|#[a-z/0]+[!?]?|\d{4}-\d\d-\d\d")  # a date was 1/2 once


def grade(problem: Problem, answer: str) -> bool | None:
    """Whether the answer is the problem's gold. None if the grader ran out of time or memory, or crashed."""
    verdict = _grade(problem, answer)
    if not verdict and (box := box_in_prose(answer, problem.text, numeric=not is_words(tidy(problem.answer[:1000])))):
        return _grade(problem, box) if not names_another(problem, answer, box) else verdict
    return verdict


def _grade(problem: Problem, answer: str) -> bool | None:
    golds = [problem.answer, *problem.accepted]
    if (options := options_of(problem)) and (right := pick(problem.answer, options)):
        if (picked := pick(answer, options, problem.text)) is not None:
            return picked == right
        golds = [options[right]]
    verdicts = [_same(gold, answer, problem.text[-QUESTION_CHARACTERS:]) for gold in golds]
    return True if any(verdicts) else None if None in verdicts else False


def _same(gold: str, answer: str, question: str) -> bool | None:
    if max(len(answer), len(gold)) > MAX_CHARACTERS:
        return answer.strip() == gold.strip()
    gold, answer = (with_base(without_domain(tidy(unboxed(text)), question), question) for text in (gold, answer))
    if not gold or not answer:
        return False
    gold, answer = without_label(gold, answer, question)
    verdict = settle(gold, answer, question)
    if verdict is False or borrowed.has_strange_word(gold, answer, question):
        return False
    if (suspects := borrowed.suspects(gold, answer, with_base(question, question))) is None:
        return False
    return True if verdict and not suspects else POOL.call(gold, answer, question, suspects)


def unreadable(golds: Sequence[str]) -> list[int]:
    """The indices of golds that are empty, cut off, malformed or a whole paragraph.

    The text alone decides, because parsing every gold of a large set would take minutes. A well-formed gold that
    the parser does not know, such as a group's name, still accepts its own spelling.
    """
    tidied = {gold: tidy(unboxed(gold)) if len(gold) <= MAX_CHARACTERS else "" for gold in set(golds)}
    if any(text and not number(text) and not is_words(text) for text in tidied.values()):
        POOL.call("1", "1", "", [])  # a broken install shows now, and not in the middle of training
    bad = {gold for gold, text in tidied.items() if malformed(text)}
    return [index for index, gold in enumerate(golds) if gold in bad]


def malformed(gold: str) -> bool:
    braces = re.sub(r"\\[{}]", "", gold)
    return (
        not re.search(r"[^\W_]", gold)
        or braces.count("{") != braces.count("}")
        or (len(re.findall(r"[(\[\])]", gold)) % 2 == 1 and not is_words(gold))
        or gold.count(r"\begin") != gold.count(r"\end")
        or bool(CUT_OFF.search(gold) or BAD_CELL.fullmatch(gold))
        or len(re.findall(r"(?<![\\A-Za-z{])[A-Za-z]{2,}", gold)) > 20
    )
