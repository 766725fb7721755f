"""Find an answer's value in prose, however it is spelled: to measure the leak, and for `--withhold value`.

An export copies this file whole, so it needs only the standard library.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

_MASK = "[withheld]"
_LONGEST = 200  # characters. A longer answer is a program or an essay, and has no one value.
_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
_SCALES = {"%": Fraction(1, 100), "percent": Fraction(1, 100), "dozen": 12, "hundred": 100}
_SCALES |= {"thousand": 10**3, "million": 10**6, "billion": 10**9}

_PLAIN = r"(?:(?:[1-9]\d{0,2}(?:(?:,\\!\s?|\{,\}|\\[, ]|,)\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?|\.\d{1,30})(?!\.?\d)"
_FORMS = (
    rf"(?:(?P<whole>\d{{1,9}}) ?)?\\[dt]?frac\s?(?P<top>\{{-?{_PLAIN}\}}|\d)\s?(?P<bottom>\{{{_PLAIN}\}}|\d)",
    rf"(?:(?P<whole>\d{{1,9}}) )?(?P<top>{_PLAIN}) ?/ ?(?P<bottom>{_PLAIN})",
    rf"(?P<top>{_PLAIN})(?:e| ?(?:\\times|\\cdot|[×*x]) ?10\^\{{?)(?P<power>[-+]?\d{{1,3}})(?:(?<=[{{\d]\d)\}})?",
    r"(?P<top>[1-9]\d{0,2}(?:\s\d{3}){1,9}(?:\.\d{1,30})?)(?!\.?\d)",
    rf"(?<![a-z-])(?P<top>{'|'.join(_WORDS)})(?![a-z-])",
    rf"(?P<top>{_PLAIN})",
)
_SCALE = rf"(?: ?\\?(?P<scale>{'|'.join(_SCALES)}))?"
_NUMBERS = [re.compile(rf"(?<!\d)(?<!\d\.){form}{_SCALE}", re.IGNORECASE) for form in _FORMS]
_MINUS = re.compile(r"[-−–](?:\\?[$€£¥₹])?\Z")
# Around a lone number: words, a currency and a unit, but no other digit and no operation.
_BEFORE, _AFTER = re.compile(r"[\w\s:'€£¥₹]*[-−–+]?[€£¥₹]?"), re.compile(r"[\w\s/.°]*(?:\^\{?(?:[23]|\\circ)\}?)?")
_NUMBERING = re.compile(r"^[ \t*#]*(?:\d{1,2}[.)](?=\*{0,2} \S)|step \d{1,2}\b)", re.IGNORECASE | re.MULTILINE)


def _values(match: re.Match[str]) -> set[Fraction]:
    """50% stands for 50 and for 0.5, since a grader takes either, by the question."""

    def exact(text: str) -> Fraction:
        return Fraction(_WORDS.index(text.lower()) if text.lower() in _WORDS else re.sub(r"[^\d.]", "", text) or 0)

    part = {"whole": "0", "bottom": "1", "power": "0"} | {name: x for name, x in match.groupdict().items() if x}
    if not exact(part["bottom"]):
        return set()
    face = exact(part["whole"]) + exact(part["top"]) / exact(part["bottom"]) * Fraction(10) ** int(part["power"])
    return {face, face * _SCALES.get(part.get("scale", "").lower(), 1)}  # type: ignore[operator]


def _negative(match: re.Match[str]) -> bool:
    return "-" in match["top"] or bool(_MINUS.search(match.string, max(0, match.start() - 3), match.start()))


def _bare(answer: str) -> str:
    """Without its dress: `$x = \\text{5}$.` is 5."""
    answer = re.sub(r"\\(?:text\w*|mathrm|mathbf|mbox)\{([^{}]*)\}", r" \1 ", answer)
    answer = re.sub(r"\\?\$|\\[()\[\]]|\*\*|\\left|\\right", "", answer)
    return re.split(r"=|≈|\\approx", answer)[-1].strip().removesuffix(".").strip()


def _number_spans(summary: str, answer: str) -> list[tuple[int, int]] | None:
    """None where the answer is not one number."""
    for match in filter(None, (pattern.search(answer) for pattern in _NUMBERS)):
        before, after = answer[: match.start()], answer[match.end() :]
        if _BEFORE.fullmatch(before) and _AFTER.fullmatch(after) and not re.search(r"(?<![\^{])\d", before + after):
            break
    else:
        return None
    wanted, negative = _values(match), _negative(match)
    numbering = {found.end() for found in _NUMBERING.finditer(summary)}  # a gap in 1, 2, 3 would tell the value
    return [
        found.span()
        for pattern in _NUMBERS
        for found in pattern.finditer(summary)
        if wanted & _values(found)
        and not numbering & {found.end(), found.end() + 1}
        and (not negative or _negative(found))
        # Beside a whole answer, 12/4 is a step of the working.
        and not (found.groupdict().get("bottom") and all(value.denominator == 1 for value in wanted))
    ]


def _text_spans(summary: str, text: str) -> list[tuple[int, int]]:
    """In any spacing and letter case, but a lone letter only as it is."""
    tokens = re.findall(r"\\[dt]?frac|[^\W\d]+|\d+|\S", text)
    spaced = r"\s*".join(r"\\[dt]?frac" if re.fullmatch(r"\\[dt]?frac", x) else re.escape(x) for x in tokens)
    start = r"(?<![A-Za-z0-9\\])" if re.match("[A-Za-z0-9]", text[:1]) else ""
    end = r"(?![A-Za-z0-9]|\.\d)" if re.match("[A-Za-z0-9]", text[-1:]) else ""
    flags = re.IGNORECASE if len(text) > 1 else re.NOFLAG
    return [found.span() for found in re.finditer(start + spaced + end, summary, flags) if tokens]


def _spans(summary: str, answer: str | None) -> list[tuple[int, int]]:
    if not answer or len(answer) > _LONGEST:
        return []
    bare = _bare(answer)
    if choice := re.fullmatch(r"(?i:option |choice )?\(?([A-Z])(?:[).:](?:\s+(.+))?)?", bare):  # "B", "(B) Paris"
        return _text_spans(summary, choice[1]) + _spans(summary, choice[2])
    numbers = _number_spans(summary, bare)
    return _text_spans(summary, bare) + _text_spans(summary, answer.rstrip(". ")) if numbers is None else numbers


def states(summary: str, answer: str | None) -> bool:
    """Does the summary hold the answer's value?"""
    return bool(_spans(summary, answer))


def mask(summary: str, answer: str | None) -> str:
    """The summary with every mention of the answer's value masked, be it the result or a given number."""
    pieces, position = [], 0
    for start, end in sorted(_spans(summary, answer)):
        if start >= position:
            pieces += [summary[position:start], _MASK]
        position = max(position, end)
    return "".join(pieces) + summary[position:]


@dataclass(frozen=True)
class Masked:
    """A task's `withhold` under `--withhold value`: its own, and then the answer's value too."""

    own: Callable[[str, str | None], str]

    def __call__(self, summary: str, answer: str | None) -> str:
        return mask(self.own(summary, answer), answer)
