"""What the user sees of a run: one duel, the time that it will take, a progress bar and warnings."""

import sys
import time
from collections.abc import Iterator, Sequence

from tqdm.auto import tqdm

from agon import Game
from agonlib import plugins
from agonlib.store import checkpoints, logs
from agonlib.task import ungraded
from agonlib.team import team


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def validation_due(game: Game, done: int, steps: int) -> bool:
    every = game.settings.eval_every
    return bool(every and game.task.splits.validation) and (done % every == 0 or done == steps)


def validated(game: Game) -> int:
    """The number of problems that a validation asks."""
    settings = game.settings
    return len(game.task.splits.validation[: settings.eval_problems][: settings.validation_problems])


def responses_to_score(game: Game, done: int, steps: int) -> int:
    """About how many responses validation, the test and the probes will take, after `done` steps."""
    settings, players, passes = game.settings, len(game.players), 1 + game.arm.cascade
    validations = sum(validation_due(game, step, steps) for step in range(done + 1, steps + 1))
    orders = 2 if players > 1 else 0
    validation = (validations + orders) * passes * validated(game)
    tested = len(game.task.splits.test)
    # The untrained pair, each player alone, and the cascade's second pass.
    test = (2 + players + 1) * min(tested, settings.eval_problems) * settings.eval_samples
    snapshots = len(checkpoints.snapshot_steps(steps))
    cross_play = 2 * snapshots * (1 + snapshots) if game.arm.exchange and players == 2 else 0
    return validation + test + cross_play * min(tested, settings.escalation)


class Screen:
    def __init__(self, game: Game, start: int, steps: int) -> None:
        self.game, self.start, self.end = game, start, steps
        self.warned: set[str] = set()
        self.began = time.monotonic()
        self.seconds_a_response: float | None = None

    def say(self, text: str) -> None:
        tqdm.write(text, file=sys.stderr)

    def show_start(self, validation: logs.Record) -> None:
        """The score before training. Its time tells how long the later scoring will take."""
        problems = validated(self.game)
        responses = problems * (1 + self.game.arm.cascade) + len(self.game.task.followed) * len(self.game.players)
        self.seconds_a_response = (time.monotonic() - self.began) / responses
        self.say(f"Before training: {logs.validated(validation)} on {problems} validation problems.")

    def steps(self) -> Iterator[int]:
        settings = self.game.settings
        self.bar = tqdm(
            range(self.start, self.end),
            desc=f"{plugins.label(settings.arm)}, seed {settings.seed}",
            total=self.end,
            initial=self.start,
            disable=not team().first,
            mininterval=0.1 if sys.stderr.isatty() else 10,  # a log file wants few redraws
        )
        self.began = time.monotonic()
        return iter(self.bar)

    def show_step(self, history: Sequence[logs.Record], duels: Sequence[logs.Record]) -> None:
        if len(history) == self.start + 1:
            self.say(
                f"\nA duel of step {len(history)}\n\n{logs.show_duel(duels[0], self.game.task.grade is not ungraded)}\n"
            )
            self.say(self._forecast(len(history), 2 * len(duels)))
        settings, graded = self.game.players[0].settings, self.game.task.grade is not ungraded
        self.bar.set_postfix_str(logs.progress(history, graded), refresh=False)
        for warning in [graded and logs.unpaid_start(history, settings), *logs.warnings(history, settings)]:
            if warning and warning not in self.warned:
                self.say(f"warning: {warning}")
                self.warned.add(warning)

    def _forecast(self, done: int, responses: int) -> str:
        step = time.monotonic() - self.began
        training = step * (self.end - done)
        a_response = self.seconds_a_response or step / 2 / responses  # about half of a step is sampling
        scoring = a_response * responses_to_score(self.game, done, self.end)
        parts = f"{duration(training)} to train and {duration(scoring)} to score"
        return f"At this pace the run needs about {duration(training + scoring)} more: {parts}."
