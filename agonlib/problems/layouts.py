"""Turn one row, in any of the usual layouts or in the one that `--columns` gives, into a Problem."""

import re
from collections.abc import Sequence
from dataclasses import replace

from agonlib.errors import UserError
from agonlib.graders.auto import is_text
from agonlib.graders.math import grader as math_grader
from agonlib.problems import advice, chats, choices, images, leftovers
from agonlib.problems.columns import ANSWER, CHATS, OPTION_LISTS, TEXT, USUAL, column
from agonlib.problems.golds import NO_ANSWER, REWARD_FUNCTION, golds_of, seconds_of, tests_of
from agonlib.problems.rows import Row, Tally, Unusable, as_text, filled, make_row, nested
from agonlib.problems.wording import check_template, wording
from agonlib.task import Problem


def to_problem(row: Row, tally: Tally) -> Problem:
    row = _unpacked(row)
    problem, options, used = _question(row, tally)
    if row.cells.get("input_file") or row.cells.get("output_file"):
        raise Unusable(row, "whose program uses files, not standard streams")
    if tests := tuple(test for name in row.keys("tests") for test in tests_of(row, name, row.cells[name])):
        leftovers.note(row, used, tally)
        return replace(problem, tests=tests, seconds=seconds_of(row), options=())
    plain_golds = [name for name in row.keys("gold") if name in ANSWER or row.named("gold")]
    if row.keys("tests") and not any(row.cells[name] for name in plain_golds):
        raise Unusable(row, "with no tests")

    name, *_ = names = _answer_columns(row, tally, bool(options))
    leftovers.note(row, [*used, *names], tally)
    if name in options and name in row.keys("options"):  # the gold's column is one of the options
        return replace(problem, answer=chr(ord("A") + list(options).index(name)))
    answer, *others = golds = list(dict.fromkeys(x for key in names for x in golds_of(row, key, tally, bool(options))))
    if options:
        letter, *more = {choices.letter_of(row, name, gold, options, tally) for gold in golds}
        if more:
            raise Unusable(row, "with several right options", "write one option's letter")
        return replace(problem, answer=letter)
    if re.match(r'\{\s*"inputs?"', answer):  # verl keeps a program's tests in the ground truth
        return replace(problem, tests=tuple(tests_of(row, "ground_truth", answer)), seconds=seconds_of(row))
    if others:
        # ["2", "3"] may be two roots that are both wanted, and then neither alone is right.
        values = [gold for gold in golds if not is_text(gold)]
        if not all(math_grader.grade(Problem("", values[0]), value) for value in values[1:]):
            raise Unusable(row, "with a list of answers that differ in value", "write the one right answer as text")
        tally.add("Rows with a list of answers, any one of which is right", row.where)
    return replace(problem, answer=answer, accepted=tuple(others))


def to_response(row: Row, tally: Tally) -> tuple[Problem, str]:
    name = next(iter(row.keys("response")), None)
    if name is None and not row.named("response"):
        raise advice.refusal(row.where, "no 'response' column with the model's text", row.columns, row.record)
    if name is None:
        raise Unusable(row, "with no response")
    # Beside a response, these hold somebody's verdict on it. With options, a label is the right one's place.
    has_options = row.keys("options") if row.named("options") else row.cells.keys() & OPTION_LISTS
    verdicts = {"label", "result", "correct"} - ({"label"} if has_options else set())
    verdicts = set() if row.named("gold") else verdicts.intersection(row.keys("gold"))
    roles = row.layout.roles | {"gold": tuple(key for key in row.keys("gold") if key not in verdicts)}
    record = {own: cell for own, cell in row.record.items() if row.layout.keys.get(own) not in {name, *verdicts}}
    asked = replace(row, record=record, layout=row.layout._replace(roles=roles))
    try:
        problem = to_problem(asked, tally)
    except Unusable as error:
        if "gold" not in row.columns.needs:
            problem = to_question(asked, tally)
        elif error.reason == NO_ANSWER and not (roles["gold"] or row.named("gold")):
            raise advice.refusal(row.where, f"a row {NO_ANSWER}", row.columns, row.record) from None
        else:
            raise
    return problem, as_text(row, name, row.cells[name])


def to_question(row: Row, tally: Tally) -> Problem:
    """The problem without its gold, which the row need not have."""
    row = _unpacked(row)
    problem, _, used = _question(row, tally)
    leftovers.note(row, [*used, *row.keys("gold"), *row.keys("accepted")], tally)
    return problem


