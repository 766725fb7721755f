"""Turn `--data` into a task."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.graders.masking import Masked
from agonlib.problems import kinds, sources, user_files
from agonlib.problems.columns import Given
from agonlib.settings import SHIPPED, Settings
from agonlib.task import Problem, Splits, Task

ARENAS = plugins.discover("arenas")


def load_task(
    data: str | Path, unsafe_code: bool = False, reward_funcs: Sequence[Callable[..., Any]] = (), columns: Given = ()
) -> Task:
    """The task of an arena, a Python file, a table or a data set. With `reward_funcs`, it needs no gold answers.

    `columns` are those of `--columns`, or a dict such as {"problem": "premises", "options": ["yes", "no"]}.
    """
    data = str(data)
    if columns and (data in ARENAS or plugins.file_of(data)):
        raise UserError(f"{data} is no table, so it has no columns to name: leave them out.")
    if data in ARENAS:
        arena = import_module(ARENAS[data])
        task = arena.task(arena.splits())
    elif plugins.file_of(data):
        task = user_files.load_task(data)
    else:
        task = kinds.load_task(data, unsafe_code, need_gold=not reward_funcs, columns=columns)
    return replace(task, reward_funcs=reward_funcs) if reward_funcs else task


def brings_a_grader(data: str) -> bool:
    return data in ARENAS or bool(plugins.file_of(data))


def is_table(data: str) -> bool:
    """A file, a folder or a hub id, of which we know nothing but its rows."""
    return not brings_a_grader(data) and data.lower().partition(":")[0] not in sources.NAMES


def task_of(settings: Settings, all_to_test: bool = False) -> Task:
    """The task that `--data` names, under `--grader` and `--instruction`."""
    if settings.columns and brings_a_grader(settings.data):
        raise UserError(
            f"--columns is for a table, and {settings.data} is none: in a file, use load_task(columns=...)."
        )
    if settings.judge:
        task = _judged(settings, settings.judge, all_to_test)
    else:
        task = load_task(settings.data) if brings_a_grader(settings.data) else kinds.task_of(settings, all_to_test)
    if settings.grader != "auto" and brings_a_grader(settings.judge or settings.data):
        task = kinds.regraded(task, settings)
    return instructed(task, settings)


def _judged(settings: Settings, judge: str, all_to_test: bool) -> Task:
    """The rows of a table, in the task of an earlier run."""
    own = load_task(judge) if brings_a_grader(judge) else None
    splits = sources.load(
        settings.data,
        all_to_test=all_to_test,
        sees=kinds.sight(settings),
        need_gold=not own or (not own.ask and any(problem.answer for problem in own.splits.everything)),
        columns=settings.columns,
        keep_columns=bool(plugins.file_of(judge)),
    )
    splits.why = f"the run's own, {Path(judge).name}"
    if not own:
        return make_task(judge, splits, settings.unsafe_code, any(problem.image for problem in splits.everything))
    if judge not in ARENAS or not own.ask:
        return replace(own, splits=splits)
    asked = {problem: as_its_own(own, problem) for problem in splits.everything}
    parts = {name: [asked[p] or p for p in getattr(splits, name)] for name in ("train", "validation", "test")}
    foreign = {problem: f"it is no {judge} problem" for problem, same in asked.items() if not same}
    return replace(own, splits=replace(splits, **parts), unusable=lambda _: foreign)  # type: ignore[arg-type]


def as_its_own(arena: Task, problem: Problem) -> Problem | None:
    """A row in the arena's wording, which alone its grader reads. None for a problem of another kind."""
    try:
        own = replace(arena.ask(problem.text), where=problem.where) if arena.ask else problem
    except UserError:
        return None
    # A word problem may well hold four numbers, and only its gold shows that it is no Countdown.
    return own if problem.answer in ("", own.answer) or arena.grade(own, problem.answer) else None


def make_task(kind: str, splits: Splits, unsafe_code: bool = False, pictures: bool = False) -> Task:
    """A task from the name that a run has saved."""
    if kind in ARENAS:
        return import_module(ARENAS[kind]).task(splits)
    return kinds.make_task(kind, splits, unsafe_code, pictures)


def as_asked(problems: list[Problem], settings: Settings) -> list[Problem]:
    """The problems under `--no-system-prompt`."""
    if settings.system_prompt:
        return problems
    return [replace(p, before=tuple(turn for turn in p.before if turn[0] != "system")) for p in problems]


def instructed(task: Task, settings: Settings) -> Task:
    """The task under `--instruction` and `--no-system-prompt`."""
    splits = task.splits
    train, validation, test = (as_asked(part, settings) for part in (splits.train, splits.validation, splits.test))
    task = replace(task, splits=replace(splits, train=train, validation=validation, test=test))
    if not settings.system_prompt:
        task = replace(task, before=tuple(turn for turn in task.before if turn[0] != "system"))
    return task if settings.instruction is None else replace(task, instruction=settings.instruction)


def withholding(task: Task, settings: Settings) -> Task:
    """The task under `--withhold`."""
    if settings.withhold == "block":
        return task
    return task if isinstance(task.withhold, Masked) else replace(task, withhold=Masked(task.withhold))


def is_path(name: str) -> bool:
    return name not in (*ARENAS, *SHIPPED, *sources.NAMES) and Path(name).exists()


def with_full_paths(settings: Settings) -> Settings:
    """So that a run finds its files from any working folder."""

    def full(name: str) -> str:
        return str(Path(name).resolve()) if is_path(name) else name

    return replace(
        settings,
        model=full(settings.model),
        model_b=settings.model_b and full(settings.model_b),
        data=plugins.full_path(full(settings.data)),
        arm=plugins.full_path(settings.arm),
        judge=settings.judge and plugins.full_path(settings.judge),
        init=settings.init and str(Path(settings.init).resolve()),
    )
