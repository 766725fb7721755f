"""Bring a saved run's game back: its task, its arm and its players."""

from dataclasses import replace

import agon
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.player import Player
from agonlib.problems import screening, tasks, user_files
from agonlib.store import checkpoints, finish, recorder, resuming, rules
from agonlib.store.runs import CHECKPOINT, Run
from agonlib.task import Splits, Task


def _task(run: Run, unsafe_code: bool) -> Task:
    resuming.check_file(run, "data", run.settings)  # before the file is run
    return run.prompted(tasks.task_of(replace(run.settings, unsafe_code=unsafe_code)))


def prepared_task(run: Run, unsafe_code: bool | None = None) -> Task:
    """The task that it was trained on. `unsafe_code` None: as the run had it."""
    task = _task(run, run.settings.unsafe_code if unsafe_code is None else unsafe_code)
    return screening.prepare(task, run.settings)


def task_for_new_problems(run: Run, graded: bool = False) -> Task:
    """Its prompts, for which no data file is needed. Only a task with an `ask` can be `graded` with no gold."""
    settings, kind = run.settings, run.config["task"]
    if plugins.file_of(settings.data):
        task = _task(run, settings.unsafe_code)
    elif kind == "own":
        raise UserError("This run's task was made in Python, so ask there: eval.load_game(folder, task).")
    else:
        # No program is run: the grader is replaced.
        task = tasks.make_task(kind, Splits([], [], []), unsafe_code=True, pictures=run.config["pictures"])
        task = tasks.instructed(task, settings)
    return task if graded and task.ask else replace(task, grade=lambda problem, answer: False)


def load(run: Run, task: Task, arm: agon.Arm | None = None) -> tuple[agon.Game, int, str]:
    """The game, the steps that it has had, and the names of any code of its arm that is missing."""
    if not run.has(CHECKPOINT):
        raise UserError(f"{run.path} holds no weights, so it cannot play: train a run with train.py and use that.")
    resuming.verify(run)
    saved, lacking = run.config["arm"], list[str]()
    if arm is None and plugins.file_of(run.settings.arm):
        resuming.check_file(run, "arm", run.settings)
        arm = user_files.load_arm(run.settings.arm)
    if arm is None:
        arm, lacking = rules.restore(saved, agon.ARMS.get(run.settings.arm, agon.ARMS["agon"]))
        if lacking:  # an arm that was made in Python may have borrowed a part from any of ours
            arm, lacking = rules.restore(saved, *agon.ARMS.values())
    missing = " and ".join(f"the {part} {saved[part]}" for part in lacking)
    if "game" in lacking and {"brief", "answer"} & set(saved["overrides"]):  # the rest only training would need
        raise UserError(f"{run.path} was trained with {missing}: pass its arm to eval.load_game(folder, arm=...).")
    game = agon.Game(arm, tasks.withholding(run.prompted(task), run.settings), run.settings)
    return game, checkpoints.load_checkpoint(run, game.players), missing


def lineup(run: Run, game: agon.Game) -> list[Player]:
    """Who answers, as validation chose when the run finished. Before that, A goes first."""
    return finish.named(game, run.read("outcomes.json")["order"]) if run.finished else game.lineups()[0]


def check_problems(run: Run, game: agon.Game) -> None:
    if recorder.facts(game)["problems"] != run.config["problems"]:
        raise UserError(f"{run.path} was trained on other problems than {run.settings.data} has now: restore them.")
