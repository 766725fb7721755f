"""What a run hands on, to a run that starts from it or to a score on other data: its task, and what it trained on."""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.graders.options import options_of
from agonlib.measure import saved
from agonlib.problems import sources, tasks
from agonlib.settings import Settings, flag
from agonlib.store import facts, resuming
from agonlib.store.runs import Run
from agonlib.task import Problem, Task, fingerprint, identify


def note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def judge_of(run: Run) -> str:
    """Where the run's task came from: a Python file, an arena, or the kind of its table."""
    name = "judge" if run.settings.judge else "data"
    if plugins.file_of(getattr(run.settings, name)):
        return resuming.local_file(run, name)
    if run.config["task"] not in (*tasks.ARENAS, *saved.KINDS):
        cure = "name one with --grader, or give --data a Python file"
        raise UserError(f"The task of {run.path} was made in Python, so its grader is not at hand: {cure}.")
    origin = getattr(run.settings, name)
    return origin if origin in tasks.ARENAS and run.settings.grader != "auto" else run.config["task"]


def columns_of(run: Run) -> tuple[str, ...]:
    return run.settings.columns or tuple(run.config.get("columns", ()))


def followed(run: Run, settings: Settings, given: set[str]) -> Settings:
    """The settings for other --data. A table is asked and judged as the run's own problems were."""
    table, name = tasks.is_table(settings.data), Path(settings.data).name
    columns = settings.columns if "columns" in given else columns_of(run) if table else ()
    settings = replace(settings, judge=None, columns=columns)
    if not table or "grader" in given:
        return _of_the_same_kind(run, settings, given)
    judged = replace(settings, judge=judge_of(run))
    task = tasks.task_of(replace(judged, unsafe_code=True))  # nothing is graded
    problems, whose = task.splits.everything, Path(judge_of(run)).name
    if 2 * len(task.unusable(problems)) > len(set(problems)):
        note(f"The run's task, {whose}, cannot judge most rows of {name}, so they get a grader of their own.")
        return _of_the_same_kind(run, settings, given)
    note(f"{name} is asked and judged by the run's own task, {whose}. --grader auto would choose anew.")
    return judged


def _of_the_same_kind(run: Run, settings: Settings, given: set[str]) -> Settings:
    """A run's --grader and --instruction hold for other data of the same kind. Either way, the user is told."""
    unset: dict[str, Any] = {"grader": "auto", "instruction": None}
    unset = {name: x for name, x in unset.items() if name not in given and getattr(run.settings, name) != x}
    if not unset:
        return settings

    def kind(own: Settings) -> str:
        return tasks.task_of(replace(own, grader="auto", judge=None, unsafe_code=True)).kind  # nothing is graded

    before = run.config["task"]
    if run.settings.grader != "auto" and tasks.is_path(run.settings.data) and not plugins.file_of(run.settings.data):
        before = kind(run.settings)
    now, flags = kind(settings), " and ".join(f"{flag(name)} {getattr(run.settings, name)!r}" for name in unset)
    if now == before:
        note(f"Keeping the run's {flags}. Give a flag again to replace it.")
        return settings
    note(f"Dropping the run's {flags}, since this data is {now} and its own was {before}.")
    return replace(settings, **unset)


# ---------------------------------------------------------------------------------------------------------------------
# No table counts a problem that was trained on


def _names(problem: Problem, with_gold: bool) -> set[str]:
    """What stands for it in trained_on.json: its text, and that with its options in any order."""
    names = [problem.key]
    if fingerprint(content := sources.content(replace(problem, before=()))) != fingerprint(f"{problem.key}|"):
        names.append(content)
    return {f"{fingerprint(f'{name}|{_gold(problem)}' if with_gold else name):x}" for name in names}


def _gold(problem: Problem) -> str:
    return options_of(problem).get(problem.answer, problem.answer) or repr(problem.before)


def listed(task: Task) -> set[str]:
    """Its training problems. Where earlier turns give one question several golds, the gold is part of the name."""
    alike = defaultdict(list)
    for problem in task.splits.everything:
        alike[problem.key].append(problem)
    several = {key for key, own in alike.items() if len({p.before for p in own}) > 1 and len(set(map(_gold, own))) > 1}
    return {name for problem in task.splits.train for name in _names(problem, problem.key in several)}


def trained_on(run: Run) -> set[str]:
    """The training problems of this run, and of those that it started from."""
    if run.has("trained_on.json"):
        return set(run.read("trained_on.json"))
    earlier: set[str] = set()  # formats 1 and 2 kept no list, so their data is read again
    try:
        if (init := run.settings.init) and Path(init) != run.path.resolve():
            earlier = trained_on(Run(init))
        task = saved.prepared_task(run, unsafe_code=True)  # nothing is graded
        if facts.of_task(task, run.settings)["problems"] == run.config["problems"]:
            return earlier | listed(task)
        # It was split by another rule than today's, so only the rows that it was tested on are safe.
        tested = set(run.read("outcomes.json")["problems"]) if run.finished else set()
        table = tasks.is_table(run.settings.data)
        rows = sources.every_problem(run.settings.data, run.settings.columns) if table else task.splits.everything
    except UserError as error:
        print(f"warning: The training problems of {run.path} cannot be left out of a test. {error}", file=sys.stderr)
        return earlier
    return earlier | {name for row in rows if identify(row) not in tested for name in _names(row, False)}


def own_test(run: Run, unsafe_code: bool) -> Task:
    """The task on which the run was scored."""
    saved.check_weights(run)
    saved.check_problems(run, task := saved.prepared_task(run, unsafe_code))
    return unseen(task, trained_on(run))


def unseen(task: Task, known: set[str], parts: tuple[str, ...] = ("validation", "test")) -> Task:
    """The task without the held-out problems that are `known` from training."""
    splits = replace(task.splits, as_read=task.splits)
    for part in parts:
        whole = getattr(splits, part)
        kept = [problem for problem in whole if known.isdisjoint(_names(problem, False) | _names(problem, True))]
        if part == "test" and whole and not kept:
            raise UserError("The players are trained on every problem of this test: bring other problems to test on.")
        if len(kept) < len(whole):
            note(f"Left out {len(whole) - len(kept)} of {len(whole)} {part} problems: the players trained on them.")
        setattr(splits, part, kept)
    return replace(task, splits=splits)
