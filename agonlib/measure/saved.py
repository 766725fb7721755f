"""Bring a saved run's game back: its task, its arm and its players."""

import sys
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, NamedTuple

import agon
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.graders import programs
from agonlib.measure import evaluation
from agonlib.player import Player
from agonlib.problems import screening, tasks, user_arms
from agonlib.store import checkpoints, facts, resuming, rules
from agonlib.store.runs import Run
from agonlib.task import Example, Splits, Task, ungraded

KINDS = ("math", "text", "choice", "code")  # of a table


def _task(run: Run, unsafe_code: bool) -> Task:
    files: dict[str, Any] = {name: resuming.local_file(run, name) for name in ("data", "judge")}
    settings = replace(run.settings, **files, unsafe_code=unsafe_code)
    for name in files:
        resuming.check_file(run, name, settings)  # before the file is run
    return run.prompted(tasks.task_of(settings))


def _is_from_a_file(run: Run) -> bool:
    return bool(plugins.file_of(run.settings.judge or run.settings.data))


def prepared_task(run: Run, unsafe_code: bool | None = None) -> Task:
    """The task that it was trained on. `unsafe_code` None: as the run had it."""
    task = _task(run, run.settings.unsafe_code if unsafe_code is None else unsafe_code)
    return screening.prepare(task, run.settings)


def task_for_new_problems(run: Run, graded: bool = False) -> Task:
    """It needs none of the run's data. Only a task with an `ask` can be `graded` with no gold."""
    check_weights(run)
    task = _saved_task(run)
    if _is_from_a_file(run) and not task:
        task = _task(run, run.settings.unsafe_code)
    elif _is_from_a_file(run) and graded:
        with suppress(UserError):  # without its file, the answer is shown with no verdict
            task = _task(run, run.settings.unsafe_code)
    if not task:
        raise UserError("This run's task was made in Python, so ask there: eval.load_game(folder, task).")
    return task if graded and task.ask else replace(task, grade=ungraded, reward_funcs=())


def _saved_task(run: Run) -> Task | None:
    """The task as far as the run folder holds it. None where the user's own code is needed."""
    config, kind, empty = run.config, run.config["task"], Splits([], [], [])
    ours = kind in (*tasks.ARENAS, *KINDS) and not _is_from_a_file(run)
    # No program is run: the grader is replaced.
    task = tasks.make_task(kind, empty, True, config["pictures"]) if ours else Task(empty, ungraded, kind)
    if not (wording := config.get("wording")):  # formats 1 and 2
        return tasks.instructed(task, run.settings) if ours else None
    if wording["withhold"] == "own" or ("answer" in config["arm"]["overrides"] and not ours):  # a vote compares answers
        return None
    return replace(
        task,
        instruction=wording["instruction"],
        answer_is=wording["answer_is"],
        examples=tuple(Example(**example) for example in wording["examples"]),
        before=tuple(map(tuple, wording["before"])),
        withhold=programs.explanation if wording["withhold"] == "code" else Task.withhold,
        prompts=None,
    )


def restore_arm(saved: dict[str, Any], *known: agon.Arm) -> tuple[agon.Arm, list[str]]:
    """The saved arm, with the code that the `known` arms have under the same names, and the parts that none has."""
    data = {field.name: saved[field.name] for field in fields(agon.Arm)}
    data["rewards"] = {(a, b): tuple(paid) for a, b, *paid in saved["rewards"]}
    for part in rules.CODE:
        candidates = (getattr(arm, part) for arm in known)
        data[part] = next((code for code in candidates if rules.name_of(code) == saved[part]), None)
    return replace(known[0], **data), [part for part in rules.CODE if saved[part] and not data[part]]


def _arm(run: Run) -> tuple[agon.Arm, list[str]]:
    """The run's arm, and the parts of it that are code which is not at hand."""
    saved = run.config["arm"]
    arm, lacking = restore_arm(saved, agon.ARMS.get(run.settings.arm, agon.ARMS["agon"]))
    if lacking:  # an arm of the user's may have borrowed a part from any of ours
        arm, lacking = restore_arm(saved, *agon.ARMS.values())
    needed = "game" in lacking and not set(saved["overrides"]) <= rules.NOT_ANSWERING
    if plugins.file_of(run.settings.arm):
        try:
            settings = replace(run.settings, arm=resuming.local_file(run, "arm"))
            resuming.check_file(run, "arm", settings)
            return user_arms.load_arm(settings.arm), []
        except UserError:
            if needed:
                raise
    if needed:
        cure = "pass its arm to eval.load_game(folder, arm=...)"
        raise UserError(f"{run.path} was trained with the game {saved['game']}: {cure}.")
    return arm, lacking


def check_weights(run: Run) -> None:
    if not checkpoints.has_weights(run):
        raise UserError(f"{run.path} holds no weights, so it cannot play: train a run with train.py and use that.")


class Loaded(NamedTuple):
    game: agon.Game
    step: int  # the steps that its players have had
    order: list[Player]  # who answers, in the order of speaking
    missing: str  # the names of any code of its arm that is not at hand


def load(run: Run, task: Task, arm: agon.Arm | None = None, step: int | str | None = None) -> Loaded:
    """At its last step, or at the one that --step names."""
    check_weights(run)
    resuming.verify(run)
    tensors = checkpoints.at(run, step)
    arm, lacking = (arm, []) if arm else _arm(run)
    game = agon.Game(arm, tasks.withholding(run.prompted(task), run.settings), run.settings)
    done = checkpoints.restore(game.players, tensors)
    game.task.progress.reach(done, run.settings)
    if step == "best":
        print(f"{run.path} was best on validation at step {done}.", file=sys.stderr)
    # Validation chose the order when the run finished. At other steps A goes first, as it did in validation.
    chosen = run.finished and (outcomes := run.read("outcomes.json"))["step"] == done
    order = evaluation.named(game, outcomes["order"]) if chosen else game.lineups()[0]
    return Loaded(game, done, order, " and ".join(f"the {part} {run.config['arm'][part]}" for part in lacking))


def check_problems(run: Run, task: Task) -> None:
    now = facts.of_task(task, run.settings)
    if any(run.config.get(name, now[name]) != now[name] for name in ("problems", "rows")):
        raise UserError(f"{run.path} was trained on other problems than {run.settings.data} has now: restore them.")
