"""A player is a LoRA adapter on a frozen 4-bit base. It samples, scores its own tokens, and takes a step.

This is the plain way to do each, which `--decoder stock` runs. The default, engine/player.py, is a subclass that
replaces `active`, `sample` and `scored` by faster ones, fits its batches to the memory, and is tested against this one.

Tensor axes: B responses in a batch, T tokens of a response, V tokens in the vocabulary.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm
from transformers import BitsAndBytesConfig, LogitsProcessor, TopPLogitsWarper

from agonlib import cards, families, loading, rounding
from agonlib.errors import UserError
from agonlib.rollouts import Completion, Prompt, Rollout, Sampling
from agonlib.settings import Settings
from agonlib.task import fingerprint
from agonlib.team import team

MAX_GRAD_NORM = 1.0
FP16_LOSS_SCALE = 256.0  # lifts small gradients into float16's range

Scored = tuple[list[Rollout], Tensor, Tensor]  # some rollouts, their tokens' log-probabilities [B, T], the mask [B, T]


class Base:
    """The frozen model that the players share."""

    def __init__(self, name: str, settings: Settings) -> None:
        config = loading.load_config(name)
        self.name, self.family, self.rounded = name, config.model_type, families.rounding(settings, name)
        loading.check(name, config, self.rounded)
        self.device = loading.device()
        cards.claim(self.device)
        self.dtype = loading.pick_dtype(settings.dtype, self.device, self.family)
        nf4 = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=self.dtype,
            llm_int8_skip_modules=families.unrounded(config, self.rounded),
        )
        self.chat = loading.load_chat(name, settings.thinking)
        self.model = loading.load_model(name, self.chat, self.dtype, self.device, nf4 if settings.bits == 4 else None)
        self.context = loading.context(config)  # the most tokens that it reads
        self.linears = list(families.linears(self.model))  # the paths of the layers that get LoRA
        self.peft: Any = None

    def add_adapter(self, name: str, rank: int, seed: int, noise: float) -> dict[str, torch.nn.Parameter]:
        """Each linear layer W becomes W + 2 * up @ down. Returns those matrices, which are all that is trained."""
        lora = LoraConfig(
            r=rank, lora_alpha=2 * rank, lora_dropout=0, target_modules=self.linears, task_type="CAUSAL_LM"
        )
        if self.peft is None:
            self.peft = get_peft_model(self.model, lora, adapter_name=name)
            if self.dtype != torch.float32:  # half precision would round an adapter's first steps away
                for path in self.linears:
                    rounding.round_outputs(self.model.get_submodule(path), path, self.dtype)
        else:
            self.peft.add_adapter(name, lora)
        self.peft.eval()
        # `down` starts as in peft, but from our seed. `up` starts at zero, unless there is `noise`.
        generator = torch.Generator().manual_seed(seed)
        parameters = {}
        for path in self.linears:
            layer = self.model.get_submodule(path)
            down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
            bound = down.shape[1] ** -0.5
            down.data = torch.empty(down.shape).uniform_(-bound, bound, generator=generator).to(self.device)
            up.data = torch.empty(up.shape).normal_(0, noise, generator=generator).to(self.device)
            parameters[f"{path}.down"], parameters[f"{path}.up"] = down, up
        return parameters


class Player:
    """`noise` is the spread of a new adapter's start. With None there is no adapter, only the untrained base."""

    load_base: Callable[[str, Settings], Base] = Base

    def __init__(self, name: str, base: Base, settings: Settings, noise: float | None = None) -> None:
        self.name, self.base, self.settings = name, base, settings
        self.adapter: str | None = None
        self.named_parameters: dict[str, torch.nn.Parameter] = {}
        self.memory: dict[str, Any] = {}  # any JSON that should be saved with the weights
        if noise is not None:
            self.adapter = f"player_{name}"
            seed = fingerprint(f"{settings.seed} {name}")
            self.named_parameters = base.add_adapter(self.adapter, settings.rank, seed, noise)
            self.optimizer = torch.optim.AdamW(self.parameters, settings.lr, weight_decay=0, fused=True)

    @property
    def parameters(self) -> list[torch.nn.Parameter]:
        return list(self.named_parameters.values())

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make the base act as this player."""
        if self.adapter:
            self.base.peft.set_adapter(self.adapter)
            yield
        else:
            with self.base.peft.disable_adapter():
                yield

    # Sampling

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        """One response for each prompt, a step's worth at a time."""
        size = self.settings.problems * self.settings.group
        uniforms = random_numbers(prompts, sampling, self.settings.max_tokens)
        rows = tqdm(range(len(prompts)), "sampling", leave=False, disable=None, delay=2)
        completions = []
        with self.active():
            # A batch is up to `size` prompts in a row that have the same cap. Nearly all do.
            for (_, cap), group in groupby(rows, key=lambda i: (i // size, self.cap(prompts[i]))):
                batch = list(group)
                completions += self.generate([prompts[i] for i in batch], uniforms[batch, :cap], sampling)
        return completions

    def cap(self, prompt: Prompt) -> int:
        """The most tokens that a response to this prompt may have."""
        room = self.base.context - len(prompt.ids)
        if room < 1:
            context = f"{self.base.name}'s context of {self.base.context} tokens"
            raise UserError(f"A prompt fills {context}: lower --max-prompt-tokens.")
        return min(self.settings.max_tokens, room)

    @torch.inference_mode()
    def generate(self, prompts: Sequence[Prompt], uniforms: Tensor, sampling: Sampling) -> list[Completion]:
        """One call of Hugging Face `generate`. `uniforms` is [B, T]: a random number for each token to come."""
        rows = [torch.tensor(prompt.ids, device=self.base.device) for prompt in prompts]
        ids = pad_sequence(rows, batch_first=True, padding_side="left")
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True, padding_side="left")
        sampler = Sampler(uniforms.to(self.base.device), sampling)
        sequences = self.base.model.generate(
            ids,
            attention_mask=mask,
            logits_processor=[sampler],
            do_sample=False,  # the sampler has done that
            max_new_tokens=uniforms.shape[1],
            eos_token_id=sorted(self.base.chat.stops),
            pad_token_id=0,
        )
        tokens, logprobs = sequences[:, ids.shape[1] :].tolist(), torch.cat(sampler.logprobs, 1).tolist()
        return [self.base.chat.completion(*row) for row in zip(tokens, logprobs, strict=True)]

    # Learning

    def scored(self, rollouts: Sequence[Rollout]) -> Iterator[Scored]:
        """log pi(token | all before it) for each sampled token, in micro-batches. Here each has one rollout."""
        with self.active():
            for rollout in rollouts:
                prompt, response = rollout.prompt.ids, rollout.completion.tokens
                ids = torch.tensor([prompt + response], device=self.base.device)
                logits = self.base.model(input_ids=ids, use_cache=False).logits
                logits = logits[:, len(prompt) - 1 : -1].float()  # a position predicts the next token   [1, T, V]
                logp = (logits / self.settings.temperature).log_softmax(-1)
                logp = logp.gather(-1, ids[:, len(prompt) :, None]).squeeze(-1)  # of those sampled      [1, T]
                yield [rollout], logp, torch.ones_like(logp, dtype=torch.bool)

    @torch.no_grad()
    def logprobs(self, rollouts: Sequence[Rollout]) -> dict[Rollout, Tensor]:
        """The same by rollout, with no gradient."""
        found = {}
        for batch, logp, _ in self.scored(rollouts):
            for rollout, row in zip(batch, logp, strict=True):
                found[rollout] = row[: len(rollout)]
        return found

    def micro_batches(self, rollouts: Sequence[Rollout]) -> Iterator[Scored]:
        """`scored`, for a loop that calls `backward` on a loss of each. The gradients start at zero, and add up."""
        gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        scale = FP16_LOSS_SCALE if self.base.dtype == torch.float16 else 1.0
        for batch, logp, mask in self.scored(rollouts):
            logp.register_hook(lambda slope: slope * scale)  # float16's loss scaling, undone after the last batch
            yield batch, logp, mask
        for gradient in gradients:
            gradient.div_(scale)

    def backward(self, rollouts: Sequence[Rollout], loss: Callable[[list[Rollout], Tensor, Tensor], Tensor]) -> float:
        """For a loss of your own, such as a supervised one. RL does not come here: Game.backward has its own loop."""
        total = 0.0
        for batch, logp, mask in self.micro_batches(rollouts):
            share = loss(batch, logp, mask)
            share.backward()
            total += share.item()
        return total

    def step(self, lr: float, n_tokens: int) -> float:
        """Move the weights: one step of AdamW. Returns the gradient's norm."""
        team().average_gradients(self.parameters, n_tokens)  # under torchrun, weighing each process by its tokens
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRAD_NORM, foreach=True).item()
        # With no signal, momentum alone must not move the weights. An overflow must not poison them, and the
        # run warns if those go on.
        if 0 < norm < math.inf:
            for group in self.optimizer.param_groups:
                group["lr"] = lr
            self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    def frozen_copy(self) -> Self:
        """The policy as it is now. Switching the adapter off would give the base instead."""
        copy = type(self)(f"{self.name}_frozen", self.base, self.settings, noise=0.0)
        copy.take_weights(self)
        return copy

    def take_weights(self, other: "Player") -> None:
        for ours, theirs in zip(self.parameters, other.parameters, strict=True):
            ours.data.copy_(theirs.data)


