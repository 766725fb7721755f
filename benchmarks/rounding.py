"""How much of an update's effect survives half precision? `python benchmarks/rounding.py [--bits 16]`

Each arithmetic trains its own adapter on the same responses, with advantages of 1 and -1 in turn. Its *effect* is the
rise in the sum of advantage x log-probability. The table gives that as a share of float32's.
"""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch
import tyro
from emulate import HalfProducts
from measure import ROOT
from transformers import AutoModelForCausalLM

import agon
from agonlib.engine.models import FastBase
from agonlib.errors import command
from agonlib.measure import export
from agonlib.player import Player
from agonlib.problems import tasks
from agonlib.rollouts import Rollout
from agonlib.settings import Settings, preset


@dataclass(frozen=True)
class Flags:
    model: str = preset("smol").model
    bits: Literal[4, 16] = 4
    dtypes: tuple[Literal["bfloat16", "float16"], ...] = ("bfloat16", "float16")
    steps: int = 10
    problems: int = 8
    """Each has four responses."""
    max_tokens: int = 32


TASK = tasks.load_task(ROOT / "data" / "sample_math.csv")


def objective(player: Player, rollouts: list[Rollout]) -> float:
    return sum(rollout.advantage * logp.sum().item() for rollout, logp in player.logprobs(rollouts).items())


@torch.no_grad()
def exported(player: Player, rollouts: list[Rollout]) -> float:
    """The same, from the merged model as plain transformers loads it."""
    with tempfile.TemporaryDirectory() as folder:
        export.save_model(player, Path(folder))
        model, total = AutoModelForCausalLM.from_pretrained(folder, use_kernels=False), 0.0
        for r in rollouts:
            logits = model(torch.tensor([r.prompt.ids + r.completion.tokens])).logits[0, len(r.prompt.ids) - 1 : -1]
            total += r.advantage * logits.float().log_softmax(-1)[range(len(r)), r.completion.tokens].sum().item()
    return total


def effects(settings: Settings, rollouts: list[Rollout], steps: int, dense: bool) -> list[float]:
    """After each step, and then in an export."""
    game = agon.Game(agon.ARMS["grpo"], TASK, settings)
    player = game.players[0]
    assert isinstance(player.base, FastBase)
    player.base.budget.unpack = dense
    start, exported_start, found = objective(player, rollouts), exported(player, rollouts), []
    for _ in range(steps):
        game.learn(player, rollouts, 0)
        found.append(objective(player, rollouts) - start)
    return [*found, exported(player, rollouts) - exported_start]


def main(flags: Flags) -> None:
    sizes = {"problems": flags.problems, "group": 2, "max_tokens": flags.max_tokens, "examples": False}
    # With one step planned, step 0 has the full learning rate.
    settings = preset("smol", model=flags.model, bits=flags.bits, dtype="float32", lr=5e-5, steps=1, **sizes)
    game = agon.Game(agon.ARMS["grpo"], TASK, settings)
    rollouts = [rollout for duel in game.play(game.batch(0), 0) for rollout in duel]
    for i, rollout in enumerate(rollouts):
        rollout.advantage = (-1.0) ** i
    exact = effects(settings, rollouts, flags.steps, dense=True)
    print(f"| | {' | '.join(map(str, range(1, flags.steps + 1)))} | Export |\n|{'---|' * (flags.steps + 2)}")
    for dtype in flags.dtypes:
        for dense in (True, False):
            with HalfProducts():
                found = effects(replace(settings, dtype=dtype), rollouts, flags.steps, dense)
            shares = " | ".join(f"{ours / theirs:.2f}" for ours, theirs in zip(found, exact, strict=True))
            print(f"| {dtype}, {'a' if dense else 'no'} dense copy | {shares} |", flush=True)


if __name__ == "__main__":
    with command():
        main(tyro.cli(Flags))
