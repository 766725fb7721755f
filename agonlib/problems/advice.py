"""What to say where the columns are unclear: the cause, and a `--columns` to paste. Only here may a role be guessed."""

import re
import shlex
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from agonlib.errors import UserError
from agonlib.problems.columns import SEVERAL, SLOT, USUAL, Columns, apart, column, find, loose

PARTS = ("input", "text")  # as often a part of a problem as the whole of it


def is_prose(cell: Any) -> bool:
    """Sentences or code, as opposed to a number, an id or a category."""
    if isinstance(cell, list):
        return any(isinstance(part, dict) or is_prose(part) for part in cell[:3])
    return isinstance(cell, str) and not re.fullmatch(r"[\w./:#-]*", cell.strip()[:200], re.ASCII)


def listed(names: Collection[str]) -> str:
    return ", ".join(repr(name[:60]) for name in list(names)[:30]) + (", ..." if len(names) > 30 else "")


def refusal(where: str, cause: str, columns: Columns, row: Mapping[str, Any], other_cure: str = "") -> UserError:
    """For a role that no column has."""
    cure = f"say which of {listed(row)} is which, as in {flag(columns, row)}"
    return UserError(f"{where}: {cause}; {other_cure}{cure}")


def check(source: str, columns: Columns, optional: Collection[str] = ()) -> None:
    """Refuse a wrong role, and a named column that no row had, unless its role is `optional`."""
    if not (row := columns.sample):
        return
    for role in columns.wrong:
        roles = f"{role[:60]!r} is not ROLE=NAME with one of the roles {', '.join(USUAL)}"
        raise refusal(source, f"the role {role} is given twice" if role in USUAL else roles, columns, row)
    for name, role in columns.layout(row).missing.items():
        if role not in optional:
            braces = " (in a template, write a plain brace twice)" if columns.braced(role) else ""
            raise refusal(source, f"no column {name[:60]!r}{braces}", columns, row)


def flag(columns: Columns, row: Mapping[str, Any], **changes: str) -> str:
    """What was given, mended where it is mistyped, with the `changes` and the likeliest column for each needed role."""
    values = {_role(role): value for role, value in columns.wrong.items()} | columns.values
    mended = {role: _mended(role, value, row) for role, value in values.items() if role in USUAL}
    values = {role: value for role, value in mended.items() if value is not None} | changes
    values |= _guessed(Columns(values, columns.needs), row)
    pairs = (f"{role}={values[role]}".replace("\n", r"\n") for role in USUAL if role in values)
    return shlex.join(["--columns", *pairs])


def typed(name: str) -> str:
    """Without the marks that would cut it in two. It names the column all the same."""
    return " ".join(re.sub(r"[,;={}\\]", " ", name).split()) or name


def _role(word: str) -> str:
    usual = [role for role, names in USUAL.items() if word in names]
    return next(iter(usual or get_close_matches(word, USUAL)), word)


def _mended(role: str, value: str, header: Collection[str]) -> str | None:
    def nearest(name: str) -> str:
        names = {loose(own): own for own in header}
        close = (names[key] for key in get_close_matches(loose(name), names, cutoff=0.75))
        return typed(find(name, header) or next(close, ""))

    def slot(match: re.Match[str]) -> str:
        """One that names no column is LaTeX if it follows a command, and is dropped otherwise."""
        if not match[1] or nearest(match[1]):
            return f"{{{nearest(match[1])}}}" if match[1] else match[0]
        return f"{{{match[0]}}}" if re.search(r"(?:\\[A-Za-z]{2,}|[}^_])$", value[: match.start()]) else ""

    if role not in SEVERAL and (slots := list(filter(None, SLOT.findall(value)))):
        mended = SLOT.sub(slot, value if role == "problem" else f"{{{slots[0]}}}")
        return mended if any(SLOT.findall(mended)) else None
    names = [own for name in value.split(",") for own in apart(name, header)] if role in SEVERAL else [value]
    return value and (",".join(filter(None, map(nearest, names))) or None)


def _guessed(columns: Columns, row: Mapping[str, Any]) -> dict[str, str]:
    """Columns mostly run from what is given, through what is asked, to the answer."""
    keys, roles, _ = columns.layout(row)
    usual = {role: [name for key in roles[role] for name in keys if keys[name] == key] for role in roles}
    lone = [name for name in usual["options"] if len(name) == len(usual["options"]) == 1]  # the `a` of `q,a`
    free = [name for name in row if name not in keys or name in lone]
    free = [name for name in free if not re.search(r"(?:^|_)(?:id|idx|index)$", column(name))]
    found: dict[str, str] = {}
    if "response" in columns.needs and not usual["response"] and free:
        free.remove(longest := max(free, key=lambda name: len(str(row[name]))))
        found["response"] = typed(longest)
    golds = usual["gold"] + usual["accepted"]
    if "gold" in columns.needs and not (golds or usual["tests"]) and len(free) > (not usual["problem"]):
        golds = [([name for name in free if len(str(row[name])) <= 40] or free)[-1]]
        free.remove(golds[0])
    if len(golds) == 1 and not (columns.names("gold") or usual["accepted"] or usual["tests"]):
        found["gold"] = typed(golds[0])
    if columns.names("problem") or "problem" not in columns.needs:
        return found

    def explains(name: str) -> bool:
        """A column that follows the answer and ends in it."""
        gold = re.escape(str(row[golds[0]]).strip()[:200])
        ending = re.search(rf"(?:^|[\s{{>$]){gold}(?:\W|<[^<>]*>){{0,4}}$", str(row[name])[-300:])
        return list(row).index(name) > list(row).index(golds[0]) and bool(ending)

    prose = [name for name in free if is_prose(row[name]) and not (golds and explains(name))]
    prose = [name for name in prose if golds and list(row).index(name) < list(row).index(golds[0])] or prose
    if usual["problem"] and column(usual["problem"][0]) not in PARTS:
        return found | ({"problem": typed(usual["problem"][0])} if len(usual["problem"]) == 1 else {})
    asking = [name for name in prose if str(row[name]).rstrip().endswith(("?", "？"))]
    problem = (usual["problem"] or asking or prose[::-1] or free[::-1] or usual["show"][::-1] or list(row))[0]
    shown = prose[: prose.index(problem)] if problem in prose else prose
    if shown and "show" not in columns.values:
        found["show"] = ",".join(typed(name) for name in row if name != problem and name in shown + usual["show"])
    return found | {"problem": typed(problem)}
