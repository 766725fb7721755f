"""Scores that no run has saved: on other problems, of an unfinished run, or of an untrained model."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import agon
from agonlib import loading, plugins
from agonlib.analysis import report, results
from agonlib.errors import UserError
from agonlib.measure import escalation, evaluation, lineage, saved
from agonlib.problems import screening, tasks
from agonlib.settings import Settings, choose_preset, preset
from agonlib.store import facts
from agonlib.store.runs import Run
from agonlib.task import Task, ungraded


def transfer_task(settings: Settings, trained_on: str) -> Task:
    """A data set's test split, or all of a file, unless that very file was trained on."""
    path = Path(settings.data)
    whole = tasks.is_path(settings.data) and path.is_file() and path.resolve() != Path(trained_on)
    return tasks.task_of(settings, all_to_test=whole)


def on_other_problems(run: Run, changes: dict[str, Any]) -> dict[str, Any]:
    settings = lineage.carried_over(run, replace(run.settings, **changes), set(changes))
    task = screening.prepare(transfer_task(settings, run.settings.data), settings)
    if not plugins.file_of(settings.data):  # only a task of the user's may replace the prompts of training
        task = replace(task, prompts=None)
    known, name = lineage.trained_on(run), Path(settings.data).name
    unseen = [problem for problem in task.splits.test if known.isdisjoint(lineage.listed(task, [problem]))]
    if not unseen:
        raise UserError(f"{run.path} was trained on every problem of {name}: score it on other problems.")
    if left_out := len(task.splits.test) - len(unseen):
        print(
            f"note: Left out {left_out} of {len(task.splits.test)} problems: the run trained on them.", file=sys.stderr
        )
    game, step, _ = saved.load(run, task)
    game.settings = settings
    result = {"step": step, "data": name, **evaluation.evaluate(game, saved.lineup(run, game), unseen)}
    result["graded"] = task.grade is not ungraded
    if left_out:
        result["left_out"] = left_out
    file = re.sub(r"[^\w.-]+", "-", name)
    run.write(f"transfer/{file}.json", result)
    return result


def on_its_own_problems(run: Run, probed: int, unsafe_code: bool) -> dict[str, Any]:
    """An unfinished run is scored as it stands. A finished one gets its probes, on `probed` problems."""
    game, step, _ = saved.load(run, saved.prepared_task(run, unsafe_code))
    saved.check_problems(run, game)
    if not run.finished:
        print(f"{run.path} is unfinished: scoring it at step {step} of {run.settings.steps}.", file=sys.stderr)
        return evaluation.outcomes(game, step)
    escalation.write(run, game, run.read("outcomes.json")["order"], probed)
    return run.read("outcomes.json")


def untrained(model: str, changes: dict[str, Any], as_json: bool) -> None:
    """As a run of the arm moa would, under the preset that train.py would choose, and leaving no folder."""
    name, _ = choose_preset(model, changes["data"], loading.device().type == "cuda")
    settings = preset(name, arm="moa", model=model, **changes)
    task = screening.prepare(transfer_task(settings, ""), settings)
    print(f"Scoring {model} untrained, with the preset {name} and {settings.max_tokens} tokens.", file=sys.stderr)
    game = agon.Game(agon.ARMS["moa"], task, settings)
    with TemporaryDirectory() as folder:
        Run(folder).begin(settings, facts.of(game))
        report.conclude(results.Study([Run(folder)], [evaluation.outcomes(game, 0)]), None, as_json)
