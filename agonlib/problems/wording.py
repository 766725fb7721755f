"""The words of a problem, whole and in their roles, from all the columns and messages that hold a part of it."""

import re

from agonlib.errors import UserError
from agonlib.problems import advice, chats
from agonlib.problems.columns import CHATS, SLOT, find
from agonlib.problems.rows import Row, Tally, Unusable, filled, flat, nested
from agonlib.task import Turns

OWN_FORMAT = re.compile(r"""\\boxed\{+\s*\}|</(?:answer|think|reasoning)>|["']####|["']Answer:""")
# In JSON, \frac, \tan and \neq with one backslash are valid, and begin with a control character.
LOST_BACKSLASH = re.compile(
    r"\f[a-z]|\x08[a-z]|\t(?:imes|ext[a-z]*|frac|heta|anh?|au|ilde|riangle|herefore)(?![a-z])"
    r"|\r(?:ight(?:arrow)?|ho|angle|floor|ceil|vert)(?![a-z])|\n(?:eq|abla|otin|[lg]eq)(?![a-z])"
    r"|(?:^|(?<=[ $({=]))(?:\n(?:[ue]|eg|ot|mid)|\to)(?= ?[-+=$^_)}\\\d]| [a-z]\b|$)"
)
_LINE_BREAK = re.compile(r"\\n(?!(?:[eiu]|eq|eg|ot|otin|abla|mid|[lg]eq)\b)")  # typed in a shell, and no LaTeX
_OPEN_REPLY = re.compile(r"(?im)^(?:#+ *)?(?:assistant|response):\s*(?:.*\s*<think>)?\Z")


def wording(row: Row, name: str, tally: Tally) -> tuple[str, Turns]:
    """The problem, whose question is in the column `name` ("" if it has none), and the turns before it."""
    own = row.keys("problem") if row.named("problem") else ()
    shown = row.keys("show")
    systems = [{"role": "system", "content": flat(row, key, row.cells[key])} for key in row.keys("system")]
    turns, question = chats.turns_of(row, name, systems + _history(row) + _messages(row, name, tally), tally)
    parts = [row.cells[key] for key in {name, *own, *shown}]
    if any(isinstance(part, str) and not part.isprintable() and LOST_BACKSLASH.search(part) for part in parts):
        tally.add(r"Problems whose LaTeX lost a backslash (in JSON, write \\frac for \frac)", row.where)
    if not question:
        return "", ()
    for typed, role in row.layout.missing.items():
        if role in ("show", "options"):
            tally.add(f"Rows without the column {typed!r}", row.where)
    # Named among the shown columns, the problem's own marks its place. Otherwise only `input` follows it.
    following = shown[shown.index(name) :] if row.named("show") and name in shown else ("input",)
    texts = {key: flat(row, key, row.cells[key]) for key in shown if key not in (name, *own)}
    if any(map(OWN_FORMAT.search, [question, *texts.values(), *(text for role, text in turns if role == "system")])):
        cure = "if it clashes with <answer> tags, edit the data, or drop system prompts with --no-system-prompt"
        tally.add(f"Prompts that ask for a format of their own, kept whole ({cure})", row.where)
    # Some sets repeat the passage inside the question.
    texts = {key: text for key, text in texts.items() if text and (len(text) < 20 or text not in question)}
    before = (t + (" " if key in ("context", "body") else "\n\n") for key, t in texts.items() if key not in following)
    after = [text for key, text in texts.items() if key in following and text != question]
    return "\n\n".join(["".join(before) + question, *after]), turns


def check_template(row: Row, name: str, text: str, tally: Tally) -> None:
    """The model's own chat template would go round another."""
    templated = chats.is_templated(text)
    if templated and not row.columns.braced("problem"):
        as_text = row.flag(problem=f"{{{advice.typed(row.name(name))}}}")
        cure = f"give its messages or its plain text, or have it templated twice with {as_text}"
        raise UserError(f"{row.where}: {row.name(name)!r} has already been through a chat template; {cure}")
    if templated or _OPEN_REPLY.search(text[-200:]):
        tally.add("Prompts in a chat template of their own, which the model's goes round (give plain text)", row.where)


def _messages(row: Row, name: str, tally: Tally) -> list[chats.Message]:
    template = row.columns.values.get("problem", "")
    if row.columns.braced("problem") and not SLOT.fullmatch(template):
        return [{"role": "user", "content": _filled_in(row, template, tally)}]
    cell = row.cells[name]
    messages = nested(cell) if name in CHATS else (row.named("problem") and chats.messages_in(cell)) or cell
    if isinstance(messages, list) and messages and all(isinstance(message, dict) for message in messages):
        return messages
    return [{"role": "user", "content": flat(row, name, cell)}]


def _filled_in(row: Row, template: str, tally: Tally) -> str:
    """In one pass, so that braces in a cell stay text."""
    texts = {}
    for slot in row.columns.names("problem"):
        key = row.layout.keys.get(find(slot, row.layout.keys) or "", "")
        if chats.messages_in(row.cells.get(key)):
            cure = f"name it alone, as in {row.flag(problem=advice.typed(slot))}"
            raise UserError(f"{row.where}: {slot!r} holds a chat, which no template takes; {cure}")
        texts[slot] = flat(row, key, row.cells.get(key))
    if not any(texts.values()):
        return ""
    if not all(texts.values()):
        tally.add("Rows that leave a part of the template empty", row.where)
    pieces = re.compile(f"{SLOT.pattern}|({_LINE_BREAK.pattern})")
    return pieces.sub(lambda piece: texts[piece[1]] if piece[1] else "\n" if piece[2] else piece[0][0], template)


def _history(row: Row) -> list[chats.Message]:
    for key in row.keys("history"):
        if filled(cell := row.cells[key]) and cell != "[]":
            if not (messages := chats.history_in(cell)):
                as_text = row.flag(history="", show=showing(row, key))
                cure = f"write pairs or messages, or give it as text with {as_text}"
                raise UserError(f"{row.where}: {row.name(key)!r} holds no turns of a chat; {cure}")
            if not any(filled(row.cells[own]) for own in row.keys("problem")):
                raise Unusable(row, "with no problem text")
            return messages
    return []


def showing(row: Row, name: str) -> str:
    """The value of `show` that adds a column to those shown now."""
    return ",".join(map(advice.typed, map(row.name, (name, *row.keys("show")))))
