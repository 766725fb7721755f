"""Attention over a prefix tree, so that what sequences have in common goes through the model once.

A group's responses share their prompt, all prompts share the instructions, and a confident policy repeats itself.
The tree's nodes are laid out as one sequence with no padding. Only attention needs to know who descends from whom.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import repeat_kv, sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "agon"
LEAN = "agon_lean"  # for the other families, on a card
LONGEST = 1024  # a tree needs an explicit mask, which grows with the length squared


def round_up(n: int, multiple: int) -> int:
    """A CPU compiles a kernel for each new shape, so shapes come in steps."""
    return math.ceil(n / multiple) * multiple


def send(array: Any, device: torch.device) -> Tensor:
    """To the device, without waiting for the work that it has queued."""
    return torch.as_tensor(array).to(device, non_blocking=True)


def common(a: Sequence[int], b: Sequence[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


@dataclass
class Tree:
    """M nodes. Attention runs on S segments of T nodes, each with the path of L nodes that leads to its end."""

    ids: Tensor  # [1, M]
    positions: Tensor  # [1, M]
    paths: list[np.ndarray]  # for each sequence, the node of each of its tokens
    queries: Tensor  # [S, T] nodes
    keys: Tensor  # [S, L] nodes
    mask: Tensor  # [S, 1, T, L]
    slots: Tensor  # [M] where each node sits among the S x T queries

    @classmethod
    def of(cls, sequences: Sequence[tuple[int, ...]], device: torch.device) -> "Tree":
        ids: list[int] = []
        paths = [np.zeros(0, dtype=np.int64)] * len(sequences)
        branches = []  # (path, where its own nodes begin)
        previous, path = tuple[int, ...](), paths[0]
        for i in sorted(range(len(sequences)), key=sequences.__getitem__):  # sorted, neighbours share the most
            start = common(previous, sequences[i])
            path = paths[i] = np.concatenate([path[:start], len(ids) + np.arange(len(sequences[i]) - start)])
            previous = sequences[i]
            ids += previous[start:]
            branches.append((path, start))

        own = sorted(len(path) - start for path, start in branches if len(path) > start)
        width = round_up(own[3 * len(own) // 4], 8)  # the few longer branches are cut into several segments
        segments = [(path[: at + width], at) for path, start in branches for at in range(start, len(path), width)]
        size, length = round_up(len(ids), 32), round_up(max(map(len, sequences)), 16)
        positions, slots = np.zeros((2, size), dtype=np.int64)
        queries, keys = (np.zeros((len(segments), n), dtype=np.int64) for n in (width, length))
        for s, (path, at) in enumerate(segments):
            nodes = path[at:]
            keys[s, : len(path)], queries[s, : len(nodes)] = path, nodes
            positions[nodes], slots[nodes] = at + np.arange(len(nodes)), s * width + np.arange(len(nodes))

        def tensor(array: Any) -> Tensor:
            return send(array, device)

        mask = torch.arange(length, device=device) <= tensor(positions[queries])[:, None, :, None]
        padded = tensor([ids + [0] * (size - len(ids))])
        return cls(padded, tensor(positions)[None], paths, tensor(queries), tensor(keys), mask, tensor(slots))


def gather(states: Tensor, nodes: Tensor) -> Tensor:
    """[1, heads, M, D] and [S, L] give [S, heads, L, D]."""
    return states[0].transpose(0, 1).index_select(0, nodes.flatten()).unflatten(0, nodes.shape).transpose(1, 2)


def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, tree: Tree | None = None, **kwargs: Any) -> Any:
    if keep := kwargs.pop("keep", None):
        keep(module.layer_idx, k, v)
    if tree is not None and q.is_cuda:  # the gathered keys are not kept: the backward pass gathers them again
        return checkpoint(
            _folded, q, k, v, mask, tree, kwargs["scaling"], use_reentrant=False, preserve_rng_state=False
        ), None
    if tree is not None:
        out, _ = attend(module, gather(q, tree.queries), gather(k, tree.keys), gather(v, tree.keys), mask, **kwargs)
        return out.flatten(0, 1).index_select(0, tree.slots)[None], None
    if q.is_cuda or mask is None or q.shape[2] * k.shape[2] > 2**17:
        return _lean(module, q, k, v, mask, **kwargs)
    if q.dtype == torch.float32:  # as above, but without a copy of the keys for each query head
        mixed = scaled_dot_product_attention(q, k, v, mask, scale=kwargs["scaling"], enable_gqa=True)
        return mixed.transpose(1, 2), None
    rows, heads, width, _ = q.shape
    grouped = (q * kwargs["scaling"]).reshape(rows, k.shape[1], -1, q.shape[3])
    mixed = products(grouped, k, v, additive(mask, q.dtype))
    return mixed.view(rows, heads, width, -1).transpose(1, 2), None


def _folded(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, tree: Tree, scale: float) -> Tensor:
    """Attention over a tree. The queries that share a key head form one sequence, so no key is copied for them."""
    q, k, v = gather(q, tree.queries), gather(k, tree.keys), gather(v, tree.keys)
    mask = mask.repeat(1, 1, q.shape[1] // k.shape[1], 1)
    mixed = scaled_dot_product_attention(q.reshape(*k.shape[:2], -1, q.shape[3]), k, v, mask, scale=scale)
    return mixed.reshape(q.shape).transpose(1, 2).flatten(0, 1).index_select(0, tree.slots)[None]


def _lean(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **kwargs: Any) -> Any:
    """The attention of transformers, kept away from a card's math kernel, whose memory grows with the length squared.

    With no mask it asks for grouped queries, which only that kernel and flash have. A T4 or an RTX 20xx has no flash.
    """
    if q.is_cuda and mask is None and q.shape[2] == 1:
        mask = q.new_zeros(1, 1, 1, k.shape[2])
    elif q.is_cuda and mask is None:
        k, v = (repeat_kv(states, q.shape[1] // states.shape[1]) for states in (k, v))
        module = SimpleNamespace(is_causal=getattr(module, "is_causal", True))
    return sdpa_attention_forward(module, q, k, v, mask, **kwargs)


def products(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Attention as two products. For one query, or in half precision, a CPU does these faster than its own kernel.

    q is scaled, and holds all the queries that share a key head: [B, key heads, heads per key x T, d].
    """
    scores = q @ k.mT
    return (scores.view(len(q), -1, *mask.shape[2:]) + mask).softmax(-1).view(scores.shape) @ v


def additive(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """0 where attention is allowed, else a number so low that nothing gets through."""
    return mask if mask.is_floating_point() else (~mask).to(dtype) * (torch.finfo(dtype).min / 2)


AttentionInterface.register(NAME, attend)
AttentionInterface.register(LEAN, _lean)
for _name in (NAME, LEAN):
    AttentionMaskInterface.register(_name, sdpa_mask)
