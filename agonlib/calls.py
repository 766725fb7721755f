"""Call a user's grader or reward function, so that nothing it prints, raises or waits for spoils a run in silence."""

import asyncio
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import cache
from typing import Any

from agonlib.errors import UserError
from agonlib.rollouts import Problem

PATIENCE = 10.0  # seconds, before the user hears what the run is waiting for
_warned: list[tuple[object, type]] = []  # a grader, and a kind of error


def is_ours(function: object) -> bool:
    return getattr(function, "__module__", "").startswith("agonlib.")


def own_copy(value: Any) -> Any:
    """Of lists, sets and dictionaries. Anything else, such as an open database, may be large or have no copy."""
    if type(value) is dict:
        return {key: own_copy(part) for key, part in value.items()}
    return type(value)(map(own_copy, value)) if type(value) in (list, tuple, set) else value


@contextmanager
def printing_aside() -> Iterator[None]:
    """Standard output may be JSON. What is printed in here goes to standard error, a child process's output too."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the whole run, since a client may be bound to it. It has its own thread: a notebook's is taken."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _awaited(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except SystemExit as error:  # it would end the loop, and nobody would answer
        raise RuntimeError("it called sys.exit") from error


def call(what: str, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """In the caller's thread, where a timeout by signal works and Ctrl-C arrives. `what` names it for the user."""
    said = f"note: Waiting for {what}, for {PATIENCE:g} s so far. Ctrl-C stops."
    timer = threading.Timer(PATIENCE, lambda: print(said, file=sys.stderr))
    timer.start()
    try:
        with printing_aside():
            result = function(*arguments, **named)
            if inspect.isawaitable(result):
                return asyncio.run_coroutine_threadsafe(_awaited(result), _event_loop()).result()
            return result
    finally:
        timer.cancel()


def failure(error: BaseException) -> str:
    """The error, and the line of the user's own function from which it came."""
    frames = traceback.walk_tb(error.__traceback__)
    own = next(((f, n) for f, n in frames if not f.f_globals.get("__name__", "").startswith("agonlib.")), None)
    where = f" in {own[0].f_code.co_filename} at line {own[1]}" if own else ""
    return f"failed{where} ({type(error).__name__}: {error!s:.300})"


def grade(grader: Callable[[Problem, str], Any], problem: Problem, answer: str) -> Any:
    """None if it raises. A model writes anything, and one odd answer must not end hours of training."""
    if problem.columns:
        problem = replace(problem, columns=own_copy(dict(problem.columns)))
    try:
        return call(f"the grader, on the answer {answer!r:.60}", grader, problem, answer)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        if (grader, type(error)) not in _warned:
            _warned.append((grader, type(error)))
            print(f"warning: The grader {failure(error)}. Such answers earn nothing.", file=sys.stderr)
        return None
