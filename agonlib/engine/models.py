"""The base as the engine runs it: its layers and its head apart, our attention, and a budget of memory."""

from pathlib import Path
from typing import Any, Literal

import torch
import transformers
from torch import Tensor

from agonlib import loading
from agonlib.engine import attention, cpu
from agonlib.engine.memory import Budget, Shape
from agonlib.player import Base
from agonlib.settings import Settings

POCKET = Path(loading.locate("pocket"))
PLAIN = ("llama", "qwen2", "qwen3", "granite", "granitemoehybrid")  # the families whose layers step.py knows


def has_plain_layers(config: Any) -> bool:
    """Is every layer full attention with fixed rotary positions, and one dense MLP?"""
    if config.model_type not in PLAIN or getattr(config, "num_local_experts", None):
        return False
    full = all(type(layer) is transformers.DynamicLayer for layer in transformers.DynamicCache(config=config).layers)
    rotary = getattr(config, "position_embedding_type", "rope") == "rope"
    return full and rotary and (config.rope_parameters or {}).get("rope_type") not in ("dynamic", "longrope")


class FastBase(Base):
    attention_name = attention.NAME

    def __init__(self, name: str, settings: Settings) -> None:
        cpu.keep_freed_memory()
        super().__init__(name, settings)
        self.decoder = self.model.get_decoder()
        self.config = self.model.config.get_text_config()
        self.graphs: Literal["off", "unchecked", "on"] = "unchecked" if self.device.type == "cuda" else "off"
        self.plain_attention = has_plain_layers(self.config)
        if self.plain_attention:
            text_model = self.model if self.config is self.model.config else self.decoder
            text_model.set_attn_implementation(self.attention_name)
        elif self.device.type == "cuda" and self.config._attn_implementation == "sdpa":
            self.model.set_attn_implementation(attention.LEAN)
        self.budget = Budget.measure(Shape.of(self.config, self.dtype, self.rounded), self.device)
        self.any_token = torch.ones(1, 1, dtype=torch.long, device=self.device)
        self.output_class = type(self.decoder(input_ids=self.any_token, use_cache=False))
        self.plain_head = self._has_plain_head()

    def states(self, ids: Tensor, **inputs: Any) -> Tensor:
        """The last hidden states, [B, T, D]."""
        return self.decoder(input_ids=ids, use_cache=False, **inputs).last_hidden_state

    def takes_trees(self, length: int) -> bool:
        return self.plain_attention and length <= attention.LONGEST

    def tree_states(self, tree: attention.Tree, **inputs: Any) -> Tensor:
        """The last hidden state of each node, [M, D]."""
        mask = attention.additive(tree.mask, self.dtype)
        return self.states(tree.ids, position_ids=tree.positions, attention_mask=mask, tree=tree, **inputs)[0]

    def logits(self, hidden: Tensor, packed: Tensor | None = None) -> Tensor:
        """The model's head, so that it can be applied to a few positions at a time. [N, D] -> [N, V], in float32."""
        return self._plain_logits(hidden, packed) if self.plain_head else self._own_logits(hidden)

    def _plain_logits(self, hidden: Tensor, packed: Tensor | None = None) -> Tensor:
        head = self.model.get_output_embeddings()
        logits = cpu.FrozenLinear.apply(hidden, head.weight if packed is None else packed, head.bias).float()
        divisor = getattr(self.config, "logits_scaling", None)  # Granite's
        return logits / divisor if divisor else logits

    def _own_logits(self, hidden: Tensor) -> Tensor:
        """The model's own forward pass, in which the decoder does nothing but hand over these states."""
        output = self.output_class(last_hidden_state=hidden[None])
        self.decoder.forward = lambda *_, **__: output
        try:
            return self.model(input_ids=self.any_token, use_cache=False).logits[0].float()
        finally:
            del self.decoder.forward

    @torch.no_grad()
    def _has_plain_head(self) -> bool:
        """Some heads also scale, cap or transform. A cap acts only on large logits, so the states are made large."""
        hidden = 100 * self.states(torch.arange(2, device=self.device)[None])[0]
        if self.model.get_output_embeddings().weight.shape[1] != hidden.shape[1]:
            return False
        ours, own = self._plain_logits(hidden), self._own_logits(hidden)
        return ours.shape == own.shape and bool((ours - own).norm() <= 0.01 * own.norm())
