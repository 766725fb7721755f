"""Verdicts that need no algebra: words, choices, and plain numbers as exact rationals."""

import re
from dataclasses import dataclass
from fractions import Fraction

from agonlib.graders.math.question import wanted_units, wants_percent
from agonlib.graders.math.text import (
    HEDGE,
    LETTER_UNITS,
    OTHER_SCRIPT,
    SMALL_NUMBERS,
    harmless,
    is_word,
    named,
    squeeze,
    without_lead,
)

SCALES = {"%": Fraction(1, 100), "dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
UNITS = {
    spelling: line.split()[0]
    for line in (  # noqa: SIM905
        "meter metre m, cm centimeter centimetre, mm millimeter millimetre, km kilometer kilometre, inch inche, "
        "ft foot feet, yd yard, mile mi, gram g, kg kilogram, mg milligram, lb pound, oz ounce, liter litre, "
        "ml milliliter, second sec s, minute min, hour hr h, day, week, month, year yr, dollar usd, cent, euro, "
        "degree deg, radian rad, am, pm, mph, 2 square sq, 3 cubic"
    ).split(", ")
    for spelling in line.split()
}
TRUTH = {"yes": True, "true": True, "correct": True, "no": False, "false": False, "incorrect": False}
NOTHING = [
    re.compile(r"\\emptyset|(?:the )?empty set|no (?:real )?solutions?", re.IGNORECASE),
    re.compile(r"dne|(?:it |the limit )?does(?: not|n't) exist", re.IGNORECASE),
]
ENDLESS = re.compile(
    r"\+? ?\\infty|(?:there (?:are|is) )?(?:infinite(?:ly many)?|an infinite number(?: of)?)(?: [a-z]+s| of them)?",
    re.IGNORECASE,
)
CODE = re.compile(r"(?=.*[A-Za-z)]\d)[A-Z][A-Za-z\d()]*")  # H2O or B12: a product would put its digits first
DECIMAL = r"(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,2}(?: \d{3})+|\d+)(?:\.\d*)?|\.\d+"
COUNTED = r"(?:\d+\^\{-?\d+\}|\(-\d+\)\^\{\d+\}|\d+!|\\binom\{\d+\}\{\d+\})"  # 2^{10}, 5!, a binomial coefficient


def with_unit(text: str) -> tuple[str, str]:
    """("5", "cm^{2}") for "5 cm^{2}". Words that qualify the value, as in "5 or more", are no unit."""
    if not re.search(r"\\(?:sin|cos|tan|cot|sec|csc)", text):
        text = re.sub(r"\^\\circ ?(?:[CF]\b)?$", " degree", text)
    text = re.sub(r"(?<=\d) ?([ap])\.? ?m\b\.?", r" \1m", text, flags=re.IGNORECASE) if ":" in text else text
    text = re.sub(r"(?<=\d) ?(?:\^\{ ?)?(?:st|nd|rd|th)\b(?: ?\})?", "", text)
    if based := re.fullmatch(r"(\d+)_\{(\d+)\}", text):
        return based[1], f"base{based[2]}"
    for match in re.finditer(r"(?:(?<=\S) (?:an? |\(|/ ?)?|(?<=\d)/?)([^\W\d_]{2,}|" + OTHER_SCRIPT + ")", text):
        value, unit = text[: match.start()], text[match.start() :].strip()
        if match[1] in ("mg", "mi", "hr", "am", "pm") and not re.search(r"\d $", text[: match.start(1)]):
            break  # a product, as in 3mg or \pi hr^2
        apart = match[0][0] in " /" or not match[1].isascii()
        if match[1].lower().removesuffix("s") in UNITS or (apart and is_word(match[1])):
            if re.fullmatch(rf"(?>[^\W\d_]|{OTHER_SCRIPT}|[ /.,'!()-]|\^\{{[23]\}})+", unit) and harmless(unit):
                return value.strip(), unit
            break
    return text, ""


def same_unit(gold: str, answer: str, question: str) -> bool:
    """Either side may leave the unit out, but two units must agree, and so must the one that was asked for."""

    def words(unit: str) -> set[str]:
        found = re.findall(r"[a-z]+\d*|\d", re.sub(r"\bin\b(?! [a-z])", "inch", unit.lower()))
        return {UNITS.get(word, UNITS.get(word.removesuffix("s"), word.removesuffix("s"))) for word in found} - {"per"}

    if not answer:
        return True
    if not gold:
        if answer.startswith("base"):
            return bool(re.search("base|binary|octal|_", question))
        measures = UNITS.keys() - {"2", "3", "am", "pm", "mph"}
        asked, given = words(" ".join(wanted_units(question))) & measures, words(answer) & measures
        return not asked or not given or bool(asked & given)
    ours, theirs = words(gold), words(answer)
    return (ours <= theirs or theirs <= ours) and not (ours ^ theirs) & UNITS.keys()


def rational(text: str) -> Fraction | None:
    """The value of an integer, a decimal (scientific or repeating too), a fraction or a mixed number."""

    def exact(digits: str) -> Fraction:
        return Fraction(re.sub("[, ]", "", digits))

    sign = -1 if text.startswith("-") else 1
    text = re.sub(r"^\(([^(),]+)\)$", r"\1", re.sub(r"^[-+] ?", "", text))
    if match := re.fullmatch(rf"({DECIMAL})(?:[eE]([-+]?\d{{1,3}})| ?\\cdot ?10\^\{{([-+]?\d{{1,3}})\}})?", text):
        return sign * exact(match[1]) * Fraction(10) ** int(match[2] or match[3] or 0)
    if match := re.fullmatch(r"(\d*)\.(\d*)\\(?:overline|bar)\{(\d+)\}", text):
        repeating = Fraction(int(match[3]), 10 ** len(match[3]) - 1)
        return sign * (int("0" + match[1] + match[2]) + repeating) / 10 ** len(match[2])
    part = rf" ?(-?(?:{DECIMAL})) ?"
    match = re.fullmatch(rf"(\d+)? ?\\frac\{{{part}\}}\{{{part}\}}", text) or re.fullmatch(
        rf"(?:(\d+) )?{part}/{part}", text
    )
    if not match or not exact(match[3]):
        return None
    fraction = exact(match[2]) / exact(match[3])
    if match[1] and not 0 < exact(match[2]) < exact(match[3]):
        return None
    return sign * (int(match[1] or 0) + fraction)


def last_place(text: str, digits: int) -> Fraction:
    """The worth of a decimal's last place, if it shows that many significant digits. Otherwise zero."""
    match = re.fullmatch(r"-?(\d*)\.(\d+)", text)
    if not match or len((match[1] + match[2]).lstrip("0")) < digits:
        return Fraction(0)
    return Fraction(1, 10 ** len(match[2]))


def slack(text: str) -> Fraction:
    """A long decimal, as a spreadsheet or calculator prints it, stands for the value that it rounds."""
    fractional_part = text.partition(".")[2]
    return last_place(text, 10) / 2 if len(fractional_part) >= 8 else Fraction(0)


@dataclass(frozen=True)
class Number:
    face: Fraction  # 5 in "5 million"
    scale: str  # a key of SCALES, or ""
    unit: str
    slack: Fraction

    @property
    def value(self) -> Fraction:
        return self.face * SCALES.get(self.scale, 1)  # type: ignore[operator]


def number(text: str) -> Number | None:
    text = re.sub(r"^\( ?([^(),]+?) ?\)(?=$| [a-z])|^\[ ?([^\[\],.]+?) ?\]$", r"\1\2", text)  # [2.5] may be a floor
    scale = re.search(rf"(?<=[\d}}]) ?(%|(?:{'|'.join(SCALES)})s?\b)", text, re.IGNORECASE)
    if scale:
        text = text[: scale.start()] + text[scale.end() :]
    text, unit = with_unit(text)
    face = rational(text)
    if face is None:
        return None
    return Number(face, scale[1].lower().removesuffix("s") if scale else "", unit, slack(text))


def same_number(gold: Number, answer: Number, question: str) -> bool:
    """10% is 10 where the question asks for a percentage, and 0.1 elsewhere: never both. Millions go alike."""
    if not same_unit(gold.unit, answer.unit, question):
        return False
    if bool(gold.scale) != bool(answer.scale):
        scale = gold.scale or answer.scale
        if scale == "%":
            asked = wants_percent(question, large=abs(gold.value) >= 1)
        else:
            asked = bool(re.search(rf"(?i)\b(?:in|many|of) {scale}", question))
        if asked or (gold.scale == "%" and gold.face == answer.face and abs(gold.face) >= 1):
            return gold.face == answer.face
    if gold.value == answer.value:
        return True
    # Only a value with no finite decimal needs rounding.
    return any(
        10**100 % exact.value.denominator and abs(exact.value - rounded.value) <= rounded.slack
        for exact, rounded in ((gold, answer), (answer, gold))
        if not rounded.scale
    )


def is_words(gold: str) -> bool:
    """A gold whose letters are not to be multiplied: a word, a phrase, a choice, a Roman numeral."""
    if re.fullmatch(r"\(?[A-Z]\)|[A-HJ]|[A-Z]{2,}|[ivx]{2,}", gold) or CODE.fullmatch(gold) and "(" not in gold[:2]:
        return True
    return bool(re.fullmatch(r"(?:[^\W\d_]|[ '.-])+", gold)) and any(map(is_word, re.split("[ '.-]", gold)))


def same_words(gold: str, answer: str) -> bool:
    def key(text: str) -> str:
        return re.sub(r"^(?:an?|the) |[ ()!\"_{}-]", "", text.casefold())

    if key(gold) in TRUTH:
        # A reason may follow ("No, it diverges"), but no second verdict.
        for text in answer, without_lead(answer):
            verdict, *reason = re.split(r" ?[,.:;!] ?| (?=it |there )", text, maxsplit=1)
            said = {TRUTH[word] for word in re.findall(r"\w+", text.lower()) if word in TRUTH}
            if key(verdict) in TRUTH and not HEDGE.search("".join(reason)):
                return said == {TRUTH[key(gold)]}
        return False
    if len(key(gold)) == 1:
        # A choice may be followed by its text, but not by another choice.
        choice = re.fullmatch(r"(?i:option |choice )?\(?([A-Z]|(?<=\()[a-z])(?:[).:](.*))?", without_lead(answer))
        rest = (choice[2] or "") if choice else ""
        lone = not HEDGE.search(rest) and not re.search(r"\b[A-J]\b|\([a-j]\)", rest)
        return bool(choice and choice[1].lower() == key(gold) and lone)
    return key(gold) in (key(answer), key(without_lead(answer)))


def settle(gold: str, answer: str, question: str) -> bool | None:
    """The verdict on two tidied texts, or None where it takes algebra."""
    if squeeze(gold) == squeeze(answer):
        return True
    for synonyms in NOTHING:
        if synonyms.fullmatch(gold):
            return bool(synonyms.fullmatch(without_lead(answer)))
    if ENDLESS.fullmatch(gold) and (ENDLESS.fullmatch(answer) or ENDLESS.fullmatch(without_lead(answer))):
        return True
    if is_words(gold):
        return same_words(gold, answer)
    wanted = number(gold)
    if wanted is None:
        return None
    if len(candidates := answer.split(" or ")) > 1:  # "1/2 or 0.5" says one thing twice
        return all(settle(gold, candidate.strip(" ,"), question) for candidate in candidates)
    answer = named(without_lead(answer))[1]
    if answer.lower() in (spelled := SMALL_NUMBERS.split()):
        answer = str(spelled.index(answer.lower()))
    # Against a plain number, a lone letter after a space is a unit and not a variable.
    answer = re.sub(r"(?<=\d) ([mgshLNJ])\b", lambda match: " " + LETTER_UNITS[match[1]], answer)
    # Contests pad an answer to three digits. Other leading zeros belong to it.
    if re.fullmatch(r"0\d+", gold) and (len(gold) > 3 or re.search(r"in binary|\bcode\b|leading zero", question)):
        return answer.partition("_")[0] == gold
    if given := number(answer):
        return same_number(wanted, given, question)

    # The gold is worked out, so the answer must be: 3+4 is not 7. These few forms count as worked out.
    value = squeeze(with_unit(answer)[0])
    large = max(abs(wanted.value.numerator), wanted.value.denominator) >= 10**6
    worth_a_look = (
        re.fullmatch(rf"-?(?:{COUNTED}|1/{COUNTED}|\\frac\{{\d+\}}\{{{COUNTED}\}}|\d+:\d+|\\?\{{[-\d.]+\\?\}})", value)
        or (large and re.search(COUNTED, value))
        or re.search(r"(?:=|\\approx).*\d", value)  # to be checked link by link
        or (wanted.unit.startswith("deg") and r"\pi" in value)
    )
    return None if worth_a_look else False
