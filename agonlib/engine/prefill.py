"""Pad prompts, and read them into the fast decoder's cache through the model's own layers."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from agonlib.engine import attention
from agonlib.engine.models import FastBase


def pad(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> tuple[Tensor, Tensor]:
    """Ids and mask, [B, T]. The mask comes from lengths: a pad id may well be a real token too."""
    width = max(map(len, rows))
    ids, mask = np.zeros((len(rows), width), dtype=np.int64), np.zeros((len(rows), width), dtype=bool)
    for i, row in enumerate(rows):
        where = slice(width - len(row), width) if left else slice(len(row))
        ids[i, where], mask[i, where] = row, True
    return attention.send(ids, device), attention.send(mask, device)


def read(base: FastBase, prompts: dict[int, tuple[int, ...]], cache: Tensor) -> None:
    """Put each prompt's keys and values into its seat of the cache, [layers, 2, seats, H, W, d]."""
    short = {seat: ids for seat, ids in prompts.items() if base.takes_trees(len(ids))}
    if short:
        tree = attention.Tree.of(list(short.values()), base.device)
        base.tree_states(tree, keep=_keeper(cache, list(short), [path.tolist() for path in tree.paths]))
    for ids in dict.fromkeys(ids for seat, ids in prompts.items() if seat not in short):
        seats = [seat for seat in prompts if prompts[seat] == ids]
        base.states(attention.send([ids], base.device), keep=_keeper(cache, seats, [range(len(ids))] * len(seats)))


def _keeper(cache: Tensor, seats: list[int], paths: Sequence[Sequence[int]]) -> Callable[..., None]:
    """Takes a layer's keys and values, [1, H, nodes, d], as attention meets them."""
    where, nodes = attention.send(seats, cache.device), pad(paths, cache.device)[0]

    def keep(layer: int, *states: Tensor) -> None:
        for kept, new in zip(cache[layer], states, strict=True):
            kept[:, :, : nodes.shape[1]].index_copy_(0, where, attention.gather(new, nodes))

    return keep
