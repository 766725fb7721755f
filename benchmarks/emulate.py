"""Run a script in half precision on a CPU that lacks it: `python benchmarks/emulate.py train.py --dtype bfloat16`

A card multiplies half-precision numbers, sums in float32 and rounds once. This does the same with float32's kernels,
which on such a CPU are up to a hundred times faster than torch's own for half precision.
"""

import runpy
import sys
from typing import Any

import measure  # noqa: F401
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from agonlib.engine import cpu

aten = torch.ops.aten
PRODUCTS = (aten.linear, aten.matmul, aten.mm, aten.bmm, aten.addmm)


class HalfProducts(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket not in PRODUCTS or not args[0].is_cpu or args[0].dtype.itemsize != 2:
            return func(*args, **kwargs or {})
        wide: Any = [None if x is None else x.float() for x in args]
        if func.overloadpacket is aten.linear:
            return cpu.product(*wide).to(args[0].dtype)
        return func(*wide, **kwargs or {}).to(args[0].dtype)


if __name__ == "__main__":
    sys.argv = sys.argv[1:]
    with HalfProducts():
        runpy.run_path(sys.argv[0], run_name="__main__")
