"""Single expressions: parsed by math-verify's LaTeX grammar, compared with sympy. For workers only.

The grammar builds sympy objects from its own tokens, so no answer is ever read as Python.
"""

import functools
import random
import re
import zlib
from collections.abc import Iterator

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from sympy.core.function import AppliedUndef

from agonlib.graders.math.declared import BARE_LOG, declared

POINTS = 24
DEEP = 6  # of them are checked to 150 digits, which is slow; the rest look for a sign or a fraction that matters
DRAWS = 96  # to find that many points in the gold's domain
# A logarithm with no base has an unknown one, so a match must hold for each base that it may mean.
LOG_BASE, LG_BASE = sympy.symbols("Xi_1 Xi_2")
BASES = {LOG_BASE: (2, sympy.E, 10), LG_BASE: (10, 2)}
# The grammar takes I for the imaginary unit, d for a differential and a capital gamma for Euler's constant.
RENAMED = {"I": r"\iota ", "d": r"\upsilon ", r"\Gamma": r"\Upsilon "}
# A function and its bare argument, before another factor. The grammar would take \cos x \cdot y for cos(xy).
_APPLIED = re.compile(
    r"(\\(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log|lg|exp)(?![a-z])(?:[_^]\{[^{}]*\})*+) ?"
    r"((?:\\frac\{[^{}]*\}\{[^{}]*\}|[\d.]++|[A-Za-z]|\\(?:pi|theta|alpha|beta|phi|omega|upsilon) ?"
    r"|\^\\circ|[_^]\{[^{}]*\})+?)"
    r" ?(?=\\cdot|e\^|\\sqrt|/ ?[A-Za-z\\])"
)
COMPLEX = re.compile(r"(?i)[ck]omple[xjs]|комплекс|复数|複素|\\mathbb ?\{?C|ℂ")
UNDONE = (sympy.Sum, sympy.Product, sympy.Integral, sympy.Limit, sympy.Derivative)


class Unreadable(Exception):
    """Not an expression. That is a wrong answer, and no failure of the grader."""


def explicit(text: str) -> str:
    """Spell out what the grammar would misread. Alone, it takes 2(3) for 5 and x(x+1) for a call."""
    if re.search(r"\d [\d.]|\d_|!!|\^\{T\}|\.\.|\\[lc]?dots|[\"'%]|(?<![\\A-Za-z])(?:or|and|not)\b", text):
        raise Unreadable(text)
    if len(re.findall(r"\\(?:sum|prod|int)", text)) > 1:  # as a gold, it would time out against every answer
        raise Unreadable(text)
    if r"\int" not in text:
        text = re.sub(r"\\[A-Za-z]+|[Id]", lambda match: RENAMED.get(match[0], match[0]), text)
    text = _APPLIED.sub(r"(\1(\2))", text)
    text = re.sub(r"\\sqrt\[([3579])\]\{-(\d+)\}", r"(-\\sqrt[\1]{\2})", text)  # the real root
    text = re.sub(r"(?<![\d.])(\d+)\.(?!\d)", r"\1", text)
    text = re.sub(r"(?<![\d.])(\d+) ?(\\frac\{(\d+)\}\{(\d+)\})", mixed_number, text)
    text = re.sub(r"(?<=[\d)]) ?(?=[({]|\\frac|\\binom)|(?<=\)) ?(?=\d)", r"\\cdot ", text)
    text = re.sub(r"(?<![\^_])(\{\d+\}) ?(?=\(|\d|\\frac|\\binom)", r"\1\\cdot ", text)

    def product(match: re.Match[str]) -> str:
        is_call = match[1] in ("f", "g", "h") or (match[1][0] == "\\" and match[1] != r"\pi")
        return match[0] if is_call else match[1] + r"\cdot "

    text = re.sub(r"(\\[A-Za-z]+|[A-Za-z](?:_\{\w+\})?) ?(?=\([^(),]*[\w}] ?[-+])", product, text)
    return re.sub(r"\\lg(?![a-z])", r"\\log_{\\Xi_{2}}", BARE_LOG.sub(r"\\log_{\\Xi_{1}}", text))


def mixed_number(match: re.Match[str]) -> str:
    return f"({match[1]}+{match[2]})" if int(match[3]) < int(match[4]) else match[0]


@functools.lru_cache(maxsize=4096)
def expression(text: str) -> sympy.Expr:
    try:
        parsed = latex2sympy(
            explicit(text),
            convert_degrees=True,
            normalization_config=None,
            conversion_config=ConversionConfig(lowercase_symbols=False),
        )
    except MemoryError:
        raise
    except Exception as error:  # the grammar raises plain Exception
        raise Unreadable(text) from error
    if not isinstance(parsed, sympy.Expr) or parsed.is_Matrix:
        raise Unreadable(text)
    exact = {decimal: sympy.Rational(str(decimal)) for decimal in parsed.atoms(sympy.Float)}
    parsed = parsed.xreplace(exact | {sympy.Symbol("i"): sympy.I})
    return parsed if parsed.has(*UNDONE) else parsed.doit()


def is_zero(value: sympy.Expr) -> bool:
    """Rounding error shrinks as precision grows, and a true difference, however tiny, does not."""
    if value.is_Rational:
        return bool(value == 0)
    # mpmath builds a table for the gamma function at each precision, and the large ones take seconds.
    rough, exact = (30, 50) if value.has(sympy.gamma, sympy.factorial) else (100, 400)
    coarse, fine = abs(value.evalf(20, maxn=rough)), abs(value.evalf(150, maxn=exact))
    if not (coarse.is_Number and fine.is_Number and coarse.is_finite and fine.is_finite):
        return False
    return bool(fine <= (coarse or 1) * sympy.Float("1e-80"))


