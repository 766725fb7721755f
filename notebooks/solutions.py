"""Solutions to the exercises. Try them first."""

import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agon import AGON, RIGHT, WRONG, RewardTable, group_advantages
from agonlib.task import fingerprint

# Lesson 1


def leave_one_out(rewards: list[float]) -> list[float]:
    return [r - (sum(rewards) - r) / (len(rewards) - 1) for r in rewards]


def response_mask(tokens: list[int], stop: int) -> list[bool]:
    """Without the first stop token in the mask, stopping is never rewarded or discouraged."""
    return [stop not in tokens[:i] for i in range(len(tokens))]


def step_loss(batches: list[list[float]]) -> float:
    """A mean of means weighs the tokens of a small batch more, so the gradient would depend on free memory."""
    n_tokens = sum(map(len, batches))
    return sum(sum(batch) / n_tokens for batch in batches)


# Lesson 2


def lora_parameters(shapes: list[tuple[int, int]], rank: int) -> int:
    return sum(rank * (inputs + outputs) for inputs, outputs in shapes)


def backward_for_a(model: Any, ids: Tensor) -> None:
    """set_adapter freezes every other adapter, so no switch may come between a forward pass and its backward pass."""
    model.set_adapter("player_b")
    with torch.no_grad():
        rival = model(ids).logits.softmax(-1)
    model.set_adapter("player_a")
    logp = model(ids).logits.log_softmax(-1)
    (-(rival * logp).sum()).backward()


def summary_of(text: str) -> str:
    """Where </think> is missing, partition gives nothing after it. split would give the whole text."""
    summary = text.partition("</think>")[2].partition("<answer>")[0]
    return "" if "</answer>" in summary else summary.strip()


# Lesson 3


def careful_table() -> RewardTable:
    """This is the `margin` arm. The drafts decide who is exposed to the penalty, and the challenger who pays it."""
    return {**AGON, (RIGHT, WRONG): (2, -1)}


def chance_of_mixed(p: float, n: int) -> float:
    return 1 - p**n - (1 - p) ** n


def duel_advantages(drafts: Tensor, challenges: Tensor) -> tuple[Tensor, Tensor]:
    """Pooled, every draft is pushed down merely because challengers have a hint and a bonus."""
    return group_advantages(drafts), group_advantages(challenges)


# Lesson 4


def repair_rate(line: dict[str, float]) -> float:
    return line["repaired"] / (line["repaired"] + line["both_wrong"])


def has_cycle(scores: list[list[float]]) -> bool:
    trios = itertools.permutations(range(len(scores)), 3)
    return any(min(scores[i][j], scores[j][k], scores[k][i]) > 0.5 for i, j, k in trios)


def error_overlap(a: list[bool], b: list[bool]) -> float:
    pairs = list(zip(a, b, strict=True))
    return sum(not x and not y for x, y in pairs) / sum(not x or not y for x, y in pairs)


# Lesson 5


def paired_error(x: np.ndarray, y: np.ndarray) -> float:
    return (x - y).std(ddof=1) / math.sqrt(len(x))


def reported_score(validation: dict[str, float], test: dict[str, float]) -> float:
    """The larger of two noisy scores is too high on average, even when the directions are equally good."""
    return test[max(validation, key=validation.__getitem__)]


def interaction(score: dict[str, float]) -> float:
    return (score["agon"] - score["coop"]) - (score["compete"] - score["grpo"])


# Lesson 6


def grade_number(gold: str, answer: str) -> bool:
    return answer.strip() == gold


def is_held_out(numbers: list[int], target: int) -> bool:
    return fingerprint(f"{sorted(numbers)} {target}") % 10 == 0


# Lesson 7


def make_zero_sum(table: RewardTable, bonus: float) -> RewardTable:
    drafter, challenger = table[WRONG, RIGHT]
    return {**table, (WRONG, RIGHT): (drafter - bonus, challenger + bonus)}


def shuffled(drafts: list[str], samples: int) -> list[str]:
    """A control that leaks looks as good as the real thing, and you would conclude that the channel is unused."""
    return drafts[samples:] + drafts[:samples]
