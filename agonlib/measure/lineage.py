"""What a run hands on to a run that starts from it, or to a score on other data."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.measure import saved
from agonlib.problems import tasks
from agonlib.problems.sources import content
from agonlib.settings import Settings, flag
from agonlib.store.runs import Run
from agonlib.task import Problem, Task, fingerprint


def carried_over(run: Run, settings: Settings, given: set[str]) -> Settings:
    """A run's --grader and --instruction hold for other data of the same kind. Either way, the user is told."""
    unset: dict[str, Any] = {"grader": "auto", "instruction": None}
    unset = {name: x for name, x in unset.items() if name not in given and getattr(run.settings, name) != x}
    if not unset:
        return settings

    def kind(own: Settings) -> str:
        return tasks.task_of(replace(own, grader="auto", unsafe_code=True)).kind  # nothing is graded

    before = run.config["task"]
    if run.settings.grader != "auto" and tasks.is_path(run.settings.data) and not plugins.file_of(run.settings.data):
        before = kind(run.settings)
    now, flags = kind(settings), " and ".join(f"{flag(name)} {getattr(run.settings, name)!r}" for name in unset)
    if now == before:
        print(f"note: Keeping the run's {flags}. Give a flag again to replace it.", file=sys.stderr)
        return settings
    print(f"note: Dropping the run's {flags}, since this data is {now} and its own was {before}.", file=sys.stderr)
    return replace(settings, **unset)


def listed(task: Task, problems: Sequence[Problem]) -> set[str]:
    """What stands for these problems in trained_on.json. `identify` is too short for a whole training set."""
    keys = [problem.key for problem in problems]
    if task.kind == "choice" or any(problem.options for problem in problems):
        keys += [content(replace(problem, before=())) for problem in problems]  # whatever the order of the options
    return {f"{fingerprint(key):x}" for key in keys}


def trained_on(run: Run) -> set[str]:
    """The training problems of this run, and of those that it started from."""
    if run.has("trained_on.json"):
        return set(run.read("trained_on.json"))
    earlier: set[str] = set()  # formats 1 and 2 kept no list, so their data is read again
    try:
        if (init := run.settings.init) and Path(init) != run.path.resolve():
            earlier = trained_on(Run(init))
        task = saved.prepared_task(run, unsafe_code=True)  # nothing is graded
    except UserError as error:
        print(f"warning: The training problems of {run.path} cannot be left out of a test. {error}", file=sys.stderr)
        return earlier
    return earlier | listed(task, task.splits.train)
