"""Clocks and gauges for the benchmarks. Importing this also makes the checkout importable."""

import sys
import time
from pathlib import Path

import psutil
import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))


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
    for _ in range(8):
        start = now()
        x @ x
        seconds.append(now() - start)
    return 2 * size**3 / min(seconds)
