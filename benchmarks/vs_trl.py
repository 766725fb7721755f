"""Our `grpo` arm against TRL's GRPOTrainer, each in a process of its own: `python benchmarks/vs_trl.py [--json]`

Both train the same LoRA on SmolLM2-135M-Instruct in NF4, on the same prompts, with a reward that leaves no group flat.
"""

import json
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import tyro
from measure import ROOT, matmul_rate, now, operations, peak_bytes

import agon
from agonlib import loading
from agonlib.engine import cpu
from agonlib.engine.player import FastPlayer
from agonlib.player import Base
from agonlib.problems import sources, tasks
from agonlib.rollouts import Duel
from agonlib.settings import preset
from agonlib.task import Problem, Splits, Task

PROBLEMS, GROUP, TOKENS, LR = 4, 8, 96, 5e-5
LOCAL_GSM8K = ROOT.parent / "shared" / "data" / "math" / "gsm8k_train_2000.jsonl"


@dataclass(frozen=True)
class Flags:
    json: bool = False
    """Print one JSON object and nothing else."""
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    data: str = str(LOCAL_GSM8K) if LOCAL_GSM8K.exists() else "gsm8k"
    """Where the prompts come from."""
    steps: int = 2
    """Timed steps of each side."""
    warm_up: int = 1
    """Steps before those, left out of the timing."""
    trl_checkpointing: bool = False
    """TRL's default, which spends time to save memory."""
    trl_micro_batch: int = 4
    """On a CPU, 8 is no faster and takes nearly twice the memory."""


def reward(tokens: list[int] | tuple[int, ...]) -> float:
    """Noise that depends on the response alone, so that no group is flat."""
    return zlib.crc32(repr(list(tokens)).encode()) / 2**32


class Noise(agon.Game):
    def pay(self, duels: Sequence[Duel]) -> None:
        for rollout in (rollout for duel in duels for rollout in duel):
            rollout.terms = {"noise": reward(rollout.completion.tokens)}


def workload(flags: Flags) -> tuple[Task, list[list[Problem]]]:
    problems = sources.load(flags.data).train
    task = replace(tasks.make_task("math", Splits(problems, [], [])), grade=lambda problem, answer: False)
    return task, [task.batch(0, step, PROBLEMS) for step in range(flags.warm_up + flags.steps)]


