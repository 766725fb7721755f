"""The solutions of lesson 2."""

from typing import Any

import torch
from torch import Tensor


def nf4_round(weights: Tensor, levels: Tensor) -> Tensor:
    blocks = weights.reshape(-1, 64)
    scales = blocks.abs().amax(1, keepdim=True)
    nearest = ((blocks / scales)[..., None] - levels).abs().argmin(-1)
    return (scales * levels[nearest]).reshape(weights.shape)


def lora_forward(h: Tensor, weight: Tensor, up: Tensor, down: Tensor, alpha: float) -> Tensor:
    return h @ weight.T + alpha / len(down) * (h @ down.T) @ up.T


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
