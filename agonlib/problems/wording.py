"""The words of a problem, whole and in their roles, from all the columns and messages that hold a part of it."""

import re
from itertools import groupby
from operator import itemgetter
from typing import Any

from agonlib.problems import images
from agonlib.problems.rows import Row, Tally, Unusable, column, filled, nested, tidy
from agonlib.task import Turns

CHATS = ("prompt", "messages", "conversations", "conversation", "chat")
SYSTEM = ("system", "system_prompt")
ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
ROLES |= dict.fromkeys(("assistant", "gpt", "model"), "assistant")
# Shown before the question, in this order. `input` follows it.
BEFORE = (
    *("instruction", "instructions", "background", "scenario", "story", "article"),
    *("document", "passage", "paragraph", "text", "facts", "premise", "dialogue", "table", "context", "body"),
)
AFTER = ("input", "hypothesis")

OWN_FORMAT = re.compile(r"""\\boxed\{+\s*\}|</(?:answer|think|reasoning)>|["']####|["']Answer:""")
# In JSON, \frac, \tan and \neq with one backslash are valid, and begin with a control character.
LOST_BACKSLASH = re.compile(
    r"\f[a-z]|\x08[a-z]|\t(?:imes|ext[a-z]*|frac|heta|anh?|au|ilde|riangle|herefore)(?![a-z])"
    r"|\r(?:ight(?:arrow)?|ho|angle|floor|ceil|vert)(?![a-z])|\n(?:eq|abla|otin|[lg]eq)(?![a-z])"
    r"|(?:^|(?<=[ $({=]))(?:\n(?:[ue]|eg|ot|mid)|\to)(?= ?[-+=$^_)}\\\d]| [a-z]\b|$)"
)


def wording(row: Row, name: str, tally: Tally) -> tuple[str, Turns]:
    """The problem, whose question is in the column `name` ("" if it has none), and the turns before it."""
    parts = {key: row.cells[key] for key in (*BEFORE, name, *AFTER) if row.cells.get(key) is not None}
    messages = nested(parts.get(name)) if name in CHATS else parts.get(name)
    if not (isinstance(messages, list) and messages and all(isinstance(message, dict) for message in messages)):
        messages = [{"role": "user", "content": _flat(row, name, parts.get(name))}]
    systems = [{"role": "system", "content": _flat(row, key, row.cells[key])} for key in SYSTEM if key in row.cells]
    turns, question = _turns(row, name, systems + messages, tally)
    if any(isinstance(part, str) and not part.isprintable() and LOST_BACKSLASH.search(part) for part in parts.values()):
        tally.add(r"Problems whose LaTeX lost a backslash (in JSON, write \\frac for \frac)", row.where)
    if not question:
        return "", ()
    texts = {key: _flat(row, key, part) for key, part in parts.items() if key != name}
    if any(map(OWN_FORMAT.search, [question, *texts.values(), *(text for role, text in turns if role == "system")])):
        cure = "if it clashes with <answer> tags, edit the data, or drop system prompts with --no-system-prompt"
        tally.add(f"Prompts that ask for a format of their own, kept whole ({cure})", row.where)
    # Some sets repeat the passage inside the question.
    texts = {key: text for key, text in texts.items() if text and (len(text) < 20 or text not in question)}
    before = "".join(t + (" " if key in ("context", "body") else "\n\n") for key, t in texts.items() if key in BEFORE)
    after = [text for key, text in texts.items() if key in AFTER and text != question]
    return "\n\n".join([before + question, *after]), turns


def _flat(row: Row, name: str, value: Any, depth: int = 0) -> str:
    """Paragraphs in a list, or a table as a list of rows, as lines of text."""
    if not isinstance(value, list | dict):
        return tidy(row, name, value)
    if depth == 4:
        raise Unusable(row, f"whose '{name}' is nested over 4 deep", "write it as text")
    pairs = value.items() if isinstance(value, dict) else ((None, part) for part in value)
    parts = [(f"{tidy(row, name, key)}: " if key else "") + _flat(row, name, part, depth + 1) for key, part in pairs]
    cells = depth and not any(
        isinstance(part, list | dict) for part in (value.values() if isinstance(value, dict) else value)
    )
    return tidy(row, name, (" | " if cells else "\n").join(parts))


def _turns(row: Row, name: str, messages: list[Any], tally: Tally) -> tuple[Turns, str]:
    """The turns before the last user message, and that message, from the hub's layout or ShareGPT's."""
    turns = []
    for message in map(nested, messages):
        content = message.get("content", message.get("value"))
        if isinstance(content, list):
            if any(filled(row.cells.get(key)) for key in images.COLUMNS):  # a part may only mark the picture's place
                content = [part for part in content if not (isinstance(part, dict) and part.get("type") == "image")]
            if not all(isinstance(part, dict) and part.get("text") for part in content):
                raise Unusable(row, "with a message that is not text alone", "put a picture in a column named 'image'")
            content = "\n".join(str(part["text"]) for part in content)
        if (role := ROLES.get(column(str(message.get("role", message.get("from")))))) is None:
            raise Unusable(row, "with a message whose role is not system, user or assistant")
        if text := _flat(row, name, content):
            turns.append((role, text))
    # Chat templates take one system turn, at the start, and no role twice running.
    turns.sort(key=lambda turn: turn[0] != "system")
    turns = [(role, "\n\n".join(dict.fromkeys(text for _, text in run))) for role, run in groupby(turns, itemgetter(0))]
    if turns and turns[-1][0] == "assistant":
        tally.add("Left out, replies after a chat's last question", row.where)
        turns.pop()
    return (tuple(turns[:-1]), turns[-1][1]) if turns and turns[-1][0] == "user" else ((), "")
