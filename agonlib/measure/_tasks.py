"""The task that a saved run is played on again."""

from dataclasses import replace

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.problems import tasks
from agonlib.settings import Settings
from agonlib.store.runs import Run
from agonlib.task import Splits, Task


def trained_on(run: Run, settings: Settings) -> Task:
    run.check_file("data", settings)  # before the file is run
    return run.prompted(tasks.task_of(settings))


def for_new_problems(run: Run, graded: bool = False) -> Task:
    """Its prompts, for which no data file is needed. Only a task with an `ask` can be `graded` with no gold."""
    settings, kind = run.settings, run.config["task"]
    if plugins.file_of(settings.data):
        task = trained_on(run, settings)
    elif kind == "own":
        raise UserError("This run's task was made in Python, so ask there: eval.load_game(folder, task).")
    else:
        # No program is run: the grader is replaced.
        task = tasks.make_task(kind, Splits([], [], []), unsafe_code=True, pictures=run.config["pictures"])
        task = tasks._instructed(task, settings)
    return task if graded and task.ask else replace(task, grade=lambda problem, answer: False)
