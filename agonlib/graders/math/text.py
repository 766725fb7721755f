"""Bring the many spellings of an answer to one, and cut it into parts. Text only: nothing is evaluated."""

import re
import unicodedata
from functools import lru_cache

from agonlib.responses import boxes, final_box, replace_boxes

FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log|exp|sqrt|pi"
GREEK = "alpha|beta|gamma|delta|epsilon|theta|lambda|mu|rho|sigma|tau|phi|omega"
SYMBOLS = str.maketrans(
    dict(zip("αβγδεθλμρστφω", (rf"\{name} " for name in GREEK.split("|")), strict=True))
    | {"−": "-", "–": "-", "⁄": "/", "×": r"\cdot ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": r"\div ", "±": r"\pm "}
    | {"π": r"\pi ", "∞": r"\infty ", "√": r"\sqrt ", "°": r"^\circ ", "≈": r"\approx ", "≠": r"\ne "}
    | {"≤": r"\le ", "≥": r"\ge ", "∪": r"\cup ", "∩": r"\cap ", "∈": r"\in ", "∅": r"\emptyset ", "∀": r"\forall "}
    | {"€": "", "£": "", "¥": "", "₹": "", "’": "'", "。": ".", "\u200b": "", "`": ""}
)
LETTER_UNITS = {"m": "meter", "g": "gram", "s": "second", "h": "hour", "L": "liter", "N": "newton", "J": "joule"}
OTHER_SCRIPT = r"(?!\d)[\u0400-\u1fff\u3040-\ud7ff]"  # than Latin and Greek, in which variables are written
END = r"(?![A-Za-z])"
ARGUMENT = r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|\\[A-Za-z]+|\w)"


def braced(argument: str) -> str:
    return argument if argument.startswith("{") else "{" + argument + "}"


SPELLINGS = [  # applied in order
    (r"(?<!\\)\\\\(?=frac|sqrt|pi\b)", r"\\"),  # escaped twice
    (r"""^\s*["“'「](.+)["”'」]\.?\s*$""", r"\1"),
    (r"(?<=\b0)\{,\}|(?<=\d)\{,\}(?=\d)(?!\d{3}(?!\d))", "."),  # a decimal comma
    (r"(?<=\d)(?:,\\!\s*|\{,\}|\\[, ])(?=\d{3}(?!\d))", ""),  # thousands
    (r"^\\\$ ?([\d,]*\.?\d+)$", r"\1 dollars"),
    (r"\\\\", r" \\newrow "),
    (rf"\\(?:left|right|[bB]igg?[lr]?|displaystyle|textstyle|rm|bf){END}|\\[!$()\[\]]|\$", ""),
    (rf"\\[,;:\s]|\\q?quad{END}|~", " "),
    (r"^\s*\*\*(.+)\*\*|(?<!\S)\*\*([^*]+)\*\*(?![\w(])", r"\1\2"),  # Markdown's bold
    (r"(?<=[\d}])\s*\\(?:text|mathrm|mbox)\{\s*([mgshLNJ])\b", lambda m: r"\text{" + LETTER_UNITS[m[1]]),
    (
        rf"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname)\s*(?=\{{)({ARGUMENT})",
        lambda m: f" {m[1][1:-1]} ",
    ),
    (r"\\[dtc](frac|binom)", r"\\\1"),
    (rf"\\([lg]e|ne)q(?:slant|q)?{END}", r"\\\1 "),
    (rf"<=|>=|\\lt{END}|\\gt{END}", lambda m: {"<=": r"\le ", ">=": r"\ge ", r"\lt": "<", r"\gt": ">"}[m[0]]),
    (r"(?<![\dnkm)}])!=|=/=|<>|\\not ?=", r"\\ne "),  # but 5!=120 is a factorial
    (r"\*\*", "^"),
    (rf"\\times{END}|(?<![\^{{])\*|(?<=\d) ?x ?(?=10\^|\d[^=a-wyz]*=)", r"\\cdot "),
    (rf"\\[lr]?vert{END}|\\mid{END}", "|"),
    (r"\\varnothing|\\\{\s*\\\}", r"\\emptyset "),
    (r"\\backslash", r"\\setminus "),
    (r"(?<=[)\]])\s*U\s*(?=[(\[])", r"\\cup "),
    (r"\^\s*\{\s*\\circ\s*\}|\^\s*\\circ|\\degree", r"^\\circ "),
    (r"\\%|(?<=\d)\s*per ?cent\b", "%"),
    (r"(?i)(?<![\\a-z])inf(?:inity)?\b(?![ _({]*\w)", r"\\infty "),
    (rf"(?<![\\A-Za-z])({FUNCTIONS}){END}", r"\\\1"),
    (r"(\\sqrt|\^)\s*\(((?:[^()]|\([^()]*\))*)\)", r"\1{\2}"),
    (r"(\\sqrt|\^)\s*(-?\d+(?:\.\d+)?|-?[A-Za-z])", r"\1{\2}"),  # as typed, 2^10 is 1024
    (r"\\sqrt\s*(\\pi)", r"\\sqrt{\1}"),
    (rf"\\(frac|binom)\s*((?>{ARGUMENT}))\s*({ARGUMENT})", lambda m: f"\\{m[1]}{braced(m[2])}{braced(m[3])}"),
    (r"_\s*(\d+|[A-Za-z])", r"_{\1}"),
    (r"\s+", " "),
]


