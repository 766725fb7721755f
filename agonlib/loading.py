"""Fetch a model's config, tokeniser and weights, and choose where and in what precision it runs."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import torch
import transformers
from bitsandbytes.nn import Linear4bit
from huggingface_hub.utils import enable_progress_bars

from agonlib import families
from agonlib.chat import Chat
from agonlib.errors import UserError, out_of_memory
from agonlib.settings import SHIPPED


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
    return torch.float32 if family.startswith(families.OVERFLOW_IN_FP16) else torch.float16


def locate(name: str) -> str:
    return str(Path(__file__).with_name(name)) if name in SHIPPED else name


def fetch(loader: Any, name: str, **options: Any) -> Any:
    if transformers.logging.is_progress_bar_enabled():
        transformers.logging.disable_progress_bar()  # loading is quick, but a download is not
        enable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return loader.from_pretrained(locate(name), trust_remote_code=False, **options)
    except Exception as error:  # the hub, safetensors and transformers share no narrower class
        if out_of_memory(error):
            cure = "close what else uses it, or choose a smaller --model"
            raise UserError(f"The memory ran out while {name!r} was loading: {cure}.") from error
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        cure = "Give --model a causal language model's folder or a hub id that can be reached"
        raise UserError(f"Cannot load the model {name!r} ({cause}). {cure}.") from error


def fetch_weights(loader: Any, name: str, **options: Any) -> Any:
    model, report = fetch(loader, name, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"The model {name!r} lacks {len(missing)} weights, such as {missing[0]}: download it again.")
    return model


def file_of(name: str, file: str) -> str | None:
    """The path of one of a model's files, if it has that file."""
    quietly = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    return transformers.utils.cached_file(locate(name), file, **quietly)


def load_config(name: str) -> Any:
    return fetch(transformers.AutoConfig, name)


def context(config: Any) -> int:
    """The most tokens that a model reads."""
    return getattr(config.get_text_config(), "max_position_embeddings", None) or 2**31


def sees(name: str) -> bool:
    return load_config(name).model_type == families.SEEING


def load_chat(name: str, thinking: bool) -> Chat:
    config = load_config(name)
    declared = [getattr(c, "eos_token_id", None) for c in (config, config.get_text_config())]
    if file := file_of(name, "generation_config.json"):
        declared.append(json.loads(Path(file).read_bytes()).get("eos_token_id"))
    stops = [i for ids in declared for i in (ids if isinstance(ids, list) else [ids]) if i is not None]
    if config.model_type == families.SEEING:
        from agonlib.engine.vision import SeeingChat

        return SeeingChat(fetch(transformers.AutoTokenizer, name), thinking, stops, config)
    return Chat(fetch(transformers.AutoTokenizer, name), thinking, stops)


def check(name: str, config: Any, rounded: families.Rounded) -> None:
    """Refuse a model that cannot be trained, before its weights download."""
    if name in SHIPPED:
        return
    from agonlib import downloaded

    if cause := downloaded.obstacle(config, rounded):
        raise UserError(f"Agon cannot train {name!r}: {cause}.")


def load_model(name: str, chat: Chat, dtype: torch.dtype, device: torch.device, quantisation: Any) -> Any:
    # Left on, use_kernels would download programs from the hub and run them on a card.
    options = {"dtype": dtype, "device_map": {"": device}, "use_kernels": False}
    if quantisation:
        options["quantization_config"] = quantisation
    if name in SHIPPED:
        model = fetch_weights(transformers.AutoModelForCausalLM, name, **options)
    else:
        from agonlib import downloaded

        model = downloaded.load(name, chat, dtype, options)
    for module in model.modules():
        if isinstance(module, Linear4bit):
            module.support_avx512bf16_for_cpu = False  # else it repacks its weights for a kernel with no gradient
    model.generation_config = transformers.GenerationConfig()  # a checkpoint's top-k or penalties must not leak in
    return model.requires_grad_(False).eval()
