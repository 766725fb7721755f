"""Score runs and studies: `python eval.py [FOLDER...]`.

A finished run has its outcomes saved, so its table needs no model, and torch is imported only where one is loaded.
"""

import json
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import tyro

from agonlib import plugins
from agonlib.analysis import arenas, report, results
from agonlib.errors import UserError, command, parse_flags
from agonlib.measure import _tasks
from agonlib.problems import sources, tasks
from agonlib.responses import parse
from agonlib.rollouts import Sampling
from agonlib.settings import SHIPPED, Settings, choose_preset, flag, preset
from agonlib.store import logs, rules, runs
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits, Task

if TYPE_CHECKING:
    import agon


@dataclass(frozen=True)
class Flags:
    """Print pass@1 with 95% intervals, and write curves.png and report.html."""

    folders: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Runs or studies. Left out: the latest under ./runs."""
    data: str | None = None
    """Score on other problems: a data set's test split, or a whole file."""
    eval_problems: int | None = None
    """With --data: at most this many problems. Left out: as many as the run was scored on."""
    ask: str | None = None
    """Show one duel on this problem."""
    responses: Path | None = None
    """Grade saved responses (problem columns plus `response`), with no model."""
    escalation: int = 0
    """Measure cross-play and the reading probe on this many test problems, for runs that skipped them."""
    unsafe_code: bool = False
    """Run programs even where there is no sandbox."""
    json: bool = False
    """Print JSON and nothing else."""
    predict: Path | None = None
    """Answer every problem of this file, which needs no gold answers."""
    export: Path | None = None
    """Write merged models, their prompts and a model card into this new folder."""
    model: str | None = None
    """With --data and no run: score this untrained model, a hub id or a folder."""
    max_tokens: int | None = None
    """With --model: the cap on a response."""
    bits: Literal[4, 16] = 4
    """With --model: 4 stores its MLPs in NF4, as training does. 16 rounds nothing."""
    instruction: str | None = None
    """With --data: replaces the task's sentence in the prompt."""
    grader: Literal["auto", "math", "text", "choice"] = "auto"
    """With --data or --responses: how answers are judged."""
    animate: Path | None = None
    """Write a GIF of a maze run's duels, frontier and held-out curve to this new file."""
    argue: bool = False
    """Turn the test duels into argument graphs, score the answers that stand, and draw some in the report."""


_JOBS = {"ask", "responses", "data", "escalation", "predict", "export", "animate", "argue"}
_GOES_WITH = {"eval_problems": "data", "model": "data", "max_tokens": "model", "bits": "model", "instruction": "data"}


def load_game(folder: Path | str, task: Task | None = None, arm: "agon.Arm | None" = None) -> tuple["agon.Game", int]:
    """A run's players at its last checkpoint, and the steps that they have had.

    A task or an arm that came from a file is loaded from it. Pass again a task that was made in Python, and such an arm
    if it has an `extra`, a `channel`, a `play`, a `pay` or a `coach`.
    """
    run = Run(folder)
    task = task or tasks.prepare(_tasks.trained_on(run, run.settings), run.settings)
    game, step, missing = _load(run, task, arm)
    if missing:
        warnings.warn(f"{run.path} was trained with {missing}, and plays without: pass arm= again.", stacklevel=2)
    if run.config["task"] == "own" != task.kind:
        warnings.warn(f"{run.path} had a task of its own, and plays {task.kind}: pass task= again.", stacklevel=2)
    return game, step


def _load(run: Run, task: Task, arm: "agon.Arm | None" = None) -> tuple["agon.Game", int, str]:
    """Also names the arm's code that is missing. Only training would need it."""
    import agon
    from agonlib.store import checkpoints

    if not run.has(checkpoints.CHECKPOINT):
        raise UserError(f"{run.path} holds no weights, so it cannot play: train a run with train.py and use that.")
    run.verify()
    saved, lacking = run.config["arm"], list[str]()
    if arm is None and plugins.file_of(run.settings.arm):
        run.check_file("arm", run.settings)
        arm = plugins.load(run.settings.arm, "arm", agon.Arm)
    if arm is None:
        own = [agon.ARMS[name] for name in (run.settings.arm, "agon") if name in agon.ARMS]
        arm, lacking = rules.restore(saved, *own)
        if lacking:  # an arm that was made in Python may have borrowed a part from any of ours
            arm, lacking = rules.restore(saved, *agon.ARMS.values())
    missing = " and ".join(f"the {part} {saved[part]}" for part in lacking)
    if "channel" in lacking:
        raise UserError(f"{run.path} was trained with {missing}: pass its arm to eval.load_game(folder, arm=...).")
    game = agon.Game(arm, run.prompted(task).withholding(run.settings.withhold), run.settings)
    return game, checkpoints.load_checkpoint(run, game.players), missing