@lru_cache(maxsize=4096)
def tidy(text: str) -> str:
    """One spelling for delimiters, spacing, fonts, Unicode and typed math such as sqrt(2)."""
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ]+", r"^{\g<0>}", text)
        text = re.sub("[₀-₉]+", r"_{\g<0>}", text)
        text = re.sub("[¼-¾⅐-⅞]", r" \g<0>", text).replace("ℝ", r"\mathbb{R}").replace("ℤ", r"\mathbb{Z}")
        text = unicodedata.normalize("NFKC", text).translate(SYMBOLS)
    for pattern, replacement in SPELLINGS:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return re.sub(r"(?<!\.)\.$", "", text.strip()).strip()


def unboxed(text: str) -> str:
    """What stands around a lone box is part of the answer too: it may be a second candidate."""
    found = boxes(text)
    if len(found) > 1:
        return final_box(text) or ""
    return replace_boxes(text, lambda content: f" {content} ")


def squeeze(text: str) -> str:
    """Without the spaces that mean nothing. One between digits stays: `2 3` is not 23."""
    return re.sub(r"(?<!\d) | (?!\d)", "", text)


def split(text: str, separator: str) -> list[str]:
    """Cut where the pattern matches outside all brackets. Its matches are at the odd places of the result."""
    parts, depth, start = [], 0, 0
    for match in re.finditer(
        rf"(?P<open>[(\[{{]|\\begin|\\langle)|(?P<close>[)\]}}]|\\end|\\rangle)|{separator}", text
    ):
        depth += bool(match["open"]) - bool(match["close"])
        if depth == 0 and not match["open"] and not match["close"]:
            parts += [text[start : match.start()].strip(), match[0].strip()]
            start = match.end()
    return [*parts, text[start:].strip()]


def enclosed(text: str) -> tuple[str, str] | None:
    """("(]", "1, 2") for "(1, 2]"; None unless one pair of brackets holds the whole text."""
    match = re.fullmatch(r"(\(|\[|\\\{|\{|\\langle)(.*?)(\)|\]|\\\}|\}|\\rangle)", text)
    if not match:
        return None
    depth = 0
    for character in match[2]:
        depth += (character in "([{") - (character in ")]}")
        if depth < 0:
            return None
    kind = "<>" if match[1] == r"\langle" else match[1][-1] + match[3][-1]
    return kind, match[2].strip()


def is_word(token: str) -> bool:
    """Tells "eggs" from the products "xyz" and "abc"."""
    if token.lower() in {"is", "no", "of", "to", "in", "on", "so", "it", "he", "we", "be", "by", "or", "if", "at"}:
        return True
    lower = token.lower()
    if re.search(OTHER_SCRIPT, token):
        return True
    return len(token) > 2 and bool(re.search("[aeiou]|[^xy]y", lower)) and not re.fullmatch("[abc]+d?[xyz]*", lower)


