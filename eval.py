"""Score runs and studies: `python eval.py [FOLDER...]`.

A finished run has its outcomes saved, so its table needs no model, and torch is imported only where one is loaded.
"""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tyro

from agonlib.errors import UserError, command, parse_flags
from agonlib.settings import flag
from agonlib.store import runs
from agonlib.store.runs import Run
from agonlib.task import Task

if TYPE_CHECKING:
    import agon


@dataclass(frozen=True)
class Flags:
    """Print pass@1 with 95% intervals, and write curves.png and report.html."""

    folders: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Runs or studies. Left out: the latest under ./runs."""
    data: str | None = None
    """Score on other problems: a data set's test split, or a whole file. The run's own task judges a table."""
    eval_problems: int | None = None
    """With --data: at most this many problems. Left out: as many as the run was scored on."""
    columns: tuple[str, ...] | None = None
    """Which column of a table is which, as in train.py. Left out: as in the run."""
    step: int | Literal["best"] | None = None
    """Use the snapshot of this step, or the best on validation. Left out: the last step."""
    against: str | None = None
    """The row that the table compares the others with, by its name or by a part such as bonus=0."""
    ask: str | None = None
    """Show one duel on this problem. With no text, answer each line that is typed or piped in."""
    responses: Path | None = None
    """Grade saved responses (problem columns plus `response`) with no model, by the run's task if one is named."""
    escalation: int = 0
    """Measure cross-play and the reading probe on this many test problems, for runs that skipped them."""
    unsafe_code: bool = False
    """Run programs even where there is no sandbox."""
    json: bool = False
    """Print JSON and nothing else."""
    predict: Path | None = None
    """Answer every problem of this file, which needs no gold answers."""
    greedy: bool = False
    """With --predict: always take the likeliest token."""
    export: Path | None = None
    """Write merged models, their prompts and a model card into this new folder."""
    model: str | None = None
    """With --data or --ask, and no run: use this untrained model, a hub id or a folder."""
    max_tokens: int | None = None
    """With --model: the cap on a response."""
    bits: Literal[4, 16] = 4
    """With --model: 4 stores its MLPs in NF4, as training does. 16 rounds nothing."""
    instruction: str | None = None
    """With --data: replaces the task's sentence in the prompt."""
    grader: Literal["auto", "math", "text", "choice"] | None = None
    """With --data or --responses: how answers are judged. Left out: by the run's task, else auto."""
    animate: Path | None = None
    """Write a GIF of a maze run, or of the pairs of a relay study, to this new file."""
    argue: bool = False
    """Turn the test duels into argument graphs, score the answers that stand, and draw some in the report."""


_JOBS = {"ask", "responses", "data", "escalation", "predict", "export", "animate", "argue"}
_GOES_WITH = {
    "eval_problems": ["data"],
    "model": ["data", "ask"],
    "max_tokens": ["model"],
    "bits": ["model"],
    "instruction": ["data"],
    "greedy": ["predict"],
    "grader": ["data", "responses"],
    "columns": ["data", "responses", "predict"],
}
_NEVER_WITH = {
    "step": {"model", "responses", "escalation", "animate", "argue"},
    "against": {"ask", "responses", "predict", "export", "animate", "model"},
}
LINES = "-"  # --ask with no text


def load_game(folder: Path | str, task: Task | None = None, arm: agon.Arm | None = None) -> tuple[agon.Game, int]:
    """A run's players at its last checkpoint, and the steps that they have had.

    A task or an arm that came from a file is loaded from it, if it lies in the working folder.
    Else pass the task again, and the arm too if it has an `extra` or a `game`.
    """
    from agonlib.measure import saved

    run = Run(folder)
    task = task or saved.prepared_task(run)
    game, step, _, missing = saved.load(run, task, arm)
    if missing:
        warnings.warn(f"{run.path} was trained with {missing}, and plays without: pass arm= again.", stacklevel=2)
    if run.config["task"] == "own" and task.kind != "own":
        warnings.warn(f"{run.path} had a task of its own, and plays {task.kind}: pass task= again.", stacklevel=2)
    return game, step


def changes(flags: Flags) -> dict[str, Any]:
    """The settings that these flags replace when other problems are scored."""
    names = ("data", "columns", "eval_problems", "max_tokens", "instruction", "grader", "unsafe_code")
    return {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}


