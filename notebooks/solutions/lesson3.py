"""The solutions of lesson 3."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agon import AGON, RIGHT, WRONG, RewardTable, group_advantages
from agonlib.task import Problem
from notebooks.exercises.lesson3 import ADAPTERS, Turn, encode, read

Played = tuple[list[Turn], list[Turn]]  # the drafts, and the challenge to each


def duel_rewards(
    draft_right: bool, challenge_right: bool, draft_formed: bool, challenge_formed: bool
) -> tuple[float, float]:
    bonus = challenge_right and not draft_right
    return 2 * draft_right + 0.5 * draft_formed, 2 * challenge_right + bonus + 0.5 * challenge_formed


def careful_table() -> RewardTable:
    """This is the `margin` arm. The drafts decide who is exposed to the penalty, and the challenger who pays it."""
    return {**AGON, (RIGHT, WRONG): (2, -1)}


def chance_of_mixed(p: float, n: int) -> float:
    return 1 - p**n - (1 - p) ** n


def duel_advantages(drafts: Tensor, challenges: Tensor) -> tuple[Tensor, Tensor]:
    """Pooled, every draft is pushed down merely because challengers have a hint and a bonus."""
    return group_advantages(drafts), group_advantages(challenges)


def sample_responses(model: Any, tokenizer: Any, prompts: list[list[int]], max_tokens: int) -> list[list[int]]:
    batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    out = model.generate(**batch, do_sample=True, temperature=1.0, top_k=0, top_p=1.0, max_new_tokens=max_tokens)
    rows, stop = out[:, batch["input_ids"].shape[1] :].tolist(), tokenizer.eos_token_id
    return [row[: row.index(stop) + 1] if stop in row else row for row in rows]


def play_duels(model: Any, tokenizer: Any, problems: list[Problem], drafter: str, challenger: str) -> Played:
    def speak(adapter: str, prompts: list[list[int]]) -> list[Turn]:
        model.set_adapter(adapter)
        responses = sample_responses(model, tokenizer, prompts, 80)
        return [read(tokenizer, *row) for row in zip(problems, prompts, responses, strict=True)]

    drafts = speak(drafter, [encode(tokenizer, problem) for problem in problems])
    return drafts, speak(challenger, [encode(tokenizer, x, a.summary) for x, a in zip(problems, drafts, strict=True)])


def response_logprobs(model: Any, prompts: list[list[int]], responses: list[list[int]]) -> list[Tensor]:
    """Padding on the right needs no mask: a causal model never looks that way."""
    ids = pad_sequence([torch.tensor(x + y) for x, y in zip(prompts, responses, strict=True)], batch_first=True)
    logp = model(ids).logits[:, :-1].log_softmax(-1).gather(2, ids[:, 1:, None])[..., 0]
    return [row[len(x) - 1 :][: len(y)] for row, x, y in zip(logp, prompts, responses, strict=True)]


def adapter_backward(model: Any, adapter: str, turns: list[Turn], advantages: Tensor) -> None:
    model.set_adapter(adapter)
    logps = response_logprobs(model, [turn.prompt for turn in turns], [turn.tokens for turn in turns])
    gains = [(logp - logp.detach()).exp() * advantage for logp, advantage in zip(logps, advantages, strict=True)]
    (-torch.cat(gains).mean()).backward()


def agon_step(model: Any, tokenizer: Any, problems: list[Problem], step: int, n: int) -> Played:
    roles = ADAPTERS[step % 2], ADAPTERS[1 - step % 2]
    played = play_duels(model, tokenizer, [problem for problem in problems for _ in range(n)], *roles)
    paid = [duel_rewards(a.correct, b.correct, a.well_formed, b.well_formed) for a, b in zip(*played, strict=True)]
    for adapter, turns, rewards in zip(roles, played, torch.tensor(paid).T, strict=True):
        adapter_backward(model, adapter, turns, group_advantages(rewards.reshape(-1, n)).flatten())
    return played
