"""Does Agon work on your card, and how fast? `python benchmarks/gpu_check.py` prints a report in Markdown.

It needs no network: the models are the pocket model, and random weights in the shapes of the presets' models.
Where Granite can be downloaded, it also answers a few word problems with its real weights.
The process is held to what an 8 GB card leaves. The exit status is 1 if anything failed.
"""

import gc
import math
import platform
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import metadata, util
from statistics import fmean

import torch
import transformers
import tyro
from measure import ROOT, now, peak_bytes

# isort: split
import shapes
import vs_trl

import agon
from agonlib import cards, loading
from agonlib.engine import memory
from agonlib.engine.models import FastBase
from agonlib.errors import command
from agonlib.player import Player
from agonlib.problems import tasks
from agonlib.rollouts import Prompt, Rollout, Sampling
from agonlib.settings import Settings, preset
from agonlib.store.runs import LIBRARIES

TASK = tasks.load_task("countdown")
ARM = replace(agon.ARMS["agon"], game=vs_trl.Noise)  # so that no group is flat and skipped
PROMPT = 200  # tokens, about those of a GSM8K problem with its worked example
LONG = 512  # of a longer response only the end is sampled, on a full cache, and one small group is played


@dataclass(frozen=True)
class Flags:
    miniature: bool = False
    """Tiny models and lengths, to test this script. It needs no card."""
    trl: bool = True
    """Compare with TRL, if that is installed."""
    real: str = preset("granite").model
    """The model whose real weights are tried."""


class Timed(vs_trl.Noise):
    """Its prompts have a realistic length, and its responses the preset's full length, of which it skips the start."""

    prompt_tokens = skipped = sampled = 0
    sampling_seconds = 0.0

    def respond(self, player: Player, prompts: Sequence[Prompt], sampling: Sampling) -> list[Rollout]:
        filler = torch.randint(100, (len(prompts), self.skipped)).tolist()
        prompts = [replace(p, ids=(1,) * (self.prompt_tokens - len(p.ids)) + p.ids) for p in prompts]
        start = now()
        rollouts = super().respond(
            player, [replace(p, ids=(*p.ids, *more)) for p, more in zip(prompts, filler, strict=True)], sampling
        )
        self.sampling_seconds += now() - start
        self.sampled += sum(map(len, rollouts))
        for r, prompt, more in zip(rollouts, prompts, filler, strict=True):
            r.prompt, r.completion = prompt, replace(r.completion, tokens=(*more, *r.completion.tokens))
            # The tokeniser is the pocket model's, which decodes almost no token of a larger vocabulary.
            r.summary = " ".join(str(token % 90) for token in r.completion.tokens)
        return rollouts


def check(settings: Settings) -> list[str]:
    """The fast decoder, scoring and the gradient against one row at a time through peft and bitsandbytes."""
    settings = replace(settings, temperature=1.0)  # that of the slow path below
    game = agon.Game(ARM, TASK, settings)
    b, base, problems = game.players[1], game.players[1].base, TASK.batch(0, 0, 2) * 2
    assert isinstance(base, FastBase)
    draft = partial(game.draft, b, problems, Sampling((0,), 1.0, 1.0))
    rollouts, graphs = draft(), base.graphs
    base.graphs = "off"
    same = [r.completion.tokens for r in draft()] == [r.completion.tokens for r in rollouts]
    b.settings = replace(settings, decoder="stock")
    gaps = []
    base.peft.set_adapter(b.adapter)
    for i, r in enumerate([*rollouts, *draft()]):
        ids = torch.tensor([r.prompt.ids + r.completion.tokens], device=base.device)
        logits = base.peft(input_ids=ids, use_cache=False).logits[0, len(r.prompt.ids) - 1 : -1].float()
        slow = logits.log_softmax(-1)[range(len(r)), r.completion.tokens]
        gaps.append((slow.detach().cpu() - torch.tensor(r.completion.logprobs)).abs().mean().item())
        r.advantage = (i - 1.5) * (r in rollouts)
        (-r.advantage * slow.sum() / sum(map(len, rollouts)) * 256).backward()  # scaled into float16's range
    plain = torch.cat([p.grad.flatten() for p in b.parameters if p.grad is not None]) / 256
    game.backward(b, rollouts, {})
    error = (
        (torch.cat([p.grad.flatten() for p in b.parameters if p.grad is not None]) - plain).norm() / plain.norm()
    ).item()
    fast, stock = max(gaps[: len(rollouts)]), max(gaps[len(rollouts) :])
    if not (same and fast < 0.1 and stock < 0.1 and error < 0.15 and (graphs == "on" or base.device.type == "cpu")):
        raise AssertionError(f"graphs {graphs}, same {same}, gaps {fast:.2g} and {stock:.2g}, gradient {error:.2g}")
    return [str(base.dtype).removeprefix("torch."), graphs, f"{fast:.2g}", f"{stock:.2g}", f"{error:.2g}"]


