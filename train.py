"""Train two rivals: `python train.py`. The method is in agon.py; this is the loop around it, and its flags."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

import agon
from agonlib import plugins
from agonlib.analysis import report, results
from agonlib.engine import cards, cpu, distributed
from agonlib.errors import UserError, command, parse_flags
from agonlib.measure import dry_run, finish, progress
from agonlib.measure.screen import Screen
from agonlib.problems import tasks
from agonlib.settings import Settings, choose_preset, preset
from agonlib.store import checkpoints, logs, mirrors, rules, runs, starts
from agonlib.store.runs import Run
from agonlib.task import Task


def train(
    settings: Settings,
    out: Path | str,
    resume: bool = False,
    arm: agon.Arm | None = None,
    task: Task | None = None,
    on_step: Callable[[list[logs.Record]], None] | None = None,
) -> agon.Game:
    """Train and score one run in the folder `out`, and return the trained game.

    An `arm` or a `task` of your own replaces the one that `settings` names. `on_step` gets the metrics so far.
    """
    run, first = Run(out), distributed.RANK == 0  # under torchrun, the first process alone writes
    distributed.on_first(lambda: run.check(settings, resume))
    files = plugins.digests(settings)  # of the user's files, as they are about to be run
    arm = arm or find_arm(settings.arm)
    _check(settings, arm, run)
    settings, task = starts.as_begun(run, settings, task or tasks.task_of(settings))
    task = tasks.prepare(task, settings, training=True).withholding(settings.withhold)
    progress.check(task, settings)
    if arm.coach:
        arm.coach.check(task, settings)
    game = agon.Game(arm, task, settings)
    steps = settings.steps if arm.trained else 0
    if arm.trained and (settings.init or (arm.coach and run.has(checkpoints.CHECKPOINT))):
        starts.inherit(run, game.players, game.references)

    with ExitStack() as stack:
        facts = finish.facts(game) | {"files": files}
        distributed.on_first(lambda: stack.enter_context(run.opened(settings, resume, facts)))
        start = checkpoints.load_checkpoint(run, game.players)
        if not (run.has(checkpoints.CHECKPOINT) or settings.init) and (cost := _warm_up(game)):
            distributed.on_first(lambda: run.write("warm_up.json", cost))
        history = [line for line in run.lines("metrics.jsonl") if line["step"] < start]
        screen = Screen(game, start, steps)
        if first:
            run.rewind(start)
            checkpoints.save(run, game.players, start, steps)  # also mends what a kill left half exported
            mirror = stack.enter_context(mirrors.opened(run, settings, history))
            if start == 0 and progress.due(game, 0, steps):
                screen.show_start(progress.validate(run, game, 0))

        for step in screen.steps():
            # Play and learn.
            problems = game.coach.problems(game, step)
            duels, updates = game.round(distributed.share(problems), step)

            # Write down what happened.
            reviews = distributed.gather(game.coach.review(game, duels))
            own = [logs.record(duel[0], duel[-1]) | logs.answers(duel, arm.exchange) for duel in duels]
            parts = distributed.gather((own, updates))
            if not first:
                continue
            records = [record for part, _ in parts for record in part]
            lr, pooled = agon.learning_rate(step, settings), len(set(arm.plays.roles)) == 1
            history.append(logs.metrics(step, records, [u for _, u in parts], lr, settings.group, pooled))
            history[-1] |= logs.own(reviews)
            if progress.due(game, step + 1, steps):
                history[-1] |= progress.validate(run, game, step + 1)
            run.append("metrics.jsonl", history[-1:])
            run.append("transcripts.jsonl", logs.transcripts(step, steps, records, settings.group, arm.exchange))
            if checkpoints.due(step + 1, steps, settings.save_every):
                checkpoints.save(run, game.players, step + 1, steps)

            # Show it.
            mirror(history[-1])
            screen.show_step(history, records)
            if on_step:
                on_step(history)

        if first and not run.finished:
            finish.score(run, game, steps)
    return game


def _warm_up(game: agon.Game) -> dict[str, int]:
    """Only some arms have one. Returns its cost."""
    cost = Counter(game.channel.warm_up(game))
    cost.update(game.coach.warm_up(game))
    starts.anchor(game.references)
    return dict(cost)


def _check(settings: Settings, arm: agon.Arm, run: Run | None = None) -> None:
    """What can be refused before a model is loaded."""
    mirrors.check(settings)
    if settings.init and not (run and run.has(checkpoints.CHECKPOINT)):
        starts.check(settings, arm)


def find_arm(name: str) -> agon.Arm:
    if plugins.file_of(name):
        return rules.checked(plugins.load(name, "arm", agon.Arm), name)
    if name not in agon.ARMS:
        raise UserError(f"There is no arm {name!r}: choose from {', '.join(agon.ARMS)}.")
    return agon.ARMS[name]


def _find_arms(names: Sequence[str]) -> dict[str, agon.Arm]:
    """By their full names. An arm from a file needs a label of its own for its folders and rows."""
    arms = {name: find_arm(name) for name in dict.fromkeys(map(plugins.full_path, names))}
    taken = [*agon.ARMS, *(plugins.label(name) for name in arms if plugins.file_of(name))]
    if clash := next((name for name in arms if plugins.file_of(name) and taken.count(plugins.label(name)) > 1), None):
        raise UserError(f"{clash} would share the name {plugins.label(clash)!r} with another arm: rename it.")
    return arms


@dataclass(frozen=True)
class Flags:
    """Train two rivals, then score them. Several arms or seeds make a study, which goes on where it was cut."""

    settings: tyro.conf.OmitArgPrefixes[Settings]
    arm: tuple[str, ...] = ("agon",)
    """Rows of the table in agon.py, such as agon, coop or grpo, or your own as FILE.py:NAME."""
    seed: tuple[int, ...] = (0,)
    """One run for each, for each arm."""
    out: Path | None = None
    """The run folder, or a study's folder of runs. Left out: a new one under ./runs."""
    resume: bool = False
    """Go on with the run in --out, or with the latest. Flags left out keep their saved values."""
    dry_run: bool = False
    """Print the settings, both prompts, the reward table and the memory needed, and train nothing."""


