"""The plain decoder: one call of Hugging Face `generate`, with its own loop and its own cache.

Left to itself, `generate` draws a whole batch from torch's one generator, so a response would change with its
neighbours. Here a logits processor draws with each response's own random numbers, and `generate` takes that token.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, TopPLogitsWarper

from agonlib.engine.draws import completion, draw
from agonlib.engine.meter import Count, uncounted
from agonlib.engine.models import Base
from agonlib.engine.prefill import pad
from agonlib.rollouts import Completion, Prompt, Sampling


class _Draw(LogitsProcessor):
    def __init__(self, noise: Tensor, sampling: Sampling, counted: Count) -> None:
        self.noise, self.sampling, self.counted = noise, sampling, counted
        self.logprobs: list[Tensor] = []

    def __call__(self, ids: Tensor, logits: Tensor) -> Tensor:
        logp = (logits / self.sampling.temperature).log_softmax(-1)  # [B, V]
        kept = TopPLogitsWarper(self.sampling.top_p)(ids, logp) if self.sampling.top_p < 1 else logp
        tokens = draw(kept.exp().cumsum(-1), self.noise[:, len(self.logprobs)])[:, None]  # [B, 1]
        self.logprobs.append(logp.gather(1, tokens))
        self.counted(len(tokens))
        return torch.zeros_like(logits).scatter_(1, tokens, 1.0)  # the drawn token now has the highest score


@torch.inference_mode()
def generate(
    base: Base, prompts: Sequence[Prompt], noise: Tensor, sampling: Sampling, counted: Count = uncounted
) -> list[Completion]:
    """One response for each prompt, of at most `noise.shape[1]` tokens, from whichever adapter is active."""
    ids, mask = pad([prompt.ids for prompt in prompts], base.device, left=True)
    drawn = _Draw(noise.to(base.device), sampling, counted)

    def embed(_: Any, args: Any, inputs: Any) -> Any:  # a channel's prompts may hold more than tokens
        ids = inputs.get("input_ids")  # a vision-language model has embedded them already
        return args, inputs if ids is None else inputs | {"input_ids": None} | base.embed(ids)

    with base.decoder.register_forward_pre_hook(embed, with_kwargs=True):
        sequences = base.model.generate(
            ids,
            attention_mask=mask.long(),
            logits_processor=[drawn],
            max_new_tokens=noise.shape[1],
            eos_token_id=sorted(base.chat.stops),
            pad_token_id=0,
        )
    tokens, logprobs = sequences[:, ids.shape[1] :].tolist(), torch.cat(drawn.logprobs, 1).tolist()
    return [completion(base, *row) for row in zip(tokens, logprobs, strict=True)]