# Words that offer a second answer, or take the first one back.
HEDGE = re.compile(
    r"\b(?:or|either|maybe|perhaps|possibly|probably|might|could|alternatively|otherwise|unless|if|depends|etc)\b",
    re.IGNORECASE,
)
SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
# Words that change what a number beside them says.
MODIFIER = re.compile(
    rf"n't|\b(?:{SMALL_NUMBERS.replace(' ', '|')}|(?:thir|for|fif|six|seven|eigh|nine)ty"
    r"|(?:hundred|thousand|[mb]illion|trillion|dozen|ten|third|four|fif|six|seven|eigh|nin)(?:th)?s?"
    r"|half|halves|grand(?! total)|lakhs?|crores?"
    r"|not|no|never|cannot|neither|wrong|incorrect|except|but|than|at (?:least|most)|up to|over|under|above|below"
    r"|between|beyond|exceeds?|and (?:up|more|others|so on|higher|lower)|onwards?|plus|minus|negative|twice|doubled?"
    r"|tripled?|halved|squared|cubed|factorial|roots? of|(?:square|cube|reciprocal|inverse) of|powers?"
    r"|multiples?|divis\w+|factors of|mod|modulo|percent|for (?:all |every |each )?(?:even|odd|prime) [a-z])\b",
    re.IGNORECASE,
)
# "for all x", "where C is a constant", ", k in Z": remarks that name no value.
REMARK = re.compile(
    r",? ?\(?(?:\b(?:for|where)\b|\\forall|(?<=,) ?(?=[a-z] ?\\in ?\\mathbb\{Z\}))"
    r"(?> ?(?:\b(?:all positive|all|any|some|every|is|an?|arbitrary|real|numbers?|integers?|constants?|[A-Za-z])\b"
    r"|\\in ?\\mathbb\{[RZ]\}|,))+\)?$"
)


def harmless(prose: str) -> bool:
    return not HEDGE.search(prose) and not MODIFIER.search(prose)


def without_lead(text: str) -> str:
    """Cuts "The total for 3 days is 18 eggs" and "She sells 18 eggs" down to "18 eggs"."""
    parts = re.split(r"\b(?:is|are|was|equals)\b(?: equal to\b)?:?|(?<=[A-Za-z]{2}) ?:", text)
    if len(parts) == 2 and re.match(r"[A-Za-z\\]", text) and parts[1].strip() and harmless(parts[0]):
        text = parts[1].strip()
    lead = re.match(r"(?:(?:[^\W\d_]|')+,? )*([^\W\d_]{2,}),? (?=[-+.\d\\(\[]|[a-z] ?[=<>\\(])", text)
    listed = lead and re.fullmatch(r"(?i)(?!so|thus|hence|then|there|yes|alto|over|\w+ly)\w+, ", lead[0])  # "none, 7"
    if lead and is_word(lead[1]) and harmless(lead[0]) and not listed:
        text = text[lead.end() :]
    return re.sub(r"^(?:\\approx|=|####) ?", "", text)


LETTER = rf"(?:[A-Za-z]|\\(?:{GREEK}|ell|varphi|Delta))(?: ?_\{{[^{{}}]*\}})?'*"
NAME = rf"(?:{LETTER}(?: ?\([\w ,|]+\))?|(?:\\angle ?)?[A-Z]{{1,4}}|[A-Za-z]{{3,}}(?: [A-Za-z]+)*)"


def named(text: str) -> tuple[str, str]:
    """("x", "5") for "x = 5". With no name on the left, or the name on the right as well, ("", text)."""
    match = re.fullmatch(rf"({NAME}|\((?>{NAME}, ?)+{NAME}\)) ?(?:=|\\approx|\\in{END}) ?(.+)", text)
    if not match or not harmless(match[1]):
        return "", text
    if len(match[1]) == 1 and re.search(rf"{match[1]}(?!_)", re.sub(r"\\[A-Za-z]+|[A-Za-z]{3,}", "", match[2])):
        return "", text
    return squeeze(match[1]), match[2]
