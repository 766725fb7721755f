"""Turn one row, in any of the usual layouts, into a Problem."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agonlib.errors import UserError
from agonlib.graders.auto import is_text
from agonlib.graders.math import grader as math_grader
from agonlib.problems import choices, images
from agonlib.problems.rows import Row, Tally, Unusable, as_json, as_text, column, filled, nested, tidy, whole
from agonlib.problems.wording import AFTER, BEFORE, LOST_BACKSLASH, SYSTEM, wording
from agonlib.responses import final_box
from agonlib.task import Problem

# In order of preference. The vaguer names count only where no plainer one is present.
TEXT = ("question", "problem", "question_text", "problem_text", "problem_statement", "questions", "problems")
VAGUE_TEXT = (
    *("question_stem", "prompt", "messages", "conversations", "conversation", "chat", "description", "statement"),
    *("query", "instruction", "input", "exercise", "task", "text"),
)
ANSWER = (
    *("gold", "gold_answer", "ground_truth", "reward_model", "reward_model_ground_truth", "correct_answer"),
    *("expected_answer", "reference_answer", "final_answer", "answer", "answers", "golden_answers"),
    *("accepted_answers", "answer_key", "answer_letter", "answer_index", "answer_idx", "correct_option"),
    *("correct_choice", "correct_index"),
)
VAGUE_ANSWER = ("target", "solution", "result", "label", "output", "correct")
TESTS = ("tests", "test_cases", "input_output", "public_tests", "private_tests", "generated_tests")
RESPONSE = ("response", "model_response", "completion")
_CONTEST = ("time_limit", "input_file", "output_file")
WANTED = frozenset(
    (*TEXT, *VAGUE_TEXT, *BEFORE, *AFTER, *ANSWER, *VAGUE_ANSWER, *TESTS, *_CONTEST, *choices.LISTS, *choices.COLUMNS)
    + (*SYSTEM, *images.COLUMNS)
)
_ALWAYS_USED = frozenset((*SYSTEM, *BEFORE, *AFTER, *TESTS, *_CONTEST, *images.COLUMNS))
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


def to_problem(row: Row, tally: Tally, needs_text: bool = True) -> Problem:
    row = _unpacked(row)
    problem, options, used = _question(row, tally, needs_text)
    if row.cells.get("input_file") or row.cells.get("output_file"):
        raise Unusable(row, "whose program uses files, not standard streams")
    if tests := tuple(test for name in TESTS if name in row.cells for test in _tests(row, name, row.cells[name])):
        _note_unused(row, used, tally)
        return replace(problem, tests=tests, seconds=_seconds(row), options=())
    if any(name in row.cells for name in TESTS) and not any(row.cells.get(name) for name in ANSWER):
        raise Unusable(row, "with no tests")

    name = _answer_column(row, tally, bool(options))
    _note_unused(row, [*used, name], tally)
    answer, *others = golds = _golds(row, name, tally, bool(options))
    if options:
        letter, *more = {choices.letter_of(row, name, gold, options, tally) for gold in golds}
        if more:
            raise Unusable(row, "with several right options", "write one option's letter")
        return replace(problem, answer=letter)
    if re.match(r'\{\s*"inputs?"', answer):  # verl keeps a program's tests in the ground truth
        return replace(problem, tests=tuple(_tests(row, "ground_truth", answer)), seconds=_seconds(row))
    if others:
        # ["2", "3"] may be two roots that are both wanted, and then neither alone is right.
        values = [gold for gold in golds if not is_text(gold)]
        if not all(math_grader.grade(Problem("", values[0]), value) for value in values[1:]):
            raise Unusable(row, "with a list of answers that differ in value", "write the one right answer as text")
        tally.add("Rows with a list of answers, any one of which is right", row.where)
    return replace(problem, answer=answer, accepted=tuple(others))


def to_response(row: Row, tally: Tally) -> tuple[Problem, str]:
    name = next((name for name in RESPONSE if name in row.cells), None)
    if name is None:
        raise UserError(f"{row.where}: no 'response' column; add one that holds the model's text")
    # Beside a response, these hold somebody's verdict on it. With options, a label is the right one's place.
    verdicts = {"label", "result", "correct"} - ({"label"} if row.cells.keys() & choices.LISTS else set())
    cells = {key: cell for key, cell in row.cells.items() if key != name and key not in verdicts}
    problem = to_problem(replace(row, cells=cells), tally, needs_text=False)
    return problem, as_text(row, name, row.cells[name])


def to_question(row: Row, tally: Tally) -> Problem:
    """The problem without its gold, which the row need not have."""
    row = _unpacked(row)
    problem, _, used = _question(row, tally, True)
    _note_unused(row, [*used, *ANSWER, *VAGUE_ANSWER], tally)
    return problem


def _unpacked(row: Row) -> Row:
    """CommonsenseQA and its kin keep the options inside the question: {"stem": ..., "choices": ...}."""
    inner = nested(row.cells.get("question"))
    if not isinstance(inner, dict) or inner.keys().isdisjoint(choices.LISTS):
        return row
    stem = next((inner.pop(key) for key in ("stem", "text", *TEXT) if key in inner), None)
    return replace(row, cells=row.cells | inner | {"question": stem})


def _note_unused(row: Row, used: list[str], tally: Tally) -> None:
    for name, cell in row.cells.items():
        if name not in used and name not in _ALWAYS_USED and filled(cell):
            tally.unused[name] = None


def _choose(row: Row, tally: Tally, plain: Sequence[str], vague: Sequence[str]) -> str | None:
    names = [name for name in plain if name in row.cells]
    for other in names[1:]:
        if row.cells[other] != row.cells[names[0]]:
            tally.add(f"Rows where '{names[0]}' was used although '{other}' differs (remove one to choose)", row.where)
    return names[0] if names else next((name for name in vague if name in row.cells), None)


def _answer_column(row: Row, tally: Tally, has_options: bool) -> str:
    names = [name for name in (*ANSWER, *VAGUE_ANSWER) if name in row.cells]
    header = set(map(column, row.record))
    if not names and row.delimiter and not header.isdisjoint(ANSWER):
        raise UserError(f"{row.where}: the line ends before its answer; put quotes round text that spans lines")
    # An empty column gives way to the next, but not to a label, which may be the row's topic.
    if "label" in names[1:] and not has_options:
        names.remove("label")
    names = [name for name in names if filled(row.cells[name])]
    plain = [name for name in names if name in ANSWER]
    name = _choose(row, Tally() if has_options else tally, plain, names)  # a letter and its index always differ
    if name is None or (name in ("label", "correct") and str(row.cells[name]).strip().lower() in ("true", "false")):
        raise Unusable(row, NO_ANSWER)
    if name == "target" and header & {"nums", "numbers"}:
        raise Unusable(row, "whose target is the number to reach, and no answer", REWARD_FUNCTION)
    return name


def _question(row: Row, tally: Tally, needed: bool) -> tuple[Problem, dict[str, str], list[str]]:
    """All that the model is shown, the options by the row's labels, and the columns that were used."""
    name = _choose(row, tally, TEXT, VAGUE_TEXT)
    if name is None and needed:
        raise UserError(f"{row.where}: no column for the problem; name one 'question', 'problem' or 'prompt'")
    if name == "instruction" and not filled(row.cells[name]):
        name = "input"
    text, before = wording(row, name, tally) if name else ("", ())
    if row.delimiter and text.lower().rstrip(":") in ("total", "totals", "sum", "grand total"):
        raise Unusable(row, "with a spreadsheet's total")
    if needed and not text:
        raise Unusable(row, "with no problem text")
    options, names = choices.options_of(row, text)
    text = choices.shown(text, options) if options else text
    if "\ufffd" in text:
        tally.add("Problems with a broken character, such as half of an emoji, kept as U+FFFD", row.where)
    image = images.picture_of(row, tally) if needed else None  # a saved response is graded without it
    kept = as_json(row.record) if tally.keeps_columns else {}
    problem = Problem(text, options=tuple(options.values()), where=row.where, image=image, before=before, columns=kept)
    return problem, options, [name or "", *names]


