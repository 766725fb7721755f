"""All that a run writes down and shows, in an order that makes a kill harmless at any moment."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

import agon
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.rollouts import Round, Sampling
from agonlib.store import checkpoints, rules
from agonlib.store.runs import CHECKPOINT, Run, listed
from agonlib.task import Task, fingerprint, ungraded
from agonlib.team import team

if TYPE_CHECKING:
    from agonlib.store.screen import Screen


def wording(task: Task) -> dict[str, Any]:
    """With the prompts, all that it takes to ask a new problem, unless the task has a `withhold` of its own."""
    withhold = getattr(task.withhold, "own", task.withhold)  # under --withhold value, it is wrapped
    ours = {"agonlib.task": "nothing", "agonlib.graders.code": "code"}
    befores = {problem.before or task.before for problem in task.splits.train}
    return {
        "instruction": task.instruction,
        "answer_is": task.answer_is,
        "examples": [asdict(example) for example in task.examples],
        "before": befores.pop() if len(befores) == 1 else task.before,
        "withhold": ours.get(getattr(withhold, "__module__", ""), "own"),
    }


def facts(game: agon.Game) -> dict[str, Any]:
    """For config.json, beside the settings: what was in effect, and what resuming must find unchanged."""
    base, splits = game.players[0].base, game.task.splits
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    digest = fingerprint(repr([fingerprint(repr(problem)) for problem in splits.everything]))
    return {
        "arm": rules.of(game.arm),
        "files": {},  # train.py names those of the user
        "task": game.task.kind,
        "prompts": asdict(game.task.prompts_for(game.settings)),
        "wording": wording(game.task),
        "graded": game.task.grade is not ungraded,
        "pictures": any(problem.image for problem in splits.everything),  # they choose the examples
        "problems": {name: len(part) for name, part in parts.items()} | {"digest": f"{digest:016x}"},
        "effective": {
            "device": base.device.type,
            "dtype": str(base.dtype).removeprefix("torch."),
            "token_cap": game.players[0].settings.max_tokens,
            "stop_tokens": sorted(base.chat.stops),
            "training": {"temperature": game.settings.temperature, "top_p": 1.0, "top_k": 0},
            "scoring": {"temperature": Sampling.temperature, "top_p": Sampling.top_p, "top_k": 0},
        },
    }


class Recorder:
    """Entering it locks the folder, and brings the players to the step where the run stands.

    Under torchrun every process calls each method, and the first alone writes.
    """

    def __init__(self, run: Run, game: agon.Game, resume: bool, files: dict[str, Any], runs_to_follow: int) -> None:
        self.run, self.game, self.resume, self.files, self.runs_to_follow = run, game, resume, files, runs_to_follow
        self.end = game.settings.steps if game.arm.trained else 0
        every = game.settings.eval_every if game.task.splits.validation else 0
        self.validations = {*range(0, self.end, every), self.end} if every else set()  # after this many steps
        self.mirror: Callable[[dict[str, Any]], None] | None = None
        self.unsaved: dict[str, Any] | None = None  # the players after the last step, if no checkpoint has them

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            team().on_first(lambda: self._open(stack))
            start = self._restore()
            self.history = self.run.lines("metrics.jsonl")[:start]
            if [line["step"] for line in self.history] != list(range(start)):
                log, cure = self.run.path / "metrics.jsonl", "restore it, or start a new run with --init"
                raise UserError(f"{log} lacks some of the {start} steps that the checkpoint has had: {cure}.")
            if team().first:
                self._begin(stack, start)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        with self.stack:
            if kind is KeyboardInterrupt and self.unsaved:  # the players themselves may be half way through a step
                from agonlib.store import restoring

                step = restoring.restore(self.game.players, self.unsaved)
                checkpoints.save(self.run, self.game.players, step, self.end)

    @cached_property
    def screen(self) -> "Screen":
        from agonlib.store.screen import Screen

        return Screen(self.game, self.validations, self.runs_to_follow)

    def _open(self, stack: ExitStack) -> None:
        """The system frees the lock when its process dies, however it dies."""
        run, settings = self.run, self.game.settings
        run.path.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(run.path / ".lock").acquire(timeout=0))
        except Timeout:
            raise UserError(
                f"Another process is working in {run.path}: wait for it, or choose another --out."
            ) from None
        run.check(settings, self.resume)  # again: another process may have come first
        known = facts(self.game) | {"files": self.files}
        if run.has("config.json"):
            from agonlib.store import resuming

            resuming.go_on(run, settings, known)
        else:
            run.begin(settings, known)
        if not run.has(CHECKPOINT):
            problems = listed(self.game.task, self.game.task.splits.train)
            if settings.init:
                from agonlib.store import starts

                problems |= starts.trained_on(Run(settings.init))
            run.write("trained_on.json", sorted(problems))

    def _restore(self) -> int:
        """Returns the number of steps done. The KL penalty's references get the weights that the run starts with."""
        run, game = self.run, self.game
        if resumed := run.has(CHECKPOINT):
            from agonlib.store import restoring

            if game.references:
                restoring.set_weights(game.players, restoring.read(checkpoints.snapshot(run, 0)))
        elif game.settings.init and game.arm.trained:
            from agonlib.store import starts

            starts.inherit(game)
        elif cost := plugins.ask(game, "warm_up"):
            team().on_first(lambda: run.write("warm_up.json", cost))
        for player, reference in game.references.items():
            reference.take_weights(player)
        return restoring.load_checkpoint(run, game.players) if resumed else 0

    def _begin(self, stack: ExitStack, start: int) -> None:
        run, game = self.run, self.game
        run.rewind(start)
        checkpoints.save(run, game.players, start, self.end)  # also mends what a kill left half exported
        if game.settings.log:
            from agonlib.store import mirrors

            self.mirror = stack.enter_context(mirrors.opened(run, game.settings, self.history))
        began = time.monotonic()
        if start == 0 and (scores := self._validate(0)):
            self.screen.show_start(scores, time.monotonic() - began)

    def _validate(self, done: int) -> dict[str, float]:
        if done not in self.validations:
            return {}
        from agonlib.store import validation

        return validation.validate(self.run, self.game, done)

    def steps(self) -> Iterator[int]:
        """Those that are left, under a progress bar."""
        self.bar = tqdm(
            range(len(self.history), self.end),
            desc=f"{plugins.label(self.game.settings.arm)}, seed {self.game.settings.seed}",
            total=self.end,
            initial=len(self.history),
            disable=not team().first,
            mininterval=0.1 if sys.stderr.isatty() else 10,  # a log file wants few redraws
        )
        for step in self.bar:
            self.began = time.monotonic()
            yield step

    def record(self, step: int, played: Round) -> None:
        """Log the step, validate and save where that is due, and show it."""
        from agonlib.store import logs, metrics

        run, game, settings, arm = self.run, self.game, self.game.settings, self.game.arm
        line, duels = metrics.of_step(game, step, played)
        if not team().first:
            return
        line["seconds"] = round(time.monotonic() - self.began, 2)
        line |= self._validate(step + 1)
        self.history.append(line)
        run.append("metrics.jsonl", [line])
        run.append("transcripts.jsonl", logs.transcripts(step, self.end, duels, settings.group, arm.exchange))
        state = checkpoints.state(game.players, step + 1)
        self.unsaved = {name: tensor.detach().to("cpu", copy=True) for name, tensor in state.items()}
        if checkpoints.due(step + 1, self.end, settings.save_every):
            checkpoints.save(run, game.players, step + 1, self.end)
            self.unsaved = None
        if self.mirror:
            self.mirror(line)
        self.screen.show_step(self.bar, self.history, duels)

    def finish(self) -> None:
        """Score the players on the test problems."""
        from agonlib.store import finish

        if team().first and not self.run.finished:
            finish.score(self.run, self.game, self.end)
