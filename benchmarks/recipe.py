"""What an untrained model is paid for: `python benchmarks/recipe.py rounding|prompts [--model ID] [--data FILE]`

Both use validation problems alone, and the settings of the preset `granite`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import torch
import tyro
from measure import ROOT  # noqa: F401 (it makes the checkout importable)

import agon
from agonlib.engine.memory import Shape
from agonlib.errors import command
from agonlib.loop import metrics
from agonlib.measure.evaluation import pick
from agonlib.player import Base
from agonlib.problems import tasks
from agonlib.prompts import DRAFT_LAST, Prompts
from agonlib.rollouts import Rollout, Sampling
from agonlib.settings import preset
from agonlib.task import Problem

GRANITE = preset("granite")
VERDICT_FIRST = Prompts(
    challenger=(
        "Another student wrote this draft, and is often wrong:\n{summary}\n\n"
        'Begin with "The draft is right." or "The draft is wrong." Then solve the problem yourself.\n{problem}'
    )
)


@dataclass(frozen=True)
class Flags:
    job: tyro.conf.Positional[Literal["rounding", "prompts"]]
    model: str = GRANITE.model
    data: str = GRANITE.data
    problems: int = 108
    examples: bool = False
    draft_last: bool = False
    """With prompts: use those of the shipped models."""


@torch.inference_mode()
def distributions(base: Base, r: Rollout) -> torch.Tensor:
    """Log-probabilities of the whole vocabulary at each token of a response, [T, V]."""
    ids = torch.tensor([r.prompt.ids + r.completion.tokens], device=base.device)
    return base.model(input_ids=ids, use_cache=False).logits[0, len(r.prompt.ids) - 1 : -1].float().log_softmax(-1)


def rounding(game: agon.Game, problems: Sequence[Problem]) -> None:
    """How far each way of rounding moves the model, on responses that it wrote in 16 bits."""
    drafts = game.draft(game.players[0], problems, Sampling((0,)))
    exact = [distributions(game.players[0].base, r) for r in drafts]
    print("| Linear layers in NF4 | KL from 16 bits, a token | Weights in bfloat16, MB |\n|---|---|---|")
    four_bits = replace(game.settings, bits=4)
    for settings in (replace(four_bits, round_attention=True), four_bits, game.settings):
        base = Base(settings.model, settings)
        gaps = [(p.exp() * (p - distributions(base, r))).sum(-1) for p, r in zip(exact, drafts, strict=True)]
        stored = Shape.of(base.model.config, torch.bfloat16, base.rounded).stored
        print(f"| {base.rounded} | {torch.cat(gaps).mean():.3f} | {stored / 1e6:.0f} |")


def solved(game: agon.Game, r: Rollout) -> bool:
    """Paid, or else with no answer block and the right number last."""
    numbers = re.findall(r"-?\d[\d,]*(?:\.\d+)?", r.text)
    return r.right or bool(r.answer is None and numbers and game.task.verdict(r.problem, numbers[-1]))


def prompts(game: agon.Game, problems: Sequence[Problem]) -> None:
    """Is a right answer paid, and does the challenger do more than copy?"""
    player, sampling = game.players[0], Sampling((0,))
    drafts = game.draft(player, problems, sampling)
    wrong = sum(not r.right for r in drafts)
    print(f"| Of {len(drafts)} | Paid | Solved | Cut off | Tokens | Repairs, of {wrong} |", end=" ")
    print(f"Spoils, of {len(drafts) - wrong} | Same answer |\n{'|---' * 8}|")

    def show(name: str, rollouts: list[Rollout]) -> None:
        duels = list(zip(drafts, rollouts, strict=True))
        cells = [
            sum(r.right for r in rollouts),
            sum(solved(game, r) for r in rollouts),
            sum(not r.completion.finished for r in rollouts),
            round(fmean(map(len, rollouts))),
        ]
        against = [
            sum(b.right and not a.right for a, b in duels),
            sum(a.right and not b.right for a, b in duels),
            sum(metrics.answers(duel, exchange=True)["same_answer"] for duel in duels),
        ]
        shown = [name, *cells, *([""] * len(against) if rollouts is drafts else against)]
        print(f"| {' | '.join(map(str, shown))} |", flush=True)

    show("The draft", drafts)
    show("The challenger", game.challenge(player, drafts, sampling))
    show("A second try with no draft", game.draft(player, problems, sampling.then("again")))
    game.task = replace(game.task, prompts=VERDICT_FIRST)
    judged = game.challenge(player, drafts, sampling)
    show("A challenger that is asked for a verdict first", judged)
    print()
    for verdict in ("draft is right", "draft is wrong"):
        read = [a for a, b in zip(drafts, judged, strict=True) if verdict in b.text]
        print(f"It writes '{verdict}' of {len(read)} drafts, of which {sum(not r.right for r in read)} are wrong.")


def main(flags: Flags) -> None:
    bits: Literal[4, 16] = 16 if flags.job == "rounding" else 4
    settings = replace(GRANITE, model=flags.model, data=flags.data, examples=flags.examples, bits=bits)
    task = replace(tasks.task_of(settings), prompts=DRAFT_LAST if flags.draft_last else Prompts())
    game = agon.Game(agon.ARMS["moa"], task, settings)
    job = rounding if flags.job == "rounding" else prompts
    job(game, pick(task.splits.validation, flags.problems))


if __name__ == "__main__":
    with command():
        main(tyro.cli(Flags))