def _golds(row: Row, name: str, tally: Tally, has_options: bool) -> list[str]:
    """The right answers of a row: one, or a list's."""
    value = row.cells[name]
    if name == "reward_model":
        value = reward.get("ground_truth") if isinstance(reward := nested(value), dict) else None
    value = nested(value, r"""\s*(?:\[\s*["']|\{\s*["'](?:text|value|aliases|target)["'])""")
    if isinstance(value, dict):
        if len(value) > 1 and value.keys().isdisjoint({"text", "aliases"}):  # as SQuAD and its kin have
            raise Unusable(row, "whose answer is an object with several parts", REWARD_FUNCTION)
        lists = (value.get(key) for key in ("text", "value", "target", "aliases"))
        value = [gold for part in lists for gold in (part if isinstance(part, list) else [part])]
    elif isinstance(value, list) and not (has_options or name.endswith("answers")) and _is_sequence(value):
        raise Unusable(row, "with a list of answers that may be one answer", "write the whole list as text")
    golds = []
    for raw in value if isinstance(value, list) else [value]:
        gold = tidy(row, name, raw)
        if LOST_BACKSLASH.search(str(raw)):
            raise Unusable(row, "whose answer lost a backslash", r"in JSON, write \\frac for \frac")
        if gold.startswith('{"'):  # tests, as verl keeps them
            return [gold]
        if box := final_box(gold):
            gold = box
        elif end := _CONCLUSION.fullmatch(gold[-1000:]):
            is_title = end["prose"] and is_text(end["gold"]) and not re.search(r"[.\n]", gold)
            gold = gold if is_title else end["gold"]
        elif name == "solution" and len(re.findall(r"(?<![\\\w])[A-Za-z]{2,} ", gold)) > 8:
            raise Unusable(row, "whose worked solution has no boxed answer", "add an 'answer' column")
        elif row.delimiter and not has_options:
            _check_spreadsheet(row, tally, gold)
        if gold and not (row.delimiter and gold == "-" and not has_options):
            golds.append(gold)
    if not golds:
        raise Unusable(row, NO_ANSWER)
    return list(dict.fromkeys(golds))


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


def _tests(row: Row, name: str, value: Any) -> list[tuple[str, str]]:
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


def _seconds(row: Row) -> float | None:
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
