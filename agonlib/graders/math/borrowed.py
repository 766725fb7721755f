"""An answer may borrow the question's words, and must not borrow its formulas. Text only: nothing is evaluated."""

import re
from collections import Counter
from fractions import Fraction

from agonlib.graders.math.nouns import same_noun
from agonlib.graders.math.plain import DECIMAL, ENDLESS, NOTHING, SCALES, TRUTH, UNITS, is_words, number, with_unit
from agonlib.graders.math.text import LETTER_UNITS, SMALL_NUMBERS, is_word, named, split, tidy, without_lead

# Words that leave a value as it is, or that the grader reads for itself.
PLAIN_WORDS = (
    "the final correct answer result value solution total sum amount number cost price unit is are was were be has "
    "have had will would get need take make equal exactly about approximately so thus hence therefore then now it he "
    "she they we you his her their its this that there of to in on at by with for and or per each every left remaining "
    "altogether only all any some where when positive natural real whole integer constant arbitrary non zero celsius "
    f"fahrenheit {SMALL_NUMBERS} {' '.join([*UNITS, *SCALES, *LETTER_UNITS.values()])}"
)
UNSPACED = "[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"  # scripts in which a unit runs into the next word
WORD = re.compile(rf"\\(?:begin|end)\{{\w+\}}|\\[A-Za-z]+|({UNSPACED}+|[^\W\d_]+)")
# What lies between formulas. Two or three letters beside an operator are a product, as in ax + by.
PROSE = re.compile(
    r"(?<![\\{A-Za-z])(?!thousand|[mb]illion)"
    r"(?:[A-Za-z]{4,}|(?<![-+/^(\d])(?<![-+=] )[A-Za-z]{2,3}(?![\w(^/)]| ?[+=]| - ))"
    r"|[^\x00-\x7f]+|[?;]|(?<! )[.:](?= |$)|\b[A-Z]\d+(?=[:.])"
)
COMPARING = re.compile(r"\b(?:more|less|fewer|nicht|pas|menos|más|не)\b")
TOWER = re.compile(r"\d\^\{ ?\d+\^")  # of powers, which would take the worker too long
MAX_SUSPECTS = 12  # the last of a question's formulas
ATOM = re.compile(rf"({DECIMAL})|\\(?:cdot|circ)|(\\[A-Za-z]+|[-A-Za-z/^!%<>=])")


def has_strange_word(gold: str, answer: str, question: str) -> bool:
    """A word that neither the question nor the gold uses may change the value: "18 doubled", "nicht 24"."""
    may_go_on = is_words(gold) and (len(gold) <= 3 or gold.lower() in TRUTH or not question)  # "No, it diverges"
    if may_go_on or any(words.fullmatch(gold) for words in (*NOTHING, ENDLESS)):
        return False
    # "4 less" in a story gives no leave to answer "6 less". "How many less?" does.
    question = re.sub(f"(?<!many )(?<!much ){COMPARING.pattern}", "-", question)
    used = set(re.findall(r"[^\W\d_]+", f"{gold} {question}"))
    known = set(map(_stem, [*PLAIN_WORDS.split(), *used]))
    for word in filter(is_word, WORD.findall(answer)):
        if re.match(UNSPACED, word):
            familiar = bool(re.search(rf"(?:\d|几|幾|多少|何|몇|กี่)\W*{word}", f"{gold} {question}"))
        else:  # with no question to go by, a plural passes for a unit
            plural = not question and word.endswith("s") and not word.endswith("ss")
            familiar = plural or _stem(word) in known or set(word) <= set(gold)
            familiar = familiar or any(same_noun(word, other) for other in used)
        if not familiar:
            return True
    return False


def _stem(word: str) -> str:
    return re.sub(r"(?<=....)[aeiouyаеиоуыьюяй]+s?$|(?<=..[sxh])es$|(?<=...)s$", "", word.casefold())


def atoms(formula: str) -> Counter[Fraction | str]:
    """Its numbers, letters and operations, in any order. Sums, products and brackets are left out."""
    formula = re.sub(r"\\frac|\\div", "/", re.sub(r"\^\\circ", "", formula))
    formula = re.sub(r"\\(?:begin|end)\{\w+\}|\\newrow|\band\b|\bor\b", "", formula)
    return Counter(Fraction(re.sub("[, ]", "", n)) if n else sign for n, sign in ATOM.findall(formula) if n or sign)


def formulas(question: str) -> list[str]:
    """Each formula of a question, and each side of an equation."""
    text = re.sub(r"(?<!\\)\$|\\[()\[\]]|\n", " ; ", question)
    text = re.sub(r"[ ;]*\bdegrees?\b", "°", re.sub(r"[ ;]*\bdivided by\b[ ;]*|(?<=\d) ?: ?(?=\d)", "/", text))
    pieces = [piece.strip(" ,:") for part in PROSE.split(tidy(text)) for piece in split(part, ",(?= |$)")[::2]]
    sides = [side for piece in pieces if "=" in piece for side in split(piece, "=")[::2]]
    # "a" and "I" are words.
    return [formula for formula in dict.fromkeys(pieces + sides) if re.search(r"[^\WaAI_]", formula)]


def suspects(gold: str, answer: str, question: str) -> list[str] | None:
    """The question's formulas that the answer has not got away from. None where it only joins up what was given.

    Asked to factor, reduce or convert a formula, a model could hand it back, as it is or in disguise. So where a
    formula equals the gold, an answer in another form than the gold's must be as simple, and keep nothing that the
    gold got rid of. No verb is looked for, so this holds in any language.
    """
    is_equation = "=" in gold
    gold, answer = (named(without_lead(text))[1] for text in (gold, answer))
    sides = [with_unit(side)[0] for side in split(answer, r"=|\\approx")[::2]]
    if is_equation and not number(gold) and "=" in answer:
        sides = [answer]
    ours = atoms(with_unit(gold)[0])
    if is_words(gold) or ours in map(atoms, sides):
        return []
    value = sides[0] if r"\approx" in answer else sides[-1]
    theirs, found = atoms(value), formulas(question)
    given, wanted, plain = sum(map(atoms, found), Counter()), number(gold), number(value)
    if wanted and wanted.face.denominator == 1 and _numbers(given) and theirs.keys() & {"/", "^", "!", r"\binom"}:
        if (plain and "/" in theirs) or _numbers(theirs) <= _numbers(given):  # 128/8 and 5! are not worked out
            return None
    elif not plain and given and given <= theirs and not given <= ours:
        return None
    if wanted and value.isalpha() and value in question:  # "Write twelve in digits"
        return None
    simple = _size(theirs) <= _size(ours) + 1 and _height(theirs) <= _height(ours)
    simple = simple and value.count("(") <= gold.count("(")
    letters = {atom for atom in ours if str(atom).isalpha()} - {"e", "i"}
    kept = []
    for formula in found:
        parts = atoms(formula).keys()
        lost = parts - ours.keys()
        if letters <= parts and (wanted or not formula.isdigit()) and (not simple or not lost or lost & theirs.keys()):
            kept.append(formula)
    return [formula for formula in kept[-MAX_SUSPECTS:] if not TOWER.search(formula)]


def _numbers(found: Counter[Fraction | str]) -> set[Fraction]:
    return {atom for atom in found if isinstance(atom, Fraction)}


def _size(found: Counter[Fraction | str]) -> int:
    return found.total() - found["/"] - found["-"]


def _height(found: Counter[Fraction | str]) -> int:
    """How large its numbers are, a decimal counting as a fraction. It is least in lowest terms."""
    return sum(max(atom.as_integer_ratio()) * found[atom] for atom in _numbers(found))
