"""Read a batch's prompts and go on from there a token at a time, through the model's own layers and cache."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from agonlib.engine.models import Base


def pad(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> tuple[Tensor, Tensor]:
    """Ids and mask, [B, T]. The mask comes from lengths: a pad id may well be a real token too."""
    width = max(map(len, rows))
    ids, mask = np.zeros((len(rows), width), dtype=np.int64), np.zeros((len(rows), width), dtype=bool)
    for i, row in enumerate(rows):
        where = slice(width - len(row), width) if left else slice(len(row))
        ids[i, where], mask[i, where] = row, True
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)


class Context:
    """`hidden` [B, D] predicts each row's next token."""

    def __init__(self, base: Base, prompts: Sequence[tuple[int, ...]]) -> None:
        self.base, self.cache = base, DynamicCache(config=base.config)
        ids, self.mask = pad(prompts, base.device, left=True)
        self.run(ids)

    def run(self, ids: Tensor) -> None:
        positions = (self.mask.cumsum(1)[:, -ids.shape[1] :] - 1).clamp(min=0)  # padding takes no position
        self.hidden = self.base.states(ids, position_ids=positions, attention_mask=self.mask, cache=self.cache)[:, -1]

    def read(self, sources: list[int], tokens: list[int]) -> None:
        """Row i becomes what row `sources[i]` was, followed by `tokens[i]`."""
        if sources != list(range(len(self.mask))):
            rows = torch.tensor(sources, device=self.base.device)
            self.cache.reorder_cache(rows)  # the one such method that recurrent layers have too
            self.mask = self.mask[rows]
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=True)
        self.run(torch.tensor(tokens, device=self.base.device)[:, None])
