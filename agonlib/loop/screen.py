"""What the user sees of a run: one duel, the time that it will take, its progress and warnings."""

import sys
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from tqdm.auto import tqdm

from agon import Arm, Game
from agonlib.loop import advice
from agonlib.loop.advice import STREAK
from agonlib.measure.evaluation import validation_problems
from agonlib.settings import Settings
from agonlib.store import checkpoints
from agonlib.store.logs import ROLES, Record, accuracy, score, show_duel
from agonlib.task import ungraded


def say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def validated(line: Record) -> str | None:
    """A line's validation in a few words, if it has one."""
    if "validation/reward" in line:
        return f"reward {line['validation/reward']:.2f}"
    if "validation/score" in line:
        return f"score {line['validation/score']:.0%}"
    return f"{line['validation/pass@1']:.0%}" if "validation/pass@1" in line else None


def progress(history: Sequence[Record], graded: bool = True) -> str:
    recent = history[-STREAK:]
    duels = [line for line in recent if "same_answer" in line]
    wrong = sum(line["repaired"] + line["both_wrong"] for line in duels)
    if not graded:
        parts = [f"reward {fmean(line['reward'] for line in recent):.2f}"]
    elif any("score/draft" in line for line in recent):
        parts = [f"{role} score {fmean(score(line, role) for line in recent):.0%}" for role in ROLES]
    else:
        parts = [f"{role} {fmean(accuracy(line, role) for line in recent):.0%}" for role in ROLES]
        if wrong:
            parts.append(f"repairs {sum(line['repaired'] for line in duels) / wrong:.0%}")
    if duels:
        parts.append(f"same answer {fmean(line['same_answer'] for line in duels):.0%}")
    if latest := next(filter(None, map(validated, reversed(history))), None):
        parts.append(f"validation {latest}")
    return ", ".join(parts)


def responses_to_score(settings: Settings, arm: Arm, validations: int, validated: int, tested: int) -> int:
    """About how many responses the test, the probes and this many validations take, of splits of these sizes."""
    passes, orders = 1 + arm.cascade, 2 if arm.players > 1 else 0
    validated = min(validated, settings.eval_problems, settings.validation_problems or validated)
    # The untrained pair, each player alone, and the cascade's second pass.
    test = (2 + arm.players + 1) * min(tested, settings.eval_problems) * settings.eval_samples
    snapshots = len(checkpoints.snapshot_steps(settings.steps))
    cross_play = 2 * snapshots * (1 + snapshots) if arm.exchange and arm.players == 2 else 0
    return (validations + orders) * passes * validated + test + cross_play * min(tested, settings.escalation)


class Place(NamedTuple):
    """Of a run, among those that one command trains."""

    before: int = 0
    after: int = 0


class Screen:
    """`validations` are the numbers of steps after which validation runs."""

    def __init__(self, game: Game, validations: Collection[int], place: Place) -> None:
        self.game, self.validations, self.place = game, validations, place
        self.first_step = True
        self.warned: set[str] = set()
        self.seconds_a_response: float | None = None

    def show_start(self, validation: Record, seconds: float) -> None:
        """The score before training. Its time tells how long the later scoring will take."""
        problems = len(validation_problems(self.game))
        responses = problems * (1 + self.game.arm.cascade) + len(self.game.task.followed) * len(self.game.players)
        self.seconds_a_response = seconds / responses
        say(f"Before training: {validated(validation)} on {problems} validation problems.")

    def show_step(self, bar: tqdm, history: Sequence[Record], duels: Sequence[Record]) -> None:
        settings, graded = self.game.players[0].settings, self.game.task.grade is not ungraded
        if self.first_step:
            if not self.place.before:
                say(f"\nA duel of step {len(history)}\n\n{show_duel(duels[0], graded)}\n")
            say(self.forecast(len(history), history[-1]["seconds"], 2 * len(duels)))
            self.first_step = False
        bar.set_postfix_str(progress(history, graded), refresh=False)
        unpaid = advice.unpaid_start(history, settings) if graded else None
        for warning in [unpaid, *advice.warnings(history, settings), *advice.collapses(history, settings)]:
            if warning and warning not in self.warned:
                say(f"warning: {warning}")
                self.warned.add(warning)

    def to_score(self, validations: int) -> int:
        game, splits = self.game, self.game.task.splits
        return responses_to_score(game.settings, game.arm, validations, len(splits.validation), len(splits.test))

    def forecast(self, done: int, seconds: float, responses: int) -> str:
        """From the last of `done` steps, which took these seconds for these responses."""
        steps = self.game.settings.steps
        a_response = self.seconds_a_response or seconds / 2 / responses  # about half of a step is sampling
        training = seconds * (steps - done)
        scoring = a_response * self.to_score(sum(step > done for step in self.validations))
        parts = f"{duration(training)} to train and {duration(scoring)} to score"
        said = f"At this pace the run needs about {duration(training + scoring)} more: {parts}."
        if not self.place.after:
            return said
        a_run = seconds * steps + a_response * self.to_score(len(self.validations))
        study = training + scoring + self.place.after * a_run
        return f"{said}\nThe study needs about {duration(study)} more, for this run and {self.place.after} after it."
