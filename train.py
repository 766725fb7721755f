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
    from agonlib.loop.screen import Place

# ---------------------------------------------------------------------------------------------------------------------
# One run


def train(
    settings: Settings,
    out: Path | str,
    resume: bool = False,
    arm: agon.Arm | None = None,
    task: Task | None = None,
    on_step: Callable[[list[dict[str, Any]]], None] | None = None,
    place: Place | None = None,
) -> agon.Game:
    """Train and score one run in the folder `out`, and return the trained game.

    An `arm` or a `task` of your own replaces the one that `settings` names. `on_step` gets the metrics so far.
    A study gives the run's `place` in it, for the forecast of the time.
    """
    import agon
    from agonlib.loop import starts
    from agonlib.loop.recorder import Recorder

    run = Run(out)
    start = starts.prepare(run, settings, resume, arm, task)  # load the problems, and refuse what cannot work
    game = agon.Game(start.arm, start.task, start.settings)  # load the model, and give each player an adapter
    with Recorder(run, game, start, place) as recorder:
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
    """Train two rivals, then score them. Several arms, seeds, rates or bonuses make a study."""

    settings: tyro.conf.OmitArgPrefixes[Settings]
    arm: tuple[str, ...] = ("agon",)
    """The paper's: agon, zero-shot, moa, grpo, grpo-two-pass, self-refine, compete, coop, margin, fixed-roles,
    agon-short. Beyond it: cache, confidence, council, critic, cross-label, dialogue, disagree, diverse, frozen-rival,
    imitate, latent, monologue, process, self-label, solo-agon, tags-only, team, zero-sum.
    Your own: FILE.py:NAME."""
    seed: tuple[int, ...] = (0,)
    """One run for each, for each arm."""
    lr: tuple[float, ...] = (Settings.lr,)
    """Peak learning rate: 10% warm-up, then linear decay. Several make a sweep."""
    bonus: tuple[float, ...] = ()
    """What a repair earns beyond being right, in arms that pay a bonus. Left out: 1. Several make a sweep."""
    against: str | None = None
    """The row that the table compares the others with, by its name or by a part such as bonus=0."""
    out: Path | None = None
    """The run folder, or a study's folder of runs. Left out: a new one under ./runs."""
    resume: bool = False
    """Go on with the run in --out, or with the latest. Flags left out keep their saved values."""
    dry_run: bool = False
    """Print the runs with their tokens and disk, the prompts, the reward table and the memory, and train nothing."""


def read_flags(argv: Sequence[str] | None) -> tuple[Flags, str]:
    """The flags, and why this preset. They are read twice, since a saved run or the preset gives the defaults."""
    typed, given = parse_flags(Flags(Settings()), argv)
    from agonlib.loop import defaults

    out = runs.latest() if typed.resume and not typed.out else typed.out
    settings, why = defaults.of(typed.settings, given, out if typed.resume else None)
    bonus = () if settings.bonus is None else (settings.bonus,)
    flags, _ = parse_flags(Flags(settings, (settings.arm,), (settings.seed,), (settings.lr,), bonus, out=out), argv)
    return flags, why


def main(argv: Sequence[str] | None = None) -> None:
    with command():
        flags, why = read_flags(argv)
        from agonlib.loop import study

        plan = study.Plan.of(flags.settings, flags.arm, flags.seed, flags.lr, flags.bonus)
        study.say(f"Preset {flags.settings.preset}, {why}.")
        if flags.dry_run:
            from agonlib.loop import dry_run

            dry_run.show(plan, flags.out)
        else:
            study.carry_out(plan, flags.out, flags.resume, flags.against, train)


if __name__ == "__main__":
    main()