# ---------------------------------------------------------------------------------------------------------------------
# Left to itself, `generate` draws a whole batch from torch's one generator, so a response would change with its
# neighbours. Here each response has random numbers of its own, and a run repeats whatever its batches are.


def random_numbers(prompts: Sequence[Prompt], sampling: Sampling, count: int) -> Tensor:
    """[B, count], in [0, 1). A row depends on the sampling's key, its problem, and how often that came before."""
    seen: Counter[str] = Counter()
    rows = np.empty((len(prompts), count), np.float32)
    for i, prompt in enumerate(prompts):
        problem = prompt.problem.key
        seen[problem] += 1
        seed = fingerprint(f"{sampling.key}|{seen[problem]}|{problem}")
        rows[i] = np.random.default_rng(seed).random(count, np.float32)
    return torch.from_numpy(rows)


def draw(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """A token for each row, by inverting its cumulative distribution. [B, V] and [B] -> [B]."""
    cumulative = probabilities.cumsum(-1)
    # 1 - uniform is above 0 and at most 1, so the search can land on no token of probability 0.
    tokens = torch.searchsorted(cumulative, (1 - uniform[:, None]) * cumulative[:, -1:])
    return tokens[:, 0].clamp(max=cumulative.shape[1] - 1)


class Sampler(LogitsProcessor):
    """Draws each next token, and gives it the highest score, so that `generate` takes it."""

    def __init__(self, uniforms: Tensor, sampling: Sampling) -> None:
        self.uniforms, self.sampling = uniforms, sampling
        self.logprobs: list[Tensor] = []  # a [B, 1] for each token so far

    def __call__(self, ids: Tensor, logits: Tensor) -> Tensor:
        logp = (logits / self.sampling.temperature).log_softmax(-1)  # [B, V]
        kept = TopPLogitsWarper(self.sampling.top_p)(ids, logp) if self.sampling.top_p < 1 else logp
        tokens = draw(kept.exp(), self.uniforms[:, len(self.logprobs)])[:, None]  # [B, 1]
        self.logprobs.append(logp.gather(1, tokens))
        return torch.zeros_like(logits).scatter_(1, tokens, 1.0)
