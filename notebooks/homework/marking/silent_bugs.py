"""Homework 2: the bugs, the solutions, and fresh runs on which a student's `diagnose` is tried.

To record other runs with another key: python -m notebooks.homework.marking.silent_bugs
"""

import inspect
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from notebooks.homework import lab
from notebooks.homework.marking.questions import Function, Part, Question, Values

SHEET = "2_silent_bugs.ipynb"
KEY = Path(__file__).with_name("key.json")  # the cause and the seed of each recorded run
RUNS_A_CAUSE = 4
# Each bug is one edit to the source of lab.train: (this, becomes this).
BUGS = {
    "fixed_roles": ("if step % 2 == 0", "if True"),
    "flipped_sign": ("logits += lr", "logits -= lr"),
    "frozen_player": ("logits += lr * gradient", "logits[0] += lr * gradient[0]"),
    "lenient_grader": ("np.isin(action, [right])", "np.isin(action, [right, hedge])"),
    "shared_luck": ("rng.random((problems, n, 1))", "rng.random((problems, 1, 1))"),
    "shifted_rewards": ("challenge_right]])", "challenge_right]])[:, np.arange(problems) - 1]"),
    "stale_gradient": ("gradient[:] = 0", "pass"),
    "swapped_table": ("[draft_right, challenge_right]", "[challenge_right, draft_right]"),
}
CAUSES = ["healthy", *BUGS]


def trainer(cause: str) -> Function:
    """lab.train, with this bug planted in it."""
    if cause == "healthy":
        return lab.train
    source, scope, (line, planted) = inspect.getsource(lab.train), dict(vars(lab)), BUGS[cause]
    if source.count(line) != 1:
        raise ValueError(f"To plant {cause}, lab.train must hold `{line}` once.")
    exec(source.replace(line, planted), scope)  # our own source, never a student's
    return scope["train"]


def record(rng: Generator) -> None:
    """Some causes are left out and one may come twice, so that elimination settles nothing."""
    drawn = rng.permutation(CAUSES).tolist()
    drawn = rng.permutation([*drawn[:7], rng.choice(drawn[:8])]).tolist()
    key = {f"run {i}": {"cause": cause, "seed": int(rng.integers(2**62))} for i, cause in enumerate(drawn, 1)}
    runs = {run: trainer(how["cause"])(how["seed"]) for run, how in key.items()}
    rounded = {run: {name: curve.round(3).tolist() for name, curve in curves.items()} for run, curves in runs.items()}
    KEY.write_text(json.dumps(key, indent=1) + "\n", encoding="utf-8")
    lab.RUNS.write_text(json.dumps(rounded, separators=(",", ":")) + "\n", encoding="utf-8")


def causes() -> dict[str, str]:
    return {run: how["cause"] for run, how in json.loads(KEY.read_bytes()).items()}


def diagnose(curves: dict[str, np.ndarray]) -> str:
    rise = {name: curve[-10:].mean() - curve[:3].mean() for name, curve in curves.items()}
    if curves["gradient"].max() == 0:
        return "shared_luck"
    if curves["gradient"][-10:].mean() > 2:
        return "stale_gradient"
    if rise["solve_a"] < -0.15:
        return "flipped_sign"
    if rise["solve_a"] < 0.12:
        return "shifted_rewards"
    if rise["solve_b"] < 0.12:
        return "fixed_roles" if rise["keep_b"] > 0.12 else "frozen_player"
    if rise["keep_a"] < -0.12:
        return "swapped_table"
    # A reward of 2 for a right draft can only be as common as right drafts are.
    return "lenient_grader" if curves["reward"][-10:].mean() > 2.6 * curves["solve_a"][-10:].mean() else "healthy"


MISTAKES: dict[str, dict[str, Function]] = {
    "causes": {"The runs do not all have one cause.": lambda: dict.fromkeys(causes(), "healthy")},
    "diagnose": {"It gives every run the same name.": lambda curves: "flipped_sign"},
}


def _word(value: Any) -> str:
    """Capitals, and a space for the underscore, cost nothing."""
    return "_".join(value.lower().split()) if isinstance(value, str) else ""


def _misnamed(run: str, cause: str, values: Values) -> str | None:
    """The right cause is not told, since the recorded runs serve again."""
    said = _word(values[0].get(run)) if isinstance(values[0], dict) else ""
    if said == cause:
        return None
    if not said:
        return "No cause was given."
    return f"It is not {said}." if said in CAUSES else f"{said[:40]!r} is not in the table of suspects."


def _missed(bug: str, truth: list[str], values: Values) -> str | None:
    accused = [cause for cause, value in zip(truth, values, strict=True) if _word(value) == bug]
    found, others = accused.count(bug), len(accused) - accused.count(bug)
    # A bug that is mistaken for this one in two runs or more loses its own point, and is not charged here again.
    mistaken = max(accused.count(other) for other in BUGS if other != bug)
    if found >= RUNS_A_CAUSE - 1 and others - (mistaken if mistaken > 1 else 0) <= 1:
        return None
    return f"It was named in {found} of its {RUNS_A_CAUSE} runs, and in {others} of the others."


def _all_alike(answers: Any) -> bool:
    return len(words := set(map(_word, answers))) == 1 and "" not in words


def questions(rng: Generator) -> list[Question]:
    truth = rng.permutation(CAUSES * RUNS_A_CAUSE).tolist()
    trainers = {cause: trainer(cause) for cause in CAUSES}
    fresh = [(trainers[cause](rng.integers(2**62), lr=rng.uniform(0.25, 0.35)),) for cause in truth]
    (one_cause,), (one_name,) = MISTAKES.values()
    return [
        Question(
            "2.1",
            causes,
            [()],
            [Part(1, run, partial(_misnamed, run, cause)) for run, cause in causes().items()],
            {one_cause: lambda values: isinstance(values[0], dict) and _all_alike(values[0].values())},
        ),
        Question(
            "2.2", diagnose, fresh, [Part(1, bug, partial(_missed, bug, truth)) for bug in BUGS], {one_name: _all_alike}
        ),
    ]


if __name__ == "__main__":
    record(np.random.default_rng())
