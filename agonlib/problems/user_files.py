"""Run a user's Python file, and take an object from it."""

import runpy
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from agonlib import calls, dependencies
from agonlib.errors import UserError
from agonlib.plugins import existing, name_in
from agonlib.task import Problem, Splits, Task

T = TypeVar("T")


def _failure(path: Path, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path} failed{f' at line {lines[-1]}' if lines else ''} ({type(error).__name__}: {error})"


def load(spec: str, default: str, kind: type[T]) -> T:
    """Run the user's file, and take the named object from it."""
    path, name = existing(spec), name_in(spec) or default
    configs = [folder / "config.json" for folder in path.resolve().parents]
    if any(config.is_file() and b'"format_version"' in config.read_bytes() for config in configs):
        raise UserError(f"{path} lies in a run folder, and is never run from there: read it, then copy it elsewhere.")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # it may import its neighbours, as a script does
    try:
        with calls.printing_aside(), dependencies.watching(path):
            defined = runpy.run_path(str(path), run_name=f"agon_file_{path.stem}")
    except (Exception, SystemExit) as error:
        raise UserError(f"{_failure(path, error)}: mend it.") from error
    if not isinstance(defined.get(name), kind):
        found = ", ".join(key for key, value in defined.items() if isinstance(value, kind))
        cure = f"write {path}:NAME, with one of {found}" if found else f"add `{name} = {kind.__name__}(...)` to it"
        raise UserError(f"{path} has no {kind.__name__} named {name!r}: {cure}.")
    return defined[name]


def load_task(spec: str) -> Task:
    """A user's task, checked. Its grader is tried now, since mending the file later would cost the run."""
    task, path = load(spec, "task", Task), existing(spec)
    if not isinstance(splits := task.splits, Splits):
        raise UserError(f"The task in {path} has no Splits: write Task(split_by_hash(problems), grade).")
    problems = splits.everything
    for problem in problems:
        if not (isinstance(problem, Problem) and isinstance(problem.text, str) and isinstance(problem.answer, str)):
            raise UserError(f"{path} has the problem {problem!r:.80}: write Problem(text, answer) with two strings.")
    if problems and (gold := problems[0].answer):
        first = replace(problems[0], columns=calls.own_copy(dict(problems[0].columns)))
        try:
            calls.call("the grader, on the first gold answer", task.grade, first, gold)
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise UserError(f"{_failure(path, error)} on grading the gold answer {gold!r:.40}: mend it.") from error
        task.verdict(first, gold)  # it refuses a verdict of the wrong kind
    return replace(task, splits=replace(splits, notes=[*splits.notes, *_unshown(task)]))


def _unshown(task: Task) -> list[str]:
    """Only a table's reader puts columns into a prompt, and it has its own notes."""
    names = dict.fromkeys(name for problem in task.splits.everything if not problem.where for name in problem.columns)
    cure = 'put it into the text, or a system prompt into before=(("system", ...),)'
    return [f"The model is not shown the columns {', '.join(map(repr, names))} (to show one, {cure})"] if names else []
