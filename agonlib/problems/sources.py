"""From a name, a hub id, a folder or a file to problems for training, validation and test."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from agonlib.errors import UserError
from agonlib.graders.options import options_of
from agonlib.problems.columns import NO_ANSWER, RESPONSE, WANTED, to_problem, to_question, to_response
from agonlib.problems.rows import Row, Tally, Unusable, one_line
from agonlib.problems.tables import SUFFIXES, read_rows
from agonlib.task import Problem, Splits, fingerprint, split_by_hash

HARD_TRAIN, HARD_TEST, HARD_VALIDATION = 3000, 300, 300
EASY_RATING = 1200
MAX_TESTS, MAX_TEST_SIZE = 20, 50_000  # for a data set's problem; the size is characters of input and output
YES_OR_NO = re.compile(r"\W*(?:text\w*\W+|math\w+\W+)?(?:yes|no|true|false)\W*", re.IGNORECASE)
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


def _number(row: Row, name: str) -> float:
    try:
        return float(row.cells[name] or 0)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{row.where}: this selection needs a number in '{name}'; use the original data set") from None


def _hard(row: Row) -> None:
    if _number(row, "difficulty") != 8:
        raise Unusable(row, "whose difficulty is not 8")
    if YES_OR_NO.fullmatch(str(row.cells.get("final_answer"))):
        raise Unusable(row, "with a yes/no or true/false answer")


def _easy(row: Row) -> None:
    if not 0 < _number(row, "cf_rating") <= EASY_RATING:
        raise Unusable(row, f"unrated or rated above {EASY_RATING}")


@dataclass(frozen=True)
class DataSet:
    hub_id: str
    subset: str | None = None
    select: Callable[[Row], None] | None = None  # raises Unusable for a row that does not belong
    pooled: bool = False  # its splits are not its authors', so we split it as we would the original file


DATA_SETS = {
    "gsm8k": DataSet("openai/gsm8k"),
    "svamp": DataSet("ChilleD/SVAMP", pooled=True),
    "math500": DataSet("HuggingFaceH4/MATH-500"),
    "deepmath": DataSet("zwhe99/DeepMath-103K"),
    "deepmath-hard": DataSet("zwhe99/DeepMath-103K", select=_hard),
    "codecontests": DataSet("deepmind/code_contests", select=_easy),
}
NAMES = tuple(DATA_SETS)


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
    _count_once(splits, tally)
    splits.notes += tally.notes()
    splits.places = dict(tally.places)
    if not splits.everything:
        if f"Left out, rows {NO_ANSWER}" in tally.counts:
            cure = "it needs an answer column (name it 'answer') or a reward function: see docs/guide.md"
            raise UserError(f"{source}: no row has a gold answer; {cure}")
        raise UserError(f"{source}: no usable problems; " + ("; ".join(splits.notes) or "add a row"))
    return splits


def _read(source: str, convert: Convert, tally: Tally) -> Splits:
    path, named = Path(source).expanduser(), DATA_SETS.get(source.lower())
    names_a_file = source.lower().endswith((*SUFFIXES, ".gz", ".xlsm", ".xls", ".ods", ".zip"))
    if not named and (path.is_file() or (names_a_file and not path.is_dir())):
        return _split(_problems([source], convert, tally))
    hub_id, colon, subset = (source, "", "") if path.is_dir() else source.partition(":")
    tally.keeps_columns = not named
    return _load_data_set(named or DataSet(hub_id, subset if colon else None), convert, tally)


def content(problem: Problem) -> str:
    """What copies of a problem share, whatever their letter case, their spacing and the order of their options."""
    text = problem.text
    lettered = re.search(r"[Bb] ?[).:\]．、）]", text)  # a quick look first
    options = list(options_of(problem).values()) if lettered else []
    end = len(text)
    for option in reversed(options):
        end = max(text.rfind(option, 0, end), 0)
    if end and options:
        rest = text[text.rfind(options[-1]) + len(options[-1]) :]
        text = "|".join([text[:end], *sorted(options), rest])
    whole = "|".join([*(words for _, words in problem.before), text, problem.image.digest if problem.image else ""])
    return re.sub(r" (?:(?<!\w )|(?!\w))", "", " ".join(whole.casefold().split()))  # 1 23 is not 12 3


def _gold(problem: Problem) -> str:
    return options_of(problem).get(problem.answer, problem.answer)


def _split(problems: list[Problem], fill: bool = True) -> Splits:
    """By hash, with all copies of a question together, unless the turns before it make it another problem."""
    copies: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        copies[content(replace(problem, before=()))].append(problem)
    names: dict[Problem, str] = {}
    for group in copies.values():
        differ = len({p.before for p in group}) > 1 and (len(set(map(_gold, group))) > 1 or not group[0].answer)
        name = min(replace(p, before=()).key for p in group)
        names |= {p: content(p) if differ else name for p in group}
    drawn = split_by_hash(map(Problem, set(names.values())))
    train, test, validation = parts = [{p.text for p in part} for part in (drawn.train, drawn.test, drawn.validation)]
    for i, part in enumerate(parts):
        # A tiny file's hashes can miss a split. It then takes one problem, with its copies, from another.
        donor = max(range(3), key=lambda j: (len(parts[j]), j))
        if fill and not part and (len(parts[donor]) > 1 or (parts[donor] and donor > i)):
            part.add(min(parts[donor], key=fingerprint))
            parts[donor] -= part
    return Splits(
        [p for p in problems if names[p] in train],
        [p for p in problems if names[p] in validation],
        [p for p in problems if names[p] in test],
    )


def _count_once(splits: Splits, tally: Tally) -> None:
    """Copies of a held-out problem would narrow its interval. In training they only weigh more, so they stay."""
    for part in (splits.train, splits.validation, splits.test):
        training = part is splits.train
        what = "Rows that repeat a training problem" if training else "Left out, rows that repeat a held-out problem"
        firsts: dict[str, Problem] = {}
        for problem in part:
            if (first := firsts.setdefault(content(problem), problem)) is not problem:
                tally.add(what if _gold(first) == _gold(problem) else f"{what} with another answer", problem.where)
        if not training:
            part[:] = firsts.values()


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
    files = _files_by_split(data)
    if data.pooled:
        files = {"train": [path for paths in files.values() for path in paths]}
    own: dict[str, list[Problem]] = {"train": [], "validation": [], "test": []}
    notes, present = [], set()
    for name, paths in files.items():
        if role := ROLES.get(name.lower(), "train" if len(files) == 1 else None):
            own[role] += _problems(paths, convert, tally, data)
            present.add(role)
        else:
            notes.append(f"Left out, the whole split '{name}': only train, validation and test are used")
    if data.select is _hard:
        return _paper_split(own["train"], notes)
    for role, others in (("validation", ["test"]), ("train", ["test", "validation"])):
        held_out = {content(problem) for other in others for problem in own[other]}
        kept = []
        for problem in own[role]:
            if held_out and content(problem) in held_out:
                tally.add(f"Left out, {role} rows that duplicate a held-out problem", problem.where)
            else:
                kept.append(problem)
        own[role] = kept
    if present == {"train"}:
        return replace(_split(own["train"]), notes=notes)
    for role in ("test", "validation"):
        if role not in present:
            carved = getattr(_split(own["train"], fill=False), role)
            if len(carved) < len(own["train"]):
                taken = set(carved)
                own[role], own["train"] = carved, [problem for problem in own["train"] if problem not in taken]
    return Splits(own["train"], own["validation"], own["test"], notes)


def _paper_split(problems: list[Problem], notes: list[str]) -> Splits:
    """The paper's sizes. Each split is drawn from the same split of all DeepMath, so neither leaks into the other."""
    distinct = {content(problem): problem for problem in reversed(problems)}
    pools = split_by_hash(sorted(distinct.values(), key=lambda problem: fingerprint(problem.key)))
    splits = Splits(pools.train[:HARD_TRAIN], pools.validation[:HARD_VALIDATION], pools.test[:HARD_TEST], notes)
    if repeats := len(problems) - len(distinct):
        notes.append(f"Left out, rows that repeat a problem: {repeats:,}")
    if spare := len(distinct) - len(splits.train) - len(splits.validation) - len(splits.test):
        notes.append(f"Left out, rows beyond the paper's {HARD_TRAIN:,} to train and {HARD_TEST} held out: {spare:,}")
    return splits