def saved_order(run: Run, game: "agon.Game") -> list["agon.Player"]:
    """The players as validation ordered them when the run finished; before that, A first."""
    from agonlib.measure import finish

    return finish._named(game, run.read("outcomes.json")["order"]) if run.finished else list(game.roles(0))


def grade_responses(path: Path, flags: Flags) -> None:
    pairs = sources.read_responses(str(path))
    plain, programs = ([problem for problem, _ in pairs if bool(problem.tests) == kind] for kind in (False, True))
    written = tasks.task_for(Splits([], [], plain), grader=flags.grader)
    code = tasks.task_for(Splits([], [], programs), flags.unsafe_code)
    if plain:
        print(f"note: Graded as {written.splits.why}.", file=sys.stderr)
    with ThreadPoolExecutor(2) as pool:
        answers = [(problem, parse(text, finished=True).answer) for problem, text in pairs]
        verdicts = list(pool.map(lambda p: (code if p[0].tests else written).verdict(*p), answers))
    failures = [number for number, verdict in enumerate(verdicts, 1) if verdict is None]
    if flags.json:
        return print(json.dumps({"verdicts": [bool(verdict) for verdict in verdicts], "grader_failures": failures}))
    for number, verdict in enumerate(verdicts, 1):
        print(f"{number:6}  {logs.VERDICTS[None if verdict is None else bool(verdict)]}")
    print(f"{verdicts.count(True)} of {len(verdicts)} are right. The grader failed on {len(failures)}.")


def ask(run: Run, text: str, flags: Flags) -> None:
    if not text.strip():
        raise UserError("--ask needs a problem.")
    task = _tasks.for_new_problems(run, graded=True)
    problem, graded = task.ask(text) if task.ask else Problem(text), task.ask is not None
    game, _, _ = _load(run, task)
    order, sampling = saved_order(run, game), Sampling((run.settings.seed, "ask"))
    if game.arm.coach and (game.coach.order(game) or not game.arm.cascade):  # it answers in a way of its own
        from agonlib.measure import evaluation

        turns = logs.turns([stage[0] for stage in evaluation.play(game, order[:1], [problem], sampling)], graded)
        return print(json.dumps(turns) if flags.json else logs.show_turns(turns))
    challenger = order[1] if len(order) > 1 else next((p for p in game.players if p is not order[0]), order[0])
    duel = logs.record(*game.cascade(order[0], challenger, [problem], sampling)[0])
    print(json.dumps(logs.unpaid(duel, graded)) if flags.json else logs.show_duel(duel, graded))


def _predict(run: Run, path: Path, flags: Flags) -> None:
    problems = tasks.read_questions(str(path), run.settings)
    from agonlib.measure import predict

    game, _, _ = _load(run, _tasks.for_new_problems(run))
    predict.show(game, saved_order(run, game)[: 1 + game.arm.cascade], problems, flags.json)


def _export(run: Run, folder: Path, flags: Flags) -> None:
    from agonlib.measure import export

    export.check(run, folder)
    game, step, _ = _load(run, _tasks.for_new_problems(run))
    export.write(run, game, saved_order(run, game)[: 1 + game.arm.cascade], step, folder)
    print(json.dumps({"export": str(folder)}) if flags.json else f"Exported: see {folder / 'README.md'}.")


def _animate(run: Run, path: Path, flags: Flags) -> None:
    if path.suffix.lower() != ".gif" or path.exists():
        raise UserError(f"--animate writes a new .gif file, and {path} is not one: choose another name.")
    study = results.Study([run], [outcomes(run, flags)])
    if not (arena := arenas.of(study)):
        raise UserError(f"{run.path} is not a run in the maze, so it has no map to show: train one with --preset maze.")
    runs.write_atomically(path, arena.animation(study, study.focus))
    print(json.dumps({"animation": str(path)}) if flags.json else f"Animation: {path}")


def _check_problems(run: Run, game: "agon.Game") -> None:
    from agonlib.measure import finish

    if finish.facts(game)["problems"] != run.config["problems"]:
        raise UserError(f"{run.path} was trained on other problems than {run.settings.data} has now: restore them.")


def _argue(found: list[Run], flags: Flags) -> None:
    from agonlib.measure import argue

    several = [run for run in found if run.finished and run.config["arm"]["cascade"] and run.config["arm"]["trained"]]
    if not several:
        raise UserError("--argue takes a finished run with two voices or more: train one with --arm agon or council.")
    for run in several:
        settings = replace(run.settings, unsafe_code=flags.unsafe_code)
        game, _, _ = _load(run, tasks.prepare(_tasks.trained_on(run, settings), settings))
        _check_problems(run, game)
        argue.write(run, game, saved_order(run, game))


