"""From a name, a hub id, a folder or a file to problems for training, validation and test."""

import logging
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import GEN_CLOSED, getgeneratorstate

from agonlib.errors import UserError
from agonlib.problems import advice, data_sets, kept, leftovers, splitting
from agonlib.problems.columns import Columns, Given
from agonlib.problems.data_sets import NAMES as NAMES
from agonlib.problems.data_sets import DataSet
from agonlib.problems.golds import NO_ANSWER
from agonlib.problems.layouts import to_problem, to_question, to_response
from agonlib.problems.rows import Row, Tally, Unusable
from agonlib.problems.splitting import content as content
from agonlib.problems.tables import read_rows
from agonlib.task import Problem, Splits

MAX_TESTS, MAX_TEST_SIZE = 20, 50_000  # for a data set's problem; the size is characters of input and output
ROLES = {"train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
_PLACEHOLDER = re.compile(
    r"(?i)(?:\\text\{|[$(\[<])*(?:proof|prove[dn]?|not[ _]?(?:found|available|provided|given)|no[ _]answer|n/a|nan|null"
    r"|tb[ad]|todo|omitted|see (?:the )?(?:solution|proof|above|below|explanation)|answers (?:will|may) vary|\?+|\.\.\."
    r"|#(?:div/0!|n/a|name\?|null!|num!|ref!|value!))[$)\]>}.]*"
)
# Arithmetic carried out among words, as in "She has 6 * 7 = 42 pens".
_WORKING = re.compile(r"(?<![\^\w.])\d[\d.,]*(?: ?(?:[-+*/×x÷]|\\times|\\cdot) ?\$?\d[\d.,]*)+ ?= ?\$?-?\d")
Sees = Callable[[], bool]


@dataclass
class _Found:
    """The usable rows of a source, by its own splits."""

    parts: dict[str, list[Problem]]
    notes: list[str]
    columns: Columns
    tally: Tally


def load(
    source: str,
    all_to_test: bool = False,
    sees: Sees = lambda: False,
    need_gold: bool = True,
    columns: Given = (),
    keep_columns: bool = True,
) -> Splits:
    """`all_to_test` is for scoring a model that was trained on other problems. Pictures are refused unless it `sees`.

    Without `need_gold`, data in which no row has a usable gold answer is read as questions alone.
    With `keep_columns`, each problem holds its whole row, for a user's function to read.
    """
    found = _read(source, sees, need_gold, columns, keep_columns)
    data, tally = data_sets.of(source), found.tally
    if data and data.paper_sizes:
        splits = splitting.paper_split(found.parts.get("train", []), found.notes)
    else:
        splits = splitting.own_splits(found.parts, found.notes, tally)
    if all_to_test:
        splits = Splits([], [], splits.everything, splits.notes)
    splitting.count_once(splits, tally)
    notes = splits.notes + tally.notes() + tally.unshown()
    return replace(splits, notes=notes, places=dict(tally.places), columns=found.columns.strings)


def every_problem(source: str, columns: Given = ()) -> list[Problem]:
    """All usable rows, with the copies that `load` drops and with their pictures. They do not keep their columns."""
    found = _read(source, lambda: True, False, columns, False)
    return [problem for part in found.parts.values() for problem in part]


def read_problems(path: str, columns: Given = ()) -> list[Problem]:
    """Every problem of a file, in order. A row that cannot be used is an error here."""
    pairs = _every_row(path, lambda row, tally: (to_problem(row, tally), ""), Columns(columns), Tally(), ["response"])
    return [problem for problem, _ in pairs]


def read_questions(path: str, sees: Sees = lambda: False, columns: Given = ()) -> list[Problem]:
    """Every row of a file, in order and worded as for training. A gold answer may be absent, even a named one."""
    asked, optional = Columns(columns, ["problem"]), ["gold", "accepted", "tests", "response"]
    pairs = _every_row(path, lambda row, tally: (to_question(row, tally), ""), asked, Tally(sees), optional)
    return [problem for problem, _ in pairs]


def read_responses(path: str, columns: Given = (), need_gold: bool = True) -> list[tuple[Problem, str]]:
    """One pair for every row of a file, in order."""
    needs = ["response", "gold"] if need_gold else ["response"]
    return _every_row(path, to_response, Columns(columns, needs), Tally(), ["system", "history", "image"])


def _every_row(
    path: str, convert: Callable[[Row, Tally], tuple[Problem, str]], columns: Columns, tally: Tally, optional: list[str]
) -> list[tuple[Problem, str]]:
    found, shelf, rows = [], kept.Shelf(), read_rows(path, columns, tally)
    with _names_checked(path, rows, columns, optional):
        for row in rows:
            problem, response = convert(row, tally)
            found.append((replace(problem, columns=shelf.keep(row.record)), response))
    if not found:
        raise UserError(f"{path}: the file has no rows; add some")
    for note in tally.notes() + tally.unshown():
        logging.getLogger(__name__).warning(note)
    return found


@contextmanager
def _names_checked(source: str, rows: Generator[object], columns: Columns, optional: list[str]) -> Iterator[None]:
    """A mistake in `--columns` is told before the errors that follow from it. Only the last row can prove one."""
    try:
        yield
    except UserError:
        if getgeneratorstate(rows) != GEN_CLOSED:  # else the file itself is at fault
            deque(rows if columns.layout(columns.sample).missing else (), maxlen=0)
            advice.check(source, columns, optional)
        raise
    advice.check(source, columns, optional)


def _read(source: str, sees: Sees, need_gold: bool, given: Given, keep_columns: bool) -> _Found:
    data = data_sets.of(source)
    files, notes = _files(data) if data else ({"train": [source]}, [])
    also = data_sets.SELECTED_BY if data and data.select else ()
    for convert in [_with_gold] if need_gold else [_with_gold, to_question]:
        columns = Columns(given, ["problem", "gold"] if need_gold else ["problem"], also)
        tally, shelf = Tally(sees, keep_columns), kept.Shelf()
        parts: dict[str, list[Problem]] = {role: [] for role in files}
        rows = ((role, row) for role in files for file in files[role] for row in read_rows(file, columns, tally))
        with _names_checked(source, rows, columns, ["response"]):
            for role, row in rows:
                if problem := _usable(row, convert, tally, data):
                    parts[role].append(replace(problem, columns=shelf.keep(row.record)) if keep_columns else problem)
        if any(parts.values()):
            if convert is to_question:
                notes.append("No row has a gold answer that can be graded, so the reward functions alone judge.")
            return _Found(parts, notes, columns, tally)
    if not columns.sample:
        raise UserError(f"{source}: no usable problems; " + ("; ".join(notes + tally.notes()) or "add a row"))
    if f"Left out, rows {NO_ANSWER}" in tally.counts:
        cause = (
            "no row has a gold answer: it needs an answer column that is filled or a reward function (docs/guide.md)"
        )
    else:
        cause = "; ".join(["no usable problems", *notes, *tally.notes()])
    raise advice.refusal(source, cause, columns, columns.sample)


def _files(data: DataSet) -> tuple[dict[str, list[str]], list[str]]:
    """Those for training, validation and test, and a note on each other split."""
    files = data_sets.files_by_split(data)
    if data.pooled:
        files = {"train": [path for paths in files.values() for path in paths]}
    found: dict[str, list[str]] = {}
    notes = []
    for name, paths in files.items():
        if role := ROLES.get(name.lower(), "train" if len(files) == 1 else None):
            found.setdefault(role, []).extend(paths)
        else:
            notes.append(f"Left out, the whole split '{name}': only train, validation and test are used")
    return found, notes


def _usable(row: Row, convert: Callable[[Row, Tally], Problem], tally: Tally, data: DataSet | None) -> Problem | None:
    try:
        if data and data.select:
            data.select(row)
        problem = convert(row, tally)
        return _with_few_tests(problem, row, tally) if data and problem.tests else problem
    except Unusable as error:
        leftovers.note(row, row.cells, tally)
        cure = "" if error.cure.startswith("mend") else f" ({error.cure})"
        tally.add(f"Left out, rows {error.reason}{cure}", row.where)
        return None


def _with_gold(row: Row, tally: Tally) -> Problem:
    problem = to_problem(row, tally)
    gold = problem.answer
    if _PLACEHOLDER.fullmatch(gold):
        raise Unusable(row, "with a placeholder such as 'proof' or 'n/a' for an answer")
    if "=" in gold and _WORKING.search(gold) and re.search(r"(?<![\\\w])[A-Za-z]{3,} ", gold):
        raise Unusable(row, "whose worked answer marks no final one", "end it with #### and the answer")
    return problem


def _with_few_tests(problem: Problem, row: Row, tally: Tally) -> Problem:
    """A contest problem can have hundreds of tests, and every rollout would run them all."""
    tests = tuple(test for test in problem.tests if len(test[0]) + len(test[1]) <= MAX_TEST_SIZE)[:MAX_TESTS]
    if not tests:
        raise Unusable(row, f"whose tests are all over {MAX_TEST_SIZE:,} characters")
    if dropped := len(problem.tests) - len(tests):
        tally.add(
            f"Left out, tests over {MAX_TEST_SIZE:,} characters or past {MAX_TESTS} a problem", row.where, dropped
        )
    return replace(problem, tests=tests)
