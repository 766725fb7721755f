"""The `cache` arm: the challenger is handed the drafter's keys and values of the summary, and not its text.

The players share a base, so no projector is needed (compare Cache-to-Cache, arXiv:2510.03215). A key carries its
position as a rotation, and the summary stands elsewhere in the challenger's prompt, so each key is turned on:

    k' = R(p_challenger - p_drafter) k,    v' = v

The challenger's layers never run on those positions. The cache is a constant, so no gradient reaches the drafter.
It has attended to the private reasoning, which text would not pass on. Our decoder drops its cache when a response
ends, so the drafter reads its draft again to make this one: the challenger's prefill is saved, but no time is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from agon import Arm, Game
from agonlib.arms._hidden import around_the_summary, fast, negative_ids, rival_of, to_read_again
from agonlib.engine import attention, prefill
from agonlib.engine.models import FastBase
from agonlib.engine.player import FastPlayer
from agonlib.errors import UserError
from agonlib.player import Player, Scored
from agonlib.rollouts import Completion, Prompt, Rollout, Sampling, Stages
from agonlib.settings import Settings
from agonlib.task import Problem, Task


@dataclass(frozen=True)
class CachePrompt(Prompt):
    cache: Mapping[int, Tensor] = field(default_factory=dict, compare=False)  # by negative id: [layers, 2, H, d]


class Handed(NamedTuple):
    """Nodes of a prefix tree that do not go through the model, since another pass has made their keys and values."""

    own: Tensor  # the nodes that do
    given: Tensor
    cache: Tensor  # [given, layers, 2, key heads, D]

    def whole(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
        """[1, heads, own, D] -> [1, heads, M, D], for each of the three."""
        keys, values = self.cache[:, layer].permute(1, 2, 0, 3)[:, None].to(k.dtype)
        unasked = q.new_zeros(1, q.shape[1], len(self.given), q.shape[3])
        order = torch.cat([self.own, self.given]).argsort()
        return [torch.cat(pair, 2).index_select(2, order) for pair in ((q, unasked), (k, keys), (v, values))]


def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, handed: Handed | None = None, **kwargs: Any) -> Any:
    if handed is None:
        return attention.attend(module, q, k, v, mask, **kwargs)
    q, k, v = handed.whole(module.layer_idx, q, k, v)
    mixed, _ = attention.attend(module, q, k, v, mask, **kwargs)
    return mixed.index_select(1, handed.own), None


class HandedBase(FastBase):
    attention_name = "agon_handed"
    handed: Mapping[int, Tensor] = {}  # the caches of the prompts that are being read

    def takes_trees(self, length: int) -> bool:
        return True  # only a tree can skip positions

    def tree_states(self, tree: attention.Tree, **inputs: Any) -> Tensor:
        given = tree.ids[0] < 0
        if not given.any():
            return super().tree_states(tree, **inputs)
        # The layers run on the other nodes alone. Attention puts the given keys and values in their places.
        cache = torch.stack([self.handed[i] for i in tree.ids[0, given].tolist()]).to(self.device)
        own = (~given).nonzero()[:, 0]
        handed = Handed(own, given.nonzero()[:, 0], cache)
        rest = replace(tree, ids=tree.ids[:, own], positions=tree.positions[:, own])
        hidden = super().tree_states(rest, handed=handed, **inputs)
        return hidden.new_zeros(len(given), hidden.shape[1]).index_copy(0, own, hidden)


AttentionInterface.register(HandedBase.attention_name, attend)
AttentionMaskInterface.register(HandedBase.attention_name, sdpa_mask)


class CacheReader(FastPlayer):
    load_base = HandedBase
    base: HandedBase

    def hand_over(self, prompts: Sequence[Prompt]) -> None:
        caches = [prompt.cache for prompt in prompts if isinstance(prompt, CachePrompt)]
        self.base.handed = {i: row for cache in caches for i, row in cache.items()}

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Completion]:
        self.hand_over(prompts)
        return super().sample(prompts, sampling)

    def scored(self, rollouts: Sequence[Rollout]) -> Iterator[Scored]:
        self.hand_over([rollout.prompt for rollout in rollouts])
        return super().scored(rollouts)


@torch.no_grad()
def summary_caches(drafter: FastPlayer, drafts: Sequence[Rollout]) -> list[tuple[int, Tensor]]:
    """For each draft, where its summary began, and the summary's cache: [T, layers, 2, key heads, d]."""
    base, found = drafter.base, list[tuple[int, Tensor]]()
    rows = [to_read_again(drafter, draft) for draft in drafts]

    def work() -> None:
        while todo := rows[len(found) :]:
            batch = todo[: base.budget.sampling_rows(length := max(len(ids) for ids, _ in todo))]
            config, width = base.config, base.decoder.rotary_emb.inv_freq.numel() * 2
            shape = config.num_hidden_layers, 2, len(batch), config.num_key_value_heads, length, width
            cache = torch.zeros(shape, dtype=base.dtype, device=base.device)
            prefill.read(base, {seat: ids for seat, (ids, _) in enumerate(batch)}, cache)
            for seat, (ids, start) in enumerate(batch):
                found.append((start, cache[:, :, seat, :, start : len(ids)].movedim(3, 0).to("cpu", copy=True)))

    with drafter.active():
        base.budget.retry(work, sampling=True)
    return found


