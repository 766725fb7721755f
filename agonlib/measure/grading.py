"""`eval.py --responses`: grade saved responses, with no model."""

import json
from dataclasses import replace
from pathlib import Path

from agonlib.errors import UserError
from agonlib.measure import lineage
from agonlib.problems import kinds, sources, tasks
from agonlib.responses import parse
from agonlib.store import logs
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits, Task, ungraded

Judged = tuple[Task, Problem, str]  # a response, its problem, and the task that grades it


def _by_their_kind(path: Path, columns: tuple[str, ...], grader: str, unsafe_code: bool) -> list[Judged]:
    pairs = sources.read_responses(str(path), columns)
    problems = [problem for problem, _ in pairs]
    written = kinds.task_for(Splits([], [], [p for p in problems if not p.tests]), grader=grader)
    programs = kinds.task_for(Splits([], [], [p for p in problems if p.tests]), unsafe_code)
    if written.splits.test:
        lineage.note(f"Graded as {written.splits.why}.")
    return [(programs if problem.tests else written, problem, response) for problem, response in pairs]


def _by_the_run(run: Run, path: Path, columns: tuple[str, ...], unsafe_code: bool) -> list[Judged]:
    judge = lineage.judge_of(run)
    if tasks.brings_a_grader(judge):
        task = tasks.task_of(replace(run.settings, data=judge, judge=None, columns=()))
    else:
        task = tasks.make_task(judge, Splits([], [], []), unsafe_code)
    if task.grade is ungraded:
        raise UserError(f"The task of {run.path} has only reward functions, and so no verdicts: give --grader.")
    need_gold = not task.ask and (not task.splits.everything or any(p.answer for p in task.splits.everything))
    found = []
    for row, response in sources.read_responses(str(path), columns or lineage.columns_of(run), need_gold):
        if not (problem := tasks.as_its_own(task, row) if judge in tasks.ARENAS else row):
            raise UserError(f"{row.where}: this is no {judge} problem; mend it, or choose a grader with --grader auto")
        found.append((task, problem, response))
    lineage.note(f"Graded by the run's own task, {Path(judge).name}. --grader auto would choose anew.")
    return found


def show(
    path: Path, run: Run | None, columns: tuple[str, ...], grader: str | None, unsafe_code: bool, as_json: bool
) -> None:
    if run and not grader:
        rows = _by_the_run(run, path, columns, unsafe_code)
    else:
        rows = _by_their_kind(path, columns, grader or "auto", unsafe_code)
    pending = [task.submit(problem, parse(response, finished=True).answer) for task, problem, response in rows]
    verdicts = [verdict.result() for verdict in pending]
    marks = [None if verdict is None else verdict == 1 for verdict in verdicts]
    partial = any(0 < (verdict or 0) < 1 for verdict in verdicts)
    failures = [number for number, mark in enumerate(marks, 1) if mark is None]
    if as_json:
        scores = {"scores": [float(verdict or 0) for verdict in verdicts]} if partial else {}
        return print(json.dumps({"verdicts": list(map(bool, marks)), "grader_failures": failures, **scores}))
    for number, (verdict, mark) in enumerate(zip(verdicts, marks, strict=True), 1):
        print(f"{number:6}  {f'scores {verdict:g}' if verdict and not mark else logs.VERDICTS[mark]}")
    print(f"{marks.count(True)} of {len(marks)} are right. The grader failed on {len(failures)}.")
