"""The text of a problem, from all the columns and messages that hold a part of it."""

import re
from typing import Any

from agonlib.problems.rows import Row, Tally, Unusable, nested, tidy

CHATS = ("prompt", "messages", "conversations", "conversation", "chat")
# Shown before the question, in this order. `input` follows it.
BEFORE = (
    *("system", "system_prompt", "instruction", "instructions", "background", "scenario", "story", "article"),
    *("document", "passage", "paragraph", "text", "facts", "premise", "dialogue", "table", "context", "body"),
)
AFTER = ("input", "hypothesis")

# Other recipes' orders about the form of the answer, which would contradict our prompt.
INSTRUCTION = re.compile(
    r"(?:let['’]s think step by step,? and |(?:please )?(?:reason|think) step by step,? and |please |remember to )?"
    r"\b(?:put|output|return|write|give|provide|present) (?:the|your) (?:final )?(?:answer|response) "
    r"(?:within|inside|in|after|on its own line after) "
    r"""(?:\$?\\+boxed\{+\s*\}+\$?|["']?####["']?|["']answer:["']|<answer>\s*</answer>(?: tags)?)\.?""",
    re.IGNORECASE,
)
PREAMBLE = re.compile(r"Solve the following math problem step by step\. The last line of your response [^\n]*\n")
# A sentence of a system message that sets a manner or a format, and states no fact.
MANNER = re.compile(
    r"(?i).*(?:\\boxed|</?(?:think|answer)>|####).*"
    r"|(?:you are an? (?:[a-z]+,? ){0,4}assistant|be (?:brief|concise)|(?:please )?(?:think|reason) step by step)\W*"
)
# In JSON, \frac, \tan and \neq with one backslash are valid, and begin with a control character.
LOST_BACKSLASH = re.compile(
    r"\f[a-z]|\x08[a-z]|\t(?:imes|ext[a-z]*|frac|heta|anh?|au|ilde|riangle|herefore)(?![a-z])"
    r"|\r(?:ight(?:arrow)?|ho|angle|floor|ceil|vert)(?![a-z])|\n(?:eq|abla|otin|[lg]eq)(?![a-z])"
    r"|(?:^|(?<=[ $({=]))(?:\n(?:[ue]|eg|ot|mid)|\to)(?= ?[-+=$^_)}\\\d]| [a-z]\b|$)"
)
REMOVED = "Problems whose own instruction about the answer's format was removed"


def wording(row: Row, name: str, tally: Tally) -> str:
    """The column `name` holds the question. "" if the row has none."""
    parts = {key: row.cells[key] for key in (*BEFORE, name, *AFTER) if row.cells.get(key) is not None}
    if name in CHATS or isinstance(parts.get(name), list):
        messages = nested(parts.get(name))
        if isinstance(messages, list) and messages and all(isinstance(message, dict) for message in messages):
            system, parts[name] = _turns(row, messages, tally)
            parts = {"system": [parts.pop("system", None), *system], **parts}
    if any(isinstance(part, str) and not part.isprintable() and LOST_BACKSLASH.search(part) for part in parts.values()):
        tally.add(r"Problems whose LaTeX lost a backslash (in JSON, write \\frac for \frac)", row.where)
    texts = {key: _without_orders(row, key, _flat(row, key, part), tally) for key, part in parts.items()}
    question = texts.pop(name, "")
    if not question:
        return ""
    # Some sets repeat the passage inside the question.
    texts = {key: text for key, text in texts.items() if text and (len(text) < 20 or text not in question)}
    before = "".join(t + (" " if key in ("context", "body") else "\n\n") for key, t in texts.items() if key in BEFORE)
    return "\n\n".join([before + question, *(text for key, text in texts.items() if key in AFTER and text != question)])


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


def _without_orders(row: Row, name: str, text: str, tally: Tally) -> str:
    if name.startswith("system"):
        pieces = re.split(r"(?<=[.!?\n])(?=\s)", text)
        kept = "".join(piece for piece in pieces if not MANNER.fullmatch(piece.strip())).strip()
        if kept != text:
            tally.add("System messages whose instruction about manner or format was removed", row.where)
        return kept
    # Only the end is searched, because a problem may quote such an order.
    order = INSTRUCTION.search(text, max(0, len(text) - 160)) if re.search("oxed|####|nswer[:>]", text[-30:]) else None
    if order and order.end() == len(text):
        tally.add(REMOVED, row.where)
        text = text[: order.start()].rstrip()
    return text[preamble.end() :].lstrip() if (preamble := PREAMBLE.match(text)) else text


def _turns(row: Row, messages: list[Any], tally: Tally) -> tuple[list[Any], Any]:
    """The system messages and the one user message, from the hub's layout or ShareGPT's."""
    turns: dict[str, list[Any]] = {"system": [], "user": [], "other": []}
    roles = {"system": "system", "developer": "system", "user": "user", "human": "user"}
    for message in map(nested, messages):
        content = message.get("content", message.get("value"))
        if isinstance(content, list):
            if not all(isinstance(part, dict) and part.get("text") for part in content):
                raise Unusable(row, "with a message that is not text alone")
            content = "\n".join(str(part["text"]) for part in content)
        turns[roles.get(str(message.get("role", message.get("from"))).lower(), "other")].append(content)
    if len(turns["user"]) != 1:
        raise Unusable(row, "whose prompt does not have exactly one user message")
    if turns["other"]:
        tally.add("Left out, replies in a chat", row.where, len(turns["other"]))
    return turns["system"], turns["user"][0]
