"""What a row's answer is judged against: its gold answers, or a program's tests."""

import re
from typing import Any

from agonlib.errors import UserError
from agonlib.graders.auto import is_text
from agonlib.problems import advice
from agonlib.problems.rows import Row, Tally, Unusable, nested, parts_of, tidy, whole
from agonlib.problems.wording import LOST_BACKSLASH
from agonlib.responses import THINK_CLOSE, final_box

NO_ANSWER = "with no answer"
REWARD_FUNCTION = "a reward function can check it: see docs/guide.md"

# The end of a worked answer: "#### 42", "The answer is 42." or "Answer: 42".
_CONCLUSION = re.compile(
    r"(?s).*(?:####|(?:(?P<prose>\b(?i:the|final|correct) answer is\b:?)|(?i:\banswer[* ]*:))[* ]*)"
    r"\s*(?P<gold>[^\n]+?)[*.]*(?:\. [A-Z]\D*)?"
)
COMMA_NUMBER = re.compile(r"\W{0,2}\d[\d.\s']*,\d+(?:[eE][-+]?\d+)?\s?(?:[%€$£°]|[^\W\d]+)?\$?")
THOUSANDS = re.compile(r"\W{0,2}[1-9]\d{0,2}(?:,\d{3})+\D*")
DOTTED_THOUSANDS = re.compile(r"\W{0,2}[1-9]\d{0,2}(?:\.\d{3})+\s?(?:[%€$£°]|[^\W\d]+)?")
# Dates, rounded long numbers, error values, grouped digits and accountants' negatives.
SPREADSHEET_FORMAT = re.compile(
    r"\d{1,4}([./-])\d\d?\1\d{2,4}|\d\d?[-. ]+[A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d|-?\d\.\d+E\+\d\d|#[A-Z/0]+[!?]?"
    r"|-?\d{1,3}(?:[ '’]\d{3})+(?:\.\d+)?|\(\d+(?:\.\d+)?\)|[\d.,]+-"
)
_TAGS = [
    re.compile(rf"(?is)<\s*{tag}\s*>((?:(?!<\s*{tag}\s*>).)*?)<\s*/\s*{tag}\s*>")
    for tag in ("(?:final_)?answer", "solution")
]
_LIST_AS_TEXT = re.compile(r"""\s*\[\s*["']""")


def golds_of(row: Row, name: str, tally: Tally, has_options: bool) -> list[str]:
    """The right answers in a cell: one, or a list's."""
    role = "accepted" if name in row.keys("accepted") else "gold"
    value = row.cells[name]
    if name == "reward_model":
        value = reward.get("ground_truth") if isinstance(reward := nested(value), dict) else None
    offers_choice = role == "accepted" or has_options or name.endswith("answers")
    if isinstance(value, str) and _LIST_AS_TEXT.match(value):
        value = parts_of(value) if offers_choice else _list_as_text(row, name, value, tally)
    value = nested(value, r"""\s*\{\s*["'](?:text|value|aliases|target)["']""")
    if isinstance(value, dict):
        if len(value) > 1 and value.keys().isdisjoint({"text", "aliases"}):  # as SQuAD and its kin have
            raise Unusable(row, "whose answer is an object with several parts", REWARD_FUNCTION)
        lists = (value.get(key) for key in ("text", "value", "target", "aliases"))
        value = [gold for part in lists for gold in (part if isinstance(part, list) else [part])]
    elif isinstance(value, list) and not (has_options or name.endswith("answers")) and _is_sequence(value):
        raise Unusable(row, "with a list of answers that may be one answer", "write the whole list as text")
    golds, trusted = [], row.named("gold") and not row.columns.braced(role)
    for raw in value if isinstance(value, list) else [value]:
        gold = tidy(row, name, raw)
        if LOST_BACKSLASH.search(str(raw)):
            raise Unusable(row, "whose answer lost a backslash", r"in JSON, write \\frac for \frac")
        if gold.startswith('{"'):  # tests, as verl keeps them
            return [gold]
        if not row.columns.braced(role):
            gold = _untagged(row, gold)
        if box := final_box(gold):
            gold = box
        elif end := _CONCLUSION.fullmatch(gold[-1000:]):
            is_title = end["prose"] and is_text(end["gold"]) and not re.search(r"[.\n]", gold)
            gold = gold if is_title else end["gold"]
        elif name == "solution" and not trusted and len(re.findall(r"(?<![\\\w])[A-Za-z]{2,} ", gold)) > 8:
            cure = "add an 'answer' column, or take all of it with --columns gold=solution"
            raise Unusable(row, "whose worked solution has no boxed answer", cure)
        elif row.delimiter and not has_options:
            _check_spreadsheet(row, tally, gold)
        if gold and not (row.delimiter and gold == "-" and not has_options):
            golds.append(gold)
    if not golds:
        raise Unusable(row, NO_ANSWER)
    return list(dict.fromkeys(golds))


