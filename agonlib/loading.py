"""Fetch a model's config, tokeniser and weights, refuse what cannot be trained, and bring the rest to one form."""

import copy
import json
import logging
import os
import re
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from huggingface_hub.utils import enable_progress_bars
from transformers.pytorch_utils import Conv1D

from agonlib import hub, vision
from agonlib.chat import Chat
from agonlib.errors import UserError, out_of_memory
from agonlib.families import OVERFLOW_IN_FP16, SEEING, Rounded, as_loaded, linears
from agonlib.settings import SHIPPED

# On a processor with AVX512-BF16, importing bitsandbytes would fetch a program from the hub and run it.
with patch("kernels.get_kernel", None):
    from bitsandbytes.functional import dequantize_4bit
    from bitsandbytes.nn import Linear4bit, Params4bit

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


def device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def pick_dtype(asked: str, device: torch.device, family: str) -> torch.dtype:
    """Half precision only where the hardware has it: torch.cuda.is_bf16_supported counts slow emulation too."""
    if asked != "auto":
        return getattr(torch, asked)
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if torch.cuda.get_device_capability(device) >= (8, 0):
        return torch.bfloat16
    return torch.float32 if family.startswith(OVERFLOW_IN_FP16) else torch.float16


def locate(name: str) -> str:
    return str(Path(__file__).with_name(name)) if name in SHIPPED else name


def fetch(loader: Any, name: str, **options: Any) -> Any:
    if transformers.logging.is_progress_bar_enabled():
        transformers.logging.disable_progress_bar()  # loading is quick, but a download is not
        enable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return hub.fetch(locate(name), lambda: loader.from_pretrained(locate(name), trust_remote_code=False, **options))
    except Exception as error:  # the hub, safetensors and transformers share no narrower class
        if out_of_memory(error):
            cure = "close what else uses it, or choose a smaller --model"
            raise UserError(f"The memory ran out while {name!r} was loading: {cure}.") from error
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        cure = "Give --model a causal language model's folder or a hub id that can be reached"
        raise hub.Unavailable(f"Cannot load the model {name!r} ({cause}). {cure}.") from error


def fetch_weights(loader: Any, name: str, **options: Any) -> Any:
    model, report = fetch(loader, name, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"The model {name!r} lacks {len(missing)} weights, such as {missing[0]}: download it again.")
    return model


def file_of(name: str, file: str) -> str | None:
    """The path of one of a model's files, if it has that file."""
    quietly = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    return hub.fetch(locate(name), lambda: transformers.utils.cached_file(locate(name), file, **quietly))


def load_config(name: str) -> Any:
    try:
        return fetch(transformers.AutoConfig, name)
    except hub.Unavailable:
        if not (Path(name) / "adapter_config.json").is_file():
            raise
        merge = f"peft.AutoPeftModelForCausalLM.from_pretrained({name!r}).merge_and_unload().save_pretrained('merged')"
        cure = f"merge it with {merge}, save its base's tokenizer there too, and give --model merged"
        raise UserError(f"{name} is a LoRA adapter, not a model: {cure}. For a run of Agon, use --init.") from None


def context(config: Any) -> int:
    """The most tokens that a model reads."""
    return getattr(config.get_text_config(), "max_position_embeddings", None) or 2**31


def sees(name: str) -> bool:
    return load_config(name).model_type == SEEING


def load_chat(name: str, thinking: bool) -> Chat:
    config = load_config(name)
    declared = [getattr(c, "eos_token_id", None) for c in (config, config.get_text_config())]
    if file := file_of(name, "generation_config.json"):
        declared.append(json.loads(Path(file).read_bytes()).get("eos_token_id"))
    stops = [i for ids in declared for i in (ids if isinstance(ids, list) else [ids]) if i is not None]
    if config.model_type == SEEING:
        return vision.SeeingChat(fetch(transformers.AutoTokenizer, name), thinking, stops, config)
    return Chat(fetch(transformers.AutoTokenizer, name), thinking, stops)


def check(name: str, config: Any, rounded: Rounded) -> None:
    """Refuse a model that cannot be trained, before its weights download."""
    if name not in SHIPPED and (cause := obstacle(config, rounded)):
        raise UserError(f"Agon cannot train {name!r}: {cause}.")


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


def load_model(name: str, chat: Chat, dtype: torch.dtype, device: torch.device, quantisation: Any) -> Any:
    # Left on, use_kernels would download programs from the hub and run them on a card.
    options = {"dtype": dtype, "device_map": {"": device}, "use_kernels": False}
    if quantisation:
        options["quantization_config"] = quantisation
    config = load_config(name)
    loader, own = _loader(config)
    model = fetch_weights(loader, name, **options, **own)
    _standardise(model, config, dtype)
    if config.model_type == SEEING:
        vision.open_eyes(model, fetch(transformers.Idefics3ImageProcessorPil, name), chat)
    for module in model.modules():
        if isinstance(module, Linear4bit):
            module.support_avx512bf16_for_cpu = False  # else it repacks its weights for a kernel with no gradient
    model.generation_config = transformers.GenerationConfig()  # a checkpoint's top-k or penalties must not leak in
    return model.requires_grad_(False).eval()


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


def dequantised(layer: Any) -> torch.Tensor:
    """A linear layer's weight, as a new float32 tensor."""
    if not isinstance(layer, Linear4bit):
        return layer.weight.detach().to(torch.float32, copy=True)
    state = copy.copy(layer.weight.quant_state)
    state.dtype = torch.float32
    return dequantize_4bit(layer.weight.data, state)
