"""Train two rivals: `python train.py`. The method is in agon.py. This file has the loop around it, and the flags.

torch and transformers take seconds to import, so the functions that need them import them, and --help answers at once.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

from agonlib import plugins
from agonlib.errors import UserError, command, parse_flags
from agonlib.problems import tasks
from agonlib.settings import Settings, choose_preset, preset
from agonlib.store import runs
from agonlib.store.runs import Run
from agonlib.task import Task
from agonlib.team import team

if TYPE_CHECKING:
    import agon

# ---------------------------------------------------------------------------------------------------------------------
# One run


def train(
    settings: Settings,
    out: Path | str,
    resume: bool = False,
    arm: agon.Arm | None = None,
    task: Task | None = None,
    on_step: Callable[[list[dict[str, Any]]], None] | None = None,
    runs_to_follow: int = 0,
) -> agon.Game:
    """Train and score one run in the folder `out`, and return the trained game.

    An `arm` or a `task` of your own replaces the one that `settings` names. `on_step` gets the metrics so far.
    In a study, the forecast of the time also counts the `runs_to_follow`.
    """
    from agonlib.store.recorder import Recorder

    run = Run(out)
    team().on_first(lambda: run.check(settings, resume))  # a team is one process, except under torchrun
    files = plugins.digests(settings)  # of the user's own Python files, as they are about to be run
    game = set_up(run, settings, arm or find_arm(settings.arm), task)
    with Recorder(run, game, resume, files, runs_to_follow) as recorder:
        for step in recorder.steps():
            problems = team().share(game.batch(step))
            played = game.round(problems, step)  # sample, pay and learn
            recorder.record(step, played)  # log, validate, save and show
            if on_step and team().first:
                on_step(recorder.history)
        recorder.finish()  # score on the test problems
    return game


def set_up(run: Run, settings: Settings, arm: agon.Arm, task: Task | None) -> agon.Game:
    """Load the problems, refuse what cannot work, and only then load the model."""
    import agon
    from agonlib.problems import screening

    check(run, settings, arm)
    task = task or tasks.task_of(settings)
    if settings.init or run.has("config.json"):  # players that were trained before keep their prompts
        from agonlib.store import starts

        settings, task = starts.as_begun(run, settings, task)
    task = screening.prepare(task, settings, training=True)  # without problems that are too long or cannot be graded
    plugins.ask(arm.game, "check", task, settings)  # an arm may have needs of its own
    return agon.Game(arm, tasks.withholding(task, settings), settings)


def find_arm(name: str) -> agon.Arm:
    import agon

    if plugins.file_of(name):
        from agonlib.problems import user_files

        return user_files.load_arm(name)
    if name not in agon.ARMS:
        raise UserError(f"There is no arm {name!r}: choose from {', '.join(agon.ARMS)}.")
    return agon.ARMS[name]


def check(run: Run | None, settings: Settings, arm: agon.Arm) -> None:
    """Refuse a --log or an --init that cannot work, before a model is loaded."""
    if settings.log:
        from agonlib.store import mirrors

        mirrors.check(settings)
    if settings.init and not (run and run.has(runs.CHECKPOINT)):
        from agonlib.store import starts

        starts.check(settings, arm)


# ---------------------------------------------------------------------------------------------------------------------
# The flags


@dataclass(frozen=True)
class Flags:
    """Train two rivals, then score them. Several arms or seeds make a study, which goes on where it was cut."""

    settings: tyro.conf.OmitArgPrefixes[Settings]
    arm: tuple[str, ...] = ("agon",)
    """The paper's: agon, zero-shot, moa, grpo, grpo-two-pass, self-refine, compete, coop, margin, fixed-roles,
    agon-short. Beyond it: cache, confidence, council, critic, cross-label, dialogue, disagree, diverse, frozen-rival,
    imitate, latent, monologue, process, self-label, solo-agon, tags-only, zero-sum. Your own: FILE.py:NAME."""
    seed: tuple[int, ...] = (0,)
    """One run for each, for each arm."""
    out: Path | None = None
    """The run folder, or a study's folder of runs. Left out: a new one under ./runs."""
    resume: bool = False
    """Go on with the run in --out, or with the latest. Flags left out keep their saved values."""
    dry_run: bool = False
    """Print the settings, both prompts, the reward table and the memory needed, and train nothing."""


