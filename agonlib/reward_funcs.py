"""Call reward functions as TRL's GRPOTrainer does: `f(prompts, completions, **columns) -> list[float]`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from agonlib.errors import UserError
from agonlib.rollouts import Rollout

OURS = ("table", "format")  # the names of the reward's own terms


def names(functions: Sequence[Callable[..., Any]]) -> list[str]:
    """One for each, and no two alike."""
    found = list(OURS)
    for number, function in enumerate(functions, 1):
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        found.append(f"{name} {number}" if name in found else name)
    return found[len(OURS) :]


def arguments(rollouts: Sequence[Rollout]) -> dict[str, Any]:
    """Both roles get the row's own prompt. Where that is a list of messages, so is the completion."""
    rows = [rollout.problem.columns for rollout in rollouts]
    prompts = [row.get("prompt", rollout.problem.text) for row, rollout in zip(rows, rollouts, strict=True)]
    columns = {name: [row.get(name) for row in rows] for name in set().union(*rows) - {"prompt"}}
    completions = [
        [{"role": "assistant", "content": rollout.text}] if isinstance(prompt, list) else rollout.text
        for prompt, rollout in zip(prompts, rollouts, strict=True)
    ]
    ids = [list(rollout.completion.tokens) for rollout in rollouts]
    return columns | {"prompts": prompts, "completions": completions, "completion_ids": ids}


def terms_of(functions: Sequence[Callable[..., Any]], rollouts: Sequence[Rollout]) -> list[dict[str, float]]:
    """For each rollout, what each function gives it. None means that a function does not apply."""
    found: list[dict[str, float]] = [{} for _ in rollouts]
    for name, function in zip(names(functions), functions, strict=True):
        try:
            rewards = [None if reward is None else float(reward) for reward in function(**arguments(rollouts))]
        except Exception as error:
            cure = "it must take (prompts, completions, **columns), and give a list of numbers"
            raise UserError(f"The reward function {name} failed ({type(error).__name__}: {error}): {cure}.") from error
        if len(rewards) != len(rollouts) or not all(math.isfinite(reward or 0) for reward in rewards):
            gave = f"gave {rewards!r:.80} for {len(rollouts)} completions"
            raise UserError(f"The reward function {name} {gave}: give a finite number or None for each.")
        for own, reward in zip(found, rewards, strict=True):
            if reward is not None:
                own[name] = reward
    return found