def is_close(gold: sympy.Expr, answer: sympy.Expr) -> bool:
    ours, theirs = gold.evalf(40), answer.evalf(40)
    gap, size = abs(ours - theirs), abs(ours)
    return bool(gap.is_Number and size.is_Number and gap <= size * sympy.Float("1e-30"))


def variables(value: sympy.Basic) -> set[sympy.Symbol]:
    return set(value.free_symbols) - BASES.keys()


def points(whole: sympy.Tuple, question: str) -> Iterator[dict[sympy.Symbol, sympy.Expr]]:
    """Fixed, arbitrary values for the variables: of both signs, whole and not, unless the question rules that out."""
    positive, integers = ({_symbol(name) for name in names} for names in declared(question))
    symbols = sorted(variables(whole), key=str)
    kinked = whole.has(sympy.Abs, sympy.Max, sympy.Min, sympy.sign)
    if kinked:  # |x| is written because the sign is open, or is left to be worked out
        positive = set()
    elif "*" in declared(question).positive:
        positive = set(symbols)
    counts = {s for part in whole.atoms(sympy.Sum, sympy.Product) for s in sympy.Tuple(*part.limits).free_symbols}
    # A kink may lie far out, also under a root. As an exponent, a large value would take too long.
    powers = whole.atoms(sympy.Pow)
    far = kinked or any(power.exp.is_Rational and not power.exp.is_Integer for power in powers)
    near = counts.union(*(power.exp.free_symbols for power in powers if not kinked))
    conjugates = whole.has(sympy.Abs, sympy.conjugate, sympy.re, sympy.im)
    rng = random.Random(0)
    for index in range(DRAWS if symbols else 6 if whole.free_symbols else 1):
        point = {base: sympy.S(values[index % len(values)]) for base, values in BASES.items()}
        for symbol in symbols:
            if symbol in integers | counts or rng.random() < 0.25:
                value = sympy.Integer(rng.randint(1, 14))
            else:
                value = sympy.Rational(rng.randint(1, 1008) * rng.choice((1, 1, 4, 12)), 1009)
            if far and symbol not in near and index % 4 == 3:
                value *= 499
            if symbol not in positive | counts:
                value *= rng.choice((1, -1))
            if conjugates and index % 2 and (symbol.name in ("z", "w") or COMPLEX.search(question)):
                value *= 1 + sympy.I / 3
            point[symbol] = value
        yield point


def _symbol(name: str) -> sympy.Expr | None:
    try:
        return expression(name)
    except Unreadable:
        return None


def samples(gold: sympy.Expr, answer: sympy.Expr, question: str) -> Iterator[list[sympy.Expr]]:
    """The exact values of both, at points where both are defined."""

    def stand_in(call: sympy.Expr) -> sympy.Expr:  # some function that depends on the name and on every argument
        rng = random.Random(zlib.crc32(call.func.__name__.encode()))
        return 2 + sympy.sin(sum(a * sympy.Rational(rng.randint(1, 999), 997) for a in (1, *call.args)))

    def is_odd_root(part: sympy.Expr) -> bool:
        return bool(part.is_Pow and part.exp.is_Rational and part.exp.q % 2 and part.exp.q > 1 and part.free_symbols)

    whole = sympy.Tuple(gold, answer).replace(lambda part: isinstance(part, AppliedUndef), stand_in)
    # The cube root of a negative number is negative, where sympy's is complex.
    rooted = whole.replace(is_odd_root, lambda root: sympy.sign(root.base) ** root.exp.p * abs(root.base) ** root.exp)
    inside, outside = 0, []
    for point in points(whole, question):
        row = [value.doit() for value in rooted.subs(point)]
        rough = [value.evalf(15) for value in row]
        if not all(value.is_finite for value in rough):
            continue
        if not rough[0].is_real and not gold.has(sympy.I):
            outside.append(row)
            continue
        yield row
        if (inside := inside + 1) == POINTS:
            return
    # A formula says nothing outside its domain, unless it is complex nearly throughout.
    if inside < 6:
        yield from outside[:POINTS]


def equal(gold: sympy.Expr, answer: sympy.Expr, question: str = "") -> bool:
    if gold == answer:
        return not gold.has(sympy.nan, sympy.zoo)
    if answer.has(*UNDONE) and not gold.has(*UNDONE):
        return False
    rows = enumerate(samples(gold, answer, question))
    agree = ((index >= DEEP and is_close(ours, theirs)) or is_zero(ours - theirs) for index, (ours, theirs) in rows)
    return next(agree, False) and all(agree)


def proportional(gold: sympy.Expr, answer: sympy.Expr, positive: bool, question: str) -> bool:
    """Whether one is a constant multiple of the other, so that "= 0" (or "< 0") says the same of both."""
    ratios = [theirs / ours for ours, theirs in samples(gold, answer, question) if not is_zero(ours)]
    if len(ratios) < 3 or is_zero(ratios[0]) or (positive and not ratios[0].evalf().is_positive):
        return False
    return all(is_zero(ratio - ratios[0]) for ratio in ratios[1:])
