"""Train two rivals: `python train.py`. The method is in agon.py. This file has the loop around it, and the flags.

torch and transformers take seconds to import, so the functions that need them import them, and --help answers at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

from agonlib.errors import command, parse_flags
from agonlib.settings import Settings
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
    import agon
    from agonlib.loop import starts
    from agonlib.loop.recorder import Recorder

    run = Run(out)
    start = starts.prepare(run, settings, resume, arm, task)  # load the problems, and refuse what cannot work
    game = agon.Game(start.arm, start.task, start.settings)  # load the model, and give each player an adapter
    with Recorder(run, game, start, runs_to_follow) as recorder:
        for step in recorder.steps():
            problems = team().share(game.batch(step))  # a team is one process, except under torchrun
            played = game.round(problems, step)  # sample, pay and learn
            recorder.record(step, played)  # log, validate, save and show
            if on_step and team().first:
                on_step(recorder.history)
        recorder.finish()  # score on the test problems
    return game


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
    from agonlib.loop import defaults

    out = runs.latest() if typed.resume and not typed.out else typed.out
    settings, why = defaults.of(typed.settings, given, out if typed.resume else None)
    flags, _ = parse_flags(Flags(settings, (settings.arm,), (settings.seed,), out), argv)
    return flags, why


def main(argv: Sequence[str] | None = None) -> None:
    with command("What was saved is intact: --resume goes on from there."):
        flags, why = read_flags(argv)
        from agonlib.loop import dry_run, study

        plan = study.Plan.of(flags.settings, flags.arm, flags.seed)
        study.say(f"Preset {flags.settings.preset}, {why}.")
        if flags.dry_run:
            dry_run.show(plan, flags.out)
        else:
            study.carry_out(plan, flags.out, flags.resume, train)


if __name__ == "__main__":
    main()