def _unpacked(row: Row) -> Row:
    """CommonsenseQA and its kin keep the options inside the question: {"stem": ..., "choices": ...}."""
    inner = nested(row.cells["question"]) if "question" in row.keys("problem") else None
    if not isinstance(inner, dict) or inner.keys().isdisjoint(OPTION_LISTS):
        return row
    stem = next((inner.pop(key) for key in ("stem", "text", *TEXT) if key in inner), None)
    outer = {name: cell for name, cell in row.record.items() if column(name) not in inner}
    opened = make_row(row.where, (outer | inner | {row.name("question"): stem}).items(), row.columns)
    return replace(opened, delimiter=row.delimiter, folder=row.folder)


def _note_rivals(row: Row, tally: Tally, names: Sequence[str], plain: Sequence[str]) -> None:
    for other in names[1:]:
        if other in plain and row.cells[other] != row.cells[names[0]]:
            tally.add(f"Rows where '{names[0]}' was used although '{other}' differs (choose with --columns)", row.where)


def _answer_columns(row: Row, tally: Tally, has_options: bool) -> list[str]:
    names = [*row.keys("gold"), *row.keys("accepted")]
    named = row.named("gold") or bool(row.columns.names("accepted"))
    if not names and row.delimiter:
        whole = row.columns.layout(row.record).roles  # it has the cells that the line lacks
        if any(named or key in ANSWER for key in (*whole["gold"], *whole["accepted"])):
            raise UserError(f"{row.where}: the line ends before its answer; put quotes round text that spans lines")
    # An empty column gives way to the next, but not to a label, which may be the row's topic.
    if not named and "label" in names[1:] and not has_options:
        names.remove("label")
    empty = [key for key in row.keys("accepted") if row.cells[key] == "[]" and row.keys("gold")]
    if not (names := [name for name in names if filled(row.cells[name]) and name not in empty]):
        raise Unusable(row, NO_ANSWER)
    if named:
        return names
    name = names[0]
    if not has_options:  # a letter and its index always differ
        _note_rivals(row, tally, names, ANSWER)
    header = set(map(column, row.record))
    judges = len(row.keys("gold")) > 1 or not header.isdisjoint(USUAL["response"])
    if name in ("label", "correct") and judges and str(row.cells[name]).strip().lower() in ("true", "false"):
        cure = f"if it is the answer, give --columns gold={name}"
        raise Unusable(row, f"whose '{name}' may be a verdict on another column", cure)
    if name == "target" and header & {"nums", "numbers"}:
        raise Unusable(row, "whose target is the number to reach, and no answer", REWARD_FUNCTION)
    return [name]


def _problem_column(row: Row, tally: Tally) -> str | None:
    names = row.keys("problem")
    name = next(iter(names), None)
    if not row.named("problem"):
        _note_rivals(row, tally, names, TEXT)
    if name == "instruction" and not filled(row.cells[name]) and "input" in row.keys("show"):
        return name if row.columns.names("problem")[1:] else "input"
    question = row.cells.get(name or "")
    if row.named("problem") or not (isinstance(question, str) and question.strip()):
        return name
    # A chat that ends in the same question is its fuller form. Only a `prompt` is trusted to add words to it alone.
    for other in (key for key in names[1:] if key in CHATS):
        messages = chats.messages_in(row.cells[other])
        last = max((i for i, message in enumerate(messages) if chats.role_of(message) == "user"), default=None)
        if last is not None and (last or other == "prompt") and chats.asks(messages[last], question):
            return other
    return name


def _question(row: Row, tally: Tally) -> tuple[Problem, dict[str, str], list[str]]:
    """All that the model is shown, the options by the row's labels, and the columns that were used."""
    needed = "problem" in row.columns.needs  # a saved response is graded without it
    name = _problem_column(row, tally)
    if name is None and needed and not row.columns.names("problem"):
        if row.columns.layout(row.record).roles["problem"]:
            raise UserError(f"{row.where}: the line ends before its problem; put quotes round text that spans lines")
        raise advice.refusal(row.where, "no column for the problem", row.columns, row.record)
    text, before = wording(row, name, tally) if name else ("", ())
    if row.delimiter and text.lower().rstrip(":") in ("total", "totals", "sum", "grand total"):
        raise Unusable(row, "with a spreadsheet's total")
    if needed and not text:
        raise Unusable(row, "with no problem text")
    options, used = choices.options_of(row, text)
    if name:  # a chat stands for the column whose question it repeats
        used += [name, *row.keys("problem")[: None if row.named("problem") else 1]]
    if needed and name:
        check_template(row, name, text, tally)
        leftovers.check(row, name, used)
    text = choices.shown(text, options) if options else text
    if "\ufffd" in text:
        tally.add("Problems with a broken character, such as half of an emoji, kept as U+FFFD", row.where)
    image = images.picture_of(row, tally) if needed else None
    return Problem(text, options=tuple(options.values()), where=row.where, image=image, before=before), options, used
