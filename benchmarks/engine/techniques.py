"""What each technique buys: one step of `agon`, as the fast paths are switched on one after another.

    python benchmarks/engine/techniques.py [--preset pocket|smol] [--problems N]
    python benchmarks/engine/techniques.py --plain-run FOLDER    # all of train.py, with every fast path off, at top-p 1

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
from agonlib.engine import attention, cpu, memory, player, prefill, sampling
from agonlib.engine.models import Base
from agonlib.problems import tasks
from agonlib.rollouts import Completion, Prompt, Sampling


def stock_generate(base: Base, prompts: Sequence[Prompt], noise: torch.Tensor, how: Sampling) -> list[Completion]:
    ids, mask = prefill.pad([prompt.ids for prompt in prompts], base.device, left=True)
    options: dict[str, Any] = {"do_sample": True, "temperature": how.temperature, "top_k": 0, "pad_token_id": 0}
    options |= {"max_new_tokens": noise.shape[1], "eos_token_id": sorted(base.chat.stops)}
    completions = []
    for row in base.model.generate(ids, attention_mask=mask.long(), **options)[:, ids.shape[1] :].tolist():
        tokens = tuple(row[: next((i + 1 for i, token in enumerate(row) if token in base.chat.stops), len(row))])
        completions.append(Completion(tokens, [], tokens[-1] in base.chat.stops, base.chat.decode(tokens)))
    return completions


WITHOUT: dict[str, Any] = {  # how each technique is switched off
    "share rows, drop finished ones": patch.object(player, "generate", stock_generate),
    "dequantise once": patch.object(memory.Budget, "unpack", property(lambda _: False, lambda *_: None), create=True),
    "prefix trees in training": patch.object(attention, "LONGEST", 0),
    "tree prefill, fused decoding": patch.object(sampling, "FusedContext", lambda b, p, _: prefill.Context(b, p)),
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
