"""Grade a math answer. A wrong answer that is accepted gets learned, so doubt scores 0. See docs/math-grader.md."""

import os
import re
from collections.abc import Sequence

from agonlib.graders.math.plain import is_words, number, settle
from agonlib.graders.math.question import without_domain, without_label
from agonlib.graders.math.text import squeeze, tidy, unboxed
from agonlib.graders.options import options_of, pick
from agonlib.graders.workers import Pool
from agonlib.task import Problem

MAX_CHARACTERS = 1000  # of an answer
QUESTION_CHARACTERS = 2000  # a problem's end says in which form it wants the answer
POOL = Pool("agonlib.graders.math.compare", "same", seconds=5, megabytes=1024, size=min(4, os.cpu_count() or 1))

TASK = (
    r"(?i:simplify|expand|factor(?:i[sz]e)?|evaluate|compute|calculate|express|convert|denominator|whatis|valueof)"
    r"(?:the|following|expression|product|fraction|completely|andsimplify|of|:)*"
)


def grade(problem: Problem, answer: str) -> bool | None:
    """Whether the answer is the problem's gold. None if the grader ran out of time or memory, or crashed."""
    golds = [problem.answer, *problem.accepted]
    if (options := options_of(problem)) and (right := pick(problem.answer, options)):
        if (picked := pick(answer, options)) is not None:
            return picked == right
        golds = [options[right]]
    verdicts = [_same(gold, answer, problem.text[-QUESTION_CHARACTERS:]) for gold in golds]
    return True if any(verdicts) else None if None in verdicts else False


def _same(gold: str, answer: str, question: str) -> bool | None:
    if max(len(answer), len(gold)) > MAX_CHARACTERS:
        return answer.strip() == gold.strip()
    gold, answer = (without_domain(tidy(unboxed(text)), question) for text in (gold, answer))
    if not gold or not answer:
        return False
    gold, answer = without_label(gold, answer, question)
    verdict = settle(gold, answer, question)
    if verdict is None:
        verdict = POOL.call(gold, answer, question)
    return verdict and not copied(gold, answer, question)


def copied(gold: str, answer: str, question: str) -> bool:
    """Asked to simplify or compute an expression, a model could hand it back: equal in value, and no answer."""
    gold, answer = squeeze(gold), squeeze(answer)
    if gold == answer or answer.isalnum():
        return False
    return bool(re.search(TASK + re.escape(answer) + r"(?![-+/^_!(\\\d]|\.\d)", squeeze(tidy(question))))


def unreadable(golds: Sequence[str]) -> list[int]:
    """The indices of golds that are empty, cut off, malformed or a whole paragraph.

    The text alone decides, because parsing every gold of a large set would take minutes. A well-formed gold that
    the parser does not know, such as a group's name, still accepts its own spelling.
    """
    tidied = {gold: tidy(unboxed(gold)) if len(gold) <= MAX_CHARACTERS else "" for gold in set(golds)}
    if any(text and not number(text) and not is_words(text) for text in tidied.values()):
        POOL.call("1", "1", "")  # a broken install shows now, and not in the middle of training
    bad = {gold for gold, text in tidied.items() if malformed(text)}
    return [index for index, gold in enumerate(golds) if gold in bad]


def malformed(gold: str) -> bool:
    braces = re.sub(r"\\[{}]", "", gold)
    return (
        not re.search(r"[^\W_]", gold)
        or braces.count("{") != braces.count("}")
        or len(re.findall(r"[(\[\])]", gold)) % 2 == 1
        and not is_words(gold)
        or gold.count(r"\begin") != gold.count(r"\end")
        or bool(
            re.search(
                r"(?:(?<![\^])[-+]|[=/^_,\\]|\\(?:frac|sqrt|cdot))$|\\frac\{[^{}]*\}(?! ?[{\w\\])|\\(?:frac|sqrt)\{\}",
                gold,
            )
        )
        or bool(re.fullmatch(r"(?i)nan|null|n/a|unknown|missing|#[a-z/0]+[!?]?", gold))  # what is left in a bad cell
        or bool(re.fullmatch(r"\d{4}-\d\d-\d\d", gold))  # a spreadsheet makes a date of 1/2
        or len(re.findall(r"(?<![\\A-Za-z{])[A-Za-z]{2,}", gold)) > 20
    )