def _other_task(settings: Settings, flags: Flags, trained_on: str = "") -> tuple[Task, Settings]:
    """What --data names, and the settings to score it with."""
    typed = {name: getattr(flags, name) for name in ("data", "eval_problems", "max_tokens", "instruction")}
    typed |= {"unsafe_code": flags.unsafe_code, "grader": None if flags.grader == "auto" else flags.grader}
    settings = replace(settings, **{name: value for name, value in typed.items() if value is not None})
    task = tasks.task_of(settings) if plugins.file_of(settings.data) else tasks.transfer_task(settings, trained_on)
    return tasks.prepare(task, settings), settings


def _score_untrained(model: str, flags: Flags) -> None:
    """As a run of the arm moa would, under the preset that train.py would choose, and leaving no folder."""
    import agon
    from agonlib.engine import distributed
    from agonlib.measure import finish

    name = model if model in SHIPPED else choose_preset(model, flags.data, distributed.device().type == "cuda")[0]
    task, settings = _other_task(preset(name, arm="moa", model=model, data=flags.data, bits=flags.bits), flags)
    print(f"Scoring {model} untrained, with the preset {name} and {settings.max_tokens} tokens.", file=sys.stderr)
    game = agon.Game(agon.ARMS["moa"], task, settings)
    with TemporaryDirectory() as folder:
        Run(folder).begin(settings, finish.facts(game))
        report.conclude(results.Study([Run(folder)], [finish.outcomes(game, 0)]), None, flags.json)


def outcomes(run: Run, flags: Flags) -> dict[str, Any]:
    """The saved outcomes where they answer the question, else new ones."""
    if run.finished and not flags.data and not flags.escalation:
        return run.read("outcomes.json")
    from agonlib.measure import evaluation, finish

    settings = replace(run.settings, unsafe_code=flags.unsafe_code)
    if flags.data:
        task, settings = _other_task(settings, flags, run.settings.data)
        if not plugins.file_of(flags.data):  # only a task of the user's may replace the prompts of training
            task = replace(task, prompts=None)
    else:
        task = tasks.prepare(_tasks.trained_on(run, settings), settings)
    game, step, _ = _load(run, task)
    game.settings = settings
    if flags.data:
        order = saved_order(run, game)[: 1 + game.arm.cascade]
        result = {"step": step, "data": Path(flags.data).name, **evaluation.evaluate(game, order, task.splits.test)}
        run.write(f"transfer/{runs.file_name(flags.data)}.json", result)
        return result
    _check_problems(run, game)
    if not run.finished:
        print(f"{run.path} is unfinished: scoring it at step {step} of {settings.steps}.", file=sys.stderr)
        return finish.outcomes(game, step)
    finish.probe(run, game, run.read("outcomes.json")["order"], flags.escalation)
    return run.read("outcomes.json")


def _check(flags: Flags, given: set[str]) -> None:
    if len(jobs := given & _JOBS) > 1:
        raise UserError(f"--{' and --'.join(sorted(jobs))} are different jobs: give one at a time.")
    for name, other in _GOES_WITH.items():
        if name in given and not getattr(flags, other):
            raise UserError(f"{flag(name)} goes with {flag(other)}: give both, or neither.")
    if "grader" in given and not (flags.data or flags.responses):
        raise UserError("--grader goes with --data or --responses: give one of them too.")
    if flags.escalation < 0:
        raise UserError("--escalation takes a number above 0.")
    if flags.model and flags.folders:
        raise UserError("--model scores an untrained model, and a run has its own: give one or the other.")


def main(argv: Sequence[str] | None = None) -> None:
    with command():
        flags, given = parse_flags(Flags(), argv)
        _check(flags, given)
        if flags.responses:
            return grade_responses(flags.responses, flags)
        if flags.model:
            return _score_untrained(flags.model, flags)
        folders = flags.folders or (runs.latest(),)
        found = [run for folder in folders for run in runs.find(folder)]
        one = next((run for run in found if run.settings.arm == "agon"), found[0])
        if given & {"ask", "predict", "export", "animate"} and (
            len(found) > 1 or not flags.folders or not one.finished
        ):
            print(f"Using {one.path}{', which is unfinished' * (not one.finished)}.", file=sys.stderr)
        if flags.ask is not None:
            return ask(one, flags.ask, flags)
        if flags.predict:
            return _predict(one, flags.predict, flags)
        if flags.export:
            return _export(one, flags.export, flags)
        if flags.animate:
            return _animate(one, flags.animate, flags)

        if len(found) > 1 and any(run.finished for run in found):
            for run in [run for run in found if not run.finished]:
                print(f"{run.path} is unfinished, and left out.", file=sys.stderr)
                found.remove(run)
        if flags.argue:
            _argue(found, flags)
        study = results.Study(found, [outcomes(run, flags) for run in found])
        report.conclude(study, None if flags.data else folders[0] if len(folders) == 1 else runs.HOME, flags.json)


if __name__ == "__main__":
    main()
