"""The estimate of `--dry-run` against a measured peak, on random weights in Qwen3-0.6B's shape. Linux or CUDA.

    python benchmarks/engine/peak_memory.py [--lengths 256 2560] [--rows 2]

Sampling is measured with its cache at full length: all but the last few tokens are given as the prompt.
On CUDA the process is held to what an 8 GB card leaves.
"""

import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import torch
import tyro

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from measure import peak_bytes

# isort: split
import shapes

import agon
from agonlib.engine import memory
from agonlib.engine.player import FastPlayer
from agonlib.problems import tasks
from agonlib.rollouts import Prompt, Sampling
from agonlib.settings import preset

NEW_TOKENS, PROMPT_TOKENS = 4, 32


def measure(folder: str, length: int, rows: int) -> str:
    cuda, task = torch.cuda.is_available(), tasks.load_task("countdown")
    if cuda:
        torch.cuda.set_per_process_memory_fraction(min(1.0, memory.CARD / torch.cuda.mem_get_info()[1]))
    agon.Game(agon.ARMS["grpo"], task, preset())  # so that every library is loaded before the count starts
    before = 0 if cuda else psutil.Process().memory_info().rss
    game = agon.Game(agon.ARMS["grpo"], task, preset("paper", model=folder, max_tokens=NEW_TOKENS))
    player = game.players[0]
    if not cuda:
        Path("/proc/self/clear_refs").write_text("5")  # forget this process's peak: loading mapped the whole file

    ids = [tuple(row) for row in torch.randint(100, (rows, length - NEW_TOKENS)).tolist()]
    rollouts = game.respond(player, [Prompt(task.splits.train[0], row) for row in ids], Sampling((0,)))
    for r in rollouts:
        tokens, r.advantage = r.prompt.ids[PROMPT_TOKENS:] + r.completion.tokens, 1.0
        r.prompt, r.completion = (
            replace(r.prompt, ids=r.prompt.ids[:PROMPT_TOKENS]),
            replace(r.completion, tokens=tokens),
        )
    assert isinstance(player, FastPlayer)
    game.learn(player, rollouts[:1] if player.base.budget.must_checkpoint(length) else rollouts, 0)

    estimate, peak = player.base.budget.peak(rows, length, game.settings.rank), peak_bytes() - before
    sizes = f"estimated {estimate / memory.GB:.2f} GB, measured {peak / memory.GB:.2f} GB"
    return f"{length:6} tokens, {rows} rows, {player.base.dtype}: {sizes}"


def main(lengths: tuple[int, ...] = (256, 2560), rows: int = 2) -> None:
    """Each length gets a fresh process."""
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "65536"  # freed tensors go back to the system, as they would to a card
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        pool.submit(shapes.save, folder).result()
        for length in lengths:
            print(pool.submit(measure, folder, length, rows).result(), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
