"""Grade a short text: it must be the gold, give or take letter case, spacing and wrapping."""

import re
import unicodedata

from agonlib.graders.math.plain import TRUTH, same_words
from agonlib.graders.math.prose import box_in_prose
from agonlib.responses import replace_boxes
from agonlib.task import Problem

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’", "'")
    | dict.fromkeys("“”„«»‹›「」『』《》〈〉【】", '"')
    | dict.fromkeys("–—−", "-")
    | dict.fromkeys("。।۔։።។", ".")
    | {"、": ",", "،": ",", "\u200b": ""}
)
_LATEX = re.compile(r"\\(?:text\w*|math(?:rm|bf|it)|mbox)\{([^{}]*)\}|\\([&%$#_ ])")
# What may stand round a gold too. Other marks may belong to it, as in *args*, 'a' and Yahoo!.
_PUNCTUATED = re.compile(r'(["$])(.+)\1|\\\((.+)\\\)|(.*[^.])\.')
_WRAPPED = re.compile(rf"""{_PUNCTUATED.pattern}|(\*\*|[*`'])(.+)\5|¡?(.*[^\W\d]{{2}})!""")
_LEAD = re.compile(r"^(?:(?:the )?(?:final |correct |right )?answer(?: is:?|:)|it is|it's) ", re.IGNORECASE)
_ARTICLE = re.compile(r"^(?:an|the|a(?! (?:major|minor|flat|sharp)\b)) ")
_ABOUT_CASE = re.compile(
    r"(?i)\b(?:upper|lower|title|camel|snake|sentence)[ _-]?case|capitali[sz]|capital letter|in capitals"
)


def grade(problem: Problem, answer: str) -> bool:
    """Whether the answer is the gold or one of the other accepted texts, and nothing more."""
    golds = (problem.answer, *problem.accepted)
    if problem.options:
        golds += tuple(text for i, text in enumerate(problem.options) if chr(65 + i) == problem.answer)
    answers = {*_layers(answer), *(text for layer in _layers(answer) for text in _layers(_LEAD.sub("", layer)))}
    if box := box_in_prose(answer, problem.text):
        answers.update(_layers(box))
    golds = tuple(_layers(gold, _PUNCTUATED)[-1] for gold in golds)
    if _ABOUT_CASE.search(problem.text):
        return not answers.isdisjoint(golds)
    return any(_same(gold, text) for gold in golds for text in answers)


def canonical(text: str) -> str:
    """One spelling for texts that count as the same."""
    return _folded(_layers(box_in_prose(text, "") or text)[-1])


def _folded(text: str) -> str:
    """Punctuation inside stays, or C++ would be C. Folding leaves a second dot on the i of a Turkish İ."""
    return re.sub(r" ?([,;:/()]) ?", r"\1", text.casefold().replace("i\u0307", "i"))


def _layers(text: str, wrapping: re.Pattern[str] = _WRAPPED) -> list[str]:
    """The text, and what is left as each wrapping comes off."""
    text = re.sub(r"\\[,;:]|\\q?quad\b|(?<=[\w.}])~(?=[\w\\])", " ", replace_boxes(text, str))
    text = _LATEX.sub(r"\1\2", _LATEX.sub(r"\1\2", text))  # the second time, for escapes inside \text{}
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text)  # or 10³ would become 103
    layers = [" ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).split())]
    while len(layers) < 6 and (wrapped := wrapping.fullmatch(layers[-1])):
        layers.append(wrapped[wrapped.lastindex or 0].strip())
    return layers


def _same(gold: str, answer: str) -> bool:
    ours, theirs = _folded(gold), _folded(answer)
    if ours in ("yes", "no", "true", "false") and re.split(r"\W", theirs)[0] in TRUTH:
        return same_words(ours, theirs)
    # One side may lack its article, but "a apple" is not "an apple", and the A of "A minor" is no article.
    bare = ours if gold.startswith("A ") else _ARTICLE.sub("", ours)
    return bool(theirs) and (ours in (theirs, _ARTICLE.sub("", theirs)) or bare == theirs)
