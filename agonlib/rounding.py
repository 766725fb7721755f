"""Keep an adapter's small changes in half precision.

bfloat16 has 8 significant bits, and a step changes a weight by far less than the last of them. Rounded to the nearest,
W + change is W again. So we round up or down by chance, in proportion: that leaves W alone, and is right on average.
The chances depend only on a layer's name, so sampling, learning, a resumed run and an export all see one model.
"""

import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

DROPPED_BITS = {torch.bfloat16: 16, torch.float16: 13}  # of a float32


def dither(name: str, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[size] random patterns of the bits that `dtype` drops. They are the same on every device."""
    bits = np.random.default_rng(zlib.crc32(name.encode())).integers(1 << DROPPED_BITS[dtype], size=size, dtype="i4")
    return torch.from_numpy(bits).to(device, non_blocking=True)


def rounded(x: Tensor, chances: Tensor, dtype: torch.dtype) -> Tensor:
    """x is float32, and is used up. Adding to the dropped bits carries over as often as they are large."""
    x.detach().view(torch.int32).add_(chances).bitwise_and_(-1 << DROPPED_BITS[dtype])
    return x.to(dtype)


def round_weight(weight: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    """For a layer with its adapter merged in. A row's bits xor a column's make any two weights independent."""
    rows, columns = dither(name, sum(weight.shape), dtype, weight.device).split(list(weight.shape))
    return rounded(weight, rows[:, None] ^ columns, dtype)


def round_outputs(layer: Any, name: str, dtype: torch.dtype) -> None:
    """For a layer of peft, which adds the adapter's output to the base's. Have it add in float32, and round after."""
    chances = dither(name, layer.out_features, dtype, layer.weight.device)
    layer.base_layer.register_forward_hook(lambda _, __, y: y.float())
    layer.register_forward_hook(lambda _, __, y: rounded(y, chances, dtype))
