"""Released names that the product no longer uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from agonlib.arenas import countdown
from agonlib.arms.latent import Latent
from agonlib.engine.models import Base
from agonlib.engine.player import Player
from agonlib.engine.prefill import pad
from agonlib.engine.seams import Game
from agonlib.errors import UserError
from agonlib.measure.evaluation import solver
from agonlib.problems.tasks import make_task
from agonlib.rollouts import Sampling
from agonlib.task import Problem, Splits, Task


def traces(game: Game, order: Sequence[Player], problems: list[Problem], sampling: Sampling) -> dict[str, str]:
    return countdown.probes(solver(game, order, sampling), problems)["traces"]


def question(text: str, kind: str) -> tuple[Task, Problem, bool]:
    """The task and the problem for `--ask`, and whether it can be graded with no gold answer."""
    if not text.strip():
        raise UserError("--ask needs a problem.")
    if kind == "own":
        raise UserError("This run's task was made in Python, so ask there: eval.load_game(folder, task).")
    task = make_task(kind, Splits([], [], []), unsafe_code=True)  # no program is run: its grader is replaced below
    if task.ask:
        return task, task.ask(text), True
    return replace(task, grade=lambda problem, answer: False), Problem(text), False


class ModuleChannel(Latent):
    """A channel in its released form: a module with the three functions of latent/bridge.py."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def attach(self, game: Game) -> None:
        self.module.attach(game)

    def brief(self, game: Game, challenger: Player, prompts: list[Any], drafts: Sequence[Any]) -> list[Any]:
        problems = [prompt.problem for prompt in prompts]
        return self.module.brief(game, challenger, problems, drafts) if challenger.reader else prompts

    def controls(self, game: Game, challenger: Player, drafts: Sequence[Any]) -> dict[str, list[Any]]:
        return self.module.controls(game, challenger, drafts)


def seat(branches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order the (row, next token) pairs so that as many as can keep their row: the others' caches must be copied."""
    stay = {row: (row, token) for row, token in branches if row < len(branches)}
    move = (branch for branch in branches if stay.get(branch[0]) != branch)
    return [stay.get(row) or next(move) for row in range(len(branches))]


class Context:
    """`hidden` [B, D] predicts each row's next token."""

    def __init__(self, base: Base, prompts: Sequence[tuple[int, ...]]) -> None:
        self.base, self.cache = base, DynamicCache(config=base.config)
        ids, self.mask = pad(prompts, base.device, left=True)
        self.run(ids)

    def run(self, ids: Tensor) -> None:
        positions = (self.mask.cumsum(1)[:, -ids.shape[1] :] - 1).clamp(min=0)  # padding takes no position
        self.hidden = self.base.states(ids, position_ids=positions, attention_mask=self.mask, cache=self.cache)[:, -1]

    def read(self, sources: list[int], tokens: list[int]) -> None:
        """Row i becomes what row `sources[i]` was, followed by `tokens[i]`."""
        if sources != list(range(len(self.mask))):
            rows = torch.tensor(sources, device=self.base.device)
            self.cache.reorder_cache(rows)  # the one such method that recurrent layers have too
            self.mask = self.mask[rows]
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=True)
        self.run(torch.tensor(tokens, device=self.base.device)[:, None])
