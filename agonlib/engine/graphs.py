"""Record a function's kernels once, and launch them all with one call from then on. It needs CUDA, and no Triton."""

import sys
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from agonlib.engine.models import FastBase

_CHECKED_TOKENS = 4


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # one for good: cuBLAS keeps a workspace for each stream that it has seen


class Replayed:
    """Calls `advance(*shape)`, which may change only `state` and what a second call would write again."""

    def __init__(self, base: FastBase, advance: Callable[..., None], state: Sequence[Tensor]) -> None:
        self.base, self.advance, self.state = base, advance, state
        self.graphs: dict[tuple[int, ...], torch.cuda.CUDAGraph] = {}

    def __call__(self, *shape: int) -> None:
        if self.base.graphs != "off" and shape not in self.graphs:
            self._capture(shape)
        if self.base.graphs == "off":
            return self.advance(*shape)
        self.graphs[shape].replay()

    def _rehearse(self, run: Callable[[], None], times: int) -> list[Tensor]:
        """The state after some calls, which are then undone."""
        before = [tensor.clone() for tensor in self.state]
        try:
            for _ in range(times):
                run()
            return [tensor.clone() for tensor in self.state]
        finally:
            for tensor, saved in zip(self.state, before, strict=True):
                tensor.copy_(saved)

    def _capture(self, shape: tuple[int, ...]) -> None:
        base, side = self.base, _side_stream(self.base.device)
        times = _CHECKED_TOKENS if base.graphs == "unchecked" else 1
        side.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(side):
                expected = self._rehearse(lambda: self.advance(*shape), times)  # it also warms the libraries up
                pool = next((other.pool() for other in self.graphs.values()), None)  # one runs at a time
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool, side, capture_error_mode="thread_local"):
                    self.advance(*shape)
                if base.graphs == "unchecked":
                    pairs = zip(self._rehearse(graph.replay, times), expected, strict=True)
                    if not all(torch.allclose(a.float(), b.float(), 0, 0.05, equal_nan=True) for a, b in pairs):
                        raise RuntimeError("the captured step gives other tokens than the plain one")
            self.graphs[shape], base.graphs = graph, "on"
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            base.graphs, cause = "off", str(error).partition("\n")[0]
            print(f"note: Sampling goes on without CUDA graphs, and more slowly ({cause}).", file=sys.stderr)
        finally:
            torch.cuda.current_stream().wait_stream(side)
