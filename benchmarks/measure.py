"""Clocks and gauges for the benchmarks. Importing this also makes the checkout importable."""

import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil
import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from agonlib.engine import cpu  # noqa: E402
from agonlib.engine.models import FastBase  # noqa: E402
from agonlib.rollouts import Rollout  # noqa: E402


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_bytes() -> int:
    """Of the card's tensors, or else of all that this process has held in memory."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # getrusage would count the parent's peak too
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, at best, on a large product."""
    size = 8192 if device.type == "cuda" else 1536
    x, seconds = torch.randn(size, size, device=device, dtype=dtype), []
    for product in (torch.matmul, cpu.product) * 6:
        start = now()
        product(x, x)
        seconds.append(now() - start)
    return 2 * size**3 / min(seconds)


def _distinct(sequences: Iterable[tuple[int, ...]]) -> int:
    """Tokens, with a shared beginning counted once."""
    return len({ids[:end] for ids in sequences for end in range(1, len(ids) + 1)})


def operations(base: FastBase, rollouts: Sequence[Rollout]) -> tuple[float, float]:
    """The matrix products that one player needs to sample these, and to learn from those with an advantage.

    A pass is a multiply and an add for each weight. The base is frozen, so learning is one pass forward and one back.
    """
    body, head = base.budget.shape.unpacked / base.dtype.itemsize, base.config.hidden_size * base.config.vocab_size

    def one_pass(some: Sequence[Rollout]) -> float:
        prompts = _distinct({r.prompt.ids for r in some})
        return 2 * (body * prompts + (body + head) * sum(map(len, some)))

    return one_pass(rollouts), 2 * one_pass([r for r in rollouts if r.advantage])
