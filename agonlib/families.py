"""Where families of models differ: which ones train, how each loads, and which of its layers go into 4 bits."""

import copy
import re
from typing import Any, Literal

import torch
import transformers
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit, Params4bit
from transformers.pytorch_utils import Conv1D

from agonlib.errors import UserError
from agonlib.settings import SHIPPED, Settings

LINEAR = torch.nn.Linear, Conv1D  # GPT-2 stores its linear layers transposed, in a class of their own
SEEING = "idefics3"  # the model type of SmolVLM
OVERFLOW_IN_FP16 = ("gemma", "qwen3_5")
# These load as causal language models, but read both ways, serve another model, or use their layers' weights directly.
UNFIT = (
    "bert-generation",
    "cpmant",
    "deepseek_v4",
    "dory",
    "gemma4_assistant",
    "gemma4_unified_assistant",
    "git",
    "llama4",
    "llama4_text",
    "modernbert-decoder",
    "phimoe",
    "trocr",
    "xlnet",
)
Rounded = Literal["all", "all but attention", "none"]  # the linear layers that are stored in NF4


def skeleton(config: Any) -> Any:
    """The model with no weights."""
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config), trust_remote_code=False)


def _as_loaded(config: Any) -> Any:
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
    model = _as_loaded(config)
    wanted = {path for path in linears(model) if is_rounded(path, rounded)}
    return [path for path, layer in model.named_modules() if isinstance(layer, LINEAR) and path not in wanted]


def loader(config: Any) -> tuple[Any, dict[str, Any]]:
    """The class whose `from_pretrained` loads this model, and its options."""
    if config.model_type == SEEING:
        return transformers.AutoModelForImageTextToText, {}
    if config.model_type == "gemma4":
        # The auto class would load the vision and audio towers too, and the text class alone would match no key.
        keys = {r"^model\.language_model\.": "model."}
        return transformers.Gemma4ForCausalLM, {"config": config.text_config, "key_mapping": keys}
    return transformers.AutoModelForCausalLM, {}


def standardise(model: Any, config: Any, dtype: torch.dtype) -> None:
    """Give GPT-2 ordinary linear layers. Give a checkpoint that was saved in 4 bits a dense head, and our dtype."""
    for path, module in list(model.named_modules()):
        if isinstance(module, Conv1D):
            model.set_submodule(path, _linear(module.weight.T.contiguous(), module.bias))
        if isinstance(module, Linear4bit):
            module.compute_dtype = module.weight.quant_state.dtype = dtype
    if isinstance(head := model.get_output_embeddings(), Linear4bit):
        weight = dequantize_4bit(head.weight.data, head.weight.quant_state)
        model.set_output_embeddings(_linear(weight, head.bias))
    if hasattr(config, "quantization_config"):
        for parameter in model.parameters():
            if not isinstance(parameter, Params4bit):
                parameter.data = parameter.data.to(dtype)


def _linear(weight: torch.Tensor, bias: Any) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = torch.nn.Parameter(weight), bias
    return layer


def check(name: str, config: Any, rounded: Rounded) -> None:
    """Refuse a model that cannot be trained, before its weights download."""
    if cause := _obstacle(config, rounded):
        raise UserError(f"Agon cannot train {name!r}: {cause}.")


def _obstacle(config: Any, rounded: Rounded) -> str | None:
    other = "Choose another --model"
    if stored := getattr(config, "quantization_config", None):
        if not stored.get("load_in_4bit"):
            return f"it is stored in {stored.get('quant_method')}, not in bitsandbytes' 4 bits. Use the original model"
        if rounded == "none":
            return "it is stored in 4 bits. Use the original model, or leave out --bits 16"
    if config.model_type == SEEING:
        return None
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
        return f"{config.model_type} is not a causal language model. {other}"
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return f"{config.model_type} is made to fill in masks, not to write. {other}"
    if config.model_type in UNFIT:
        return f"the layers of {config.model_type} do not work with Agon's adapters or scoring. {other}"
    try:
        model = _as_loaded(config)
    except Exception as error:  # each family checks its config in its own way
        return f"transformers cannot build it from its config ({type(error).__name__}: {error!s:.200}). {other}"
    if any(re.search("Mamba|Bamba|FalconH1|Rwkv|xLSTM", type(module).__name__) for module in model.modules()):
        return f"it has Mamba, RWKV or xLSTM layers, which 4-bit LoRA does not fit. {other}"
    experts = any(name.endswith("experts.down_proj") for name, _ in model.named_parameters())
    if experts and any(path.endswith("down_proj") for path in linears(model)):
        return f"it has dense MLPs beside its experts, and peft cannot give those a second adapter. {other}"
    return None
