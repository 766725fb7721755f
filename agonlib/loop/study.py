"""A study is a run for each arm and seed. One run is the smallest study."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import agon
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.loop import starts
from agonlib.problems import tasks, user_arms
from agonlib.settings import Settings
from agonlib.store import resuming, runs
from agonlib.store.runs import Run
from agonlib.task import Task
from agonlib.team import team

REDRAW_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    runs: list[Settings]
    arms: dict[str, agon.Arm]

    @classmethod
    def of(cls, settings: Settings, names: Sequence[str], seeds: Sequence[int]) -> Self:
        """Seeds come first, so that a study that is cut short still has every arm."""
        arms, common = user_arms.find_all(names), tasks.with_full_paths(settings)
        return cls([replace(common, arm=name, seed=seed) for seed in dict.fromkeys(seeds) for name in arms], arms)

    def check(self, task: Task) -> None:
        """An arm may have needs of its own."""
        for arm in self.arms.values():
            agon.without_players(arm, task, self.runs[0]).check(task, self.runs[0])


def say(text: str) -> None:
    if team().first:
        print(text)


def lay_out(out: Path, plan: Sequence[Settings], resume: bool) -> list[Path]:
    """A folder for each planned run. All are checked now, so that no refusal comes hours into a study."""
    if len(plan) == 1 and not runs.is_study(out):
        resuming.check_folder(Run(out), plan[0], resume)
        return [out]
    if Run(out).has("config.json") or out.is_file():
        raise UserError(f"{out} holds one run or is a file, so it cannot hold a study: choose another --out.")
    folders = [out / f"{plugins.label(settings.arm)}-{settings.seed}" for settings in plan]
    for settings, folder in zip(plan, folders, strict=True):
        resuming.check_folder(Run(folder), settings, resume=True)
    return folders


def carry_out(plan: Plan, out: Path | None, resume: bool, train: Callable[..., object]) -> None:
    """Train the runs that are not finished, with `train` of train.py, and report on all."""
    first, several = plan.runs[0], len(plan.runs) > 1
    label = "study" if several else f"{plugins.label(first.arm)}-{first.seed}"
    home = out or team().on_first(lambda: runs.fresh(f"{first.preset}-{label}"))
    folders = team().on_first(lambda: lay_out(home, plan.runs, resume))
    for settings, folder in zip(plan.runs, folders, strict=True):  # no refusal comes hours into a study
        starts.check(Run(folder), settings, plan.arms[settings.arm])
    if several:
        plan.check(tasks.task_of(first))
    finished = team().on_first(lambda: [folder for folder in folders if Run(folder).finished])
    left = len(folders) - len(finished)
    for settings, folder in zip(plan.runs, folders, strict=True):
        if folder in finished:
            say(f"{folder} is finished.")
        else:
            left -= 1
            train(settings, folder, resume or folder != home, on_step=redrawing(Run(folder)), runs_to_follow=left)
    if team().first:
        from agonlib.analysis import report, results  # they need matplotlib

        report.conclude(results.Study([run for run in runs.find(home) if run.finished]), home)


def redrawing(run: Run) -> Callable[[object], None]:
    """An `on_step` that draws curves.png every few minutes."""
    last = time.monotonic()

    def redraw(_: object) -> None:
        nonlocal last
        if time.monotonic() - last >= REDRAW_SECONDS:
            from agonlib.analysis import report  # it needs matplotlib

            report.redraw_curves(run)
            last = time.monotonic()

    return redraw
