"""The fast decoder: Hugging Face `generate`, with a loop of our own in place of its own.

The cache is allocated once and has a fixed number of seats. Every few tokens the host looks at what was drawn, and
gives the seats of finished responses to waiting prompts. In between, the device runs step.py and nobody waits for it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from agonlib.engine import attention, prefill
from agonlib.engine.graphs import Replayed
from agonlib.engine.meter import Count
from agonlib.engine.models import FastBase
from agonlib.engine.step import Step
from agonlib.rollouts import Completion, Prompt, Sampling

_LOOK = 6  # tokens between two looks of the host


def _batch_size(rows: int) -> int:
    """1, 2, 3, 4, 6, 8, 12, ...: a card records a graph for each. The spare rows compute what nobody reads."""
    return attention.round_up(rows, 1 << max(0, rows.bit_length() - 2))


class _Seats:
    """All that lives on the device."""

    def __init__(self, base: FastBase, step: Step, count: int, length: int) -> None:
        self.step, self.length, device = step, length, base.device
        shape = len(step.layers), 2, count, base.config.num_key_value_heads, length, step.rotary.shape[-1]
        self.cache = torch.zeros(shape, dtype=base.dtype, device=device)
        self.any_shape = self.cache.is_cpu and base.dtype == torch.float32  # elsewhere a new shape has a price
        self.reading = torch.zeros(2, count, dtype=torch.long, device=device)  # each seat's token and its position
        self.drawn = torch.zeros(2, count, device=device)  # its next token, and the log-probability
        self.uniform = torch.zeros(count, device=device)

    def advance(self, rows: int, width: int) -> None:
        tokens, positions = self.reading[:, :rows]
        drawn, logprobs = self.step(self.cache[:, :, :rows, :, :width], tokens, positions, self.uniform[:rows])
        self.drawn[0, :rows], self.drawn[1, :rows] = drawn, logprobs
        tokens.copy_(drawn)
        positions += 1

    def width(self, needed: int) -> int:
        """Attention reads all of the width. Each new one costs a card a graph, and a CPU in half precision a copy."""
        if self.any_shape:
            return min(self.length, needed)
        width = self.length
        while width // 2 >= needed and width % 32 == 0:
            width //= 2
        return width

    def run(
        self, advance: Callable[[int, int], None], reading: list[tuple[int, int]], uniforms: np.ndarray
    ) -> list[list[list[float]]]:
        """`uniforms` is [R, T]. Gives T tokens and their log-probabilities for each row, [R, 2, T]."""
        rows, device = len(uniforms), self.cache.device
        width = self.width(max(position for _, position in reading) + _LOOK)
        self.reading[:, :rows] = attention.send(reading, device).T
        history = []
        for uniform in attention.send(uniforms, device).T:
            self.uniform[:rows] = uniform
            advance(rows, width)
            history.append(self.drawn[:, :rows].clone())
        return torch.stack(history).permute(2, 1, 0).tolist()  # the one wait


def decode(
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    base: FastBase,
    prompts: Sequence[Prompt],
    uniforms: Tensor,
    nucleus_mass: float,
    counted: Count,
    **_: Any,
) -> list[Completion]:
    """`generate` calls this in place of its own loop, with the logits processors that it has prepared."""
    cap, longest = uniforms.shape[1], max(len(prompt.ids) for prompt in prompts)
    length = longest + cap + _LOOK  # a response may run on until the next look
    length = attention.round_up(length, max(32, 1 << length.bit_length() - 4))
    count = min(len(prompts), base.budget.sampling_rows(length))
    seats = _Seats(base, Step(base, length, logits_processor, nucleus_mass), count, length)
    advance: Callable[[int, int], None] = seats.advance
    if base.graphs != "off":
        advance = Replayed(base, seats.advance, (seats.reading, seats.drawn))
    numbers = np.pad(uniforms.cpu().numpy(), ((0, 0), (0, _LOOK)))
    tokens, logprobs = [list[int]() for _ in prompts], [list[float]() for _ in prompts]
    waiting, seated = list(range(len(prompts))), dict[int, int]()  # seat -> response

    while waiting or seated:
        free = [seat for seat in range(count) if seat not in seated]
        if waiting and 4 * len(free) >= min(count, 4 * len(waiting)):  # a pass over new prompts is worth several
            new = dict(zip(free, waiting, strict=False))
            prefill.read(base, {seat: prompts[i].ids for seat, i in new.items()}, seats.cache)
            waiting, seated, free = waiting[len(new) :], seated | new, free[len(new) :]
        rows = len(seated) if seats.any_shape else min(count, _batch_size(len(seated)))
        for seat, to in zip([seat for seat in seated if seat >= rows], free, strict=False):
            seats.cache[:, :, to] = seats.cache[:, :, seat]
            seated[to] = seated.pop(seat)

        steps = min(_LOOK, cap - min(len(tokens[i]) for i in seated.values()))
        reading, uniform = [(0, 0)] * rows, np.zeros((rows, steps), np.float32)
        for seat, i in seated.items():
            ids, t = prompts[i].ids, len(tokens[i])
            reading[seat], uniform[seat] = ((tokens[i] or ids)[-1], len(ids) + t - 1), numbers[i, t : t + steps]
        drawn = seats.run(advance, reading, uniform)
        counted(len(seated) * steps)
        for seat, i in list(seated.items()):
            tokens[i] += map(int, drawn[seat][0][: cap - len(tokens[i])])
            logprobs[i] += drawn[seat][1]
            if len(tokens[i]) == cap or not base.chat.stops.isdisjoint(tokens[i][-steps:]):
                del seated[seat]
    return [base.chat.completion(*response) for response in zip(tokens, logprobs, strict=True)]


@torch.inference_mode()
def generate(
    base: FastBase, prompts: Sequence[Prompt], uniforms: Tensor, sampling: Sampling, counted: Count
) -> list[Completion]:
    """One response for each prompt, of at most `uniforms.shape[1]` tokens, from whichever adapter is active."""
    config = GenerationConfig(
        do_sample=True,
        temperature=float(sampling.temperature),
        top_k=0,  # left unset, it would be 50
        max_new_tokens=uniforms.shape[1],
        eos_token_id=sorted(base.chat.stops),
        pad_token_id=0,
    )
    ids, mask = prefill.pad([prompt.ids for prompt in prompts], base.device, left=True)
    own = {"base": base, "prompts": prompts, "uniforms": uniforms, "nucleus_mass": sampling.top_p, "counted": counted}
    return base.model.generate(ids, attention_mask=mask.long(), generation_config=config, custom_generate=decode, **own)
