"""Single expressions: parsed by math-verify's LaTeX grammar, compared with sympy. For workers only.

The grammar builds sympy objects from its own tokens, so no answer is ever read as Python.
"""

import functools
import random
import re
import zlib

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from sympy.core.function import AppliedUndef

POINTS = 12  # twice as many where there is a kink
# The grammar takes I for the imaginary unit, d for a differential and a capital gamma for Euler's constant.
RENAMED = {"I": r"\iota ", "d": r"\upsilon ", r"\Gamma": r"\Upsilon "}
# A function and its bare argument, before another factor. The grammar would take \cos x \cdot y for cos(xy).
_APPLIED = re.compile(
    r"(\\(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log|exp)(?![a-z])(?:[_^]\{[^{}]*\})*+) ?"
    r"((?:\\frac\{[^{}]*\}\{[^{}]*\}|[\d.]++|[A-Za-z]|\\(?:pi|theta|alpha|beta|phi|omega|upsilon) ?"
    r"|\^\\circ|[_^]\{[^{}]*\})+?)"
    r" ?(?=\\cdot|e\^|\\sqrt|/ ?[A-Za-z\\])"
)
UNDONE = (sympy.Sum, sympy.Product, sympy.Integral, sympy.Limit, sympy.Derivative)


class Unreadable(Exception):
    """Not an expression. That is a wrong answer, and no failure of the grader."""


def explicit(text: str) -> str:
    """Spell out what the grammar would misread. Alone, it takes 2(3) for 5 and x(x+1) for a call."""
    if re.search(r"\d [\d.]|\d_|!!|\^\{T\}|\.\.|\\[lc]?dots|[\"'%]|(?<![\\A-Za-z])(?:or|and|not)\b", text):
        raise Unreadable(text)
    if len(re.findall(r"\\(?:sum|prod|int)", text)) > 1:  # as a gold, it would time out against every answer
        raise Unreadable(text)
    text = re.sub(r"\\log(?![_a-z])", r"\\ln", text)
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

    return re.sub(r"(\\[A-Za-z]+|[A-Za-z](?:_\{\w+\})?) ?(?=\([^(),]*[\w}] ?[-+])", product, text)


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
    coarse, fine = abs(value.evalf(20, maxn=100)), abs(value.evalf(150, maxn=400))
    if not (coarse.is_Number and fine.is_Number and coarse.is_finite and fine.is_finite):
        return False
    return bool(fine <= (coarse or 1) * sympy.Float("1e-80"))


def samples(*expressions: sympy.Expr) -> list[list[sympy.Expr]]:
    """The expressions' exact values at fixed, arbitrary points where all are defined."""
    whole = sympy.Tuple(*expressions)

    def stand_in(call: sympy.Expr) -> sympy.Expr:  # some function that depends on the name and on every argument
        rng = random.Random(zlib.crc32(call.func.__name__.encode()))
        return 2 + sympy.sin(sum(a * sympy.Rational(rng.randint(1, 999), 997) for a in (1, *call.args)))

    whole = whole.replace(lambda part: isinstance(part, AppliedUndef), stand_in)
    symbols = sorted(whole.free_symbols, key=str)
    # Variables are positive, as lengths are, unless there is a kink to be seen from both sides.
    signed = whole.has(sympy.Abs, sympy.Max, sympy.Min)
    points = 2 * POINTS if signed else POINTS
    rng, rows = random.Random(0), []
    for index in range(points if symbols else 1):
        point = {}
        for symbol in symbols:
            if symbol.name in ("n", "m", "k"):
                size = sympy.Integer(rng.randint(1, 14))
            else:
                size = sympy.Rational(rng.randint(1, 1008) * (1, 1, 4, 12)[index % 4], 1009)
            point[symbol] = size * rng.choice((1, -1)) * (1, 1, 500)[index % 3] if signed else size
        row = [value.doit() for value in whole.subs(point)]
        if all(value.evalf(15).is_finite for value in row):
            rows.append(row)
    # A formula says nothing outside its domain, unless it is complex throughout.
    real = [row for row in rows if row[0].evalf(15).is_real]
    return real if len(real) >= 3 else rows


def equal(gold: sympy.Expr, answer: sympy.Expr) -> bool:
    if gold == answer:
        return not gold.has(sympy.nan, sympy.zoo)
    if answer.has(*UNDONE) and not gold.has(*UNDONE):
        return False
    rows = samples(gold, answer)
    return bool(rows) and all(is_zero(ours - theirs) for ours, theirs in rows)


def proportional(gold: sympy.Expr, answer: sympy.Expr, positive: bool) -> bool:
    """Whether one is a constant multiple of the other, so that "= 0" (or "< 0") says the same of both."""
    rows = samples(gold, answer)
    ratios = [theirs / ours for ours, theirs in rows if not is_zero(ours)]
    if len(ratios) < 3 or is_zero(ratios[0]) or (positive and not ratios[0].evalf().is_positive):
        return False
    return all(is_zero(ratio - ratios[0]) for ratio in ratios[1:])
