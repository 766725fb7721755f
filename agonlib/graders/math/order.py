"""Whether a list may come in any order, and which name goes with which place. Text only: nothing is evaluated.

An order can be asked for in more ways than we could list. So it counts, unless the gold is a set or every word of the
question is known to ask for none.
"""

import re
from collections.abc import Sequence

from agonlib.graders.math.borrowed import WORD, formulas
from agonlib.graders.math.text import END, LETTER, enclosed, is_word, named, split, squeeze, tidy

ASK = "find|determine|compute|calculate|solve|give|list|enter|state|write|put|output"
# None of these can say what comes first, or ask for a second thing.
ORDERLESS = frozenset(
    f"{ASK.replace('|', ' ')} what which are is be has have let suppose given consider the all every each both two "
    "three four its this these them following of for in on to by at if such that so where when with satisfy satisfies "
    "satisfying make makes true possible distinct exact exactly real complex rational integer integers natural "
    "positive nonzero non zero numbers values root roots solution solutions zeros zeroes eigenvalues divisors factors "
    "prime pairs triples points set equation equations system inequality function functional polynomial quadratic "
    "cubic matrix interval line circle curve curves parabola graph intersect touch tangent undefined double equal "
    "equals factoring formula using separated comma commas your final answer answers within please reason think "
    "step".split()
)
EVERY = re.compile(r"\b(?:solve|roots|solutions|zeroe?s|eigenvalues|values|(?<!for )all)\b", re.IGNORECASE)
# "all k for which", "solve for x:"
UNKNOWN = re.compile(
    r"(?i:all|values of|numbers|integers|solve for) ([a-z])(?::| (?:such|so|for|that|which|satisfying|if|in|with)\b)"
)
WAIVED = re.compile(r"(?i)(?:\bin (?:any|either) order|order does(?: not|n't) matter)(?= ?(?:[.,;)]|separated|$))")


def any_order(members: Sequence[str], gold: str, question: str) -> bool:
    """Whether it is certain that the gold's members have no places."""
    text = tidy(question)
    if WAIVED.search(text) and not re.search(r"(?i)\b(?:not|never)\b|n't", WAIVED.sub("", text)):
        return True
    inner = enclosed(named(gold)[1])
    if inner and inner[0] == "{}":  # unless the question holds the same members, to be sorted
        runs = re.findall(r"[^,{}]+(?:,[^,{}]+)+(?=\})", squeeze(text).replace(r"\}", "}"))
        return sorted(map(squeeze, members)) not in (sorted(run.split(",")) for run in runs)
    if len(split(gold, r"\bor\b")) > 1 or (len(members) == 2 and re.search(rf"\\(?:pm|mp){END}", gold)):
        return True
    return _asks_for_solutions(members, question)


def _asks_for_solutions(members: Sequence[str], question: str) -> bool:
    # "and" may join formulas or conditions, and "then" may lead to the request. Elsewhere they list things.
    text = re.sub(rf"(?i)\b(?:and|then) (?=(?:{ASK})\b)|\band (?![a-z]{{3}})", "", tidy(question))
    text = re.sub(r"\b(?:for which|such that)\b[^.,;]*", lambda clause: clause[0].replace(" and ", " "), text)
    words = {word.lower() for word in WORD.findall(text) if is_word(word)}
    if not text.isascii() or not words <= ORDERLESS or not (start := EVERY.search(question)):
        return False
    request = question[start.start() :]
    found = formulas(request)
    unknowns = _letters(" ".join(found)) - _letters(" ".join(named(member)[1] for member in members))
    if len(unknowns) > 1 and all(map(enclosed, members)):  # each member is a whole solution of a system
        return True
    # With two unknowns or two equations, each member may belong to one of them.
    equations = tidy(request).count("=") or sum(map(_is_expression, found))
    one = UNKNOWN.search(tidy(request))
    return equations <= 1 and (len(unknowns) <= 1 or bool(one and f"{one[1]}_" not in text))


def _letters(formula: str) -> set[str]:
    formula = re.sub(r"\\(?:mathbb|begin|end)\{\w+\}|[fghpPQ](?=\()", " ", formula)
    tokens = re.findall(rf"({LETTER})|\\[A-Za-z]+", formula)
    return set(tokens) - {"", "e", "i"}


def _is_expression(formula: str) -> bool:
    return len(formula) > 1 and bool(_letters(formula)) and not re.search(rf"[<>]|\\(?:le|ge|ne|in){END}", formula)


def places(names: Sequence[str], question: str) -> list[str] | None:
    """The order of these unknowns in a list that does not name them. None where the question leaves a doubt."""
    text = tidy(question)
    for stated in re.findall(r"(?<![A-Za-z])\(([^()]+)\)", squeeze(re.sub(r"(?<=\w) \(", ";(", text))):
        if sorted(stated.split(",")) == sorted(names):
            return list(stated.split(","))
    # Only where a name stands alone: its place in a formula says nothing.
    pattern = "|".join(map(re.escape, names))
    alone = re.findall(rf"(?<![-+=/^_({{<>\\A-Za-z\d])(?<![-+=<>] )({pattern})(?![A-Za-z\d(]| ?[-+=/^_)}}<>\\])", text)
    if not alone:
        return sorted(names) if all(re.fullmatch(LETTER, name) for name in names) else None
    first, last = list(dict.fromkeys(alone)), list(dict.fromkeys(reversed(alone)))[::-1]
    return first if first == last and len(first) == len(names) else None


def mislabelled(members: Sequence[str], gold: str, question: str) -> bool:
    """ "remainder 3, quotient 2" is not "3, 2" where the question asks for the quotient first."""
    text = question.casefold()
    words = [[word for word in WORD.findall(member.casefold()) if is_word(word)] for member in members]
    spots = []
    for own in words:
        labels = [word for word in own if sum(word in other for other in words) == 1 and word not in gold.casefold()]
        if found := [match.start() for word in labels for match in re.finditer(rf"\b{re.escape(word)}", text)]:
            spots.append(max(found))
    return spots != sorted(spots)