def _files_by_split(data: DataSet) -> dict[str, list[str]]:
    """`datasets` knows the hub's layouts. We read the files ourselves, because it would turn 007 into 7."""
    folder = Path(data.hub_id).expanduser()
    location = str(folder.resolve()) if data.hub_id and folder.is_dir() else _download(data.hub_id)
    import datasets

    try:
        subsets = datasets.get_dataset_config_names(location)
        subset = data.subset or next((name for name in ("default", "main") if name in subsets), None)
        if subset not in subsets and (subset or len(subsets) > 1):
            raise UserError(
                f"{data.hub_id}: choose one of {', '.join(subsets)[:200]}, as in {data.hub_id}:{subsets[0]}"
            )
        files = datasets.load_dataset_builder(location, subset).config.data_files
        return {str(split): [str(path) for path in paths] for split, paths in files.items()}
    except UserError:
        raise
    except Exception as error:  # a bad card or layout raises errors of many kinds
        cure = "it needs files such as train.jsonl and test.jsonl; or name one file"
        raise UserError(f"{data.hub_id}: not laid out as a data set ({one_line(error)}); {cure}") from None


def _download(hub_id: str) -> str:
    """The folder of the hub's cached copy, which also serves when the hub cannot be reached."""
    mistyped_path = Path(hub_id).parent.is_dir() and all(hub_id != data.hub_id for data in DATA_SETS.values())
    if mistyped_path or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", hub_id):
        names = ", ".join(NAMES)
        raise UserError(f"{hub_id}: no such file or folder; check the path, or give a hub id (owner/name) or {names}")
    import huggingface_hub as hub

    patterns = ["README.md", "*.gz", *(f"*{suffix}" for suffix in SUFFIXES)]
    try:
        return str(hub.snapshot_download(hub_id, repo_type="dataset", allow_patterns=patterns))
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        cause = one_line(error.__cause__ or error)  # the outer error only says that the cache lacks it
        cure = "check the id, the network and `hf auth login`, or download it and give its folder"
        raise UserError(f"{hub_id}: cannot get it from the hub ({cause}); {cure}") from None
