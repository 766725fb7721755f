"""What each technique buys: one step of `agon`, as the fast paths are switched on one after another.

    python benchmarks/engine/techniques.py [--preset pocket|smol] [--problems N]
    python benchmarks/engine/techniques.py --plain-run FOLDER    # all of train.py, with every fast path off

The first line is the plain way: generate's own loop, and padded rows through peft and bitsandbytes.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import tyro

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from measure import now

import agon
import train
from agonlib import settings
from agonlib.engine import attention, cpu, memory, player, stock
from agonlib.engine.models import Base
from agonlib.problems import tasks
from agonlib.rollouts import Completion, Prompt, Sampling


def in_batches(base: Base, prompts: Sequence[Prompt], noise: torch.Tensor, how: Sampling) -> list[Completion]:
    n = base.budget.sampling_rows(len(prompts[0].ids) + noise.shape[1])
    return [
        c for i in range(0, len(prompts), n) for c in stock.generate(base, prompts[i : i + n], noise[i : i + n], how)
    ]


WITHOUT: dict[str, Any] = {  # how each technique is switched off
    "dequantise once": patch.object(memory.Budget, "unpack", property(lambda _: False, lambda *_: None), create=True),
    "prefix trees": patch.object(attention, "LONGEST", 0),
    "the fast decoder": patch.object(player, "generate", in_batches),
    "CPU kernels": patch.object(cpu, "ONEDNN", False),
}


def switched_off(first: int) -> ExitStack:
    stack = ExitStack()
    for switch in list(WITHOUT.values())[first:]:
        stack.enter_context(switch)
    return stack


def main(preset: str = "pocket", problems: int = 8, plain_run: str | None = None) -> None:
    """Print the seconds spent on sampling and on the gradient. The weights stay as they are."""
    if plain_run:
        with switched_off(0):
            return train.main(["--preset", preset, "--out", plain_run])
    cpu.keep_freed_memory()
    chosen = settings.preset(preset)
    game = agon.Game(agon.ARMS["agon"], tasks.load_task(chosen.data), chosen)
    batch = game.task.batch(0, 0, problems)
    duels = game.play(batch, 0)  # warms up, and gives every line the same rollouts to learn from
    game.score(duels)
    print(f"{'':34}sampling  gradient")
    for i, name in enumerate(["plain", *(f"+ {name}" for name in WITHOUT)]):
        with switched_off(i):
            start = now()
            game.play(batch, 0)
            middle = now()
            for own, rollouts in zip(game.players, zip(*duels, strict=True), strict=True):
                game.backward(own, rollouts, {})
            print(f"{name:34}{middle - start:8.2f}{now() - middle:10.2f}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
