"""Call reward functions as TRL's GRPOTrainer does: `f(prompts, completions, **columns) -> list[float]`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agonlib import calls
from agonlib.errors import UserError
from agonlib.rollouts import Problem, Rollout
from agonlib.settings import Settings

OURS = ("table", "format")  # the names of the reward's own terms


@dataclass
class Progress:
    """Where training stands, and what the functions have logged since it got there."""

    done: int = 0
    steps: int = 0
    drawn: int = 0  # problems
    logged: dict[str, list[float]] = field(default_factory=dict)

    def reach(self, done: int, settings: Settings) -> None:
        self.done, self.steps, self.drawn, self.logged = done, settings.steps, done * settings.problems, {}

    def log_metric(self, name: str, value: float) -> None:
        self.logged.setdefault(str(name), []).append(float(value))


def names(functions: Sequence[Callable[..., Any]]) -> list[str]:
    """One for each, and no two alike."""
    found = list(OURS)
    for number, function in enumerate(functions, 1):
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        found.append(f"{name} {number}" if name in found else name)
    return found[len(OURS) :]


def arguments(group: Sequence[Rollout], progress: Progress, problems: int) -> dict[str, Any]:
    """Both roles get the row's own prompt. Where that is a list of messages, so is the completion."""
    from transformers import TrainerState  # it is slow to import

    row = dict(group[0].problem.columns)
    row.setdefault("prompt", group[0].problem.text)
    columns = {name: [calls.own_copy(value) for _ in group] for name, value in row.items()}
    prompts, is_chat = columns.pop("prompt"), isinstance(row["prompt"], list)
    columns.pop("completion", None)

    def log_extra(name: str, values: Sequence[Any]) -> None:
        for rollout, value in zip(group, values, strict=False):
            rollout.notes[str(name)] = str(value)

    epoch = progress.drawn / max(1, problems)
    return columns | {
        "prompts": prompts,
        "completions": [[{"role": "assistant", "content": r.text}] if is_chat else r.text for r in group],
        "completion_ids": [list(r.completion.tokens) for r in group],
        "trainer_state": TrainerState(global_step=progress.done, max_steps=progress.steps, epoch=epoch),
        "log_metric": progress.log_metric,
        "log_extra": log_extra,
    }


def _rewards(name: str, function: Callable[..., Any], given: dict[str, Any]) -> list[float]:
    """NaN where the function does not apply."""
    count = len(given["completions"])
    try:
        result = calls.call(f"the reward function {name}", function, **given)
        rewards = [math.nan if reward is None else float(reward) for reward in result]
    except (Exception, SystemExit) as error:
        cure = "it must take (prompts, completions, **columns), and give a list of numbers"
        raise UserError(f"The reward function {name} {calls.failure(error)}: {cure}.") from error
    if len(rewards) != count or any(map(math.isinf, rewards)):
        gave = f"gave {rewards!r:.80} for {count} completions"
        raise UserError(f"The reward function {name} {gave}: give a finite number or None for each.")
    return rewards


def terms_of(
    functions: Sequence[Callable[..., Any]], rollouts: Sequence[Rollout], progress: Progress, problems: int
) -> list[dict[str, float]]:
    """For each rollout, what each function gives it. A call gets one problem's rollouts. `problems` are an epoch."""
    found: list[dict[str, float]] = [{} for _ in rollouts]
    places: dict[tuple[Problem, int], list[int]] = {}
    for i, rollout in enumerate(rollouts if functions else ()):
        places.setdefault((rollout.problem, id(rollout.problem.columns)), []).append(i)  # equal texts, other rows
    for own in places.values():
        for name, function in zip(names(functions), functions, strict=True):
            given = arguments([rollouts[i] for i in own], progress, problems)
            for i, reward in zip(own, _rewards(name, function, given), strict=True):
                if not math.isnan(reward):
                    found[i][name] = reward
    return found
