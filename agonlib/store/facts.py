"""What config.json holds of a game beside its settings: what was in effect, and what resuming must find unchanged."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import agon
from agonlib import calls
from agonlib.graders import programs
from agonlib.graders.masking import Masked
from agonlib.rollouts import Sampling
from agonlib.settings import Settings
from agonlib.store import rules
from agonlib.task import Problem, Task, fingerprint, ungraded


def withheld(task: Task) -> str:
    """What the task's own `withhold` removes: nothing, code, or what only the user's function knows."""
    own = task.withhold.own if isinstance(task.withhold, Masked) else task.withhold
    return "nothing" if own is Task.withhold else "code" if own is programs.explanation else "own"


def wording(task: Task) -> dict[str, Any]:
    """With the prompts, all that it takes to ask a new problem, unless the task has a `withhold` of its own."""
    befores = {problem.before or task.before for problem in task.splits.train}
    return {
        "instruction": task.instruction,
        "answer_is": task.answer_is,
        "examples": [asdict(example) for example in task.examples],
        "before": befores.pop() if len(befores) == 1 else task.before,
        "withhold": withheld(task),
    }


def _as_data(value: Any) -> Any:
    """For a value that JSON lacks. Its repr will not do, where that holds an address or a set's order."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return value.tolist() if hasattr(value, "tolist") else re.sub(r"0x[0-9a-f]+", "", repr(value))


def _rows(problems: Sequence[Problem]) -> str:
    digest = hashlib.sha256()
    for problem in problems:
        digest.update(json.dumps(dict(problem.columns), default=_as_data, skipkeys=True).encode())
    return digest.hexdigest()[:16]


def of_task(task: Task, settings: Settings) -> dict[str, Any]:
    splits = task.splits.as_read or task.splits
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    digest = fingerprint(repr([fingerprint(repr(problem)) for problem in splits.everything]))
    reads_rows = task.reward_funcs or not calls.is_ours(task.grade)
    return {
        "files": {},  # the recorder names those of the user
        "task": task.kind,
        "prompts": asdict(task.prompts_for(settings)),
        "wording": wording(task),
        "graded": task.grade is not ungraded,
        "pictures": any(problem.image for problem in splits.everything),  # they choose the examples
        "columns": list(splits.columns),
        "problems": {name: len(part) for name, part in parts.items()} | {"digest": f"{digest:016x}"},
        "rows": _rows(splits.everything) if reads_rows else None,  # a user's function may read any column
    }


def of(game: agon.Game) -> dict[str, Any]:
    base = game.players[0].base
    return of_task(game.task, game.settings) | {
        "arm": rules.of(game.arm),
        "effective": {
            "device": base.device.type,
            "dtype": str(base.dtype).removeprefix("torch."),
            "token_cap": game.players[0].settings.max_tokens,
            "stop_tokens": sorted(base.chat.stops),
            "training": {"temperature": game.settings.temperature, "top_p": 1.0, "top_k": 0},
            "scoring": {"temperature": Sampling.temperature, "top_p": Sampling.top_p, "top_k": 0},
        },
    }