def _list_as_text(row: Row, name: str, text: str, tally: Tally) -> Any:
    """It may answer a question that asks for a list, or hold several right answers in the only way that CSV can."""
    if not isinstance(parts := parts_of(text), list):
        return text
    if row.named("gold"):
        tally.add("Lists written as text, taken whole (if any one part is right, write accepted= for gold=)", row.where)
        return text
    if len(parts) > 1:
        whole_list = row.flag(gold=advice.typed(row.name(name)))
        cure = f"if any one part is right, write accepted= for gold=; if all of it is the answer, give {whole_list}"
        raise UserError(f"{row.where}: {row.name(name)!r} holds a list written as text; {cure}")
    return parts


def _untagged(row: Row, gold: str) -> str:
    """A gold may be written as a response is."""
    for tag in _TAGS:
        blocks = {text.strip() for text in tag.findall(THINK_CLOSE.split(gold)[-1])}
        if len(blocks) > 1:
            raise Unusable(row, "whose answer has several answer blocks that differ")
        if blocks:
            return blocks.pop()
    return gold


def _is_sequence(parts: list[Any]) -> bool:
    """[3, 3] and ["a", "b", "a"] offer no choice between their parts."""
    return len(parts) > 1 and (any(type(part) is not str for part in parts) or len(set(parts)) < len(parts))


def _check_spreadsheet(row: Row, tally: Tally, answer: str) -> None:
    """The grader takes 3,5 for two numbers and 1.234 for a decimal. A spreadsheet may have meant otherwise."""
    if len(answer) > 60:
        return
    comma = COMMA_NUMBER.fullmatch(answer) and answer[0] not in "([{"
    if row.delimiter == ";" and (comma or DOTTED_THOUSANDS.fullmatch(answer)):
        cure = "write a decimal as 3.5 or 1.2340, thousands as 1234 and a list as 3, 5"
        raise UserError(f"{row.where}: the answer {answer!r} is ambiguous in a file with semicolons; {cure}")
    if comma and not THOUSANDS.fullmatch(answer):
        tally.add("Answers like 3,5 taken for a list of two numbers (write a decimal as 3.5)", row.where)
    elif comma and row.delimiter != ",":
        tally.add("Answers like 1,234 taken for thousands (write a decimal as 1.234)", row.where)
    elif SPREADSHEET_FORMAT.fullmatch(answer):
        tally.add("Answers in a spreadsheet's format, like 2-Jan, 1 234 or (7) (format the cells as text)", row.where)


def tests_of(row: Row, name: str, value: Any) -> list[tuple[str, str]]:
    """From {input: [...], output: [...]}, a list of {input, output}, or a list of pairs."""
    value = nested(value)
    if not value or value == "[]":
        return []
    pairs = []
    for group in map(nested, value if isinstance(value, list) else [value]):
        inputs = outputs = None
        if isinstance(group, dict):
            if group.get("fn_name"):
                raise Unusable(row, "whose tests call a function, not a program")
            inputs = next((group[key] for key in ("input", "inputs", "stdin") if key in group), None)
            keys = ("output", "outputs", "expected_output", "stdout")
            outputs = next((group[key] for key in keys if key in group), None)
        elif isinstance(group, list | tuple) and len(group) == 2:
            inputs, outputs = group
        inputs, outputs = (side if isinstance(side, list) else [side] for side in (inputs, outputs))
        if isinstance(value, list) and (len(value) > 1 or len(inputs) != len(outputs)):
            inputs, outputs = ([side[0] if len(side) == 1 else side] for side in (inputs, outputs))  # one test's lines
        inputs, outputs = ([_joined(side) for side in sides] for sides in (inputs, outputs))
        if len(inputs) != len(outputs) or not all(isinstance(side, str | int) for side in inputs + outputs):
            cure = 'write {"input": ["1 2"], "output": ["3"]}, with as many outputs as inputs'
            raise UserError(f"{row.where}: '{name}' does not pair inputs with outputs; {cure}")
        pairs += [(whole(str(given)), whole(str(expected))) for given, expected in zip(inputs, outputs, strict=True)]
    return pairs


def _joined(lines: Any) -> Any:
    if isinstance(lines, list) and all(isinstance(line, str | int) for line in lines):
        return "".join(str(line).removesuffix("\n") + "\n" for line in lines)
    return lines


def seconds_of(row: Row) -> float | None:
    limit = nested(row.cells.get("time_limit"))
    try:
        if isinstance(limit, dict):
            seconds = float(limit.get("seconds") or 0) + float(limit.get("nanos") or 0) / 1e9
        else:
            seconds = float(re.sub(r"\s*s(?:ec(?:ond)?s?)?$", "", str(limit or "").strip().lower()) or 0)
        if 0 <= seconds < 100:  # more than that is surely milliseconds
            return seconds or None
    except (ValueError, TypeError):
        pass
    raise UserError(f"{row.where}: 'time_limit' is {str(limit)[:40]!r}; write seconds, under 100, such as 1.5")
