"""Dequantise each weight once for a whole batch of work, instead of once for every token.

For that long, each peft layer on NF4 gives way to one dense product with W + scale * up @ down. Nothing is written
back: the base stays in 4 bits. The sum is made in float32 and rounded once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from agonlib.engine.cpu import FrozenLinear, product
from agonlib.engine.models import FastBase
from agonlib.loading import Linear4bit, dequantised
from agonlib.player import Base
from agonlib.rounding import round_weight


class MergedProduct(torch.autograd.Function):
    """y = x (W + scale * up @ down)^T, with gradients for x, down and up but none of W's size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, merged: Tensor, down: Tensor, up: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(x, merged, down, up)
        ctx.scale = scale
        return product(x, merged)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, merged, down, up = ctx.saved_tensors
        rows, grad = x.flatten(0, -2), grads[0].flatten(0, -2)
        grad_x = product(grad, merged.T).view(x.shape) if ctx.needs_input_grad[0] else None
        grad_down = (grad @ up.to(x.dtype)).T @ rows
        grad_up = grad.T @ (rows @ down.to(x.dtype).T)
        return grad_x, None, grad_down.float() * ctx.scale, grad_up.float() * ctx.scale, None


class Unpacked(torch.nn.Module):
    def __init__(self, base: Base, path: str, adapter: str | None) -> None:
        super().__init__()
        layer, dtype = base.model.get_submodule(path), base.dtype
        stored = getattr(layer, "base_layer", layer)
        weight = dequantised(stored)
        self.lora: tuple[Tensor, Tensor, float] | None = None
        if adapter:
            down, up, scale = layer.lora_A[adapter].weight, layer.lora_B[adapter].weight, layer.scaling[adapter]
            self.lora = down, up, scale
            weight.addmm_(up.detach(), down.detach(), alpha=scale)
            # NF4's values lie between those of half precision, so any change already tips its share of them over.
            if dtype != torch.float32 and not isinstance(stored, Linear4bit):
                weight = round_weight(weight, path, dtype)
        self.weight = weight.to(dtype)
        self.out_features, self.in_features = weight.shape  # some models read these
        self.bias = None if stored.bias is None else stored.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        if self.lora is None or not torch.is_grad_enabled():
            return FrozenLinear.apply(x, self.weight, self.bias)
        y = MergedProduct.apply(x, self.weight, *self.lora)
        return y if self.bias is None else y + self.bias


@contextmanager
def unpacked(base: FastBase, adapter: str | None) -> Iterator[None]:
    layers = {path: base.model.get_submodule(path) for path in base.linears}
    try:
        for path in layers:
            base.model.set_submodule(path, Unpacked(base, path, adapter))
        yield
    finally:
        for path, layer in layers.items():
            base.model.set_submodule(path, layer)
