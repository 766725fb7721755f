"""What a CPU needs to run near its speed: the right kernel for a product, and memory that stays mapped."""

import ctypes
import platform
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LARGE = 2**18  # weights; below this, every kernel is as good as the default
FEW = 64  # rows
ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """F.linear, without gradients. In float32 torch's default kernel makes poor use of a second core."""
    if not (ONEDNN and x.is_cpu and x.dtype == torch.float32 and weight.numel() >= LARGE):
        return F.linear(x, weight, bias)
    if x.ndim == 2 and len(x) <= FEW and len(weight) < 2**13 and bias is None:
        return (weight @ x.T).T.contiguous()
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
        return grad @ ctx.weight, None, None


def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the system, and the next one then faults in page by page."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**26)
