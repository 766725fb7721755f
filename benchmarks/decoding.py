"""Count what decoding would ask of a card, with no card: `python benchmarks/decoding.py [--json]`

Both decoders run under the tests' stand-in for CUDA, on a narrow Qwen3 with random weights. The responses have uneven,
log-normal lengths, like answers to GSM8K, and there are fewer seats than responses, as in the gpu preset on 8 GB.
A token here is one decoding step of the whole batch.
"""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import tyro
from measure import ROOT
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

sys.path.append(str(ROOT / "tests"))

import shapes
import stand_in

from agonlib.engine import player
from agonlib.engine.models import FastBase
from agonlib.engine.step import Step
from agonlib.rollouts import Prompt, Sampling
from agonlib.settings import Settings
from agonlib.task import Problem

PROMPT, GROUP = 64, 8
SETTINGS = Settings(thinking=False, dtype="float32", round_attention=True)


@dataclass(frozen=True)
class Flags:
    json: bool = False
    """Print one JSON object and nothing else."""
    responses: int = 32
    seats: int = 20
    cap: int = 512
    """Tokens. The median response has a third of that."""
    layers: int = 28
    """For the count of kernels. The other counts do not depend on the depth."""


class Kernels(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        with torch._C.DisableTorchFunction():
            memory = {t.untyped_storage().data_ptr() for t in stand_in.tensors([args, kwargs])}
            new = any(t.untyped_storage().data_ptr() not in memory for t in stand_in.tensors(result))
        self.count += new or func._schema.is_mutable  # a view launches nothing
        return result


class Steps(TorchFunctionMode):
    """Counts draws, their rows, and the blocks of memory whose keys a decoding step reads."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter[str]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.searchsorted:
            self.counts.update(steps=1, rows=len(args[0]))
        if func is torch.nn.functional.scaled_dot_product_attention and args[0].shape[2] <= 2:
            self.counts["caches"] += not hasattr(storage := args[1].untyped_storage(), "counted")
            storage.counted = True
        return func(*args, **kwargs or {})


def sample(folder: str, decoder: str, lengths: list[int], flags: Flags, kernels: bool = False) -> Counter[str]:
    # A random number of 0 draws the last token, which stops, and one of 0.5 never does.
    noise = (torch.arange(1, flags.cap + 1) != torch.tensor(lengths)[:, None]) * 0.5
    prompts = [Prompt(Problem(""), (*[1] * (PROMPT - 1), i // GROUP)) for i in range(len(lengths))]
    with stand_in.card() as card, patch.object(player, "random_numbers", lambda *_: noise):
        base = FastBase(folder, SETTINGS)
        base.graphs = "off"  # a replay runs the same kernels, out of sight of the counters
        who = player.FastPlayer("a", base, replace(SETTINGS, max_tokens=flags.cap, decoder=decoder), noise=0.0)  # type: ignore[arg-type]
        card.waits, launched = 0, Kernels()
        with (
            patch.object(base.budget, "sampling_rows", lambda _: flags.seats),
            Steps() as steps,
            launched if kernels else torch.no_grad(),
        ):
            completions = who.sample(prompts, Sampling((0,), 1.0, 1.0))
    assert [len(completion.tokens) for completion in completions] == lengths
    return steps.counts + Counter(waits=card.waits, kernels=launched.count)


@torch.inference_mode()
def compiles_whole(folder: str, decoder: str) -> bool:
    """The fast decoder's step, or two tokens of stock `generate`."""
    base, tokens = FastBase(folder, SETTINGS), torch.tensor([1, 2])
    with player.FastPlayer("base", base, SETTINGS).active():
        if decoder == "stock":
            run, inputs = lambda ids: base.model.generate(ids, max_new_tokens=2, pad_token_id=0), [tokens[None]]
        else:
            cache = torch.zeros(1, 2, 2, base.config.num_key_value_heads, 8, base.config.head_dim)
            run, inputs = Step(base, 8, [], top_p=0.95), [cache, tokens, tokens, torch.rand(2)]  # type: ignore[assignment]
        try:
            compiled = torch.compile(run, fullgraph=True, backend="eager")(*inputs)
        except torch._dynamo.exc.TorchDynamoException:
            return False
        return torch.equal(compiled[0], run(*inputs)[0])


def measure(decoder: str, shallow: str, deep: str, flags: Flags) -> dict[str, Any]:
    drawn = np.random.default_rng(0).lognormal(np.log(flags.cap / 3), 0.6, flags.responses)
    lengths = drawn.clip(1, flags.cap).astype(int).tolist()
    counts = sample(shallow, decoder, lengths, flags)
    short, long = (sample(deep, decoder, [n, n], flags, kernels=True) for n in (6, 12))  # their gap has no prompt in it
    return {
        "kernels_per_token": (long["kernels"] - short["kernels"]) / (long["steps"] - short["steps"]),
        "waits_per_token": counts["waits"] / counts["steps"],
        "occupancy": sum(lengths) / counts["rows"],
        "cache_allocations": counts["caches"],
        "compiles_whole": compiles_whole(shallow, decoder),
        "steps": counts["steps"],
    }


def main(flags: Flags) -> None:
    with tempfile.TemporaryDirectory() as home, patch("agonlib.loading.device", lambda: stand_in.CPU):
        shallow, deep = (shapes.save(f"{home}/{n}", layers=n) for n in (1, flags.layers))
        fast, stock = (measure(decoder, shallow, deep, flags) for decoder in ("auto", "stock"))
    if flags.json:
        return print(json.dumps(fast | {"stock": stock}))
    print(f"{'':20}{'fast':>8}{'stock':>8}")
    for name in fast:
        print(
            f"{name:20}"
            + "".join(f"{x if isinstance(x, int) else round(x, 2)!s:>8}" for x in (fast[name], stock[name]))
        )


if __name__ == "__main__":
    main(tyro.cli(Flags))
