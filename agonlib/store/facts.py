"""What config.json holds of a game beside its settings: what was in effect, and what resuming must find unchanged."""

from dataclasses import asdict
from typing import Any

import agon
from agonlib.graders import programs
from agonlib.graders.masking import Masked
from agonlib.rollouts import Sampling
from agonlib.store import rules
from agonlib.task import Task, fingerprint, ungraded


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


def of(game: agon.Game) -> dict[str, Any]:
    base, splits = game.players[0].base, game.task.splits
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    digest = fingerprint(repr([fingerprint(repr(problem)) for problem in splits.everything]))
    return {
        "arm": rules.of(game.arm),
        "files": {},  # train.py names those of the user
        "task": game.task.kind,
        "prompts": asdict(game.task.prompts_for(game.settings)),
        "wording": wording(game.task),
        "graded": game.task.grade is not ungraded,
        "pictures": any(problem.image for problem in splits.everything),  # they choose the examples
        "problems": {name: len(part) for name, part in parts.items()} | {"digest": f"{digest:016x}"},
        "effective": {
            "device": base.device.type,
            "dtype": str(base.dtype).removeprefix("torch."),
            "token_cap": game.players[0].settings.max_tokens,
            "stop_tokens": sorted(base.chat.stops),
            "training": {"temperature": game.settings.temperature, "top_p": 1.0, "top_k": 0},
            "scoring": {"temperature": Sampling.temperature, "top_p": Sampling.top_p, "top_k": 0},
        },
    }
