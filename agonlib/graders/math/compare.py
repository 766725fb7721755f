"""Compare two answers by their shape: lists, sets of numbers, tuples, matrices, relations. For workers only.

Each rule takes two tidied texts, cuts both alike, and hands the parts back to `same`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import sympy

from agonlib.graders.math.algebra import Unreadable, equal, expression, proportional, variables
from agonlib.graders.math.borrowed import atoms
from agonlib.graders.math.declared import declared
from agonlib.graders.math.order import any_order, mislabelled, places
from agonlib.graders.math.plain import last_place, number, rational, same_unit, settle, slack, with_unit
from agonlib.graders.math.question import ROUNDING
from agonlib.graders.math.regions import LIST, RELATION, in_any_order, is_region, same_region, scalar
from agonlib.graders.math.text import END, REMARK, enclosed, named, split, without_lead


def judge(gold: str, answer: str, question: str, suspects: list[str]) -> bool:
    """`suspects` are the question's formulas that the answer may be handing back. It is, if one equals the gold."""
    if not same(gold, answer, question):
        return False
    value = named(gold)[1]
    parts = {gold, *(named(item)[1] for item in items(gold)), *(sequence(value) or ("", []))[1]}
    # The formula may equal the gold only for the values that the question allows.
    for formula, part, given in product(suspects, parts, ["", question] if any(declared(question)) else [""]):
        if atoms(formula) == atoms(part) or ("=" in formula and "=" not in part):
            continue
        with suppress(Exception):  # a question may hold any notation, and sympy fails in many ways
            if same(part, formula, given) or same_value(part, formula, given):
                return False
    return True


def same(gold: str, answer: str, question: str) -> bool:
    verdict = settle(gold, answer, question)
    if verdict is not None:
        return verdict
    as_written = items(answer)
    gold, answer = REMARK.sub("", gold.removeprefix("only ")), REMARK.sub("", without_lead(answer))
    golds, answers = items(gold), items(answer)
    try:
        # "x > 0, x < 0" may answer two questions.
        in_parts = len(split(gold, "[,;]")) == len(split(answer, "[,;]")) > 1 and not any_order(golds, gold, question)
        if (is_region(gold) or is_region(answer)) and not in_parts:
            try:
                return same_region(gold, answer)
            except Unreadable:
                pass  # it may still be a relation between several variables
        (ours, golds), (theirs, answers) = _points(golds, question), _points(answers, question)
        if ours and theirs and ours != theirs:
            return False
        if len(golds) > 1 or len(answers) > 1:
            # Whole solutions that the gold spells out, "x=2, y=5; x=5, y=2", have no places.
            ordered = not ours and not any_order(golds, gold, question)
            if ordered and not assignments(answers) and mislabelled(as_written, gold, question):
                return False
            return same_list(golds, answers, question, ordered)
        return same_item(golds[0], answers[0], question)
    except Unreadable:
        return False


def in_order(golds: Sequence[str], answers: Sequence[str], question: str) -> bool:
    return len(golds) == len(answers) and all(same(g, a, question) for g, a in zip(golds, answers, strict=True))


def items(text: str) -> list[str]:
    """The members of a list or a finite set. One with a plus-or-minus sign is two."""
    if number(named(text)[1]):  # its commas mark thousands
        return [text]
    inner = enclosed(named(text)[1])
    found = []
    for item in split(inner[1] if inner and inner[0] == "{}" else text, LIST)[::2]:
        if not re.search(rf"\\(?:pm|mp){END}", item):
            found.append(item)
            continue
        for plus, minus in ("+-", "-+"):
            found.append(re.sub(r"(^|[=(,{] ?)\+ ?", r"\1", item.replace(r"\pm", plus).replace(r"\mp", minus)))
    return found


def assignments(parts: list[str]) -> dict[str, str]:
    """{"x": "1", "y": "2"} for "x=1, y=2". Empty unless each part names a different unknown; x_1, x_2 are roots."""
    pairs = dict(map(named, parts))
    return pairs if "" not in pairs and len({name.partition("_")[0] for name in pairs}) == len(parts) else {}


