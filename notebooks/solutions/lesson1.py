"""The solutions of lesson 1."""

import torch
from torch import Tensor


def reinforce_loss(logp: Tensor, rewards: Tensor) -> Tensor:
    return -(rewards * logp.sum(1)).mean()


def leave_one_out(rewards: list[float]) -> list[float]:
    return [r - (sum(rewards) - r) / (len(rewards) - 1) for r in rewards]


def standardise(rewards: Tensor) -> Tensor:
    """The spread of equal numbers can round to a little more than 0, so it is no test of a flat group."""
    flat = rewards.amax(1, keepdim=True) == rewards.amin(1, keepdim=True)
    return torch.where(flat, 0.0, (rewards - rewards.mean(1, keepdim=True)) / rewards.std(1, keepdim=True))


def clipped_gain(logp: Tensor, old_logp: Tensor, advantages: Tensor, clip: float) -> Tensor:
    ratio = (logp - old_logp).exp()
    return torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def kl_estimate(logp: Tensor, ref_logp: Tensor) -> Tensor:
    gap = ref_logp - logp
    return gap.exp() - gap - 1


def response_mask(tokens: list[int], stop: int) -> list[bool]:
    """Without the first stop token in the mask, stopping is never rewarded or discouraged."""
    return [stop not in tokens[:i] for i in range(len(tokens))]


def step_loss(batches: list[list[float]]) -> float:
    """A mean of means weighs the tokens of a small batch more, so the gradient would depend on free memory."""
    n_tokens = sum(map(len, batches))
    return sum(sum(batch) / n_tokens for batch in batches)
