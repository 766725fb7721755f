"""Sample responses through Hugging Face `generate`, with a decoding loop of our own.

Responses that are the same so far share one row of the batch, and a finished one gives its row up. Every response
brings its own random numbers, so what it samples does not depend on the batch that it happens to be in.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from agonlib.engine.fused import FusedContext
from agonlib.engine.models import Base
from agonlib.engine.prefill import Context, pad
from agonlib.rollouts import Completion, Prompt, Sampling
from agonlib.task import fingerprint


def uniforms(prompts: Sequence[Prompt], sampling: Sampling, count: int) -> Tensor:
    """[B, count] numbers in [0, 1). A row's depend on the key, its problem, and how often that problem came before."""
    seen: Counter[str] = Counter()
    rows = []
    for prompt in prompts:
        text = prompt.problem.text
        seen[text] += 1
        rows.append(np.random.default_rng(fingerprint(f"{sampling.key}|{seen[text]}|{text}")).random(count, np.float32))
    return torch.from_numpy(np.stack(rows))


def nucleus(probs: Tensor, top_p: float) -> Tensor:
    """Zero all but the likeliest tokens that together reach `top_p`, without sorting the whole vocabulary."""
    # Tokens below (1 - top_p) / V hold less than 1 - top_p between them, so none of them can be needed.
    candidates = int((probs >= (1 - top_p) / probs.shape[-1]).sum(-1).max())
    best = probs.topk(candidates).values
    last = (best.cumsum(-1) < top_p).sum(-1, keepdim=True).clamp(max=candidates - 1)
    return probs * (probs >= best.gather(-1, last))


def draw(cumulative: Tensor, uniform: Tensor) -> Tensor:
    """Invert each cumulative distribution at its own random number. [B, V] and [B] give [B]."""
    # 1 - uniform is above 0 and at most 1, so the search can land on no token of probability 0.
    return torch.searchsorted(cumulative, (1 - uniform[:, None]) * cumulative[:, -1:])[:, 0].clamp(
        max=cumulative.shape[1] - 1
    )


def completion(base: Base, tokens: Sequence[int], logprobs: list[float]) -> Completion:
    """What a row sampled, up to its first stop token."""
    stops = base.chat.stops
    ids = tuple(tokens[: next((i + 1 for i, token in enumerate(tokens) if token in stops), len(tokens))])
    if math.isnan(sum(logprobs[: len(ids)])):
        raise FloatingPointError("the model's output is not finite")
    return Completion(ids, logprobs[: len(ids)], ids[-1] in stops, base.chat.decode(ids))


def seat(branches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order the (row, next token) pairs so that as many as can keep their row: the others' caches must be copied."""
    stay = {row: (row, token) for row, token in branches if row < len(branches)}
    move = (branch for branch in branches if stay.get(branch[0]) != branch)
    return [stay.get(row) or next(move) for row in range(len(branches))]


def decode(
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    base: Base,
    prompts: Sequence[Prompt],
    noise: Tensor,
    nucleus_mass: float,
    **_: Any,
) -> list[Completion]:
    """`generate` calls this in place of its own loop, with the logits processors that it has prepared."""
    cap, stops = noise.shape[1], base.chat.stops
    distinct = {ids: row for row, ids in enumerate(dict.fromkeys(prompt.ids for prompt in prompts))}
    fused = base.budget.unpack and base.takes_trees(max(map(len, distinct)))
    context = FusedContext(base, [*distinct], len(prompts)) if fused else Context(base, [*distinct])
    going = {i: distinct[prompt.ids] for i, prompt in enumerate(prompts)}  # an unfinished response -> its row
    sampled: list[list[tuple[int, float]]] = [[] for _ in prompts]

    for t in range(cap):
        who, rows = torch.tensor([list(going), list(going.values())], device=base.device)
        probs = logits_processor(input_ids, base.logits(context.hidden)).softmax(-1)[: max(going.values()) + 1]
        if not probs[:, 0].isfinite().all():
            raise FloatingPointError("the model's output is not finite")
        cumulative = (nucleus(probs, nucleus_mass) if nucleus_mass < 1 else probs).cumsum(-1)
        tokens = draw(cumulative.index_select(0, rows), noise[who, t])
        branches = {}
        for (i, row), token, logprob in zip(
            going.items(), tokens.tolist(), probs[rows, tokens].log().tolist(), strict=True
        ):
            sampled[i].append((token, logprob))
            if token not in stops:
                branches[i] = row, token
        if not branches or t + 1 == cap:
            break
        seats = {branch: row for row, branch in enumerate(seat(list(dict.fromkeys(branches.values()))))}
        going = {i: seats[branch] for i, branch in branches.items()}
        context.read([row for row, _ in seats], [token for _, token in seats])

    columns = (zip(*pairs, strict=True) for pairs in sampled)
    return [Completion(ids, list(logprobs), ids[-1] in stops, base.chat.decode(ids)) for ids, logprobs in columns]


def generate(base: Base, prompts: Sequence[Prompt], noise: Tensor, sampling: Sampling) -> list[Completion]:
    """One response for each prompt, of at most `noise.shape[1]` tokens, from whichever adapter is active."""
    config = GenerationConfig(
        do_sample=True,
        temperature=float(sampling.temperature),
        top_k=0,  # left unset, it would be 50
        max_new_tokens=noise.shape[1],
        eos_token_id=sorted(base.chat.stops),
        pad_token_id=0,
    )
    ids, mask = pad([prompt.ids for prompt in prompts], base.device, left=True)
    with torch.inference_mode():
        return base.model.generate(
            ids,
            attention_mask=mask.long(),
            generation_config=config,
            custom_generate=decode,
            base=base,
            prompts=prompts,
            noise=noise.to(base.device),
            nucleus_mass=sampling.top_p,
        )
