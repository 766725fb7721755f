"""A multiple-choice row: its options, from one column or several, and the letter of its gold."""

import re
from string import ascii_uppercase

from agonlib.errors import UserError
from agonlib.graders.options import options_in, pick
from agonlib.problems.columns import OPTION_LABELS, OPTION_LISTS, column, find
from agonlib.problems.rows import Row, Tally, Unusable, filled, nested, parts_of, tidy
from agonlib.task import fingerprint


def options_of(row: Row, question: str) -> tuple[dict[str, str], list[str]]:
    """The options by the row's own labels, which in a plain list are "0", "1" and so on, and the columns used."""
    names, several = list(row.keys("options")), len(row.columns.names("options")) > 1
    lists = [] if several else [name for name in names if name in OPTION_LISTS or row.named("options")]
    if name := next((name for name in lists if filled(row.cells[name]) and row.cells[name] != "[]"), None):
        options, names = _listed(row, name), [name]
    elif several:
        if not any((options := _named(row, names, question)).values()):
            return {}, []
    else:
        names = [name for name in names if name not in lists]
        labels = sorted((OPTION_LABELS[name].rjust(2), name) for name in names)
        options = {label.strip(): tidy(row, name, row.cells[name]) for label, name in labels}
        # Numbers that the question states, in columns a and b, are what it was generated from.
        operands = "a" in row.record and set(options.values()) <= set(re.findall(r"-?\d+(?:\.\d+)?", question))
        if len(options) < 2 or not any(options.values()) or operands:
            return {}, []
    while options and not options[next(reversed(options))]:
        options.popitem()
    if not 2 <= len(options) <= 26 or not all(options.values()):
        raise Unusable(row, "that does not have 2 to 26 options, or has an empty one", 'list them as ["4", "7"]')
    return options, names


def _named(row: Row, names: list[str], question: str) -> dict[str, str]:
    """One option a column. Where one of these is the gold's, they are shuffled, or its letter would never change."""
    texts = {name: tidy(row, name, row.cells[name]) for name in names}
    if any(find(gold, row.columns.names("options")) for gold in row.columns.names("gold")):
        return dict(sorted((x for x in texts.items() if x[1]), key=lambda x: fingerprint(f"{question} {x[1]}")))
    # A row may lack some of the columns, so the labels come from all that are named.
    typed = row.columns.names("options")
    labels = [OPTION_LABELS.get(column(name)) or re.sub(r"^.*?(\d*)$", r"\1", column(name)) for name in typed]
    if not all(labels) or len(set(labels)) < len(labels):
        labels = list(map(str, range(len(typed))))
    present = iter(texts.values())
    return {
        label: "" if name in row.layout.missing else next(present) for label, name in zip(labels, typed, strict=True)
    }


def _listed(row: Row, name: str) -> dict[str, str]:
    value = parts_of(row.cells[name])
    if isinstance(value, str):
        mark = next((mark for mark in ("\n", "|", ";", ", ") if mark in value.strip()), ",")
        found = options_in(tidy(row, name, value).replace("|", " ") if mark == "|" else tidy(row, name, value))
        if found and re.match(r"\W*[Aa]\b", value):
            return {letter.lower(): text for letter, text in found.items()}
        value = value.split(mark)
    if isinstance(value, list) and all(isinstance(option, dict) for option in value):
        value = {key: [nested(option).get(key) for option in value] for key in ("label", "text")}
    if isinstance(value, dict) and isinstance(texts := value.get("text"), list):  # ARC and its kin
        labels = value.get("label")
        value = dict(zip(labels, texts, strict=False)) if isinstance(labels, list) and all(labels) else texts
    if isinstance(value, dict):
        return {str(label).lower(): tidy(row, name, text) for label, text in value.items()}
    texts = [tidy(row, name, text) for text in (value if isinstance(value, list) else [value])]
    marks = [
        re.match(rf"(?i)\(?{letter}(?: ?\)|[.:] ) *", text)
        for letter, text in zip(ascii_uppercase, texts, strict=False)
    ]
    if len(marks) == len(texts) and all(marks):
        texts = [text[mark.end() :] for mark, text in zip(marks, texts, strict=True) if mark]
    return {str(i): text for i, text in enumerate(texts)}


def shown(question: str, options: dict[str, str]) -> str:
    lettered = dict(zip(ascii_uppercase, options.values(), strict=False))
    if all(text in question for text in options.values()) and options_in(question) == lettered:
        return question
    return "\n".join([question, *(f"{letter}) {text}" for letter, text in lettered.items())])


def letter_of(row: Row, name: str, gold: str, options: dict[str, str], tally: Tally) -> str:
    """The gold, from the column `name`, may be a label of the row's, a letter or an option's text."""
    letters = dict(zip(options, ascii_uppercase, strict=False))
    lettered = dict(zip(ascii_uppercase, options.values(), strict=False))
    label = re.sub(r"^(\d+)\.0$", r"\1", gold.lower())
    by_label = letters.get(label) or (gold if gold in lettered else None)
    typed = rf"\W?{label}(?:\.0+)?(?: [a-z]+|%)?" if label.isdecimal() else re.escape(gold)
    by_text = [letter for letter, text in lettered.items() if by_label and re.fullmatch(typed, text)]
    if by_label and by_text and by_label not in by_text and not name.endswith(("index", "idx", "key", "letter")):
        cure = "write the option's letter and text, as in B) 2, or name the column 'answer_index'"
        raise Unusable(row, "whose answer could be an option's place or another option's text", cure)
    if by_label and label.isdigit() and by_label not in by_text:
        tally.add(f"Answers taken for an option's place, counting from {next(iter(options))}", row.where)
    if letter := by_label or pick(gold, lettered) or letters.get(OPTION_LABELS.get(re.sub(r"\W", "_", label), "")):
        return letter
    if "0" in options and label == str(len(options)):  # then every other row would be off by one
        raise UserError(
            f"{row.where}: the answer {gold} is past the options, which count from 0; write letters instead"
        )
    if label == "0" and "1" in options and row.named("options"):
        raise UserError(f"{row.where}: the answer 0 is before the options, which count from 1; write letters instead")
    cure = "write its letter, or give --columns options= if there are none"
    raise Unusable(row, "whose answer is not one of its options", cure)
