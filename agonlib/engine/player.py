"""The default player: that of agonlib/player.py, with faster sampling and scoring, in batches that fit the memory."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GradientCheckpointingLayer

from agonlib.engine import scoring
from agonlib.engine.meter import Count, counting
from agonlib.engine.models import FastBase
from agonlib.engine.sampling import generate
from agonlib.engine.unpack import unpacked
from agonlib.player import Player, Scored, random_numbers
from agonlib.rollouts import Completion, Prompt, Rollout, Sampling


class FastPlayer(Player):
    load_base = FastBase
    base: FastBase

    @contextmanager
    def active(self) -> Iterator[None]:
        if self.base.budget.unpack:
            for parameter in self.parameters:
                parameter.requires_grad_(True)  # peft freezes all adapters but the last one chosen
        with unpacked(self.base, self.adapter) if self.base.budget.unpack else super().active():
            yield

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        if not prompts:
            return []
        base, caps = self.base, [self.cap(prompt) for prompt in prompts]
        uniforms = random_numbers(prompts, sampling, max(caps))
        fast = base.plain_attention and self.settings.decoder != "stock"
        decoder = partial(generate, base) if fast else self._generate_counted
        longest_first = sorted(range(len(prompts)), key=lambda i: (-len(prompts[i].ids), prompts[i].ids, i))
        done: dict[int, Completion] = {}
        tries = count()

        def work() -> None:
            # The fast decoder keeps its own queue. Once memory has run out, batches make sure that little is lost.
            queues = fast and next(tries) == 0
            todo = [i for i in longest_first if i not in done]
            with self.active(), counting("sampling") as counted:
                while todo:
                    cap = caps[todo[0]]
                    alike = sum(caps[i] == cap for i in todo)  # a prompt near the context's end shortens no other
                    most = alike if queues else base.budget.sampling_rows(len(prompts[todo[0]].ids) + cap)
                    batches = math.ceil(alike / most)
                    size = math.ceil(alike / batches)  # even batches, not full ones and a remnant
                    rows, todo = todo[:size], todo[size:]
                    completions = decoder([prompts[i] for i in rows], uniforms[rows, :cap], sampling, counted)
                    done.update(zip(rows, completions, strict=True))

        base.budget.retry(work, sampling=True)
        return [done[i] for i in range(len(prompts))]

    def _generate_counted(
        self, prompts: Sequence[Prompt], uniforms: Tensor, sampling: Sampling, counted: Count
    ) -> list[Completion]:
        """For the families that the fast decoder does not cover."""
        with self.base.decoder.register_forward_hook(lambda *_: counted(len(prompts))):
            return self.generate(prompts, uniforms, sampling)

    def scored(self, rollouts: Sequence[Rollout]) -> Iterator[Scored]:
        if not rollouts:
            return
        base, length = self.base, max(len(scoring.sequence(rollout)) for rollout in rollouts)
        tree = base.takes_trees(length)
        checkpoint = torch.is_grad_enabled() and base.budget.must_checkpoint(length)
        with self.active(), checkpointing(base, checkpoint), counting("learning") as counted:
            for batch in scoring.batches(rollouts, base.budget.training_tokens(checkpoint), tree):
                yield batch, *scoring.token_logprobs(base, batch, self.settings.temperature, tree)
                counted(sum(map(len, batch)))

    def logprobs(self, rollouts: Sequence[Rollout]) -> dict[Rollout, Tensor]:
        return self.base.budget.retry(partial(super().logprobs, rollouts))

    def micro_batches(self, rollouts: Sequence[Rollout]) -> Iterator[Scored]:
        """The caller's `backward` stops at the log-probabilities, and goes on through the model in here.

        So if memory runs out, we can start again in smaller batches, and the caller still meets each rollout once.
        """
        slopes: dict[Rollout, Tensor] = {}  # d loss / d logp, of those that it has met
        through_the_model = super().micro_batches

        def work() -> Iterator[Scored]:
            for batch, logp, mask in through_the_model(rollouts):
                if new := [i for i, rollout in enumerate(batch) if rollout not in slopes]:
                    width = max(len(batch[i]) for i in new)
                    leaf = logp.detach()[new, :width].requires_grad_()
                    yield [batch[i] for i in new], leaf, mask[new, :width]
                    assert leaf.grad is not None, "call backward on each micro-batch's loss"
                    slopes.update((batch[i], row[: len(batch[i])]) for i, row in zip(new, leaf.grad, strict=True))
                logp.backward(pad_sequence([slopes[rollout] for rollout in batch], batch_first=True))

        return self.base.budget.retrying(work)


@contextmanager
def checkpointing(base: FastBase, wanted: bool) -> Iterator[None]:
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