def _points(parts: list[str], question: str) -> tuple[list[str], list[str]]:
    """The unknowns, and "(2, 5)" and "(5, 2)", for "x=2, y=5; x=5, y=2". Any other list stays as it is."""
    inner = [split(found[1], LIST)[::2] if (found := enclosed(part)) else [part] for part in parts]
    pairs = [(name.partition("_")[0], value) for group in inner for name, value in map(named, group)]
    names = sorted({name for name, _ in pairs})
    points = [dict(pairs[start : start + len(names)]) for start in range(0, len(pairs), len(names))]
    if "" in names or len(names) < 2 or len(points) < 2 or any(len(point) < len(names) for point in points):
        return [], parts
    order = places(names, question) or names
    return names, ["(" + ", ".join(point[name] for name in order) + ")" for point in points]


def _order(pairs: dict[str, str], question: str, is_gold: bool) -> list[str] | None:
    """The places of named values. Where the question does not settle them, a gold may, and an answer may not."""
    return places(list(pairs), question) or (list(pairs) if is_gold else None)


def same_list(golds: list[str], answers: list[str], question: str, ordered: bool) -> bool:
    ours, theirs = assignments(golds), assignments(answers)
    if len(golds) == 1 or len(answers) == 1:  # "x=1, y=2" against "(1, 2)" or "(x, y) = (1, 2)"
        pairs, (names, point) = (theirs, named(golds[0])) if len(golds) == 1 else (ours, named(answers[0]))
        order = split(names[1:-1], ",")[::2] if names else pairs and _order(pairs, question, len(golds) > 1)
        if not order or set(order) != set(pairs):
            return False
        joined = "(" + ", ".join(pairs[name] for name in order) + ")"
        return same(point, joined, question) if len(golds) == 1 else same(joined, point, question)
    if bool(ours) != bool(theirs):
        if not (order := _order(ours or theirs, question, bool(ours))):
            return False
        values = [(ours or theirs)[name] for name in order]
        return in_order(values, answers, question) if ours else in_order(golds, values, question)
    named_apart = all(len({named(part)[0] for part in parts} - {""}) == len(parts) for parts in (golds, answers))
    if ordered and not named_apart:
        return in_order(golds, answers, question)
    return in_any_order(golds, answers, lambda gold, answer: same(gold, answer, question))


def same_item(gold: str, answer: str, question: str) -> bool:
    verdict = settle(gold, answer, question)
    if verdict is not None:
        return verdict
    (our_name, our_value), (their_name, their_value) = named(gold), named(answer)
    if our_name and their_name:
        calls = [re.fullmatch(r"(\w)\(([a-z])\)", name) for name in (our_name, their_name)]
        if calls[0] and calls[1] and calls[0][1] == calls[1][1] and calls[0][2] != calls[1][2]:  # f(t) and f(x)
            renamed = expression(their_value).subs(sympy.Symbol(calls[1][2]), sympy.Symbol(calls[0][2]))
            return sympy.Symbol(calls[0][2]) not in expression(their_value).free_symbols and equal(
                expression(our_value), renamed, question
            )
        if our_name == their_name or (bool(calls[0]) != bool(calls[1]) and "y" in (our_name, their_name)):
            return same(our_value, their_value, question)
    elif our_name and not is_relation(answer) or their_name and not is_relation(gold):
        return same(our_value, their_value, question)

    ours, theirs = split(gold, RELATION), split(answer, RELATION)
    if len(ours) > 1 and len(theirs) > 1:
        return same_relation(ours, theirs, question)
    if len(theirs) > 1 and set(theirs[1::2]) == {"="}:  # "3+4 = 7" is an answer only if it is true
        *steps, last = (scalar(with_unit(exact_side(side))[0]) for side in theirs[::2])
        return all(equal(last, step, question) for step in steps) and same(gold, theirs[-1], question)
    if len(ours) > 1 and set(ours[1::2]) == {"="} and not variables(expression(ours[0])):
        return same(ours[-1], answer, question)
    return len(ours) == len(theirs) == 1 and same_value(gold, answer, question)


def is_relation(text: str) -> bool:
    return len(split(text, RELATION)) > 1


def same_relation(ours: list[str], theirs: list[str], question: str) -> bool:
    """Equations or inequalities, link by link, whichever way they are turned."""

    def links(parts: list[str]) -> list[tuple[str, sympy.Expr]]:
        found = []
        for left, sign, right in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
            difference = expression(left) - expression(right)
            turned = {">": "<", r"\ge": r"\le"}.get(sign)
            found.append((turned, -difference) if turned else (sign, difference))
        return found

    def solved(parts: list[str]) -> bool:
        sides = [expression(side) for side in parts[::2]]
        return any(side.is_Symbol for side in sides) and sum(bool(variables(side)) for side in sides) == 1

    if solved(ours) and not solved(theirs):  # "2x = 8" for "x = 4" is the question again
        return False
    return in_any_order(
        links(ours),
        links(theirs),
        lambda g, a: g[0] == a[0] and proportional(g[1], a[1], g[0] in ("<", r"\le"), question),
    )


