"""The log-probability of each response token, with gradients, and without a batch x length x vocabulary tensor."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from agonlib.engine.attention import Tree, common
from agonlib.engine.memory import HEAD_CHUNK
from agonlib.engine.models import FastBase
from agonlib.engine.prefill import pad
from agonlib.rollouts import Rollout


def head_logprobs(base: FastBase, hidden: Tensor, tokens: Tensor, temperature: float) -> Tensor:
    """log p(token) for [N, D] hidden states, a chunk of logits at a time.

    The head is frozen, so all that the backward pass needs from a chunk is the slope d log p / d hidden, [n, D].
    """
    learning = torch.is_grad_enabled() and hidden.requires_grad
    values, slopes = [], []
    size = max(1, HEAD_CHUNK // base.config.vocab_size)
    for states, wanted in zip(hidden.detach().split(size), tokens.split(size), strict=True):
        states = states.requires_grad_(learning)
        logits = base.logits(states)
        value = -torch.nn.functional.cross_entropy(
            logits if temperature == 1 else logits / temperature, wanted, reduction="none"
        )
        if learning:
            slopes.append(torch.autograd.grad(value.sum(), states)[0])
        values.append(value.detach())
    if not learning:
        return torch.cat(values)
    return torch.cat(values) + ((hidden - hidden.detach()) * torch.cat(slopes)).sum(-1)  # adds 0, with that slope


def sequence(rollout: Rollout) -> tuple[int, ...]:
    return rollout.prompt.ids + rollout.completion.tokens


def tree_logprobs(base: FastBase, rollouts: Sequence[Rollout], temperature: float) -> Tensor:
    """All response tokens, end to end. A token that several responses reach by one path is scored once."""
    tree = Tree.of([sequence(r) for r in rollouts], base.device)
    starts = [len(r.prompt.ids) for r in rollouts]
    nodes = np.concatenate([path[start:] for path, start in zip(tree.paths, starts, strict=True)])
    parents = np.concatenate([path[start - 1 : -1] for path, start in zip(tree.paths, starts, strict=True)])
    distinct, first, index = np.unique(nodes, return_index=True, return_inverse=True)
    hidden = base.tree_states(tree).index_select(0, torch.as_tensor(parents[first], device=base.device))
    logprobs = head_logprobs(base, hidden, tree.ids[0, distinct], temperature)
    return logprobs.index_select(0, torch.as_tensor(index, device=base.device))


def padded_logprobs(base: FastBase, rollouts: Sequence[Rollout], temperature: float) -> Tensor:
    """The same for any model. Padding on the right needs no mask: a causal model never looks that way."""
    ids, mask = pad([sequence(r) for r in rollouts], base.device)
    _, in_prompt = pad([r.prompt.ids for r in rollouts], base.device)
    mask[:, : in_prompt.shape[1]] &= ~in_prompt
    hidden = base.states(ids[:, :-1])
    return head_logprobs(base, hidden[mask[:, 1:]], ids[mask], temperature)


def token_logprobs(
    base: FastBase, rollouts: Sequence[Rollout], temperature: float, tree: bool
) -> tuple[Tensor, Tensor]:
    """Log-probabilities and their mask, both [B, T], under whichever adapter is active."""
    _, mask = pad([r.completion.tokens for r in rollouts], base.device)
    flat = (tree_logprobs if tree else padded_logprobs)(base, rollouts, temperature)
    return torch.zeros(mask.shape, device=base.device).masked_scatter(mask, flat), mask


def batches(rollouts: Sequence[Rollout], tokens: int, tree: bool) -> Iterator[list[Rollout]]:
    """Micro-batches that put at most `tokens` through the model. One rollout always goes."""
    batch: list[Rollout] = []
    size = 0
    # A tree wants like beginnings together; padding wants like lengths, the longest first.
    for rollout in sorted(rollouts, key=sequence) if tree else sorted(rollouts, key=lambda r: -len(sequence(r))):
        own = sequence(rollout)
        if not batch:
            cost = len(own)
        elif tree:  # a shared token still costs a copy of its keys and values
            cost = len(own) - common(sequence(batch[-1]), own) * 7 // 8
        else:
            cost = len(sequence(batch[0]))
        if batch and size + cost > tokens:
            yield batch
            batch, size, cost = [], 0, len(own)
        batch.append(rollout)
        size += cost
    yield batch
