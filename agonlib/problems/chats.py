"""A chat in a cell: its turns in their roles, from the hub's layout, ShareGPT's, or a list of pairs."""

import re
from itertools import cycle, groupby
from operator import itemgetter
from typing import Any

from agonlib.problems.columns import USUAL, column
from agonlib.problems.rows import Row, Tally, Unusable, filled, flat, nested
from agonlib.task import Turns

ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
ROLES |= dict.fromkeys(("assistant", "gpt", "model"), "assistant")
Message = dict[str, Any]

_TOKEN = r"<[|｜][\w▁]{3,}[|｜]?>|<(?:start|end)_of_turn>|\[/?INST\]"
_SIGNS_OF_A_TEMPLATE = (
    re.compile(rf"\A(?:<s>|<bos>)?\s*(?:{_TOKEN})"),
    re.compile(rf"(?i)(?:{_TOKEN})\s*(?:system|user|assistant|model)\b(?! )|[|｜](?:user|assistant)[|｜]>|\[/INST\]\Z"),
)


def is_templated(text: str) -> bool:
    """Two of: it opens with a control token, a token names a role, it has several. One may be a question about them."""
    tokens = len(re.findall(_TOKEN, text))
    return bool(tokens) and (tokens > 1) + sum(bool(sign.search(text)) for sign in _SIGNS_OF_A_TEMPLATE) > 1


def role_of(message: Message) -> str | None:
    return ROLES.get(column(str(message.get("role", message.get("from")))))


def said(message: Message) -> Any:
    return message.get("content", message.get("value"))


def messages_in(cell: Any) -> list[Message]:
    """Of a cell that holds a chat, and none of any other."""
    cell = nested(cell, r"""\s*\[\s*\{\s*["'](?:role|from|content|value)["']""")
    if isinstance(cell, list) and cell and all(isinstance(part, dict) for part in cell):
        messages = list(map(nested, cell))
        return messages if any(map(role_of, messages)) else []
    return []


def pairs_in(cell: Any) -> list[Message]:
    """Of [[question, reply], ...] and [{"user": question, "assistant": reply}, ...]."""
    cell = nested(cell, r"""(?i)\s*\[\s*(?:[\[(]\s*["']|\{\s*["'](?:user|human|assistant|gpt|model)["'])""")
    messages = []
    for pair in cell if isinstance(cell, list) else ():
        if isinstance(pair, dict) and len(pair) == 2:
            by_role = {ROLES.get(key): text for key, text in nested(pair).items()}
            pair = [by_role.get("user"), by_role.get("assistant")]
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(text, str) for text in pair)):
            return []
        messages += [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]
    return messages


def history_in(cell: Any) -> list[Message]:
    """Of a cell that is known to hold earlier turns, which may also be texts that take turns."""
    texts = nested(cell, r"""\s*\[\s*["']""")
    if isinstance(texts, list) and len(texts) % 2 == 0 and all(isinstance(text, str) for text in texts):
        return [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]
    return messages_in(cell) or pairs_in(cell)


def asks(message: Message, question: str) -> bool:
    content = said(message)
    parts = content if isinstance(content, list) else [content]
    text = " ".join(str(part.get("text") if isinstance(part, dict) else part) for part in parts)
    return role_of(message) == "user" and " ".join(question.split()) in " ".join(text.split())


def turns_of(row: Row, name: str, messages: list[Message], tally: Tally) -> tuple[Turns, str]:
    """The turns before the last user message, and that message."""
    turns = []
    for message in map(nested, messages):
        content = said(message)
        if isinstance(content, list):
            if _has_picture(row):  # a part may only mark its place
                content = [part for part in content if not (isinstance(part, dict) and part.get("type") == "image")]
            if not all(isinstance(part, dict) and part.get("text") for part in content):
                raise Unusable(row, "with a message that is not text alone", "put a picture in a column named 'image'")
            content = "\n".join(str(part["text"]) for part in content)
        if (role := role_of(message)) is None:
            raise Unusable(row, "with a message whose role is not system, user or assistant")
        if text := flat(row, name, content):
            turns.append((role, text))
    # Chat templates take one system turn, at the start, and no role twice running.
    turns.sort(key=lambda turn: turn[0] != "system")
    turns = [(role, "\n\n".join(dict.fromkeys(text for _, text in run))) for role, run in groupby(turns, itemgetter(0))]
    if turns and turns[-1][0] == "assistant":
        tally.add("Left out, replies after a chat's last question", row.where)
        turns.pop()
    return (tuple(turns[:-1]), turns[-1][1]) if turns and turns[-1][0] == "user" else ((), "")


def _has_picture(row: Row) -> bool:
    """Whether or not it is shown."""
    return row.named("image") or any(column(name) in USUAL["image"] and filled(x) for name, x in row.record.items())
