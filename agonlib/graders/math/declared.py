"""What a question declares about its variables and logarithms. Nothing else is assumed. Text only."""

import re
from functools import lru_cache
from typing import NamedTuple

from agonlib.graders.math.text import END, LETTER, squeeze, tidy

NAME = rf"{LETTER}{END}"
NAMES = rf"(?<![\\A-Za-z])(?P<names>{NAME}(?:(?: ?, ?|,? and ){NAME})*)"
STOP = r"(?= ?(?:$|[,;:.)?]|[^\x00-\x7f])| [A-Za-z]{2,}\b(?<!multiple)(?<!multiples)(?<!plus)(?<!minus)(?<!times))"
BOUND = r" ?(?:>|\\ge) ?\d+(?:\.\d+)?"
SIGN = r"(?:positive|non-?negative|natural)"
NOUN = r"(?:integers?|(?:natural|whole) numbers?)"
KIND = rf"(?P<kind>(?:{SIGN} )?(?:odd |even )?{NOUN}|{SIGN} (?:real numbers?|reals?|numbers?|constants?))"
# Each of these must not continue a formula or a phrase, as in "y - x > 0" or "the square of x is positive".
CLAUSES = [
    re.compile(rf"{NAMES}(?P<kind>{BOUND}){STOP}"),
    re.compile(rf"(?P<kind>\d+ ?(?:<|\\le)) ?{NAMES}(?:{STOP}|(?= ?(?:<|\\le)))"),
    re.compile(rf"{NAMES} ?\\in ?(?P<kind>\\mathbb ?\{{[NZR]\}}(?:[_^]\{{?\+\}}?)?){STOP}"),
    re.compile(rf"{NAMES} (?:is|are|be) (?:an? |both )?{KIND}{STOP}"),
    re.compile(rf"{NAMES} (?:is|are|be) (?:both )?(?P<kind>{SIGN})(?= ?(?:$|[,;.)?]|and\b))"),
]
CONTINUED = re.compile(r"(?:[-+/^_|<>=}\d)]|\\[A-Za-z]+|\b(?:[A-Za-z]|of|by|times|twice|plus|minus|whether|or))[ (]*$")
PHRASES = [
    re.compile(rf"\b{KIND} {NAMES}(?:{STOP}|(?={BOUND}))"),
    re.compile(rf"\b[Ff]or (?:all |any |every )?(?P<kind>{SIGN}) {NAMES}{STOP}"),
]
ALL_POSITIVE = re.compile(rf"(?i)\ball (?:the )?variables (?:are|represent) {SIGN}")
# With one of these, a declaration may be denied, or hold in one case of several.
DENIAL = re.compile(
    r"(?i)\b(?:not|never|otherwise|unless|cases)\b|n't|(?<!non)(?<!non-)n[eé]gati|\bnon[- ]?(?:pos|int|nat)"
)
BASE = re.compile(
    r"\\log(?: [a-z])? (?:is|denotes|means|stands for) (?:the )?(?:\\?log(?:arithm)? )?(?:(?:to|in) (?:the )?)?"
    r"(natural|common|base[ -](?:\d+|e)\b)"
)
BARE_LOG = re.compile(r"\\log(?![a-z]| ?(?:\^\{[^{}]*\})?_)")


class Declared(NamedTuple):
    positive: frozenset[str]  # "*" stands for every variable
    whole: frozenset[str]


@lru_cache(maxsize=256)
def declared(question: str) -> Declared:
    text = tidy(question)
    if DENIAL.search(text):
        return Declared(frozenset(), frozenset())
    found = [m for form in CLAUSES for m in form.finditer(text) if not CONTINUED.search(text[: m.start()][-30:])]
    found += [match for form in PHRASES for match in form.finditer(text)]
    positive, whole = {"*"} if ALL_POSITIVE.search(text) else set(), set()
    for match in found:
        for name in map(squeeze, re.split(r",? and |,", match["names"])):
            letter = re.escape(name)
            below = rf"{letter} ?(?:(?:<|\\le) ?(?:0(?!\.\d)|-)|(?:>|\\ge|=|\\in ?[(\[]) ?-)"
            below += rf"|(?:0 ?(?:>|\\ge)|-[^ ,]+ ?(?:<|\\le)) ?{letter}"
            if re.search(rf"{SIGN}|[<>N+]|\\[lg]e", match["kind"]) and not re.search(below, text):
                positive.add(name)
            if re.search(rf"{NOUN}|[NZ]", match["kind"]):
                whole.add(name)
    return Declared(frozenset(positive), frozenset(whole))


def with_base(text: str, question: str) -> str:
    """Gives each bare logarithm the base that the question says it has, if it says so."""
    if r"\log" not in text or not (stated := BASE.search(tidy(question))):
        return text
    base = {"natural": "e", "common": "10"}.get(stated[1], stated[1][5:])
    return BARE_LOG.sub(lambda _: r"\ln" if base == "e" else rf"\log_{{{base}}}", text)
