"""A running count of tokens, so that the screen moves while a slow machine samples or learns."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from agonlib.team import team

QUIET = 2.0  # seconds; quicker work shows nothing
Count = Callable[[int], None]


@contextmanager
def counting(what: str) -> Iterator[Count]:
    # tqdm's own `delay` would still make a widget for each of a notebook's thousands of quick calls.
    began, total, bar = time.monotonic(), 0, None

    def count(tokens: int) -> None:
        nonlocal total, bar
        total += tokens
        if bar is not None:
            bar.update(tokens)
        elif time.monotonic() - began >= QUIET and team().first:
            bar = tqdm(desc=what, initial=total, unit=" tokens", leave=False, disable=None)

    try:
        yield count
    finally:
        if bar is not None:
            bar.close()
