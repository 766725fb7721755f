"""Find the answer where prose holds one box, unless the prose offers another, denies it or changes its value."""

import re

from agonlib.graders.math.borrowed import COMPARING, UNSPACED
from agonlib.graders.math.nouns import NUMERAL
from agonlib.graders.math.plain import SCALES, UNITS
from agonlib.graders.math.text import HEDGE, MODIFIER, is_word, tidy
from agonlib.responses import CORRECTION, boxes

DOUBT = re.compile(
    r"(?i)\?|\b(?:else|may|likely|guess|unsure|oder|ou|oppure|или|либо|vielleicht"
    r"|quiz[aá]s?|tal ?vez|peut-être|forse|возможно)\b|(?<![\w'])(?-i:o)(?![\w'])|或|可能|または|또는"
)
ALSO = re.compile(r"(?i)\b(?:also|too|as well|instead|possible)\b|answer(?: is|:) ?\S")  # after the box
DENIAL = re.compile(
    r"(?i)n't|\b(?:not|no|never|cannot|neither|nor|wrong|incorrect|false|except|excluding|but|nicht|kein\w*|pas|non"
    r"|não|не|mindestens|höchstens|moins|menos)\b|不|没|至少|ない|아니"
)
SO = r"(?:so|thus|hence|therefore|then|finally)"
# The last word before a box says that the result comes next, whatever numbers went before.
LEADS_TO = re.compile(
    rf"(?i)(?:=|\b(?:is|are|equals|gives|makes|yields|leaves|get|obtain|have|has|of|be|{SO}))[ ,:]*$|\w\w ?:$"
)
JOINED = re.compile(rf"(?i)(?:[^\w,.:=!]|\d|\\[a-z]+|\b(?:and|und|et|times|[b-z])|(?<=\d) ?[,:]|\b(?!{SO})\w+ ?,)$")
EXPLAINS = re.compile(r"\b(?i:is|are|was|as|since|because|which|that|for|in|on|at|by|with|from|the|here)\b")
MARKUP = re.compile(r"""\*\*|["“”`]""")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def box_in_prose(answer: str, question: str, numeric: bool = False) -> str | None:
    """The box's content, or None. With `numeric`, a noun may follow the box, and a unit stays with it."""
    found = boxes(answer)
    if len(found) != 1 or not (content := found[0][2]) or len(answer) > 5000:
        return None
    lead, tail = (MARKUP.sub("", part) for part in (answer[: found[0][0]], answer[found[0][1] :]))
    lead, tail = tidy(lead + " #")[:-1].strip(), tidy(re.sub(r"\n+", ". ", tail))
    if HEDGE.search(re.sub(r"(?i)^if\b", "", f"{lead} {tail}")) or DOUBT.search(f"{lead} {tail}"):
        return None
    known = set(NUMBER.findall(f"{question} {content}"))
    if not _introduces(lead, known) or DENIAL.search(tail) or CORRECTION.search(tail):
        return None
    if not set(NUMBER.findall(tail)) <= known or ALSO.search(tail):
        return None
    attached, *later = (clause.strip() for clause in re.split(r"[,;:!()]|\.(?!\d)", tail))
    if MODIFIER.search(attached) or not all(map(_explains, filter(None, later))):
        return None
    if not attached or not numeric:
        return content if not attached or (_explains(attached) and attached[0].islower()) else None
    unit = EXPLAINS.split(attached)[0].strip()
    return f"{content} {unit}" if unit and _bears_on_value(unit) else content


def _bears_on_value(words: str) -> bool:
    """Whether what follows a number is more than a noun: a unit, a scale, a factor or a comparison."""
    first = re.split(r"[^A-Za-z]", words)[0].lower()
    measures = {first, first.removesuffix("s")} & {*UNITS, *SCALES, "and", "times"}
    return bool(measures or not is_word(first) or NUMERAL.match(first) or COMPARING.match(first))


def _introduces(lead: str, known: set[str]) -> bool:
    """Whether the words before a box are prose that leaves its value alone."""
    if not lead:
        return True
    clause = re.split(rf"(?i)[.;!] |\b{SO}\b", lead[-200:])[-1]
    last_words = re.sub(r"(?: (?:of|to|about|an?|the))+$", "", clause)
    if JOINED.search(lead[-40:]) or DENIAL.search(clause):
        return False
    if any(last_words[match.end() :] in ("", " of") for match in MODIFIER.finditer(last_words + " of")):
        return False
    words = len(re.findall(rf"{UNSPACED}{{2}}|(?<![\\A-Za-z])[^\W\d_]{{2,}}", lead))
    if LEADS_TO.search(lead[-40:]):
        return words > 0
    return words > 1 and set(NUMBER.findall(lead)[-1:]) <= known


def _explains(clause: str) -> bool:
    """A word or two on their own may be a second answer."""
    return bool(EXPLAINS.match(clause) or (len(clause.split()) > 2 and re.match(r"(?i)(?!and\b)[^\W\d_]", clause)))
