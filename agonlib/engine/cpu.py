"""What a CPU needs to run near its speed: the right kernel for a product, and memory that stays mapped."""

import ctypes
import platform
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LARGE = 2**18  # weights; below this, every kernel is as good as the default
ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def suits_onednn(weight: Tensor) -> bool:
    """In float32, torch's default kernel makes poor use of a second core, and of any AMD processor."""
    return ONEDNN and weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= LARGE


def packed(weight: Tensor) -> Tensor:
    """The weight as oneDNN lays it out. Else each product does that anew, which for a few rows is half of its time."""
    if weight.is_mkldnn or not suits_onednn(weight):
        return weight
    return torch.ops.mkldnn._reorder_linear_weight(weight.detach())


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """F.linear, without gradients."""
    if not suits_onednn(weight):
        return F.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class FrozenLinear(torch.autograd.Function):
    """`product`, with a gradient for x alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        # A head's gradient is mostly probabilities near 0, and a CPU multiplies subnormal numbers slowly.
        grad = F.hardshrink(grads[0], 1e-30) if grads[0].is_cpu else grads[0]
        return product(grad, ctx.weight.T), None, None


def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the system, and the next one then faults in page by page."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**26)