def exact_side(text: str) -> str:
    """The left of "exact ≈ decimal", provided that the decimal does approximate it."""
    exact, *rest = split(text, r"\\approx")
    if rest:
        decimal = with_unit(rest[-1])[0]
        tolerance = 0.5 if decimal.lstrip("-").isdigit() else last_place(decimal, 1)
        if len(rest) > 2 or not within(expression(with_unit(exact)[0]), decimal, tolerance):
            raise Unreadable(text)
    return exact


def within(value: sympy.Expr, decimal: str, tolerance: Any) -> bool:
    target = rational(decimal)
    if target is None or not tolerance or not value.is_number or not value.evalf().is_finite:
        return False
    return bool(abs((value - target).evalf(30)) <= tolerance)


def grid(text: str) -> list[list[str]] | None:
    match = re.fullmatch(r"[(\[]? ?\\begin\{([pb]?matrix|array)\}(?:\{[lcr]+\})?(.*)\\end\{\1\} ?[)\]]?", text)
    return [split(row, "&")[::2] for row in split(match[2], r"\\newrow")[::2] if row] if match else None


def sequence(text: str) -> tuple[str, list[str]] | None:
    """The brackets and entries of a tuple, interval, vector or matrix (whose entries are its rows)."""
    if rows := grid(text):
        flat = len(rows) == 1 or all(len(row) == 1 for row in rows)
        return "<>", [e for row in rows for e in row] if flat else [rf"\langle {', '.join(row)}\rangle" for row in rows]
    inner = enclosed(text)
    if inner and len(entries := split(inner[1], "[,;]")[::2]) > 1:
        return inner[0], entries
    return None


def same_value(gold: str, answer: str, question: str) -> bool:
    if r"\approx" in gold or r"\approx" in answer:
        exact = exact_side(gold), exact_side(answer)
        if exact == (gold, answer):
            return False
        decimals = split(gold, r"\\approx")[-1], split(answer, r"\\approx")[-1]
        if exact[0] == gold:  # the answer offers two values, and the question says which of them counts
            return same(gold, decimals[1] if ROUNDING.search(question) else exact[1], question)
        return same(*exact, question) or (exact[1] == answer and same(*decimals, question))

    ours, theirs = sequence(gold), sequence(answer)
    if ours or theirs:
        if not ours or not theirs:
            return False
        kinds = {ours[0], theirs[0]}
        # Brackets matter for a pair, which may be an interval, but not for a vector.
        vectors = kinds <= {"()", "[]", "<>"} and ("<>" in kinds or len(ours[1]) > 2)
        return (len(kinds) == 1 or vectors) and in_order(ours[1], theirs[1], question)

    (gold, our_unit), (answer, their_unit) = with_unit(gold), with_unit(answer)
    if ":" in gold and ":" in answer:  # part by part, or the time 4:30 would be 2:15
        parts = gold.split(":"), answer.split(":")
        return same_unit(our_unit, their_unit, question) and in_order(
            [p.strip() for p in parts[0]], [p.strip() for p in parts[1]], question
        )
    if gold.count(":") + answer.count(":") > 1 or (":" in gold and our_unit):
        return False
    left, right = scalar(gold), scalar(answer)
    if our_unit.startswith("deg") and not their_unit.startswith("deg") and right.has(sympy.pi) > left.has(sympy.pi):
        return equal(left * sympy.pi / 180, right)
    if their_unit.startswith("deg") and not our_unit.startswith("deg") and left.has(sympy.pi):
        return equal(left, right * sympy.pi / 180)
    if not same_unit(our_unit, their_unit, question):
        return False
    return equal(left, right, question) or within(left, answer, slack(answer)) or within(right, gold, slack(gold))


def self_test() -> None:
    if not same(r"\sqrt{8}", r"2\sqrt{2}", "") or same(r"\sqrt{8}", "2", ""):
        expression(r"\sqrt{8}")  # `same` hides the parser's own complaint
        raise RuntimeError("math-verify's parser and sympy gave a wrong verdict on a known pair")
