"""A user's mistake: one line with the cause and the cure, exit status 2, no traceback."""

import errno
import io
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import NoReturn, TypeVar

import tyro

T = TypeVar("T")


class UserError(Exception):
    """Its message names the cause and the cure, on one line."""


def out_of_memory(error: BaseException) -> bool:
    """torch's allocator raises a class of its own. The driver, cuBLAS and the CPU's allocator only say it."""
    said = any(words in str(error) for words in ("out of memory", "ALLOC_FAILED", "allocate memory"))
    return said or type(error).__name__ in ("OutOfMemoryError", "MemoryError")


def printable(text: str) -> str:
    """For a terminal. Control characters in a problem or a response are shown, not obeyed."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


class Terminated(KeyboardInterrupt):
    """SIGTERM, as a scheduler sends it. It saves what Ctrl-C saves."""


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def leave(message: str, status: int) -> NoReturn:
    print(printable(" ".join(message.split())), file=sys.stderr)
    sys.exit(status)


def parse_flags(defaults: T, argv: Sequence[str] | None) -> tuple[T, set[str]]:
    """The flags as a dataclass, and the names of those that were typed."""
    argv = sys.argv[1:] if argv is None else argv
    try:
        with redirect_stderr(complaint := io.StringIO()):
            flags = tyro.cli(type(defaults), args=argv, default=defaults)
    except SystemExit as stop:
        if not stop.code:
            raise  # --help
        # tyro writes a title, the cause, and then advice, with or without a box and with rules between.
        lines = re.sub(r"\x1b\[[0-9;]*m|│", "", complaint.getvalue()).strip().partition("\n")[2]
        cause = next((part for part in re.split(r"[─-]{3,}", lines) if part.strip()), "Bad flags").strip(" \n╰.")
        raise UserError(f"{cause}. See --help.") from None
    return flags, {word[2:].partition("=")[0].replace("-", "_") for word in argv if word.startswith("--")}


@contextmanager
def command(afterwards: str = "") -> Iterator[None]:
    """Wraps a command's `main`. `afterwards` says how to go on after a full disk or Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)  # a Windows pipe cannot show all model text
    in_main = threading.current_thread() is threading.main_thread()  # only that one may set a handler
    before = signal.signal(signal.SIGTERM, _terminate) if in_main else None
    try:
        yield
    except UserError as error:
        leave(f"error: {error}", 2)
    except FloatingPointError as error:
        leave(f"error: {error}. Start again with --dtype float32 or a lower --lr.", 2)
    except (RuntimeError, MemoryError) as error:
        if not out_of_memory(error):
            raise
        cure = "leave out --decoder stock, which does not fit its batches, or lower --problems or --max-tokens"
        leave(f"error: The memory ran out: {cure}. {afterwards}", 2)
    except BrokenPipeError:
        sys.exit(141)  # a reader such as `head` has seen enough
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        leave(f"error: {error}. Free some space. {afterwards}" if full else f"error: {error}.", 2)
    except KeyboardInterrupt as stop:
        leave(f"Interrupted. {afterwards}", 143 if isinstance(stop, Terminated) else 130)
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
