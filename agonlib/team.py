"""The processes that train a run together. Usually there is one. distributed.py has the team of `torchrun`."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from agonlib.distributed import Distributed

T = TypeVar("T")


class Team:
    size = 1
    first = True  # the first process alone writes and prints

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part."""
        return items

    def gather(self, item: T) -> list[T]:
        """Every process's item."""
        return [item]

    def on_first(self, work: Callable[[], T]) -> T:
        """Only the first process does `work`. All get its result, or its refusal."""
        return work()

    def average_gradients(self, parameters: Sequence[Any], n_tokens: int) -> None:
        """Turn each process's gradient, a mean over its own `n_tokens`, into the mean over all tokens."""


@cache
def team() -> "Team | Distributed":
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Team()
    from agonlib.distributed import Distributed  # it needs torch

    return Distributed()
