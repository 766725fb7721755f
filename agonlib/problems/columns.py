"""Turn one row, in any of the usual layouts, into a Problem."""

import ast
import re
import unicodedata
import warnings
from collections import Counter
from decimal import Decimal
from typing import Any

from agonlib.boxes import final_box
from agonlib.errors import UserError
from agonlib.problems.tables import JSON, Row, column
from agonlib.task import Problem

# In order of preference. The vaguer names count only where no plainer one is present.
TEXT = ("question", "problem", "question_text", "problem_text", "problem_statement", "questions", "problems")
VAGUE_TEXT = ("prompt", "messages", "description", "statement", "query", "input", "exercise", "task", "text")
ANSWER = (
    *("gold", "gold_answer", "ground_truth", "reward_model", "reward_model_ground_truth", "correct_answer"),
    *("expected_answer", "reference_answer", "final_answer", "answer", "answers"),
)
VAGUE_ANSWER = ("target", "solution", "result", "label")
TESTS = ("tests", "test_cases", "input_output", "public_tests", "private_tests", "generated_tests")
RESPONSE = ("response", "model_response", "completion")
WANTED = frozenset((*TEXT, *VAGUE_TEXT, *ANSWER, *VAGUE_ANSWER, *TESTS)) | {
    *("body", "context", "time_limit", "input_file", "output_file")
}
MAX_FIELD = 1_000_000  # characters in a problem, an answer or a response

# Other recipes' orders about the form of the answer, which would contradict our prompt.
INSTRUCTION = re.compile(
    r"(?:let['’]s think step by step,? and |(?:please )?(?:reason|think) step by step,? and |please |remember to )?"
    r"\b(?:put|output|return|write|give|provide|present) (?:the|your) (?:final )?(?:answer|response) "
    r"(?:within|inside|in|after|on its own line after) "
    r"""(?:\$?\\+boxed\{+\s*\}+\$?|["']?####["']?|["']answer:["']|<answer>\s*</answer>(?: tags)?)\.?""",
    re.IGNORECASE,
)
PREAMBLE = re.compile(r"Solve the following math problem step by step\. The last line of your response [^\n]*\n")
# In JSON, \frac, \boxed and \times with one backslash are valid, and begin with a control character.
LOST_BACKSLASH = re.compile(r"\f(?:rac|orall)|\x08[a-z]|\t(?:imes|ext|frac|heta)\b|\right\b")
COMMA_NUMBER = re.compile(r"\W{0,2}\d[\d.\s']*,\d+(?:[eE][-+]?\d+)?\s?(?:[%€$£°]|[^\W\d]+)?\$?")
THOUSANDS = re.compile(r"\W{0,2}[1-9]\d{0,2}(?:,\d{3})+\D*")
DOTTED_THOUSANDS = re.compile(r"\W{0,2}[1-9]\d{0,2}(?:\.\d{3})+\s?(?:[%€$£°]|[^\W\d]+)?")
# Dates, rounded long numbers, error values, grouped digits and accountants' negatives.
SPREADSHEET_FORMAT = re.compile(
    r"\d{1,4}([./-])\d\d?\1\d{2,4}|\d\d?[-. ]+[A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d|-?\d\.\d+E\+\d\d|#[A-Z/0]+[!?]?"
    r"|-?\d{1,3}(?:[ '’]\d{3})+(?:\.\d+)?|\(\d+(?:\.\d+)?\)|[\d.,]+-"
)


class Unusable(UserError):
    """A row that is clear but cannot be trained on. Loading leaves it out and counts it."""

    def __init__(self, row: Row, reason: str, cure: str = "mend or remove the row") -> None:
        super().__init__(f"{row.where}: a row {reason}; {cure}")
        self.reason = reason


