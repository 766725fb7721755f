"""Run one submission in the sandbox, and read back what its functions returned. All of that is untrusted data."""

import base64
import contextlib
import inspect
import json
import pickle
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agonlib.errors import UserError
from agonlib.graders import sandbox
from notebooks.homework.marking.questions import Question

ROOT = Path(__file__).resolve().parents[3]
PACKAGES = [path.resolve() for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]
# File by file, so that no answer and no other submission is in sight, wherever in the project they lie.
PUBLIC = ["agon.py", "agonlib", "notebooks/course.py", "notebooks/homework/lab.py", "notebooks/homework/runs.json"]
SHOWN = tuple(path for path in [sandbox.LIBRARIES, *PACKAGES, *(ROOT / name for name in PUBLIC)] if path.exists())


@dataclass
class Outcome:
    """A step is "start", a code cell or a function's name."""

    fault: str | None  # why the run ended early
    errors: dict[str, str] = field(default_factory=dict)  # of each step that ended, or "" where it had none
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Isolation:
    seconds: int
    memory: int
    sandboxed: bool

    def run(self, cells: Sequence[str], questions: Sequence[Question]) -> Outcome:
        calls = base64.b64encode(pickle.dumps({question.name: question.calls for question in questions})).decode()
        lent = {q.name: (q.lent.__name__, textwrap.dedent(inspect.getsource(q.lent))) for q in questions if q.lent}
        job = {"cells": cells, "calls": calls, "lent": lent, "path": list(map(str, [ROOT, *PACKAGES])), **vars(self)}
        program = Path(__file__).with_name("runner.py").read_text(encoding="utf-8")
        try:
            result = sandbox.run(
                program, json.dumps(job), self.seconds, self.sandboxed, sandbox.Room(SHOWN, self.memory)
            )
        except sandbox.RunnerError as error:  # our failure must not become a student's zero
            raise UserError(f"A submission could not be started: {error}. Check {sandbox.PYTHON}.") from error
        outcome = Outcome(result.fault)
        for line in result.output.splitlines()[:100_000]:
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                news = json.loads(line)
                outcome.errors[str(news["step"])] = "".join(news["errors"])[:200]
                outcome.values[news["step"]] = news.get("values")
        return outcome


def isolation(seconds: int, memory: int, unsafe_code: bool) -> Isolation:
    """The sandbox is used wherever it works. `unsafe_code` only permits going on without it."""
    trouble = sandbox.trouble()
    if trouble and not unsafe_code:
        raise UserError(
            f"No sandbox for the students' code: {trouble}. Install bubblewrap on a Linux that allows its namespaces "
            "(apt install bubblewrap), or pass --unsafe-code to let them reach your files, network and answers."
        )
    chosen = Isolation(seconds, memory, sandboxed=not trouble)
    trial = chosen.run([], [])
    if cause := trial.errors.get("start") or trial.fault:
        raise UserError(
            f"An empty notebook fails to run ({cause}). Raise --memory or --seconds, "
            "or make the project and Python's packages readable by every user."
        )
    return chosen
