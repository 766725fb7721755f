"""The first release's decoding step, with a cache that grows. engine/step.py took its place."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import DynamicCache

from agonlib.engine import attention
from agonlib.engine.cpu import product
from agonlib.engine.models import Base
from agonlib.engine.prefill import pad

BLOCK = 16  # positions by which the cache grows


def join(*parts: Any) -> tuple[Tensor, Tensor | None]:
    """Unpacked layers as one weight and bias. The parts become views of it, so nothing is held twice."""
    weight = torch.cat([part.weight for part in parts])
    for part, view in zip(parts, weight.split([len(part.weight) for part in parts]), strict=True):
        part.weight = view
    return weight, None if parts[0].bias is None else torch.cat([part.bias for part in parts])


class FusedLayer:
    def __init__(self, layer: Any, config: Any) -> None:
        own, mlp = layer.self_attn, layer.mlp
        self.heads, self.shared, self.scale = config.num_attention_heads, config.num_key_value_heads, own.scaling
        self.eps, self.act = config.rms_norm_eps, mlp.act_fn
        self.norms = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        self.qkv, self.gate_up = join(own.q_proj, own.k_proj, own.v_proj), join(mlp.gate_proj, mlp.up_proj)
        self.out, self.down = (own.o_proj.weight, own.o_proj.bias), (mlp.down_proj.weight, mlp.down_proj.bias)
        self.qk_norm = None
        if hasattr(own, "q_norm"):
            self.qk_norm = torch.stack([own.q_norm.weight] * self.heads + [own.k_norm.weight] * self.shared)

    def __call__(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Tensor, at: int, mask: Tensor) -> Tensor:
        """x is [B, D]. The cache is [2, B, key heads, L, d], and this token's keys and values go to position `at`."""
        (keys, values), rows, width = cache, len(x), cache.shape[-1]
        qkv = product(F.rms_norm(x, x.shape[1:], self.norms[0], self.eps), *self.qkv).view(rows, -1, width)
        qk, values[:, :, at] = qkv[:, : -self.shared], qkv[:, -self.shared :]
        if self.qk_norm is not None:
            qk = F.rms_norm(qk, (width,), eps=self.eps) * self.qk_norm
        qk = torch.addcmul(qk * cos, qk.roll(width // 2, -1), sin)  # the rotary embedding
        keys[:, :, at] = qk[:, self.heads :]
        # The queries that share a key head stand in for a sequence, so that no key is repeated.
        queries = qk[:, : self.heads].view(rows, self.shared, -1, width)
        if x.is_cuda:
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask, scale=self.scale)
        else:
            mixed = attention.products(queries * self.scale, keys, values, mask)
        x = x + product(mixed.reshape(rows, -1), *self.out)
        gate, up = product(F.rms_norm(x, x.shape[1:], self.norms[1], self.eps), *self.gate_up).chunk(2, -1)
        return x + product(self.act(gate) * up, *self.down)


def bucket(rows: int) -> int:
    """Batch sizes come in steps of at most a quarter. The spare rows compute nonsense that nobody reads."""
    return attention.round_up(rows, 1 << max(0, rows.bit_length() - 3))


class FusedContext:
    """Does what prefill.Context does, for at most `most` rows."""

    def __init__(self, base: Base, prompts: Sequence[tuple[int, ...]], most: int) -> None:
        self.base, self.most = base, bucket(most)
        self.layers = [FusedLayer(layer, base.config) for layer in base.decoder.layers]
        tree, cache = attention.Tree.of(prompts, base.device), DynamicCache(config=base.config)
        states = base.tree_states(tree, cache=cache)
        nodes, real = pad([path.tolist() for path in tree.paths], base.device, left=True)
        self.hidden, self.end, self.positions = states[nodes[:, -1]], nodes.shape[1], real.sum(1)
        self.mask = attention.additive(real[:, None, None], base.dtype)
        self.caches = []
        while cache.layers:  # popped, so that each is freed as it is copied
            layer = cache.layers.pop(0)
            self.caches.append(torch.stack([attention.gather(x, nodes) for x in (layer.keys, layer.values)]))

    def resize(self, rows: int, length: int) -> None:
        """Padding by a negative amount cuts."""
        more_rows, longer = rows - len(self.mask), length - self.mask.shape[-1]
        for i, cache in enumerate(self.caches):
            self.caches[i] = F.pad(cache, (0, 0, 0, longer, 0, 0, 0, more_rows))
        self.mask = F.pad(self.mask, (0, longer, 0, 0, 0, 0, 0, more_rows), value=torch.finfo(self.mask.dtype).min / 2)
        self.positions = F.pad(self.positions, (0, more_rows))

    def read(self, sources: list[int], tokens: list[int]) -> None:
        decoder, device, size = self.base.decoder, self.base.device, bucket(len(tokens))
        if size > len(self.mask) or self.end == self.mask.shape[-1]:
            self.resize(max(min(self.most, size * 3 // 2), max(sources) + 1), attention.round_up(self.end + 1, BLOCK))
        if moves := [(row, source) for row, source in enumerate(sources) if row != source]:
            rows, origins = torch.tensor(moves, device=device).T.contiguous()
            for cache in self.caches:
                cache.index_copy_(1, rows, cache.index_select(1, origins))
            self.mask[rows], self.positions[rows] = self.mask[origins], self.positions[origins]

        x = decoder.embed_tokens(torch.tensor(tokens + [0] * (size - len(tokens)), device=device))
        cos, sin = decoder.rotary_emb(x, self.positions[:size, None])
        sin[..., : sin.shape[-1] // 2].neg_()
        self.mask[..., self.end] = 0
        for layer, cache in zip(self.layers, self.caches, strict=True):
            x = layer(x, cos, sin, cache[:, :size], self.end, self.mask[:size])
        self.hidden, self.end, self.positions = decoder.norm(x), self.end + 1, self.positions + 1
