"""The `latent` arm: the challenger reads the drafter's hidden states instead of its text.

The drafter reads its own draft again, up to the end of the summary. Each run of CHUNK states over the summary goes
through the challenger's bridge and becomes one soft token in its prompt. No state comes from the answer block, but
all of them have seen the private reasoning. The states are constants, so no gradient reaches the drafter.
warm_up.py teaches the bridge its first words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from agon import Game
from agonlib.arms._hidden import around_the_summary, fast, negative_ids, rival_of, to_read_again
from agonlib.engine import attention
from agonlib.engine.player import FastPlayer
from agonlib.engine.prefill import pad
from agonlib.errors import UserError
from agonlib.player import Player, Scored
from agonlib.rollouts import Completion, Prompt, Rollout, Sampling
from agonlib.task import Problem, fingerprint

CHUNK = 4  # states for each soft token
DEPTH = 0.5  # they are taken half way up the drafter's layers
PACE = 0.1  # of the adapter's learning rate: at the full rate, RL's noise undoes the warm-up


class Bridge(nn.Module):
    """[soft tokens, CHUNK, the drafter's width] -> [soft tokens, the reader's width]"""

    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        up, down = nn.Linear(CHUNK * source, 2 * target, bias=False), nn.Linear(2 * target, target, bias=False)
        self.layers = nn.Sequential(nn.Flatten(), up, nn.GELU(), down)

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states)


@dataclass(frozen=True)
class SoftPrompt(Prompt):
    states: Tensor = field(compare=False)  # what its negative ids stand for


class Reader(FastPlayer):
    """A player in whose prompts a negative id stands for a soft token."""

    def adopt(self, bridge: Bridge) -> None:
        """The bridge is trained and saved with the adapter."""
        self.bridge = bridge.to(self.base.device)
        self.scale = self.base.decoder.embed_tokens(torch.arange(100, device=self.base.device)).float().std().item()
        self.named_parameters |= dict(bridge.named_parameters("bridge"))
        self.optimizer.add_param_group({"params": list(bridge.parameters())})
        self.optimizer.register_step_pre_hook(_slow_the_bridge)

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        with self.reading(prompts):
            return super().sample(prompts, sampling)

    def scored(self, rollouts: Sequence[Rollout]) -> Iterator[Scored]:
        with self.reading([rollout.prompt for rollout in rollouts]):
            yield from super().scored(rollouts)

    def reading(self, prompts: Sequence[Prompt]) -> RemovableHandle:
        """For as long as it lasts, the decoder gets embeddings in place of these prompts' negative ids."""
        soft_prompts = [prompt for prompt in prompts if isinstance(prompt, SoftPrompt)]
        states = {i: s for prompt in soft_prompts for i, s in zip(soft_ids(prompt), prompt.states, strict=True)}

        def embed(decoder: Any, args: Any, inputs: dict[str, Any]) -> Any:
            ids = inputs.get("input_ids")
            if ids is None or not states or not (soft := ids < 0).any():
                return None
            words = ids.clamp(min=0)
            tokens = self.scale * self.bridge(torch.stack([states[i] for i in ids[soft].tolist()]).to(ids.device))
            embedded = decoder.embed_tokens(words)
            embedded = embedded.masked_scatter(soft[..., None], tokens.to(embedded.dtype))
            inputs = inputs | {"input_ids": None, "inputs_embeds": embedded}
            if getattr(decoder, "hidden_size_per_layer_input", 0):  # Gemma 4 also looks each token up for each layer
                inputs["per_layer_inputs"] = decoder.get_per_layer_inputs(words)
            return args, inputs

        return self.base.decoder.register_forward_pre_hook(embed, with_kwargs=True)


def _slow_the_bridge(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    adapter, bridge = optimizer.param_groups
    bridge["lr"] = PACE * adapter["lr"]


def soft_ids(prompt: Prompt) -> list[int]:
    return [i for i in prompt.ids if i < 0]


def attach(game: Game) -> None:
    """Give each player a bridge from its rival's width to its own."""
    if game.settings.kl:
        raise UserError("The latent arm has no reference policy for a KL penalty: leave out --kl.")
    for player in game.players:
        assert isinstance(player, Reader)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(fingerprint(f"{game.settings.seed} bridge"))
            player.adopt(Bridge(fast(rival_of(game, player)).base.config.hidden_size, player.base.config.hidden_size))


@torch.no_grad()
def summary_states(drafter: Player, drafts: Sequence[Rollout]) -> list[Tensor]:
    """For each draft, [soft tokens, CHUNK, D]: the normalised output of the layer at DEPTH over its summary."""
    base, found = fast(drafter).base, list[Tensor]()
    rows = [to_read_again(drafter, draft) for draft in drafts]

    def work() -> None:
        while todo := rows[len(found) :]:
            batch = todo[: max(1, base.budget.training_tokens(True) // max(len(ids) for ids, _ in todo))]
            base.states(pad([ids for ids, _ in batch], base.device)[0])
            for hidden, (ids, start) in zip(caught.pop(), batch, strict=True):
                states = nn.functional.rms_norm(hidden[start : len(ids)].float(), hidden.shape[1:], eps=1e-6)
                count = len(states)
                spare = attention.round_up(max(count, 1), CHUNK) - count  # an empty summary is one token of zeros
                found.append(nn.functional.pad(states, (0, 0, 0, spare)).unflatten(0, (-1, CHUNK)).cpu())

    caught: list[Tensor] = []
    layer = base.decoder.layers[max(0, round(DEPTH * base.config.num_hidden_layers) - 1)]
    with layer.register_forward_hook(lambda _, __, output: caught.append(output)), drafter.active():
        base.budget.retry(work)
    return found


def with_states(game: Game, reader: Player, problem: Problem, states: Tensor) -> Prompt:
    """The challenger's prompt, with soft tokens where the summary would stand."""
    before, after = around_the_summary(game, reader, problem)
    return SoftPrompt(problem, (*before, *negative_ids(states), *after), states)


def controls(game: Game, challenger: Player, drafts: Sequence[Rollout]) -> dict[str, list[Prompt]]:
    """Is the channel used? The same challenger, given the states of another problem's draft, and zeros."""
    states, shift = summary_states(rival_of(game, challenger), drafts), game.settings.eval_samples
    handed = {"shuffled": states[shift:] + states[:shift], "zeros": [torch.zeros_like(own) for own in states]}
    return {
        name: [with_states(game, challenger, draft.problem, own) for draft, own in zip(drafts, given, strict=True)]
        for name, given in handed.items()
    }
