"""Under `torchrun`, each process plays a share of a step's problems. team.py says what each method does."""

import atexit
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from agonlib import loading
from agonlib.errors import UserError

T = TypeVar("T")


class Distributed:
    def __init__(self) -> None:
        if loading.device().type == "cuda":
            torch.cuda.set_device(loading.device())
        if not dist.is_initialized():
            dist.init_process_group(timeout=timedelta(days=1))  # the others wait while the first one scores a run
            atexit.register(dist.destroy_process_group)
        self.size, self.first = dist.get_world_size(), dist.get_rank() == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[dist.get_rank() :: self.size]

    def gather(self, item: T) -> list[T]:
        items: list[Any] = [None] * self.size
        dist.all_gather_object(items, item)
        return items

    def on_first(self, work: Callable[[], T]) -> T:
        result: Any = None
        try:
            result = work() if self.first else None
        except UserError as error:
            result = error
        result = self.gather(result)[0]
        if isinstance(result, UserError):
            raise result
        return result

    def average_gradients(self, parameters: Sequence[Any], n_tokens: int) -> None:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        flat = torch.cat([g.flatten() for g in gradients]) * (n_tokens / max(1, sum(self.gather(n_tokens))))
        dist.all_reduce(flat)
        for gradient, part in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(part.view_as(gradient))
