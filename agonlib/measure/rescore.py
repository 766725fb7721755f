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


def on_other_problems(run: Run, changes: dict[str, Any], step: int | str | None) -> dict[str, Any]:
    saved.check_weights(run)
    settings = lineage.followed(run, replace(run.settings, **changes), set(changes))
    task = transfer_task(settings, run.settings.data)
    if not plugins.file_of(settings.data):  # only a task of the user's may replace the prompts of training
        task = run.prompted(replace(run.with_its_turns(task) if settings.judge else task, prompts=None))
    task = lineage.unseen(screening.prepare(task, settings), lineage.trained_on(run), ("test",))
    game, done, order, _ = saved.load(run, task, step=step)
    game.settings, name = settings, Path(settings.data).name
    result = {"step": done, "data": name, **evaluation.evaluate(game, order), "graded": task.grade is not ungraded}
    if settings.judge:
        result["judge"] = Path(settings.judge).name
    file = re.sub(r"[^\w.-]+", "-", name) + ("" if step is None else f"-step-{done}")
    run.write(f"transfer/{file}.json", result)
    return result


def on_its_own_problems(run: Run, probed: int, unsafe_code: bool, step: int | str | None) -> dict[str, Any]:
    """An unfinished run is scored as it stands. A finished one gets its probes, on `probed` problems."""
    game, done, order, _ = saved.load(run, lineage.own_test(run, unsafe_code), step=step)
    if run.finished and done == run.read("outcomes.json")["step"]:
        if probed:
            escalation.write(run, game, [player.name for player in order], probed)
        return run.read("outcomes.json")
    if step is not None:
        return {"step": done, **evaluation.evaluate(game, order)}
    print(f"{run.path} is unfinished: scoring it at step {done} of {run.settings.steps}.", file=sys.stderr)
    return evaluation.outcomes(game, done)


def untrained_settings(model: str, changes: dict[str, Any]) -> Settings:
    """Those of a run of the arm moa, under the preset that train.py would choose."""
    name, _ = choose_preset(model, changes.get("data"), loading.device().type == "cuda")
    return preset(name, arm="moa", model=model, **changes)


def untrained(model: str, changes: dict[str, Any], as_json: bool) -> None:
    """It leaves no folder."""
    settings = untrained_settings(model, changes)
    task = screening.prepare(transfer_task(settings, "").asking(), settings)
    print(f"Scoring {model} untrained: preset {settings.preset}, {settings.max_tokens} tokens.", file=sys.stderr)
    game = agon.Game(agon.ARMS["moa"], task, settings)
    with TemporaryDirectory() as folder:
        Run(folder).begin(settings, facts.of(game))
        report.conclude(results.Study([Run(folder)], [evaluation.outcomes(game, 0)]), None, as_json)
