"""From a name, a hub id, a folder or a file to problems for training, validation and test."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from agonlib.errors import UserError
from agonlib.problems import data_sets, splitting
from agonlib.problems.columns import NO_ANSWER, RESPONSE, WANTED, to_problem, to_question, to_response
from agonlib.problems.data_sets import NAMES as NAMES
from agonlib.problems.data_sets import DataSet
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
_T = TypeVar("_T")
Convert = Callable[[Row, Tally], Problem]


def load(
    source: str, all_to_test: bool = False, sees: Callable[[], bool] = lambda: False, need_gold: bool = True
) -> Splits:
    """`all_to_test` is for scoring a model that was trained on other problems. Pictures are read if it `sees`.

    Without `need_gold`, data in which no row has a usable gold answer is read as questions alone.
    """
    splits = _read(source, _with_gold, tally := Tally(sees))
    if not splits.everything and not need_gold:
        splits = _read(source, to_question, tally := Tally(sees))
        splits.notes.append("No row has a gold answer that can be graded, so the reward functions alone judge.")
    if all_to_test:
        splits = Splits([], [], splits.everything, splits.notes)
    splitting.count_once(splits, tally)
    splits.notes += tally.notes()
    splits.places = dict(tally.places)
    if not splits.everything:
        if f"Left out, rows {NO_ANSWER}" in tally.counts:
            cure = "it needs an answer column (name it 'answer') or a reward function: see docs/guide.md"
            raise UserError(f"{source}: no row has a gold answer; {cure}")
        raise UserError(f"{source}: no usable problems; " + ("; ".join(splits.notes) or "add a row"))
    return splits


def _read(source: str, convert: Convert, tally: Tally) -> Splits:
    if not (data := data_sets.of(source)):
        return splitting.by_hash(_problems([source], convert, tally))
    tally.keeps_columns = not data_sets.named(source)
    return _load_data_set(data, convert, tally)


def read_problems(path: str) -> list[Problem]:
    """Every problem of a file, in order. A row that cannot be used is an error here."""
    return _every_row(path, to_problem)


def read_questions(path: str, sees: Callable[[], bool] = lambda: False) -> list[Problem]:
    """Every row of a file, in order and worded as for training. A gold answer may be absent."""
    return _every_row(path, to_question, tally=Tally(sees))


def read_responses(path: str) -> list[tuple[Problem, str]]:
    """One pair for every row of a file, in order."""
    return _every_row(path, to_response, RESPONSE)


def _every_row(
    path: str, convert: Callable[[Row, Tally], _T], also: tuple[str, ...] = (), tally: Tally | None = None
) -> list[_T]:
    tally = tally or Tally()
    found = [convert(row, tally) for row in read_rows(path, WANTED | set(also), tally)]
    if not found:
        raise UserError(f"{path}: the file has no rows; add some")
    for note in tally.notes():
        logging.getLogger(__name__).warning(note)
    return found


def _problems(files: Iterable[str], convert: Convert, tally: Tally, data: DataSet | None = None) -> list[Problem]:
    problems = []
    select = data.select if data else None
    for file in files:
        for row in read_rows(file, WANTED | {"difficulty", "cf_rating"} if select else WANTED, tally):
            try:
                if select:
                    select(row)
                    row = replace(row, cells={name: cell for name, cell in row.cells.items() if name in WANTED})
                problem = convert(row, tally)
                problems.append(_with_few_tests(problem, row, tally) if data and problem.tests else problem)
            except Unusable as error:
                cure = "" if error.cure.startswith("mend") else f" ({error.cure})"
                tally.add(f"Left out, rows {error.reason}{cure}", row.where)
    return problems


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


def _load_data_set(data: DataSet, convert: Convert, tally: Tally) -> Splits:
    files = data_sets.files_by_split(data)
    if data.pooled:
        files = {"train": [path for paths in files.values() for path in paths]}
    found: dict[str, list[Problem]] = {}
    notes = []
    for name, paths in files.items():
        if role := ROLES.get(name.lower(), "train" if len(files) == 1 else None):
            found.setdefault(role, []).extend(_problems(paths, convert, tally, data))
        else:
            notes.append(f"Left out, the whole split '{name}': only train, validation and test are used")
    if data.paper_sizes:
        return splitting.paper_split(found.get("train", []), notes)
    return splitting.own_splits(found, notes, tally)
