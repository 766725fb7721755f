"""The `latent` arm: the challenger reads the drafter's hidden states instead of its text.

The drafter reads its own draft again, up to the end of the summary. Each run of CHUNK states over the summary goes
through the challenger's bridge and becomes one soft token in its prompt. No state comes from the answer block, but
all of them have seen the private reasoning. The states are constants, so no gradient reaches the drafter.
warm_up.py teaches the bridge its first words.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from agonlib.engine import attention
from agonlib.engine.player import Player
from agonlib.engine.prefill import pad
from agonlib.engine.seams import Game
from agonlib.errors import UserError
from agonlib.responses import THINK_CLOSE
from agonlib.rollouts import Prompt, Rollout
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


class Reader(nn.Module):
    """Embeds a batch in which a negative id stands for a soft token."""

    def __init__(self, bridge: nn.Module, decoder: Any) -> None:
        super().__init__()
        self.bridge, self.held = bridge, (decoder,)  # in a tuple, the decoder does not become a part of this module
        with torch.no_grad():
            self.scale = decoder.embed_tokens(torch.arange(100, device=decoder.device)).float().std().item()

    def forward(self, ids: Tensor, prompts: Sequence[Prompt]) -> dict[str, Tensor]:
        decoder, soft, words = self.held[0], ids < 0, ids.clamp(min=0)
        if not soft.any():
            return {"input_ids": ids}
        states = {i: s for p in prompts if p.states is not None for i, s in zip(soft_ids(p), p.states, strict=True)}
        tokens = self.scale * self.bridge(torch.stack([states[i] for i in ids[soft].tolist()]).to(ids.device))
        embedded = decoder.embed_tokens(words)
        inputs = {"inputs_embeds": embedded.masked_scatter(soft[..., None], tokens.to(embedded.dtype))}
        if getattr(decoder, "hidden_size_per_layer_input", 0):  # Gemma 4 also looks each token up for each layer
            inputs["per_layer_inputs"] = decoder.get_per_layer_inputs(words)
        return inputs


def soft_ids(prompt: Prompt) -> list[int]:
    return [i for i in prompt.ids if i < 0]


def rival_of(game: Game, player: Player) -> Player:
    return game.players[0] if player is game.players[-1] else game.players[-1]


def attach(game: Game, make_bridge: Callable[[int, int], nn.Module] = Bridge) -> None:
    """Give each player a bridge from its rival's width to its own. It is trained and saved with the adapter."""
    if game.settings.kl:
        raise UserError("The latent arm has no reference policy for a KL penalty: leave out --kl.")
    for player in game.players:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(fingerprint(f"{game.settings.seed} bridge"))
            bridge = make_bridge(rival_of(game, player).base.config.hidden_size, player.base.config.hidden_size)
        player.adopt(Reader(bridge.to(player.base.device), player.base.decoder), PACE)


@torch.no_grad()
def summary_states(drafter: Player, drafts: Sequence[Rollout]) -> list[Tensor]:
    """For each draft, [soft tokens, CHUNK, D]: the normalised output of the layer at DEPTH over its summary."""
    base, rows, found = drafter.base, [], list[Tensor]()
    for draft in drafts:
        text = draft.text.removeprefix("<think>" * base.chat.opens_thinking)
        private = text[: max((match.end() for match in THINK_CLOSE.finditer(text)), default=0)]
        thought, summary = (base.chat.tokenizer.encode(x, add_special_tokens=False) for x in (private, draft.summary))
        summary = summary[-drafter.settings.max_prompt_tokens :]
        rows.append(((*draft.prompt.ids, *thought, *summary), len(summary)))

    def work() -> None:
        while todo := rows[len(found) :]:
            batch = todo[: max(1, base.budget.training_tokens(True) // max(len(ids) for ids, _ in todo))]
            base.states(pad([ids for ids, _ in batch], base.device)[0])
            for hidden, (ids, count) in zip(caught.pop(), batch, strict=True):
                states = nn.functional.rms_norm(hidden[len(ids) - count : len(ids)].float(), hidden.shape[1:], eps=1e-6)
                spare = attention.round_up(max(count, 1), CHUNK) - count  # an empty summary is one token of zeros
                found.append(nn.functional.pad(states, (0, 0, 0, spare)).unflatten(0, (-1, CHUNK)).cpu())

    caught: list[Tensor] = []
    layer = base.decoder.layers[max(0, round(DEPTH * base.config.num_hidden_layers) - 1)]
    with layer.register_forward_hook(lambda _, __, output: caught.append(output)), drafter.active():
        base.budget.retry(work)
    return found


def with_states(game: Game, reader: Player, problem: Problem, states: Tensor) -> Prompt:
    """The challenger's prompt, with soft tokens where the summary would stand."""
    ids = game.prompt(reader, problem, "").ids
    at = attention.common(ids, game.prompt(reader, problem, "0").ids)
    # Equal states get equal ids and others do not, so prefix trees share exactly what they may.
    soft = [-1 - int.from_bytes(hashlib.sha256(chunk.numpy().tobytes()).digest()[:7]) for chunk in states]
    return Prompt(problem, (*ids[:at], *soft, *ids[at:]), states)


def brief(game: Game, challenger: Player, problems: Sequence[Problem], drafts: Sequence[Rollout]) -> list[Prompt]:
    states = summary_states(rival_of(game, challenger), drafts)
    return [with_states(game, challenger, problem, own) for problem, own in zip(problems, states, strict=True)]


def controls(game: Game, challenger: Player, drafts: Sequence[Rollout]) -> dict[str, list[Prompt]]:
    """Is the channel used? The same challenger, given the states of another problem's draft, and zeros."""
    states, shift = summary_states(rival_of(game, challenger), drafts), game.settings.eval_samples
    handed = {"shuffled": states[shift:] + states[:shift], "zeros": [torch.zeros_like(own) for own in states]}
    return {
        name: [with_states(game, challenger, draft.problem, own) for draft, own in zip(drafts, given, strict=True)]
        for name, given in handed.items()
    }