def ours(flags: Flags) -> dict[str, Any]:
    task, batches = workload(flags)
    settings = preset("smol", model=flags.model, group=GROUP // 2, max_tokens=TOKENS, lr=LR, examples=False)
    game = agon.Game(replace(agon.ARMS["grpo"], game=Noise), task, settings)  # it pools 2N responses into one group
    player, steps = game.players[0], []
    assert isinstance(player, FastPlayer)
    for step, problems in enumerate(batches):
        start = now()
        rollouts = [rollout for duel in game.round(problems, step).duels for rollout in duel]
        steps.append(
            {
                "seconds": now() - start,
                "tokens_sampled": sum(map(len, rollouts)),
                "tokens_trained": sum(len(r) for r in rollouts if r.advantage),
                "operations": sum(operations(player.base, rollouts)),
            }
        )
    result: dict[str, Any] = summary(steps[flags.warm_up :]) | {"dtype": str(player.base.dtype)}

    # Skipping flat groups is no part of the speedup: its worth is the backward pass of the groups skipped.
    seconds = []
    for flat in ([], problems[::2]):
        for r in rollouts:
            r.advantage *= r.problem not in flat
        start = now()
        game.backward(player, rollouts, {})
        seconds.append(now() - start)

    rate = matmul_rate(player.base.device, player.base.dtype)
    extra = {
        "floor_seconds": result.pop("operations") / rate,
        "gflops": rate / 1e9,
        "half_flat_saves_seconds": seconds[0] - seconds[1],
    }
    return result | extra


def trl(flags: Flags, continuous: bool = False) -> dict[str, Any]:
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoTokenizer, TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    task, batches = workload(flags)
    device = loading.device()
    dtype = loading.pick_dtype("auto", device, "llama")
    chats = [
        task.turns(problem.text, None, preset(model=flags.model), thinking=False)
        for batch in batches
        for problem in batch
    ]
    prompts = [{"prompt": [{"role": role, "content": text} for role, text in chat]} for chat in chats]
    steps: list[dict[str, float]] = []

    def noise(completion_ids: list[list[int]], **_: Any) -> list[float]:
        steps[-1] |= dict.fromkeys(("tokens_sampled", "tokens_trained"), sum(map(len, completion_ids)))
        return [reward(ids) for ids in completion_ids]

    class Clock(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            steps.append({"seconds": -now()})

        def on_step_end(self, *_: Any, **__: Any) -> None:
            steps[-1]["seconds"] += now()

    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            max_steps=len(batches),
            learning_rate=LR,
            num_generations=GROUP,
            max_completion_length=TOKENS,
            per_device_train_batch_size=flags.trl_micro_batch,
            gradient_accumulation_steps=PROBLEMS * GROUP // flags.trl_micro_batch,
            activation_checkpointing=flags.trl_checkpointing,
            bf16=dtype == torch.bfloat16,
            fp16=dtype == torch.float16,
            use_cpu=device.type == "cpu",
            use_transformers_continuous_batching=continuous,
            # Room for every response, and no more: left to itself it takes half of the free memory.
            transformers_continuous_batching_config={
                "page_size": 32,
                "num_blocks": 12 * PROBLEMS * GROUP,
                "max_batch_tokens": 512,
            },
            shuffle_dataset=False,
            save_strategy="no",
            report_to=[],
        )
        GRPOTrainer(
            Base(flags.model, preset()).model,
            noise,
            config,
            Dataset.from_list(prompts),
            processing_class=AutoTokenizer.from_pretrained(flags.model),
            peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
            callbacks=[Clock()],
        ).train()
    return summary(steps[flags.warm_up :]) | {"dtype": str(dtype)}


def summary(steps: list[dict[str, float]]) -> dict[str, float]:
    return {key: fmean(step[key] for step in steps) for key in steps[0]} | {"peak_gb": peak_bytes() / 2**30}


def in_a_process(side: str, arguments: Sequence[str], timeout: float | None = None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "result.json"
        command = [sys.executable, __file__, "--side", side, str(out), *arguments]
        subprocess.run(command, stdout=sys.stderr, check=True, timeout=timeout)
        return json.loads(out.read_text())


def compare(arguments: Sequence[str]) -> dict[str, Any]:
    """The ratios are against the faster of TRL's two ways to sample, which is `trl`."""
    own, start = in_a_process("ours", arguments), now()
    ways = {"trl_generate": in_a_process("trl_generate", arguments)}
    try:  # once it has taken longer than the other way, it cannot be the faster
        ways["trl_continuous"] = in_a_process("trl_continuous", arguments, timeout=1.1 * (now() - start))
    except subprocess.TimeoutExpired:
        ways["trl_continuous"] = {"stopped": "slower than trl_generate"}
    except subprocess.CalledProcessError:
        ways["trl_continuous"] = {"stopped": "it failed"}
    fastest = min(ways.values(), key=lambda way: way.get("seconds", float("inf")))
    ratios = {"speedup": fastest["seconds"] / own["seconds"], "memory_ratio": own["peak_gb"] / fastest["peak_gb"]}
    where = {"device": loading.device().type, "threads": torch.get_num_threads()}
    return ratios | where | {"ours": own, "trl": fastest} | ways


def main() -> None:
    if sys.argv[1:2] == ["--side"]:
        cpu.keep_freed_memory()  # as train.py does; TRL gets the same
        sides: dict[str, Any] = {"ours": ours, "trl_generate": trl, "trl_continuous": partial(trl, continuous=True)}
        Path(sys.argv[3]).write_text(json.dumps(sides[sys.argv[2]](tyro.cli(Flags, args=sys.argv[4:]))))
        return
    flags, result = tyro.cli(Flags), compare(sys.argv[1:])
    if flags.json:
        return print(json.dumps(result))
    sides = {name: result.pop(name) for name in ("ours", "trl", "trl_generate", "trl_continuous")}
    for name, values in (("", result), *(side for side in sides.items() if side[0] != "trl")):
        for key, value in values.items():
            print(f"{name:16}{key:26}{round(value, 2) if isinstance(value, float) else value}")


if __name__ == "__main__":
    main()
