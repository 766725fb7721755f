"""What other people's models need: which of them cannot be trained, and how the rest are brought to one form."""

import re
from typing import Any

import torch
import transformers
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit, Params4bit
from transformers.pytorch_utils import Conv1D

from agonlib.chat import Chat
from agonlib.families import SEEING, Rounded, as_loaded, linears
from agonlib.loading import fetch, fetch_weights, load_config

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


def load(name: str, chat: Chat, dtype: torch.dtype, options: dict[str, Any]) -> Any:
    config = load_config(name)
    loader, own = _loader(config)
    model = fetch_weights(loader, name, **options, **own)
    _standardise(model, config, dtype)
    if config.model_type == SEEING:
        from agonlib.engine.vision import open_eyes

        open_eyes(model, fetch(transformers.Idefics3ImageProcessorPil, name), chat)
    return model


def _loader(config: Any) -> tuple[Any, dict[str, Any]]:
    """The class whose `from_pretrained` loads this model, and its options."""
    if config.model_type == SEEING:
        return transformers.AutoModelForImageTextToText, {}
    if config.model_type == "gemma4":
        # The auto class would load the vision and audio towers too, and the text class alone would match no key.
        keys = {r"^model\.language_model\.": "model."}
        return transformers.Gemma4ForCausalLM, {"config": config.text_config, "key_mapping": keys}
    return transformers.AutoModelForCausalLM, {}


def _standardise(model: Any, config: Any, dtype: torch.dtype) -> None:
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


def obstacle(config: Any, rounded: Rounded) -> str | None:
    """Why a model cannot be trained, from its config alone."""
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
        model = as_loaded(config)
    except Exception as error:  # each family checks its config in its own way
        return f"transformers cannot build it from its config ({type(error).__name__}: {error!s:.200}). {other}"
    if any(re.search("Mamba|Bamba|FalconH1|Rwkv|xLSTM", type(module).__name__) for module in model.modules()):
        return f"it has Mamba, RWKV or xLSTM layers, which 4-bit LoRA does not fit. {other}"
    experts = any(name.endswith("experts.down_proj") for name, _ in model.named_parameters())
    if experts and any(path.endswith("down_proj") for path in linears(model)):
        return f"it has dense MLPs beside its experts, and peft cannot give those a second adapter. {other}"
    return None
