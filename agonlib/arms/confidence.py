"""The `confidence` arm, after RLSF (arXiv:2507.21931): the model's own confidence is the reward. No verifier.

    R = mean over the answer's tokens of (p of the likeliest token - p of the second likeliest)

This helps only as far as confident answers are right ones. An answer that is copied from the summary is confident
either way, so the run records true accuracy beside the reward, and calibration before and after.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from agon import Game
from agonlib.arms import GRPO
from agonlib.arms._hidden import fast
from agonlib.arms._teaching import public, token_at
from agonlib.engine import scoring
from agonlib.engine.memory import HEAD_CHUNK
from agonlib.engine.player import FastPlayer
from agonlib.engine.prefill import pad
from agonlib.player import Player
from agonlib.responses import ANSWER_OPEN
from agonlib.rollouts import Duel, Rollout, Sampling
from agonlib.task import Problem

BINS = 10


def answer_tokens(player: Player, rollout: Rollout) -> range:
    """Their places in the response. There are none without an answer block."""
    opened = ANSWER_OPEN.search(rollout.text, public(rollout))
    if not (opened and rollout.answer) or (start := rollout.text.find(rollout.answer, opened.end())) < 0:
        return range(0)
    return range(token_at(player, rollout, start), token_at(player, rollout, start + len(rollout.answer) - 1) + 1)


@torch.no_grad()
def confidences(player: Player, rollouts: Sequence[Rollout]) -> list[float]:
    """R for each response, and 0 for one with no answer."""
    base, found = fast(player).base, dict.fromkeys(rollouts, 0.0)
    places = {r: [len(r.prompt.ids) - 1 + t for t in own] for r in rollouts if (own := answer_tokens(player, r))}

    def work() -> None:
        for batch in scoring.batches(list(places), base.budget.training_tokens(True), tree=False):
            states = base.states(pad([scoring.sequence(r) for r in batch], base.device)[0])
            for r, hidden in zip(batch, states, strict=True):
                chunks = hidden[places[r]].split(max(1, HEAD_CHUNK // base.config.vocab_size))
                top = torch.cat([base.logits(chunk).softmax(-1).topk(2).values for chunk in chunks])  # [T, 2]
                found[r] = (top[:, 0] - top[:, 1]).mean().item()

    if places:
        with player.active():
            base.budget.retry(work)
    return list(found.values())


def calibration_errors(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each problem's part in the expected calibration error, sum over bins of |sum(confidence - right)| / n."""
    bins, gap = np.minimum((BINS * confidence).astype(int), BINS - 1), confidence - right
    return gap * np.sign(np.bincount(bins, gap))[bins]


class Confidence(Game):
    def player_class(self) -> type[Player]:
        return FastPlayer

    def pay(self, duels: Sequence[Duel]) -> None:
        rollouts = [rollout for duel in duels for rollout in duel]
        for rollout, sure in zip(rollouts, confidences(self.players[0], rollouts), strict=True):
            rollout.terms = {"confidence": sure, "format": self.arm.format_reward * rollout.well_formed}

    def review(self, duels: Sequence[Duel]) -> dict[str, float]:
        return {"confidence": fmean(r.terms["confidence"] for duel in duels for r in duel)}

    def probes(self, problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
        answers = self.draft(self.players[0], problems, sampling)
        sure, right = np.array(confidences(self.players[0], answers)), np.array([r.right for r in answers])
        return {"right": right, "confidence": sure, "calibration error": calibration_errors(sure, right)}


CHANGES = GRPO | {"game": Confidence}
