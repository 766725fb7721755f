"""The columns that a problem leaves unused. Each is named, and one that looks like a part of the problem is refused."""

import re
from collections.abc import Collection
from typing import Any

from agonlib.errors import UserError
from agonlib.problems import advice, chats
from agonlib.problems.columns import USUAL, column
from agonlib.problems.rows import Row, Tally, filled, tidy
from agonlib.problems.wording import showing

_ALWAYS_USED = ("show", "system", "history", "image", "tests")
_PICTURE = re.compile(r"(?i)[^\n]{1,300}\.(?:png|jpe?g|webp|gif|bmp|tiff?)(?:['\"]\])?")


def of(row: Row, used: Collection[str]) -> dict[str, Any]:
    """Those that are filled, under the file's names."""
    used = {*used, *row.columns.also, *(key for role in _ALWAYS_USED for key in row.keys(role))}
    return {name: cell for name, cell in row.record.items() if row.layout.keys.get(name) not in used and filled(cell)}


def note(row: Row, used: Collection[str], tally: Tally) -> None:
    tally.unused |= dict.fromkeys(of(row, used))


def check(row: Row, key: str, used: Collection[str]) -> None:
    """The question is in the column `key`."""
    golds = (*row.keys("gold"), *row.keys("accepted"))
    others = {name: x for name, x in of(row, (*used, *golds)).items() if column(name) not in USUAL["response"]}
    whole = key not in advice.PARTS or row.keys("problem")[0] != key or row.named("problem") or row.named("show")
    pictured = row.named("image") or any(filled(row.cells[own]) for own in row.keys("image"))
    for name, cell in others.items():
        if not row.named("history"):
            _check_turns(row, key, name, cell)
        if column(name) == "prompt" and not row.named("problem") and _hides_a_system_prompt(cell):
            cure = f"give its messages, or leave it out with {row.flag(problem=advice.typed(row.name(key)))}"
            raise UserError(f"{row.where}: {name!r} holds a system prompt inside a chat template; {cure}")
        if not pictured and _is_picture(cell):
            cure = f"give image= alone to ask without it, or show it with {row.flag(image=advice.typed(name))}"
            raise UserError(f"{row.where}: {name!r} holds a picture that the model would not be shown; {cure}")
    if not whole and (prose := [name for name, cell in others.items() if advice.is_prose(cell)]):
        cause = f"{row.name(key)!r} may be only a part of the problem, and {advice.listed(prose)} the rest"
        raise UserError(f"{row.where}: {cause}; say what is shown, as in {row.flag()}")


def _hides_a_system_prompt(cell: Any) -> bool:
    return isinstance(cell, str) and bool(re.search(r"[>|]system\b|<<SYS>>", cell)) and chats.is_templated(cell)


def _is_picture(cell: Any) -> bool:
    cell = cell[0] if isinstance(cell, list) and cell else cell
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:  # as the hub stores one
        return _is_picture(cell["path"]) if cell["path"] else bool(cell["bytes"])
    return isinstance(cell, str) and bool(_PICTURE.fullmatch(cell))


def _check_turns(row: Row, key: str, name: str, cell: Any) -> None:
    called_so = "history" in column(name) and cell != "[]" and (isinstance(cell, list | dict) or advice.is_prose(cell))
    messages = chats.history_in(cell) if called_so else chats.messages_in(cell)
    if not messages and (pairs := chats.pairs_in(cell)) and re.search(r"[^\W\d]{2} |[?？]", pairs[0]["content"]):
        messages = pairs
    if not (messages or called_so):
        return
    roles, typed = list(map(chats.role_of, messages)), advice.typed(name)
    own = [chats.said(m) for m in chats.messages_in(row.cells[key]) if chats.role_of(m) == "user"] or [row.cells[key]]
    question = tidy(row, key, own[-1]) if isinstance(own[-1], str) else ""
    asked = next((i for i, message in enumerate(messages) if chats.asks(message, question)), None)
    if not messages:
        cure = row.flag(show=showing(row, name))
    elif called_so or (asked is None and ("system" in roles or {"user", "assistant"} <= set(roles))):
        cure = row.flag(problem=typed) if roles[-1] == "user" and not called_so else row.flag(history=typed)
    elif asked and not (row.named("problem") or chats.messages_in(row.cells[key])):
        cure = row.flag(problem=typed)
    else:
        return
    cause = f"{name!r} may hold earlier turns that the question needs"
    raise UserError(f"{row.where}: {cause}; give history= alone to leave them out, or show them with {cure}")