def outcomes(run: Run, flags: Flags) -> dict[str, Any]:
    """The saved outcomes where they answer the question, else new ones."""
    if run.finished and not flags.data and not flags.escalation and flags.step is None:
        return run.read("outcomes.json")
    from agonlib.measure import rescore

    if flags.data:
        return rescore.on_other_problems(run, changes(flags), flags.step)
    return rescore.on_its_own_problems(run, flags.escalation, flags.unsafe_code, flags.step)


def show_table(found: list[Run], folders: Sequence[Path], flags: Flags) -> None:
    from agonlib.analysis import report, results

    if any(run.finished for run in found) and len(found) > 1:
        for run in found:
            if not run.finished:
                print(f"{run.path} is unfinished, and left out.", file=sys.stderr)
        found = [run for run in found if run.finished]
    if flags.argue:
        from agonlib.measure import argue

        argue.write_all(found, flags.unsafe_code)
    study = results.Study(found, [outcomes(run, flags) for run in found], flags.against)
    home = folders[0] if len(folders) == 1 else runs.HOME
    report.conclude(study, None if flags.data or flags.step is not None else home, flags.json)


def ask(flags: Flags, run: Run | None) -> None:
    from agonlib.measure import ask, rescore

    if run:
        game, order = ask.of_run(run, flags.step)
    else:
        settings = rescore.untrained_settings(flags.model or "", changes(flags) | {"bits": flags.bits})
        game, order = ask.untrained(settings, flags.data)
    if flags.ask == LINES:
        return ask.converse(game, order, flags.json)
    print(ask.answer(game, order, flags.ask or "", flags.json))


def use_one_run(run: Run, flags: Flags) -> None:
    if flags.ask is not None:
        ask(flags, run)
    elif flags.responses:
        from agonlib.measure import grading

        grading.show(flags.responses, run, flags.columns or (), flags.grader, flags.unsafe_code, flags.json)
    elif flags.predict:
        from agonlib.measure import predict

        predict.show(run, flags.predict, flags.columns or (), flags.step, flags.greedy, flags.json)
    elif flags.export:
        from agonlib.measure import export

        export.of(run, flags.export, flags.step)
        said = f"Exported: see {flags.export / 'README.md'}."
        print(json.dumps({"export": str(flags.export)}) if flags.json else said)


def animate(found: list[Run], flags: Flags, path: Path) -> None:
    from agonlib.analysis import arenas

    found = [run for run in found if run.finished] or found[:1]
    arenas.animate(found, lambda run: outcomes(run, flags), path)
    print(json.dumps({"animation": str(path)}) if flags.json else f"Animation: {path}")


def _check(flags: Flags, given: set[str]) -> None:
    if len(jobs := given & _JOBS - ({"data"} if {"model", "ask"} <= given else set())) > 1:
        raise UserError(f"--{' and --'.join(sorted(jobs))} are different jobs: give one at a time.")
    for name, others in _GOES_WITH.items():
        if name in given and not any(getattr(flags, other) for other in others):
            raise UserError(f"{flag(name)} goes with {' or '.join(map(flag, others))}: give both, or neither.")
    for name, clashing in _NEVER_WITH.items():
        if name in given and given & clashing:
            raise UserError(f"{flag(name)} has no use beside {flag(min(given & clashing))}: leave one out.")
    if flags.escalation < 0:
        raise UserError("--escalation takes a number above 0.")
    if flags.model and flags.folders:
        raise UserError("--model scores an untrained model, and a run has its own: give one or the other.")


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    if "--ask" in words and [*words, "--"][(after := words.index("--ask") + 1)].startswith("--"):
        words.insert(after, LINES)
    with command():
        flags, given = parse_flags(Flags(), words)
        _check(flags, given)
        if flags.responses and not flags.folders:
            from agonlib.measure import grading

            return grading.show(flags.responses, None, flags.columns or (), flags.grader, flags.unsafe_code, flags.json)
        if flags.model and flags.ask:
            return ask(flags, None)
        if flags.model:
            from agonlib.measure import rescore

            return rescore.untrained(flags.model, changes(flags) | {"bits": flags.bits}, flags.json)
        folders = flags.folders or (runs.latest(),)
        found = [run for folder in folders for run in runs.find(folder)]
        if flags.animate:
            return animate(found, flags, flags.animate)
        if not given & {"ask", "responses", "predict", "export"}:
            return show_table(found, folders, flags)
        run = next((run for run in found if run.settings.arm == "agon"), found[0])
        if not run.finished:
            print(f"Using {run.path}, which is unfinished.", file=sys.stderr)
        elif len(found) > 1 or not flags.folders:
            print(f"Using {run.path}.", file=sys.stderr)
        use_one_run(run, flags)


if __name__ == "__main__":
    main()