class Tally:
    """Counts what the user should hear of, and remembers where each thing first happened."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}

    def add(self, what: str, where: str, count: int = 1) -> None:
        self.counts[what] += count
        self.first.setdefault(what, where)

    def notes(self) -> list[str]:
        return [f"{what}: {count:,} (first: {self.first[what]})" for what, count in self.counts.items()]


def to_problem(row: Row, tally: Tally, needs_text: bool = True) -> Problem:
    text = _text(row, tally, needs_text)
    if row.cells.get("input_file") or row.cells.get("output_file"):
        raise Unusable(row, "whose program uses files, not standard streams")
    if tests := tuple(test for name in TESTS for test in _tests(row, name, row.cells.get(name))):
        return Problem(text, tests=tests, seconds=_seconds(row))
    if any(name in row.cells for name in TESTS) and not any(row.cells.get(name) for name in ANSWER):
        raise Unusable(row, "with no tests")
    answer = _answer(row, tally)
    if re.match(r'\{\s*"inputs?"', answer):  # verl keeps a program's tests in the ground truth
        return Problem(text, tests=tuple(_tests(row, "ground_truth", answer)), seconds=_seconds(row))
    return Problem(text, answer)


def to_response(row: Row, tally: Tally) -> tuple[Problem, str]:
    name = next((name for name in RESPONSE if name in row.cells), None)
    if name is None:
        raise UserError(f"{row.where}: no 'response' column; add one that holds the model's text")
    # Beside a response, these two hold somebody's verdict on it.
    cells = {key: cell for key, cell in row.cells.items() if key not in ("label", "result")}
    problem = to_problem(Row(row.where, cells, row.delimiter), tally, needs_text=False)
    return problem, _as_text(row, name, row.cells[name])


def _as_text(row: Row, name: str, value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str | int | float | Decimal):
        raise UserError(f"{row.where}: '{name}' holds a {type(value).__name__}; write it as one piece of text")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > MAX_FIELD:
        raise UserError(f"{row.where}: '{name}' is over the limit of {MAX_FIELD:,} characters; shorten it")
    return text


def _tidy(row: Row, name: str, value: Any) -> str:
    return unicodedata.normalize("NFC", _as_text(row, name, value)).replace("\xa0", " ").replace("\u202f", " ").strip()


def _nested(value: Any) -> Any:
    """A CSV cell holds a list or an object as JSON, or as Python printed it."""
    if isinstance(value, str) and re.match(r"""\s*(?:\[\s*[\[{]|\{\s*["'])""", value):
        with warnings.catch_warnings(action="ignore"):
            for parse in (JSON.decode, ast.literal_eval):
                try:
                    value = parse(value.strip())
                    break
                except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                    continue
    return {column(str(name)): cell for name, cell in value.items()} if isinstance(value, dict) else value


def _choose(row: Row, tally: Tally, plain: tuple[str, ...], vague: tuple[str, ...]) -> str | None:
    names = [name for name in plain if name in row.cells]
    for other in names[1:]:
        if row.cells[other] != row.cells[names[0]]:
            tally.add(f"Rows where '{names[0]}' was used although '{other}' differs (remove one to choose)", row.where)
    return names[0] if names else next((name for name in vague if name in row.cells), None)


def _text(row: Row, tally: Tally, needed: bool) -> str:
    name = _choose(row, tally, TEXT, VAGUE_TEXT)
    if name is None:
        if needed:
            raise UserError(f"{row.where}: no column for the problem; name one 'question', 'problem' or 'prompt'")
        return ""
    value = row.cells[name]
    if name in ("prompt", "messages") and isinstance(messages := _nested(value), list):
        value = _user_turn(row, messages) if all(isinstance(m, dict) for m in messages) else value
    text = _tidy(row, name, value)
    # Only the end is searched, because a problem may quote such an order.
    order = INSTRUCTION.search(text, max(0, len(text) - 160)) if re.search("oxed|####|nswer[:>]", text[-30:]) else None
    if order and order.end() == len(text):
        tally.add("Problems whose own instruction about the answer's format was removed", row.where)
        text = text[: order.start()].rstrip()
    if row.delimiter and text.lower().rstrip(":") in ("total", "totals", "sum", "grand total"):
        raise Unusable(row, "with a spreadsheet's total")
    if preamble := PREAMBLE.match(text):
        text = text[preamble.end() :].lstrip()
    if needed and not text:
        raise Unusable(row, "with no problem text")
    if needed and LOST_BACKSLASH.search(text):
        tally.add(r"Problems whose LaTeX lost a backslash (in JSON, write \\frac for \frac)", row.where)
    # SVAMP's question cannot be solved without its body.
    parts = [part for name in ("context", "body") if (part := _tidy(row, name, row.cells.get(name))) not in text]
    return " ".join([*parts, text])


def _user_turn(row: Row, messages: list[Any]) -> Any:
    turns = [m.get("content") for m in map(_nested, messages) if str(m.get("role")).lower() in ("user", "human")]
    if len(turns) != 1:
        raise Unusable(row, "whose prompt does not have exactly one user message")
    if isinstance(turns[0], list) and all(isinstance(part, dict) and part.get("text") for part in turns[0]):
        return "\n".join(str(part["text"]) for part in turns[0])
    return turns[0]


def _answer(row: Row, tally: Tally) -> str:
    name = _choose(row, tally, ANSWER, VAGUE_ANSWER)
    if name is None or (name == "label" and str(row.cells[name]).strip().lower() in ("true", "false")):
        cure = "name a column 'answer' or 'tests'" + (", and quote text that spans lines" if row.delimiter else "")
        raise UserError(f"{row.where}: no answer and no tests; {cure}")
    value = row.cells[name]
    if name == "reward_model":
        value = reward.get("ground_truth") if isinstance(reward := _nested(value), dict) else None
    if isinstance(value, list):
        if len(value) > 1:
            raise Unusable(row, "with a list of answers", "write the one right answer as text")
        value = value[0] if value else None
    answer = _tidy(row, name, value)
    if LOST_BACKSLASH.search(str(value)):
        raise Unusable(row, "whose answer lost a backslash", r"in JSON, write \\frac for \frac")
    if name == "solution" and (box := final_box(answer)):
        return box
    if "####" in answer and "\n" not in (last := answer.rpartition("####")[2].strip()):
        answer = last
    elif name == "solution" and len(re.findall(r"(?<![\\\w])[A-Za-z]{2,} ", answer)) > 8:
        raise Unusable(row, "whose worked solution has no boxed answer", "add an 'answer' column")
    elif row.delimiter:
        _check_spreadsheet(row, tally, answer)
    if not answer or (row.delimiter and answer == "-"):
        raise Unusable(row, "with no answer")
    return answer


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


def _tests(row: Row, name: str, value: Any) -> list[tuple[str, str]]:
    """From {input: [...], output: [...]}, a list of {input, output}, or a list of pairs."""
    value = _nested(value)
    if not value or value == "[]":
        return []
    pairs = []
    for group in map(_nested, value if isinstance(value, list) else [value]):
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
        if len(inputs) != len(outputs) or not all(isinstance(side, str | int) for side in inputs + outputs):
            cure = 'write {"input": ["1 2"], "output": ["3"]}, with as many outputs as inputs'
            raise UserError(f"{row.where}: '{name}' does not pair inputs with outputs; {cure}")
        pairs += [(str(given), str(expected)) for given, expected in zip(inputs, outputs, strict=True)]
    return pairs


def _seconds(row: Row) -> float | None:
    limit = _nested(row.cells.get("time_limit"))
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
