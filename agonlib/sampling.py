"""Sample responses through Hugging Face `generate`, with a decoding loop of our own.

The loop reads each prompt once and drops rows as they finish. Every row brings its own random numbers, so what it
samples does not depend on the batch that it happens to be in.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from agonlib.attention import round_up
from agonlib.models import Base
from agonlib.prefill import pad, prefill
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


def draw(probs: Tensor, uniform: Tensor) -> Tensor:
    """Invert each row's cumulative distribution at its own random number. [B, V] and [B] give [B, 1]."""
    cumulative = probs.cumsum(-1)
    # 1 - uniform is above 0 and at most 1, so the search can land on no token of probability 0.
    return torch.searchsorted(cumulative, (1 - uniform[:, None]) * cumulative[:, -1:])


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
    context = prefill(base, prompts)
    stops = torch.tensor(sorted(base.chat.stops), device=base.device)
    tokens, logprobs = torch.zeros_like(noise, dtype=torch.long), torch.zeros_like(noise)
    rows = torch.arange(len(prompts), device=base.device)  # those still in the batch
    going = torch.ones_like(rows, dtype=torch.bool)

    for t in range(noise.shape[1]):
        probs = logits_processor(input_ids, base.logits(context.hidden)).softmax(-1)
        if not probs[:, 0].isfinite().all():
            raise FloatingPointError("the model's output is not finite")
        token = draw(nucleus(probs, nucleus_mass) if nucleus_mass < 1 else probs, noise[rows, t])
        tokens[rows, t], logprobs[rows, t] = token[:, 0], probs.gather(1, token)[:, 0].log()
        going &= ~torch.isin(token[:, 0], stops)
        left = int(going.sum())
        if not left or t + 1 == noise.shape[1]:
            break
        if (size := round_up(left, 4)) <= 0.8 * len(rows):  # dropping rows copies the cache, so wait until it pays
            keep = going.argsort(descending=True, stable=True)[:size]
            context.select(keep)
            rows, going, token = rows[keep], going[keep], token[keep]
        context.read(token)

    completions = []
    for row, row_logprobs in zip(tokens.tolist(), logprobs.tolist(), strict=True):
        end = next((t + 1 for t, token_id in enumerate(row) if token_id in base.chat.stops), None)
        sampled = tuple(row[:end])
        completions.append(Completion(sampled, row_logprobs[:end], end is not None, base.chat.decode(sampled)))
    return completions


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
