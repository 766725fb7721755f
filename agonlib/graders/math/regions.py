"""Compare sets of real numbers, written as intervals, inequalities or set-builders. For workers only."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from agonlib.graders.math.algebra import Unreadable, equal, expression
from agonlib.graders.math.plain import number, with_unit
from agonlib.graders.math.text import END, LETTER, enclosed, split, squeeze

LIST = r"[,;]? ?\b(?:and|or)\b|[,;]"
RELATION = rf"[<>=]|\\(?:le|ge|ne){END}"


def in_any_order(golds: Sequence[Any], answers: Sequence[Any], match: Callable[[Any, Any], bool]) -> bool:
    if len(golds) != len(answers):
        return False
    left = list(answers)
    for gold in golds:
        partner = next((index for index, answer in enumerate(left) if match(gold, answer)), None)
        if partner is None:
            return False
        del left[partner]
    return True


def scalar(text: str) -> sympy.Expr:
    plain = number(text)
    return sympy.Rational(plain.value) if plain else expression(text)


def is_region(text: str) -> bool:
    return bool(re.search(rf"[<>]|\\(?:le|ge|ne|cup|setminus|in|mathbb){END}|\\\{{ ?[a-z] ?[|:]|real numbers", text))


def region(text: str, variables: set[str]) -> sympy.Set:
    """A set of real numbers, from intervals, inequalities or a set-builder. Notes each variable that it meets."""
    if squeeze(text).lower() in (r"\mathbb{r}", "allrealnumbers"):
        return sympy.Interval(-sympy.oo, sympy.oo)
    if len(parts := split(text, rf"\\cup{END}|,? ?\bor\b")) > 1:
        return sympy.Union(*(region(part, variables) for part in parts[::2]))
    if len(parts := split(text, LIST)) > 1:
        pieces = [region(part, variables) for part in parts[::2]]
        both = sympy.Intersection(*pieces)
        return sympy.Union(*pieces) if both is sympy.EmptySet else both
    if member := re.fullmatch(rf"({LETTER}) ?\\in{END} ?(.+)", text):
        variables.add(member[1])
        return region(member[2], variables)
    if len(parts := split(text, r"\\setminus|-(?= ?\\\{)")) == 3:
        return region(parts[0], variables) - region(parts[2], variables)
    if len(parts := split(text, RELATION)) > 1:
        return solutions(parts, variables)
    kind, inner = enclosed(text) or ("", "")
    if kind == "{}" and len(parts := split(inner, "[|:]")) == 3:
        if not re.fullmatch(rf"{LETTER}(?: ?\\in ?\\mathbb\{{R\}})?", parts[0]):
            raise Unreadable(text)
        return region(parts[2], set())
    ends = [endpoint(end) for end in split(inner, ",")[::2]] if kind else []
    if kind == "{}":
        return sympy.FiniteSet(*ends)
    if len(ends) != 2 or kind == "<>" or not ends[0] < ends[1]:
        raise Unreadable(text)
    return sympy.Interval(*ends, left_open=kind[0] == "(", right_open=kind[1] == ")")


def endpoint(text: str) -> sympy.Expr:
    value = scalar(with_unit(text)[0])
    if value.free_symbols or not value.is_extended_real:
        raise Unreadable(text)
    return value


def solutions(parts: list[str], variables: set[str]) -> sympy.Set:
    """The set that "1 < x \\le 3" describes. The variable must stand alone: an unsolved inequality is no answer."""
    places = [i for i in range(0, len(parts), 2) if re.fullmatch(LETTER, parts[i]) and parts[i] != "e"]
    if len(places) != 1 or places[0] > 2 or len(parts) - places[0] > 3:
        raise Unreadable(" ".join(parts))
    variables.add(parts[places[0]])
    result = everything = sympy.Interval(-sympy.oo, sympy.oo)
    for index in range(1, len(parts), 2):
        sign, variable_first = parts[index], index > places[0]
        bound = endpoint(parts[index + 1 if variable_first else index - 1])
        if sign in ("=", r"\ne"):
            result &= sympy.FiniteSet(bound) if sign == "=" else everything - sympy.FiniteSet(bound)
        elif (sign in ("<", r"\le")) == variable_first:
            result &= sympy.Interval(-sympy.oo, bound, right_open=sign in "<>")
        else:
            result &= sympy.Interval(bound, sympy.oo, left_open=sign in "<>")
    return result


def same_region(gold: str, answer: str) -> bool:
    def spans(numbers: sympy.Set) -> list[tuple[Any, ...]]:
        found = []
        for piece in numbers.args if isinstance(numbers, sympy.Union) else [numbers]:
            if not isinstance(piece, sympy.Interval | sympy.FiniteSet):
                raise Unreadable(str(piece))
            found += [piece.args] if piece.is_Interval else [(point, point, False, False) for point in piece]
        return found

    our_variables: set[str] = set()
    their_variables: set[str] = set()
    ours, theirs = region(gold, our_variables), region(answer, their_variables)
    if len(our_variables | their_variables) > 1:
        raise Unreadable(answer)
    return in_any_order(
        spans(ours), spans(theirs), lambda g, a: g[2:] == a[2:] and equal(g[0], a[0]) and equal(g[1], a[1])
    )