def read_flags(argv: Sequence[str] | None) -> tuple[Flags, str]:
    """The flags, and why this preset. They are read twice, since the preset or a saved run gives the defaults."""
    typed, given = parse_flags(Flags(Settings()), argv)
    out = typed.out or (runs.latest() if typed.resume else None)
    if typed.resume and out and Run(out).has("config.json"):
        saved = Run(out).settings
        defaults, why = Flags(saved, (saved.arm,), (saved.seed,), out), "as saved in the run"
    elif typed.resume and out and runs.is_study(out) and "arm" not in given and "seed" not in given:
        raise UserError(f"{out} is a study: go on with it by repeating the command that started it.")
    elif typed.settings.init:
        earlier = starts.defaults(typed.settings, given)
        why = "as asked" if "preset" in given else f"as in {typed.settings.init}"
        defaults = Flags(earlier, (earlier.arm,), (earlier.seed,), out)
    else:
        model, data = (getattr(typed.settings, name) if name in given else None for name in ("model", "data"))
        name, why = choose_preset(model, data, cuda=distributed.device().type == "cuda")
        if "preset" in given:
            name, why = typed.settings.preset, "as asked"
        defaults = Flags(preset(name, **({"data": typed.settings.data} if "data" in given else {})), out=out)
    return parse_flags(defaults, argv)[0], why


def main(argv: Sequence[str] | None = None) -> None:
    with command():
        distributed.join()
        cpu.keep_freed_memory()
        flags, why = read_flags(argv)
        arms = _find_arms(flags.arm)
        common = tasks.with_full_paths(flags.settings)
        # Seeds come first, so that a study that is cut short still has every arm.
        plan = [replace(common, arm=name, seed=seed) for seed in dict.fromkeys(flags.seed) for name in arms]
        say = print if distributed.RANK == 0 else lambda *_: None
        say(f"Preset {common.preset}, {why}.")
        cards.report_unused()
        if (flags.dry_run or len(plan) > 1) and (coaches := [arm.coach for arm in arms.values() if arm.coach]):
            task = tasks.task_of(common)
            for coach in coaches:
                coach.check(task, common)
        if flags.dry_run:
            run = Run(flags.out) if flags.out else None
            _check(plan[0], arms[plan[0].arm], run)
            tables = {plugins.label(name): agon.show_table(arm) for name, arm in arms.items()}
            settings, task = starts.as_begun(run, plan[0], tasks.task_of(common))
            return say(dry_run.describe(settings, task, tables, arms.values()))

        label = "study" if len(plan) > 1 else f"{plugins.label(plan[0].arm)}-{plan[0].seed}"
        out = flags.out or distributed.on_first(lambda: runs.fresh(f"{common.preset}-{label}"))
        folders = distributed.on_first(lambda: runs.lay_out(out, plan, flags.resume))
        for settings, folder in zip(plan, folders, strict=True):  # no refusal comes hours into a study
            _check(settings, arms[settings.arm], Run(folder))
        for settings, folder in zip(plan, folders, strict=True):
            if distributed.on_first(lambda: Run(folder).finished):  # noqa: B023
                say(f"{folder} is finished.")
            else:
                train(settings, folder, resume=flags.resume or folder != out)
        if distributed.RANK == 0:
            report.conclude(results.Study([run for run in runs.find(out) if run.finished]), out)


if __name__ == "__main__":
    main()
