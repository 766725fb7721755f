"""The program that runs in the sandbox: a submission's cells, then its functions on the inputs that it is sent.

It knows no answers and gives no marks. It writes what happened as lines of JSON.
"""

import ast
import base64
import contextlib
import importlib
import json
import os
import pickle
import re
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

TIMED = re.compile(r"^([ \t]*)(?:%%(?:time|timeit|capture)\b.*|%time[ \t]+)", re.MULTILINE)  # these wrap real code


class TooSlow(BaseException):
    """Not an Exception, so that a student's `except Exception` lets it pass."""


class NoShell:
    """Stands for IPython, so that `!pip install` and `%matplotlib inline` do nothing."""

    def __getattr__(self, name: str) -> Any:
        return ignore


def ignore(*arguments: Any, **options: Any) -> None:
    return None


def interrupt(*_: Any) -> None:
    raise TooSlow("it was stopped after too long")


@contextlib.contextmanager
def attempt(errors: list[str], seconds: float | None = None) -> Iterator[None]:
    """Notes a failure and goes on. `seconds` is CPU time. Code that waits gets longer, as on a busy machine."""
    clocks: list[tuple[int, float]] = []
    if seconds is not None and os.name == "posix":
        clocks = [(signal.ITIMER_PROF, max(seconds, 0.01)), (signal.ITIMER_REAL, 5 * seconds + 5)]
    try:
        for clock, limit in clocks:
            signal.setitimer(clock, limit)
        try:
            yield
        finally:
            for clock, _ in clocks:
                signal.setitimer(clock, 0)
    except BaseException as error:
        if seconds is None and isinstance(error, TooSlow):
            raise
        errors.append(f"{type(error).__name__}: {error}"[:200].removesuffix(": "))


def statements(cell: str) -> list[ast.stmt]:
    try:
        return ast.parse(cell).body
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager  # slow to import, and seldom needed

        return ast.parse(TransformerManager().transform_cell(TIMED.sub(r"\1", cell))).body


def plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else list(x)))


def defined(name: str, source: str) -> Any:
    """The function that the grader lends, with names of its own that a notebook cannot have changed."""
    numpy = importlib.import_module("numpy")
    scope = {"np": numpy, "Array": numpy.ndarray}
    exec(source, scope)
    return scope[name]


def main() -> None:
    job = json.load(sys.stdin)
    out = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what the student prints goes nowhere
    with contextlib.suppress(OSError):
        os.chdir("/scratch" if job["sandboxed"] else ".")
    os.environ.update(dict.fromkeys(["HOME", "TMPDIR"], os.getcwd()), AGON_GRADING="1", MPLBACKEND="agg", USER="x")
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")})
    sys.path += job["path"]
    if os.name == "posix":
        signal.signal(signal.SIGPROF, interrupt)
        signal.signal(signal.SIGALRM, interrupt)

    def report(**news: Any) -> None:
        out.write(json.dumps(news) + "\n")

    def share() -> float:
        """A quarter of the time that is left, so that one endless loop leaves time for the rest."""
        return (job["seconds"] - time.process_time()) / 4

    errors: list[str] = []
    calls: dict[str, Any] = {}
    with attempt(errors):
        importlib.import_module("notebooks.homework.lab")
        calls = pickle.loads(base64.b64decode(job["calls"]))  # from the grader. Nothing pickled goes back to it
    report(step="start", errors=errors)

    student = sys.modules["__main__"] = type(sys)("__main__")
    scope = vars(student)
    scope.update(get_ipython=NoShell, display=ignore)
    answers: dict[str, Any] = {}  # the last function of each name: a scratch cell's `loss = loss(...)` loses nothing
    for number, cell in enumerate(job["cells"], 1):
        errors, body = [], []
        with attempt(errors, job["seconds"]):
            body = statements(cell)
        for statement in body:  # one at a time: a failed import from Colab should not take the next line with it
            with attempt(errors, share()):
                exec(compile(ast.Module([statement], []), f"cell {number}", "exec"), scope)
            answers |= {name: scope[name] for name in calls if callable(scope.get(name))}
        report(step=f"code cell {number}", errors=errors[:1])

    scope |= answers
    for name, arguments in calls.items():
        if name in job["lent"]:
            helper, source = job["lent"][name]
            scope[helper] = defined(helper, source)
        values: list[Any] = [None] * len(arguments)
        errors = []
        with attempt(errors, share()):
            for i, call in enumerate(arguments):
                with attempt(errors):
                    values[i] = plain(eval(name, scope)(*call))
        report(step=name, errors=errors[:1], values=values)


if __name__ == "__main__":
    main()
