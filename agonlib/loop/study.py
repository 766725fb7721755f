"""A study is a run for each arm, seed, rate and bonus. One run is the smallest study."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

import agon
from agonlib import plugins
from agonlib.errors import UserError, command
from agonlib.loop import starts
from agonlib.loop.screen import Place
from agonlib.problems import screening, tasks, user_arms
from agonlib.settings import Settings
from agonlib.store import facts, resuming, runs
from agonlib.store.runs import Run
from agonlib.task import Task
from agonlib.team import team

REDRAW_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    runs: list[Settings]
    arms: dict[str, agon.Arm]

    @classmethod
    def of(
        cls,
        settings: Settings,
        names: Sequence[str],
        seeds: Sequence[int],
        rates: Sequence[float],
        bonuses: Sequence[float],
    ) -> Self:
        """Seeds come first, so that a study that is cut still has every arm. An arm with no bonus runs once."""
        arms, common = user_arms.find_all(names), tasks.with_full_paths(settings)
        paying = [name for name, arm in arms.items() if bonuses and arm.rewards and arm.bonus]
        if bonuses and not paying:
            raise UserError(f"No bonus is paid in {', '.join(map(plugins.label, arms))}: leave out --bonus.")
        planned = [
            replace(common, arm=name, seed=seed, lr=lr, bonus=bonus)
            for seed, name, lr in product(seeds, arms, rates)
            for bonus in (bonuses if name in paying else [None])
        ]
        if not planned:
            raise UserError("--arm, --seed and --lr each need a value.")
        return cls(list(dict.fromkeys(planned)), arms)

    @property
    def swept(self) -> list[str]:
        return [name for name in ("lr", "bonus") if len({getattr(run, name) for run in self.runs} - {None}) > 1]

    def name(self, settings: Settings) -> str:
        """Of a run's folder."""
        values = [f"{name}{value:.12g}" for name in self.swept if (value := getattr(settings, name)) is not None]
        return "-".join([plugins.label(settings.arm), *values, str(settings.seed)])

    def check(self, task: Task) -> None:
        """An arm may have needs of its own."""
        for arm in self.arms.values():
            agon.without_players(arm, task, self.runs[0]).check(task, self.runs[0])


def check_against(plan: Plan, against: str) -> None:
    """As far as can be told before the rows exist."""
    labels = ["zero-shot", "moa", *(plugins.label(name).removesuffix("-two-pass") for name in plan.arms)]
    for word in re.findall(r"[^\s(),]+", against):
        name, _, value = word.partition("=")
        try:
            known = (
                float(value) in [vars(run).get(name) for run in plan.runs] if value else name.startswith(tuple(labels))
            )
        except ValueError:
            known = False
        if not known:
            raise UserError(
                f"--against {against!r} names no row of this study: give an arm, or a value such as bonus=0."
            )


def say(text: str) -> None:
    if team().first:
        print(text)


def folders_of(plan: Plan, out: Path) -> list[Path]:
    """A folder for each planned run. One that was begun keeps its own, whatever is swept now."""
    if len(plan.runs) == 1 and not runs.is_study(out):
        return [out]
    if Run(out).has("config.json") or out.is_file():
        raise UserError(f"{out} holds one run or is a file, so it cannot hold a study: choose another --out.")

    def key(settings: Settings) -> tuple[object, ...]:
        return plugins.label(settings.arm), settings.seed, settings.lr, settings.bonus

    begun = {key(run.settings): run.path for run in runs.find(out)} if runs.is_study(out) else {}
    return [begun.get(key(settings), out / plan.name(settings)) for settings in plan.runs]


def lay_out(plan: Plan, out: Path, resume: bool) -> list[Path]:
    """All runs are checked now, so that no refusal comes hours into a study."""
    folders = folders_of(plan, out)
    for settings, folder in zip(plan.runs, folders, strict=True):
        resuming.check_folder(Run(folder), settings, resume or folder != out)
        starts.check(Run(folder), settings, plan.arms[settings.arm])
    begun = [pair for pair in zip(plan.runs, map(Run, folders), strict=True) if pair[1].has("config.json")]
    if folders != [out] or Run(out).finished:  # one unfinished run is checked as it starts
        plan.check(task := tasks.task_of(plan.runs[0]))
        task = screening.screened(begun[0][1].prompted(task), plan.runs[0], training=False) if begun else task
        known = facts.of_task(task, plan.runs[0])
        for settings, run in begun:
            resuming.check_task(run, settings, known | {"prompts": run.config["prompts"]})
    if plan.swept:
        earlier = Run(out).read(runs.ORDER) if Run(out).has(runs.ORDER) else []
        Run(out).write(runs.ORDER, list(dict.fromkeys([*(folder.name for folder in folders), *earlier])))
    return folders


def carry_out(plan: Plan, out: Path | None, resume: bool, against: str | None, train: Callable[..., object]) -> None:
    """Train the runs that are not finished, with `train` of train.py, and report on all."""
    check_against(plan, against or "")
    label = "study" if len(plan.runs) > 1 else plan.name(plan.runs[0])
    home = out or team().on_first(lambda: runs.fresh(f"{plan.runs[0].preset}-{label}"))
    folders = team().on_first(lambda: lay_out(plan, home, resume))
    left = team().on_first(lambda: [folder for folder in folders if not Run(folder).finished])
    again = f"--resume --out {home}" if folders == [home] else f"repeating the command with --out {home}"
    with command(f"What was saved is intact: {again} goes on from there."):
        for settings, folder in zip(plan.runs, folders, strict=True):
            if folder not in left:
                say(f"{folder} is finished.")
                continue
            place = Place(before=left.index(folder), after=len(left) - 1 - left.index(folder))
            train(settings, folder, resume or folder != home, on_step=redrawing(Run(folder)), place=place)
    if team().first:
        from agonlib.analysis import report, results  # they need matplotlib

        report.conclude(results.Study([run for run in runs.find(home) if run.finished], against=against), home)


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
