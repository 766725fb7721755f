"""Turn `--data` into a task. An arena needs only its own file: the readers and graders load for other data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.settings import SHIPPED, Settings
from agonlib.task import Problem, Splits, Task, ungraded

ARENAS = plugins.discover("arenas")


def load_task(data: str | Path, unsafe_code: bool = False, reward_funcs: Sequence[Callable[..., Any]] = ()) -> Task:
    """The task of an arena, a Python file, a table or a data set. With `reward_funcs`, it needs no gold answers."""
    data = str(data)
    if data in ARENAS:
        arena = import_module(ARENAS[data])
        task = arena.task(arena.splits())
    elif plugins.file_of(data):
        from agonlib.problems import user_files

        task = user_files.load_task(data)
    else:
        from agonlib.problems import kinds, sources

        splits = sources.load(data, need_gold=not reward_funcs)
        if any(problem.answer or problem.tests for problem in splits.everything):
            task = kinds.task_for(splits, unsafe_code)
        else:
            task = Task(splits, ungraded, instruction="", answer_is="your answer")
    return replace(task, reward_funcs=reward_funcs) if reward_funcs else task


def task_of(settings: Settings, all_to_test: bool = False) -> Task:
    """The task that `--data` names, under `--grader` and `--instruction`."""
    if settings.data in ARENAS or plugins.file_of(settings.data):
        task = load_task(settings.data)
        return instructed(task if settings.grader == "auto" else _regraded(task, settings), settings)
    from agonlib.problems import kinds, sources

    splits = sources.load(settings.data, all_to_test=all_to_test, sees=sight(settings))
    return instructed(kinds.task_for(splits, settings.unsafe_code, settings.grader), settings)


def _regraded(task: Task, settings: Settings) -> Task:
    """It keeps its prompts."""
    from agonlib.problems import kinds

    if task.ask or not all(problem.answer for problem in task.splits.everything):
        raise UserError(f"--grader {settings.grader} cannot replace the grader of {settings.data}: leave it out.")
    named = kinds.task_for(task.splits, grader=settings.grader)
    return replace(task, splits=named.splits, grade=named.grade, canonical=named.canonical, unusable=named.unusable)


def make_task(kind: str, splits: Splits, unsafe_code: bool = False, pictures: bool = False) -> Task:
    """A task from the name that a run has saved."""
    if kind in ARENAS:
        return import_module(ARENAS[kind]).task(splits)
    from agonlib.problems import kinds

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
    return task if settings.instruction is None else replace(task, instruction=settings.instruction)


def withholding(task: Task, settings: Settings) -> Task:
    """The task under `--withhold`."""
    if settings.withhold == "block":
        return task
    from agonlib.graders.masking import Masked

    return task if isinstance(task.withhold, Masked) else replace(task, withhold=Masked(task.withhold))


def sight(settings: Settings) -> Callable[[], bool]:
    """Can the models see? It is asked only where a file has pictures."""

    @cache
    def sees() -> bool:
        from agonlib import loading

        return all(map(loading.sees, filter(None, (settings.model, settings.model_b))))

    return sees


def is_path(name: str) -> bool:
    if name in ARENAS or name in SHIPPED or not Path(name).exists():
        return False
    from agonlib.problems import sources

    return name not in sources.NAMES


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
        init=settings.init and str(Path(settings.init).resolve()),
    )
