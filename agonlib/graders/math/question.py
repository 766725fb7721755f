"""What a question asks for, as opposed to what its story mentions: an order, a percentage, a unit, a quantity."""

import re

from agonlib.graders.math.text import END, FUNCTIONS, LETTER, is_word, split, squeeze, tidy

VERB = re.compile(
    r"(?:^|[,:;] |\b(?:and|then|now|please) )(?:find|give|list|sort|arrange|rank|order|put|write|enter|state|name"
    r"|compute|calculate|determine|evaluate|solve|express|convert|report|provide)\b|\b(?:what|how|answers?)\b"
    r"|^(?:which|in|from)\b(?=.*\?$|.*, (?:list|give|write|name)\b)",
    re.IGNORECASE,
)
ORDERED = re.compile(
    r"(?:creasing|scending|alphabetical|chronological|numerical|reverse|that|this|\bin) order\b(?! (?:to|for|that)\b)"
    r"|order from|\b(?:least|\w+est|low|high|left|first) to (?:the )?(?:\w+est|most|least|low|high|right|last)\b"
    r"|\b(?:sort(?:ed)?|arrange|rank|respectively|followed by|and then|alphabetically)\b|^order\b|, then the\b"
    r"|\b(?:\w+e(?:st|r)|least)(?: \w+)? (?:first|last)\b(?! \w)|\b(?:start|beginn)ing (?:with|from) the\b"
    r"|\b(?:first|next|last|missing) (?:\w+ )?(?:terms|digits|numbers|elements|entries|values|rows|steps)\b",
    re.IGNORECASE,
)
CONDITION = re.compile(
    r"\b(?:such that|so that|for which|given that|if|when|where)\b.*?(?=,[^,]*(?:order|first)\W*$|$)"
)
# Solutions come in any order, and of two extremes the size says which is which.
UNPLACED = re.compile(
    r"(?i)\b(?:all|every|possible|roots|solutions|solve|zeros|values of \W*\w\W*$)"
    r"|\b(?:min|max|smallest|largest|least|greatest)\w* and (?:the )?(?:min|max|smallest|largest|least|greatest)"
)
# "the mean and the median", "its length and width", "x and y": each place in the list has a meaning.
PLACES = re.compile(
    r"\b(?:the|its|their) (?:[a-z-]+,? ){1,3}and [a-z]{3}|(?<![\w\\])[a-z]\$?,? and \$?[a-z]\b|coordinates"
)
# Blanks to fill in, and the parts of a question.
SLOT = re.compile(
    r"(?:\\?_){2,}|\\underline|\\square|□|(?i:\[blank\])|[(（](?:\s|\\q?quad|\\[ ,;])+[)）]|[?？](?![?？])"
    r"|(?<![\w\\)])[(（](?:[1-4a-d]|i{1,3})[)）](?= ?[^\W\d_])"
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


def wants_order(question: str, gold: str) -> bool:
    asked = [CONDITION.sub("", request) for request in requests(question)]
    if re.search(r"any order|order does(?: not|n't) matter", question):
        return False
    places = (";" in gold or any(map(PLACES.search, asked))) and not any(map(UNPLACED.search, asked))
    slots = SLOT.findall(question)
    asks = sum(slot in "?？" for slot in slots)  # a blank before a question mark is one place, not two
    return places or max(asks, len(slots) - asks) > 1 or any(map(ORDERED.search, asked))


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
