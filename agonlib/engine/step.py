"""One token for each row, as one pure function with static shapes, for Llama, Qwen and Granite layers.

A token at a time, a small model waits on Python and not on arithmetic. So projections that share an input become one
product, the cache is written in place, and nothing here asks the device for a value: a card can record the whole step.

Axes: R rows, H key heads, W positions of the cache, d a head's width, D the model's.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from agonlib.engine import attention
from agonlib.engine.cpu import packed, product, suits_onednn
from agonlib.engine.models import FastBase
from agonlib.engine.unpack import Unpacked
from agonlib.player import draw

Places = tuple[Tensor, slice, Tensor]  # an index into [R, H, W, d]: each row, all heads, that row's position


def nucleus(probs: Tensor, top_p: float) -> Tensor:
    """Zero all but the likeliest tokens that together reach `top_p`."""
    if probs.is_cuda or torch.compiler.is_compiling():
        best = probs.sort(descending=True).values
    else:  # a CPU sorts slowly. Tokens below (1 - top_p) / V hold less than 1 - top_p between them, so none is needed.
        best = probs.topk(max(1, int((probs >= (1 - top_p) / probs.shape[-1]).sum(-1).max()))).values
    last = (best.cumsum(-1) < top_p).sum(-1, keepdim=True).clamp(max=best.shape[-1] - 1)
    return probs * (probs >= best.gather(-1, last))


def _side_by_side(parts: Sequence[Any], x: Tensor) -> Tensor:
    return torch.cat([part(x) for part in parts], -1)


def _joined(*parts: Any) -> Callable[[Tensor], Tensor]:
    """Linear layers on one input, as one. Dense parts become views of one weight, so nothing is held twice."""
    if not isinstance(parts[0], Unpacked):  # no room for a dense copy: peft and bitsandbytes do the products
        return partial(_side_by_side, parts)
    if suits_onednn(parts[0].weight):  # a packed weight has no views, and a CPU gains more from packing than joining
        for part in parts:
            part.weight = packed(part.weight)
        return partial(_side_by_side, parts)
    weight = torch.cat([part.weight for part in parts]) if len(parts) > 1 else parts[0].weight
    for part, view in zip(parts, weight.split([len(part.weight) for part in parts]), strict=True):
        part.weight = view
    return partial(product, weight=weight, bias=None if parts[0].bias is None else torch.cat([p.bias for p in parts]))


class _Layer:
    def __init__(self, layer: Any, config: Any) -> None:
        own = layer.self_attn
        self.heads, self.scale, self.eps = config.num_attention_heads, own.scaling, config.rms_norm_eps
        self.branch = getattr(config, "residual_multiplier", 1)  # Granite scales what each branch adds
        self.norms = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        self.qkv, self.out = _joined(own.q_proj, own.k_proj, own.v_proj), _joined(own.o_proj)
        if mlp := getattr(layer, "shared_mlp", None):  # Granite 4 stores gate and up as one matrix
            self.gate_up, self.down, self.act = _joined(mlp.input_linear), _joined(mlp.output_linear), mlp.activation
        else:
            mlp = layer.mlp
            self.gate_up, self.down, self.act = _joined(mlp.gate_proj, mlp.up_proj), _joined(mlp.down_proj), mlp.act_fn
        self.qk_norm = None
        if hasattr(own, "q_norm"):
            self.qk_norm = torch.stack(
                [own.q_norm.weight] * self.heads + [own.k_norm.weight] * config.num_key_value_heads
            )

    def __call__(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Tensor, at: Places, mask: Tensor) -> Tensor:
        """x is [R, D] and the cache [2, R, H, W, d]. Each row's keys and values go to its own position, `at`."""
        keys, values = cache[0], cache[1]
        rows, shared, _, width = keys.shape
        qkv = self.qkv(F.rms_norm(x, x.shape[1:], self.norms[0], self.eps)).view(rows, -1, width)
        qk = qkv[:, :-shared]
        if self.qk_norm is not None:
            qk = F.rms_norm(qk, (width,), eps=self.eps) * self.qk_norm
        qk = torch.addcmul(qk * cos, qk.roll(width // 2, -1), sin)  # the rotary embedding
        keys[at], values[at] = qk[:, self.heads :], qkv[:, -shared:]  # scatter_ would copy a CPU's bfloat16 cache
        # The queries that share a key head stand in for a sequence, so that no key is repeated.
        queries = qk[:, : self.heads].view(rows, shared, -1, width)
        if x.is_cuda:
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask, scale=self.scale)
        else:
            mixed = attention.products(queries * self.scale, keys, values, mask)
        x = x.add(self.out(mixed.reshape(rows, -1)), alpha=self.branch)
        gate, up = self.gate_up(F.rms_norm(x, x.shape[1:], self.norms[1], self.eps)).chunk(2, -1)
        return x.add(self.down(self.act(gate) * up), alpha=self.branch)


class Step:
    """For the adapter that is active now, and positions below `length`."""

    def __init__(self, base: FastBase, length: int, processors: Sequence[Any], top_p: float) -> None:
        self.base, self.processors, self.top_p = base, list(processors), top_p
        self.layers = [_Layer(layer, base.config) for layer in base.decoder.layers]
        self.head = packed(base.model.get_output_embeddings().weight)
        self.places = torch.arange(length, device=base.device)
        cos, sin = base.decoder.rotary_emb(base.decoder.norm.weight, self.places[None])
        sin[..., : sin.shape[-1] // 2].neg_()
        self.rotary = torch.stack([cos[0], sin[0]])[:, :, None]  # [2, length, 1, d]

    def __call__(self, cache: Tensor, tokens: Tensor, positions: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Each row reads its token at its position and draws the next. Gives that one and its log-probability, [R].

        The cache is [layers, 2, R, H, W, d], and all that the step changes.
        """
        base, rows = self.base, torch.arange(len(tokens), device=tokens.device)
        at: Places = (rows, slice(None), positions)
        seen = self.places[: cache.shape[4]] <= positions.view(-1, 1, 1, 1)  # [R, 1, 1, W]
        mask = attention.additive(seen, base.dtype)
        x, (cos, sin) = base.decoder.embed_tokens(tokens), self.rotary.index_select(1, positions)
        x = x * getattr(base.config, "embedding_multiplier", 1)
        for i, layer in enumerate(self.layers):
            x = layer(x, cos, sin, cache[i], at, mask)
        logits = base.logits(base.decoder.norm(x), self.head)
        for process in self.processors:
            logits = process(None, logits)
        probs = logits.softmax(-1)
        drawn = draw(nucleus(probs, self.top_p) if self.top_p < 1 else probs, uniform)
        return drawn, probs.gather(1, drawn[:, None])[:, 0].log()
