"""What a question asks for, as opposed to what its story mentions: a percentage, a unit, a quantity."""

import re

from agonlib.graders.math.text import END, FUNCTIONS, LETTER, is_word, split, squeeze, tidy

VERB = re.compile(
    r"(?:^|[,:;] |\b(?:and|then|now|please) )(?:find|give|list|sort|arrange|rank|order|put|write|enter|state|name"
    r"|compute|calculate|determine|evaluate|solve|express|convert|report|provide)\b|\b(?:what|how|answers?)\b"
    r"|^(?:which|in|from)\b(?=.*\?$|.*, (?:list|give|write|name)\b)",
    re.IGNORECASE,
)
ROUNDING = re.compile(r"(?i)\b(?:round\w*|nearest|decimal|significant|approximate\w*|estimate|correct to|d\.?p)\b")
PERCENT = r"(?:\\?%|per ?cent)"
# One quantity under a name that is no letter: |z|, [ABC], \sin A, P(X > 1), dy/dx, a ratio of two lengths.
QUANTITY = re.compile(
    rf"\|+[^|]+\|+|\[[A-Z]+\]|m?\\(?:{FUNCTIONS}|det|gcd|lim|max|min|sum|angle|overline|bar|vec|hat){END}[^-+]*"
    r"|(?:\\mathbb\{[EP]\}|[A-Za-z]+(?:\^\{-1\})?'*) ?[(\[][^\[\]]+[)\]]"
    r"|\\frac\{[A-Z]+\}\{[A-Z]+\}|[A-Z]+ ?[/:] ?[A-Z]+|\\frac\{d[a-z]\}\{d[a-z]\}|d[a-z]/d[a-z]"
)
DOMAIN = re.compile(
    r",? ?\(?(?:(?:\b(?:for|where|when|with)\b|\\forall|(?<=[,(])) ?(?:(?:all|every|each|any) )?"
    r"(?=\w)(?:(?:positive|natural|non-?negative|non-?zero|real|whole|numbers?|reals|integers?) ?)*(?:[a-z]\b)? ?"
    r"(?:(?:>|\\ge|\\ne) ?[01]|\\in ?(?:\\mathbb\{[NZQR]\}|[NZQR])(?: ?[_^]\{?(?:[+*]|>? ?0)\}?)?"
    r"|\\in ?[(\[]0, ?\\infty ?\))?)\)?$"
)
RESTRICTED = re.compile(
    r"positive|natural|negative|non-?zero|integer|rational|sequence|\bterm|[_^]\{?[+>*]|mathbb ?\{?[NZQ]|[(\[]0,"
    r"|(?:>=?|\\geq?|\\neq?|[≥≠]) ?[01]|_\{?n"
)


def requests(question: str) -> list[str]:
    """Each sentence that asks something, from its verb on. With none, the whole question."""
    sentences = re.split(r"(?<=[.?!])\s+", " ".join(question.split()))
    return [s[verb.start() :].lstrip(",:; ") for s in sentences if (verb := VERB.search(s))] or [question]


def wants_percent(question: str, large: bool) -> bool:
    """ "90 percent" is a fact of the story. Beside such facts, a `large` gold with no other meaning is one too."""
    asked = " ".join(requests(question)).lower()
    given = rf"(?:\d\$?|ty|teen|one|two|three|four|five|six|seven|eight|nine|ten|twelve|hundred)[ -]?{PERCENT}"
    if re.search(PERCENT, re.sub(given, "", asked)):
        return True
    amount = re.search(rf"how m(?:any|uch)|cost|price|{given}\$? of", asked)
    return large and not amount and bool(re.search(PERCENT, question.lower()))


def wanted_units(question: str) -> list[str]:
    """The words that may name the answer's unit, as in "how many minutes" and "in cm"."""
    lead = r"\b(?:how many|number of|in|to|into) (?:(?:more|fewer|total|whole|full|square|cubic) )*"
    return re.findall(lead + r"([a-z]+s|feet|(?!in)[a-z]{2})\b", requests(question)[-1].lower())


def without_domain(text: str, question: str) -> str:
    """ "f(x) = 2 for all x > 0" says no more than "f(x) = 2", where the question has such a domain."""
    formula = re.match(rf"{LETTER}(?: ?\([a-z]\))? ?=", text)
    remark = formula and DOMAIN.search(text)
    if not remark or not re.search(r"for|>|\\", remark[0]) or (question and not RESTRICTED.search(question)):
        return text
    return text[: remark.start()]


def without_label(gold: str, answer: str, question: str) -> tuple[str, str]:
    """Cuts "m + n = 17" down to "17" on the side that has it, where m + n is what the question is after."""
    ours, theirs = split(gold, "="), split(answer, "=")
    if len(ours) > 1 and len(theirs) > 1:
        alike = "|" in ours[0] + theirs[0] and re.fullmatch(r"\|?([A-Z]{2})\|?\|?\1\|?", ours[0] + theirs[0])
        return (ours[-1], theirs[-1]) if alike and len(ours) == len(theirs) == 3 else (gold, answer)
    if len(theirs) > 1 and _is_label(theirs[0], theirs[2], question, loosely=True):
        return gold, " ".join(theirs[2:])
    if len(ours) == 3 and not re.search("(?i)equation|locus|relation|condition", " ".join(requests(question))):
        return ours[2] if _is_label(ours[0], ours[2], question, loosely=False) else gold, answer
    return gold, answer


def _is_label(label: str, value: str, question: str, loosely: bool) -> bool:
    def letters(text: str) -> set[str]:
        return set(re.findall("[A-Za-z]", re.sub(r"\\(?:frac|cdot|sqrt|pi)", "", text)))

    def key(text: str) -> str:
        text = re.sub(r"\\frac\{(\w+)\}\{(\w+)\}", r"\1/\2", squeeze(text)).replace(r"\cdot", "")
        return "+".join(sorted(re.sub(r"[|()]", "", text).split("+")))

    outside = re.sub(r"\([^()]*\)|\\[A-Za-z]+", " ", label)
    if not letters(label) or re.fullmatch(LETTER, label) or any(map(is_word, re.findall("[a-z]+", outside))):
        return False
    if len(split(label, rf"[,;<>]|\\(?:le|ge|ne|pm|approx){END}")) > 1:
        return False
    asked = tidy(requests(question)[-1])
    target = re.match(r"(?i:find|compute|calculate|determine|evaluate|what is|solve for) (?:the value of )?(.+)", asked)
    named = re.split(r"\?|,? (?:if|when|where|given|for|in)\b", target[1])[0] if target else "the"
    if not any(map(is_word, re.findall(r"(?<![\\A-Za-z])[a-z]+", named))):
        return key(named) == key(label)
    if squeeze(f"{label}={value}") in squeeze(tidy(question)):  # an equation of the question, handed back
        return False
    several = len(letters(label)) > 1 and not letters(label) & letters(value)
    mentioned = re.search(rf"(?<![-+/^\d]){re.escape(squeeze(label))}(?![-+/^=\d])", squeeze(asked))
    return bool(QUANTITY.fullmatch(label) or mentioned or (loosely and several))
