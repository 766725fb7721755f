"""Grade a short text: it must be the gold, give or take letter case, spacing and wrapping. See docs/text-graders.md."""

import re
import unicodedata

from agonlib.boxes import replace_boxes
from agonlib.graders.math.plain import TRUTH, same_words
from agonlib.task import Problem

_TYPOGRAPHY = str.maketrans("‘’“”„«»–—−。", '\'\'"""""---.', "\u200b")
_WRAPPED = re.compile(r"""(\*\*|[*_`"'$])(.+)\1|\\(?:text\w*|mathrm)\{(.+)\}|\\\((.+)\\\)|(.+)[.!]""")
_LEAD = re.compile(r"^(?:(?:the )?(?:final |correct |right )?answer(?: is:?|:)|it is|it's) ", re.IGNORECASE)
_ARTICLE = re.compile(r"^(?:an?|the) ")
_ABOUT_CASE = re.compile(
    r"(?i)\b(?:upper|lower|title|camel|snake|sentence)[ _-]?case|capitali[sz]|capital letter|in capitals"
)


def grade(problem: Problem, answer: str) -> bool:
    """Whether the answer is the gold or one of the other accepted texts, and nothing more."""
    golds = (problem.answer, *problem.accepted)
    if problem.options:
        golds += tuple(text for i, text in enumerate(problem.options) if chr(65 + i) == problem.answer)
    answers = {_bare(answer), _bare(_LEAD.sub("", _bare(answer)))}
    if _ABOUT_CASE.search(problem.text):
        return any(_bare(gold) in answers for gold in golds)
    return any(_same(canonical(gold), canonical(text)) for gold in golds for text in answers)


def canonical(text: str) -> str:
    """One spelling for texts that count as the same. Punctuation inside stays, or C++ would be C."""
    return re.sub(r" ?([,;:/()]) ?", r"\1", _bare(text).casefold())


def _bare(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", replace_boxes(text, str)).translate(_TYPOGRAPHY).split())
    for _ in range(4):
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[wrapped.lastindex or 0].strip()
    return text


def _same(gold: str, answer: str) -> bool:
    if gold in ("yes", "no", "true", "false") and re.split(r"\W", answer)[0] in TRUTH:
        return same_words(gold, answer)
    # One side may lack its article, but "a apple" is not "an apple".
    return bool(answer) and (gold in (answer, _ARTICLE.sub("", answer)) or _ARTICLE.sub("", gold) == answer)
