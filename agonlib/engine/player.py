"""A player is a base and an adapter. It samples, scores and steps, in batches that fit the memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from transformers import GradientCheckpointingLayer

from agonlib.engine import distributed, scoring, stock
from agonlib.engine.draws import uniforms
from agonlib.engine.meter import Count, counting
from agonlib.engine.models import Base
from agonlib.engine.sampling import generate
from agonlib.engine.unpack import unpacked
from agonlib.errors import UserError
from agonlib.rollouts import Completion, Prompt, Rollout, Sampling
from agonlib.settings import Settings
from agonlib.task import fingerprint

# Takes some rollouts, their tokens' log-probabilities [B, T] and the mask [B, T]; gives their share of the loss.
Loss = Callable[[list[Rollout], Tensor, Tensor], Tensor]
# Takes a base, prompts and each response's random numbers [B, cap]; samples from whichever adapter is active.
Decoder = Callable[[Base, Sequence[Prompt], Tensor, Sampling, Count], list[Completion]]
MAX_GRAD_NORM = 1.0
FP16_LOSS_SCALE = 256.0  # lifts small gradients into float16's range


class Player:
    """With `noise` None it has no adapter, and is the untrained base."""

    def __init__(self, name: str, base: Base, settings: Settings, noise: float | None = None) -> None:
        self.name, self.base, self.settings = name, base, settings
        self.adapter = None if noise is None else f"player_{name}"
        self.named_parameters: dict[str, torch.nn.Parameter] = {}
        self.reader: torch.nn.Module | None = None  # turns a rival's hidden states into soft tokens
        self.memory: dict[str, Any] = {}  # what an arm keeps between steps, as JSON. It is saved with the weights.
        if self.adapter and noise is not None:
            seed = fingerprint(f"{settings.seed} {name}")
            self.named_parameters = base.add_adapter(self.adapter, settings.rank, seed, noise)
            self.optimizer = torch.optim.AdamW(self.parameters, settings.lr, weight_decay=0, fused=True)

    @property
    def parameters(self) -> list[torch.nn.Parameter]:
        return list(self.named_parameters.values())

    def adopt(self, reader: torch.nn.Module, pace: float) -> None:
        """Read through this module from now on, and train it at `pace` times the adapter's learning rate."""
        self.reader = reader
        self.named_parameters |= dict(reader.named_parameters())
        self.optimizer.add_param_group({"params": list(reader.parameters()), "pace": pace})

    def frozen_copy(self) -> "Player":
        """The policy as it is now. Switching the adapter off would give the base instead."""
        copy = Player(f"{self.name}_frozen", self.base, self.settings, noise=0.0)
        copy._become(self)
        return copy

    def _become(self, other: "Player") -> None:
        for ours, theirs in zip(self.parameters, other.parameters, strict=True):
            ours.data.copy_(theirs.data)

    @contextmanager
    def active(self, prompts: Sequence[Prompt] = ()) -> Iterator[None]:
        """Make the base act as this player. A backward pass belongs inside the same block as its forward pass."""
        base = self.base
        with ExitStack() as stack:
            stack.callback(setattr, base, "handed", base.handed)
            base.handed = {i: row for prompt in prompts for i, row in prompt.cache.items()}
            if self.reader:
                stack.callback(setattr, base, "embed", base.embed)
                base.embed = partial(self.reader, prompts=prompts)
            if base.budget.unpack:
                for parameter in self.parameters:
                    parameter.requires_grad_(True)  # peft freezes all adapters but the last one chosen
                stack.enter_context(unpacked(base, self.adapter))
            elif self.adapter:
                base.peft.set_adapter(self.adapter)
            elif base.peft:
                stack.enter_context(base.peft.disable_adapter())
            yield

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        """One response for each prompt."""
        if not prompts:
            return []
        base, done, tries = self.base, dict[int, Completion](), count()
        caps = [min(self.settings.max_tokens, base.context - len(prompt.ids)) for prompt in prompts]
        if min(caps) < 1:
            raise UserError(
                f"A prompt fills {base.name}'s context of {base.context} tokens: lower --max-prompt-tokens."
            )
        noise, fast = uniforms(prompts, sampling, max(caps)), base.plain_attention and self.settings.decoder != "stock"
        decoder: Decoder = generate if fast else stock.generate

        def work() -> None:
            # The fast decoder keeps its own queue. Once memory has run out, batches make sure that little is lost.
            queues = fast and next(tries) == 0
            todo = sorted(set(range(len(prompts))) - set(done), key=lambda i: (-len(prompts[i].ids), prompts[i].ids, i))
            with self.active(prompts), counting("sampling") as counted:
                while todo:
                    cap = caps[todo[0]]
                    alike = sum(caps[i] == cap for i in todo)  # a prompt near the context's end shortens no other
                    most = alike if queues else base.budget.sampling_rows(len(prompts[todo[0]].ids) + cap)
                    batches = math.ceil(alike / most)
                    size = math.ceil(alike / batches)  # even batches, not full ones and a remnant
                    rows, todo = todo[:size], todo[size:]
                    completions = decoder(base, [prompts[i] for i in rows], noise[rows, :cap], sampling, counted)
                    done.update(zip(rows, completions, strict=True))

        base.budget.retry(work, sampling=True)
        return [done[i] for i in range(len(prompts))]

    def _score(self, rollouts: Sequence[Rollout], use: Callable[[list[Rollout], Tensor, Tensor], None]) -> None:
        base, length = self.base, max(len(scoring.sequence(r)) for r in rollouts)
        tree, checkpoint = base.takes_trees(length), torch.is_grad_enabled() and base.budget.must_checkpoint(length)
        with (
            self.active([r.prompt for r in rollouts]),
            checkpointing(base, checkpoint),
            counting("learning") as counted,
        ):
            for batch in scoring.batches(rollouts, base.budget.training_tokens(checkpoint), tree):
                use(batch, *scoring.token_logprobs(base, batch, self.settings.temperature, tree))
                counted(sum(map(len, batch)))

    @torch.no_grad()
    def logprobs(self, rollouts: Sequence[Rollout]) -> dict[Rollout, Tensor]:
        """Each rollout's token log-probabilities, at the training temperature."""
        found: dict[Rollout, Tensor] = {}

        def keep(batch: list[Rollout], logprobs: Tensor, _: Tensor) -> None:
            found.update({r: row[: len(r)] for r, row in zip(batch, logprobs, strict=True)})

        if rollouts:
            self.base.budget.retry(lambda: self._score(rollouts, keep))
        return found

    def backward(self, rollouts: Sequence[Rollout], loss: Loss) -> float:
        """Set this player's gradient to that of `loss`, summed over micro-batches. Returns the sum."""
        scale = FP16_LOSS_SCALE if self.base.dtype == torch.float16 else 1.0

        def work() -> float:
            self.optimizer.zero_grad()  # a try that ran out of memory may have left half a gradient
            parts = []

            def add(batch: list[Rollout], logprobs: Tensor, mask: Tensor) -> None:
                part = loss(batch, logprobs, mask)
                (part * scale).backward()
                parts.append(part.item())

            if rollouts:
                self._score(rollouts, add)
            return sum(parts)

        total = self.base.budget.retry(work)
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            elif scale != 1:
                parameter.grad /= scale
        return total

    def step(self, lr: float, n_tokens: int) -> float:
        """One AdamW step on the gradient of a mean over `n_tokens` tokens. Returns that gradient's norm."""
        distributed.average([p.grad for p in self.parameters if p.grad is not None], weight=n_tokens)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRAD_NORM, foreach=True).item()
        # With no signal, momentum alone must not move the weights; an overflow must not poison them.
        if 0 < norm < float("inf"):
            for group in self.optimizer.param_groups:
                group["lr"] = lr * group.get("pace", 1)
            self.optimizer.step()
        self.optimizer.zero_grad()
        return norm


@contextmanager
def checkpointing(base: Base, wanted: bool) -> Iterator[None]:
    """Recompute each layer in the backward pass instead of keeping its activations."""
    layers = [m for m in base.decoder.modules() if isinstance(m, GradientCheckpointingLayer)] if wanted else []
    if wanted:
        base.model.activation_checkpointing_enable({"use_reentrant": False})  # reentrant is wrong for shared keys
        base.model.disable_input_require_grads()  # only the reentrant kind needs that hook, and nobody would remove it
    try:
        for layer in layers:
            layer.training = True  # it acts in train mode only; the layers' children stay in eval, free of dropout
        yield
    finally:
        for layer in layers:
            layer.training = False
        if wanted:
            base.model.activation_checkpointing_disable()
