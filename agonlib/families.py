"""In any family of models: which layers get LoRA, and which of them go into 4 bits."""

import copy
import re
from typing import Any, Literal

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from agonlib.settings import SHIPPED, Settings

LINEAR = torch.nn.Linear, Conv1D  # GPT-2 stores its linear layers transposed, in a class of their own
SEEING = "idefics3"  # the model type of SmolVLM
OVERFLOW_IN_FP16 = ("gemma", "qwen3_5")
Rounded = Literal["all", "all but attention", "none"]  # the linear layers that are stored in NF4


def skeleton(config: Any) -> Any:
    """The model with no weights."""
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config), trust_remote_code=False)


def as_loaded(config: Any) -> Any:
    return skeleton(config.text_config if config.model_type == "gemma4" else config)


def linears(model: Any) -> dict[str, Any]:
    """The text decoder's linear layers, by their path in the model."""
    inner = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    return {path: layer for path, layer in model.named_modules() if layer in inner and isinstance(layer, LINEAR)}


def rounding(settings: Settings, name: str) -> Rounded:
    """Rounding its attention too costs a small model much of its skill. The shipped models were tuned that way."""
    if settings.bits == 16:
        return "none"
    return "all" if settings.round_attention or name in SHIPPED else "all but attention"


def is_rounded(path: str, rounded: Rounded) -> bool:
    if rounded == "all but attention":
        return not re.search("attn|attention", path, re.IGNORECASE)
    return rounded == "all"


def unrounded(config: Any, rounded: Rounded) -> list[str]:
    """The modules that bitsandbytes is to skip."""
    if config.model_type == SEEING:
        outside = ["model.vision_model", "model.connector", "lm_head"]
        return outside if rounded == "all" else [*outside, ".*self_attn"]
    model = as_loaded(config)
    wanted = {path for path in linears(model) if is_rounded(path, rounded)}
    return [path for path, layer in model.named_modules() if isinstance(layer, LINEAR) and path not in wanted]
