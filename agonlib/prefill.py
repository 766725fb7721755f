"""Read a batch's prompts, each once, and go on from there a token at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from agonlib import attention
from agonlib.attention import Tree
from agonlib.models import Base
from agonlib.rollouts import Prompt

BLOCK = 16


def pad(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> tuple[Tensor, Tensor]:
    """Ids and mask, [B, T]. The mask comes from lengths: a pad id may well be a real token too."""
    width = max(map(len, rows))
    ids, mask = np.zeros((len(rows), width), dtype=np.int64), np.zeros((len(rows), width), dtype=bool)
    for i, row in enumerate(rows):
        where = slice(width - len(row), width) if left else slice(len(row))
        ids[i, where], mask[i, where] = row, True
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)


class Context:
    """For any model, on its own kind of cache. `hidden` [B, D] predicts each row's next token."""

    def __init__(self, base: Base, prompts: Sequence[Prompt]) -> None:
        self.base, self.cache = base, DynamicCache(config=base.config)
        distinct = {prompt: i for i, prompt in enumerate(dict.fromkeys(prompts))}
        ids, self.mask = pad([prompt.ids for prompt in distinct], base.device, left=True)
        self.run(ids, (self.mask.cumsum(1) - 1).clamp(min=0), self.mask)  # padding takes no position
        self.select(torch.tensor([distinct[prompt] for prompt in prompts], device=base.device))

    def run(self, ids: Tensor, positions: Tensor, mask: Tensor) -> None:
        self.hidden = self.base.states(ids, position_ids=positions, attention_mask=mask, cache=self.cache)[:, -1]

    def read(self, tokens: Tensor) -> None:
        """Append one token to each row, [B, 1]."""
        positions = self.mask.sum(1, keepdim=True)
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=True)
        self.run(tokens, positions, self.mask)

    def select(self, rows: Tensor) -> None:
        """Keep, drop or repeat rows."""
        self.cache.reorder_cache(rows)  # the one such method that recurrent layers have too
        self.mask, self.hidden = self.mask[rows], self.hidden[rows]


class BlockCache(DynamicCache):
    """Has room to spare, and writes at `end`. The usual cache copies all its keys and values for every new token."""

    end: int

    def update(self, keys: Tensor, values: Tensor, layer_idx: int, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        layer = self.layers[layer_idx]
        if not layer.is_initialized:
            return layer.update(keys, values)
        if self.end == layer.keys.shape[2]:
            layer.keys, layer.values = (
                torch.nn.functional.pad(x, (0, 0, 0, BLOCK)) for x in (layer.keys, layer.values)
            )
        layer.keys.narrow(2, self.end, 1).copy_(keys)
        layer.values.narrow(2, self.end, 1).copy_(values)
        return layer.keys, layer.values


class TreeContext(Context):
    """The faster way for plain attention: the prompts are read as one prefix tree."""

    def __init__(self, base: Base, prompts: Sequence[Prompt]) -> None:
        self.base, self.cache = base, BlockCache(config=base.config)
        tree = Tree.of([prompt.ids for prompt in prompts], base.device)
        hidden = base.tree_states(tree, cache=self.cache)
        nodes, real = pad([path.tolist() for path in tree.paths], base.device, left=True)
        self.hidden, self.cache.end, self.positions = hidden[nodes[:, -1]], nodes.shape[1], real.sum(1, keepdim=True)
        spare = (0, attention.round_up(nodes.shape[1] + 1, BLOCK) - nodes.shape[1])
        nodes, real = torch.nn.functional.pad(nodes, spare), torch.nn.functional.pad(real, spare)
        for layer in self.cache.layers:
            layer.keys, layer.values = (attention.gather(x, nodes).contiguous() for x in (layer.keys, layer.values))
        self.mask = attention.additive(real[:, None, None], base.dtype)

    def read(self, tokens: Tensor) -> None:
        if self.cache.end == self.mask.shape[-1]:
            self.mask = torch.nn.functional.pad(self.mask, (0, BLOCK), value=torch.finfo(self.mask.dtype).min / 2)
        self.mask[..., self.cache.end] = 0
        self.run(tokens, self.positions, self.mask)
        self.cache.end += 1
        self.positions = self.positions + 1

    def select(self, rows: Tensor) -> None:
        super().select(rows)
        self.positions = self.positions[rows]


def prefill(base: Base, prompts: Sequence[Prompt]) -> Context:
    longest = max(len(prompt.ids) for prompt in prompts)
    return (TreeContext if base.takes_trees(longest) else Context)(base, prompts)