def turned(base: FastBase, cache: Tensor, by: int) -> Tensor:
    """The same cache, `by` positions further on."""
    angles = (by * base.decoder.rotary_emb.inv_freq.float().cpu()).repeat(2)
    keys, values = cache.float().unbind(2)
    first, second = keys.chunk(2, -1)
    keys = keys * angles.cos() + torch.cat([-second, first], -1) * angles.sin()
    return torch.stack([keys, values], 2).to(cache.dtype)


def with_cache(game: Game, reader: FastPlayer, problem: Problem, began: int, cache: Tensor) -> Prompt:
    """The challenger's prompt, with a negative id for each position that is handed over."""
    before, after = around_the_summary(game, reader, problem)
    cache = turned(reader.base, cache, len(before) - began)
    handed = negative_ids(cache)
    return CachePrompt(problem, (*before, *handed, *after), cache=dict(zip(handed, cache, strict=True)))


class HandedCache(Game):
    def check(self, task: Task, settings: Settings) -> None:
        if settings.model_b or settings.decoder == "stock":
            raise UserError("The cache arm needs one base and the fast decoder: leave out --model-b and --decoder.")

    def __init__(self, arm: Arm, task: Task, settings: Settings) -> None:
        super().__init__(arm, task, settings)
        if not fast(self.players[0]).base.plain_attention:
            raise UserError("The cache arm needs plain attention in every layer: use a Qwen3 or Llama-style --model.")

    def player_class(self) -> type[Player]:
        return CacheReader

    def brief(self, challenger: Player, problems: Sequence[Problem], drafts: Sequence[Rollout]) -> list[Prompt]:
        if not challenger.adapter:  # the untrained pair is the same in every arm, and reads the text
            return super().brief(challenger, problems, drafts)
        caches = zip(problems, summary_caches(fast(rival_of(self, challenger)), drafts), strict=True)
        return [with_cache(self, fast(challenger), problem, *own) for problem, own in caches]

    def controls(self, lineup: Sequence[Player], drafts: list[Rollout], sampling: Sampling) -> dict[str, Stages]:
        """The same challenger, handed the cache of another problem's draft, or none at all."""
        challenger, problems, shift = lineup[-1], [draft.problem for draft in drafts], self.settings.eval_samples
        handed = {"shuffled": drafts[shift:] + drafts[:shift], "none": [replace(d, summary="") for d in drafts]}
        return {
            name: (drafts, self.respond(challenger, self.brief(challenger, problems, own), sampling.then("challenge")))
            for name, own in handed.items()
        }

    def probes(self, problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
        drafter, challenger = self.roles(0)
        prompts = self.brief(challenger, problems, self.draft(drafter, problems, sampling))
        return {"the challenger's prefill saved": [sum(i < 0 for i in p.ids) / len(p.ids) for p in prompts]}


CHANGES = {"game": HandedCache}