def step(settings: Settings, flags: Flags) -> list[str]:
    short = replace(settings, max_tokens=128, problems=1, group=2) if settings.max_tokens > LONG else settings
    if flags.miniature:
        short = replace(short, max_tokens=4, problems=1, group=2)
    game = Timed(ARM, TASK, short)
    game.prompt_tokens = 0 if settings.model == "pocket" or flags.miniature else PROMPT
    game.skipped = (settings.max_tokens - short.max_tokens) // (64 if flags.miniature else 1)
    game.round(TASK.batch(0, 0, short.problems), 0)  # the first round loads kernels and plans attention
    game.sampled, game.sampling_seconds, start = 0, 0.0, now()
    rollouts = [r for duel in game.round(TASK.batch(0, 1, short.problems), 1).duels for r in duel]
    tokens, seconds = sum(map(len, rollouts)), now() - start
    sampling, training = game.sampled / game.sampling_seconds, tokens / (seconds - game.sampling_seconds)
    longest = max(len(r.prompt.ids) + len(r) for r in rollouts)
    assert isinstance(base := game.players[0].base, FastBase)
    budget = base.budget
    estimate = budget.peak(len(rollouts) // 2, longest, 2 * settings.rank)
    whole = settings.steps * settings.problems * 2 * settings.group * tokens / len(rollouts)
    hours = whole * (1 / sampling + 1 / training) / 3600
    peak = torch.cuda.max_memory_reserved() if torch.cuda.is_available() else peak_bytes()
    return [
        f"{seconds:.1f}",
        f"{sampling:.0f}",
        f"{training:.0f}",
        *(f"{x / memory.GB:.2f}" for x in (peak_bytes(), peak, estimate)),
        f"{hours:.2f}",
        str(budget.shortages),
    ]


def real_weights(name: str) -> list[str]:
    """Random weights cannot show an overflow, or a rounding that costs a model its skill."""
    try:
        transformers.AutoConfig.from_pretrained(name)
    except OSError:
        return ["skipped, since it cannot be downloaded", "", ""]
    settings = preset("granite", model=name)
    task = tasks.task_of(replace(settings, data=str(ROOT / "data" / "sample_math.csv")))
    game = agon.Game(agon.ARMS["agon"], task, settings)
    duels, updates = game.round(task.batch(0, 0, settings.problems), 0)
    if not all(math.isfinite(update.grad_norm) for update in updates.values()):
        raise AssertionError(f"the gradient is not finite: {updates}")
    drafts = [duel.draft for duel in duels]
    return [f"{fmean(r.right for r in drafts):.0%}", f"{fmean(r.well_formed for r in drafts):.0%}", "finite"]


def against_trl(folder: str) -> list[str]:
    result = vs_trl.compare(["--model", folder, "--data", str(ROOT / "data" / "sample_math.csv"), "--steps", "1"])
    return [
        *(f"{result[side]['seconds']:.1f}" for side in ("ours", "trl")),
        f"{result['speedup']:.1f}",
        f"{result['memory_ratio']:.2f}",
    ]


def table(title: str, header: str, rows: Mapping[str, Callable[[], list[str]]]) -> bool:
    """A row that fails says so, and the others still run."""
    print(f"\n### {title}\n\n| | {header} |\n|---|{'---|' * len(header.split('|'))}")
    passed = True
    for name, row in rows.items():
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        try:
            cells = row()
        except Exception as error:
            traceback.print_exc()
            cells, passed = [f"**FAILED**: {type(error).__name__}: {' '.join(str(error).split())[:200]}"], False
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return passed


def main(flags: Flags) -> bool:
    device = loading.device()
    if device.type == "cpu" and not flags.miniature:
        cards.report_unused_gpu()
        sys.exit("There is no CUDA card to check. --miniature runs without one.")
    name = "no card"
    if device.type == "cuda":
        total = torch.cuda.mem_get_info(device)[1]
        torch.cuda.set_per_process_memory_fraction(min(1.0, memory.CARD / total), device)
        name = f"{torch.cuda.get_device_name(device)}, {total / memory.GB:.0f} GB"
    versions = ", ".join(f"{library} {metadata.version(library)}" for library in LIBRARIES)
    print(f"## Agon on {name}{' (in miniature)' if flags.miniature else ''}\n\n{platform.system()}, {versions}")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:

        @cache
        def model(name: str) -> str:
            return name if name == "pocket" else shapes.save(f"{home}/{name}", name, layers=1 * flags.miniature)

        def local(name: str, **changes: int) -> Settings:
            """Called inside a row, so that a full disk fails that row alone."""
            return preset(name, model=model(preset(name).model), **changes)

        def checked(name: str) -> list[str]:
            return check(local(name, max_tokens=8 if flags.miniature else 40))

        def stepped(name: str) -> list[str]:
            return step(local(name), flags)

        presets = ["gpu", "paper"] if flags.miniature else ["gpu", "paper", "pocket", "smol", "granite", "code"]
        shown = {"Qwen3-0.6B's shape": "gpu"}
        if not flags.miniature:
            shown |= {"Granite's shape": "granite", "pocket model": "pocket"}
        passed = table(
            "Fast paths against slow ones",
            "dtype | CUDA graphs | Fast decoder's gap in log-probability | Stock decoder's | Gradient's relative error",
            {label: partial(checked, name) for label, name in shown.items()},
        )
        passed &= table(
            "The second step of each preset (random weights always run to the cap)",
            "Seconds | Tokens sampled a second | Trained | Peak, GB | Reserved | Our estimate"
            " | Hours to train, at most | Times out of memory",
            {name: partial(stepped, name) for name in presets},
        )
        if not flags.miniature:
            rows = {flags.real: partial(real_weights, flags.real)}
            passed &= table("Real weights", "Drafts right | Well formed | Gradient", rows)
        if flags.trl and not flags.miniature and util.find_spec("trl"):
            passed &= table(
                "Against TRL, with no cap on memory",
                "Our seconds a step | TRL's | Speedup | Memory ratio",
                {"Qwen3-0.6B's shape": lambda: against_trl(model("Qwen/Qwen3-0.6B"))},
            )
    return passed


if __name__ == "__main__":
    with command():
        sys.exit(not main(tyro.cli(Flags)))