def read_flags(argv: Sequence[str] | None) -> tuple[Flags, str]:
    """The flags, and why this preset. They are read twice, since a saved run or the preset gives the defaults."""
    typed, given = parse_flags(Flags(Settings()), argv)
    out = runs.latest() if typed.resume and not typed.out else typed.out
    if typed.resume and out and runs.is_study(out) and not given & {"arm", "seed"}:
        raise UserError(f"{out} is a study: go on with it by repeating the command that started it.")
    if typed.resume and out and not runs.is_study(out):
        from agonlib.store import resuming

        defaults, why = resuming.defaults(Run(out), given), "as saved in the run"
    elif typed.settings.init:
        from agonlib.store import starts

        defaults = starts.defaults(typed.settings, given)
        why = "as asked" if "preset" in given else f"as in {typed.settings.init}"
    else:
        defaults, why = preset_for(typed.settings, given)
    flags, _ = parse_flags(Flags(defaults, (defaults.arm,), (defaults.seed,), out), argv)
    return flags, why


def preset_for(typed: Settings, given: set[str]) -> tuple[Settings, str]:
    from agonlib import loading

    model = typed.model if "model" in given else None
    data = typed.data if "data" in given else None
    name, why = choose_preset(model, data, cuda=loading.device().type == "cuda")
    if "preset" in given:
        name, why = typed.preset, "as asked"
    return preset(name, data=data) if data else preset(name), why


# ---------------------------------------------------------------------------------------------------------------------
# A study: a run for each arm and seed

REDRAW_SECONDS = 120


def find_arms(names: Sequence[str]) -> dict[str, agon.Arm]:
    """By their full names. An arm from a file needs a label of its own for its folders and rows."""
    import agon

    arms = {name: find_arm(name) for name in dict.fromkeys(map(plugins.full_path, names))}
    taken = set(agon.ARMS)
    for name in filter(plugins.file_of, arms):
        if plugins.label(name) in taken:
            raise UserError(f"{name} would share the name {plugins.label(name)!r} with another arm: rename it.")
        taken.add(plugins.label(name))
    return arms


def study(plan: list[Settings], arms: dict[str, agon.Arm], out: Path | None, resume: bool) -> None:
    label = "study" if len(plan) > 1 else f"{plugins.label(plan[0].arm)}-{plan[0].seed}"
    home = out or team().on_first(lambda: runs.fresh(f"{plan[0].preset}-{label}"))
    folders = team().on_first(lambda: runs.lay_out(home, plan, resume))
    for settings, folder in zip(plan, folders, strict=True):  # no refusal comes hours into a study
        check(Run(folder), settings, arms[settings.arm])
    finished = team().on_first(lambda: [folder for folder in folders if Run(folder).finished])
    left = len(folders) - len(finished)
    for settings, folder in zip(plan, folders, strict=True):
        if folder in finished:
            say(f"{folder} is finished.")
        else:
            left -= 1
            train(settings, folder, resume or folder != home, on_step=redrawing(Run(folder)), runs_to_follow=left)
    if team().first:
        from agonlib.analysis import report, results

        report.conclude(results.Study([run for run in runs.find(home) if run.finished]), home)


def redrawing(run: Run) -> Callable[[object], None]:
    """An `on_step` that draws curves.png every few minutes."""
    last = time.monotonic()

    def redraw(_: object) -> None:
        nonlocal last
        if time.monotonic() - last >= REDRAW_SECONDS:
            from agonlib.analysis import report

            report.redraw_curves(run)
            last = time.monotonic()

    return redraw


def say(text: str) -> None:
    if team().first:
        print(text)


def main(argv: Sequence[str] | None = None) -> None:
    with command("What was saved is intact: --resume goes on from there."):
        flags, why = read_flags(argv)
        arms, common = find_arms(flags.arm), tasks.with_full_paths(flags.settings)
        # Seeds come first, so that a study that is cut short still has every arm.
        plan = [replace(common, arm=name, seed=seed) for seed in dict.fromkeys(flags.seed) for name in arms]
        say(f"Preset {common.preset}, {why}.")
        if common.decoder != "stock":
            from agonlib.engine import cpu

            cpu.report_unused_gpu()
            cpu.keep_freed_memory()
        if (flags.dry_run or len(plan) > 1) and any(hasattr(arm.game, "check") for arm in arms.values()):
            task = tasks.task_of(common)
            for arm in arms.values():
                plugins.ask(arm.game, "check", task, common)
        if flags.dry_run:
            from agonlib.measure import dry_run
            from agonlib.store import starts

            run = Run(flags.out) if flags.out else None
            check(run, plan[0], arms[plan[0].arm])
            say(dry_run.describe(*starts.as_begun(run, plan[0], tasks.task_of(common)), arms))
        else:
            study(plan, arms, flags.out, flags.resume)


if __name__ == "__main__":
    main()
