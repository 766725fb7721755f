"""All that a run writes down and shows, in an order that makes a kill harmless at any moment."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, Self

from filelock import FileLock, Timeout
from tqdm.auto import tqdm

import agon
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.loop import finish, metrics, mirrors, starts, validation
from agonlib.loop.screen import Place, Screen
from agonlib.rollouts import Round
from agonlib.store import checkpoints, facts, logs, resuming
from agonlib.store.runs import CHECKPOINT, Run
from agonlib.team import team


class Recorder:
    """Entering it locks the folder, and brings the players to the step where the run stands.

    Under torchrun every process calls each method, and the first alone writes.
    """

    def __init__(self, run: Run, game: agon.Game, start: starts.Start, place: Place | None) -> None:
        self.run, self.game, self.start = run, game, start
        self.end = game.settings.steps if game.arm.trained else 0
        every = game.settings.eval_every if game.task.splits.validation else 0
        self.validations = {*range(0, self.end, every), self.end} if every else set()  # after this many steps
        self.screen = Screen(game, self.validations, place or Place())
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
            # The players themselves may be half way through a step.
            if kind and issubclass(kind, KeyboardInterrupt | UserError) and self.unsaved:
                step = checkpoints.restore(self.game.players, self.unsaved)
                checkpoints.save(self.run, self.game.players, step, self.end)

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
        resuming.check_folder(run, settings, self.start.resume)  # again: another process may have come first
        known = facts.of(self.game) | {"files": self.start.files}
        if run.has("config.json"):
            resuming.go_on(run, settings, known)
        else:
            run.begin(settings, known)
        if not run.has(CHECKPOINT):
            run.write("trained_on.json", sorted(self.start.trained_on))

    def _restore(self) -> int:
        """Returns the number of steps done. The KL penalty's references get the weights that the run starts with."""
        run, game = self.run, self.game
        if resumed := run.has(CHECKPOINT):
            if game.references:
                checkpoints.set_weights(game.players, checkpoints.read(checkpoints.snapshot(run, 0)))
        elif game.settings.init and game.arm.trained:
            starts.inherit(game)
        elif cost := game.warm_up():
            team().on_first(lambda: run.write("warm_up.json", cost))
        for player, reference in game.references.items():
            reference.take_weights(player)
        return checkpoints.load_checkpoint(run, game.players) if resumed else 0

    def _begin(self, stack: ExitStack, start: int) -> None:
        run, game = self.run, self.game
        run.rewind(start)
        checkpoints.save(run, game.players, start, self.end)  # also mends what a kill left half exported
        if game.settings.log:
            self.mirror = stack.enter_context(mirrors.opened(run, game.settings, self.history))
        began = time.monotonic()
        if start == 0 and (scores := self._validate(0)):
            self.screen.show_start(scores, time.monotonic() - began)
            checkpoints.save_best(run, game.players, 0)

    def _validate(self, done: int) -> dict[str, float]:
        if done not in self.validations:
            return {}
        self.game.task.progress.reach(done, self.game.settings)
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
        if hasattr(self.bar, "container"):  # in a notebook, the text would squeeze the bar to nothing
            self.bar.container.layout.flex_flow = "row wrap"
        for step in self.bar:
            self.began = time.monotonic()
            yield step

    def record(self, step: int, played: Round) -> None:
        """Log the step, validate and save where that is due, and show it."""
        run, game, settings = self.run, self.game, self.game.settings
        line, duels = metrics.of_step(game, step, played)
        if not team().first:
            return
        line["seconds"] = round(time.monotonic() - self.began, 2)
        line |= self._validate(step + 1)
        self.history.append(line)
        run.append("metrics.jsonl", [line])
        run.append("transcripts.jsonl", logs.transcripts(step, self.end, duels))
        if settings.keep_duels:
            run.append("duels.jsonl", logs.kept(step, duels, settings.keep_duels))
        state = checkpoints.state(game.players, step + 1)
        self.unsaved = {name: tensor.detach().to("cpu", copy=True) for name, tensor in state.items()}
        is_best = step + 1 in self.validations and step + 1 == run.best_step(step + 1)
        if is_best or checkpoints.due(step + 1, self.end, settings.save_every):
            checkpoints.save(run, game.players, step + 1, self.end)
            self.unsaved = None
        if self.mirror:
            self.mirror(line)
        self.screen.show_step(self.bar, self.history, duels)

    def finish(self) -> None:
        """Score the players on the test problems."""
        if team().first and not self.run.finished:
            self.game.task.progress.reach(self.end, self.game.settings)
            finish.score(self.run, self.game, self.end)
