"""Load a frozen base and put LoRA adapters on it."""

import copy
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
import transformers
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit, Params4bit
from huggingface_hub.utils import enable_progress_bars
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from agonlib.engine import attention, cards, cpu, distributed, layout
from agonlib.engine.chat import Chat
from agonlib.engine.memory import Budget, Shape, out_of_memory
from agonlib.errors import UserError
from agonlib.settings import PRESETS, SHIPPED, Settings
from agonlib.task import Problem

POCKET = Path(__file__).parents[1] / "pocket"
OVERFLOW_IN_FP16 = ("gemma", "qwen3_5")


def pick_dtype(device: torch.device, family: str) -> str:
    """Half precision only where the hardware has it: torch.cuda.is_bf16_supported counts slow emulation too."""
    if device.type == "cpu":
        return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"
    if torch.cuda.get_device_capability(device) >= (8, 0):
        return "bfloat16"
    return "float32" if family.startswith(OVERFLOW_IN_FP16) else "float16"


def locate(name: str) -> str:
    return str(POCKET.with_name(name)) if name in SHIPPED else name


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


def file_of(name: str, file: str) -> str | None:
    """The path of one of a model's files, if it has that file."""
    quietly = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    return transformers.utils.cached_file(locate(name), file, **quietly)


def load_config(name: str) -> Any:
    return fetch(transformers.AutoConfig, name)


def context(config: Any) -> int:
    """The most tokens that a model reads."""
    return getattr(config.get_text_config(), "max_position_embeddings", None) or 2**31


def load_chat(name: str, thinking: bool) -> Chat:
    config = load_config(name)
    declared = [getattr(c, "eos_token_id", None) for c in (config, config.get_text_config())]
    if file := file_of(name, "generation_config.json"):
        declared.append(json.loads(Path(file).read_bytes()).get("eos_token_id"))
    stops = [i for ids in declared for i in (ids if isinstance(ids, list) else [ids]) if i is not None]
    if config.model_type == layout.SEEING:
        from agonlib.engine.vision import SeeingChat

        return SeeingChat(fetch(transformers.AutoTokenizer, name), thinking, stops, config)
    return Chat(fetch(transformers.AutoTokenizer, name), thinking, stops)


def sees(name: str) -> bool:
    return load_config(name).model_type == layout.SEEING


def check_sight(name: str, problems: Sequence[Problem]) -> None:
    first = next((problem for problem in problems if problem.image), None)
    if first and not sees(name):
        raise UserError(
            f"{first.where or 'A problem'} has an image, which Agon cannot show to {name}: "
            f"use --model {PRESETS['shapes'].model}."
        )


def dequantised(layer: Any) -> Tensor:
    """A linear layer's weight, as a new float32 tensor. A checkpoint may leave some layers unquantised."""
    if not isinstance(layer, Linear4bit):
        return layer.weight.detach().to(torch.float32, copy=True)
    state = copy.copy(layer.weight.quant_state)
    state.dtype = torch.float32
    return dequantize_4bit(layer.weight.data, state)


def load_weights(name: str, dtype: torch.dtype, device: torch.device, rounded: layout.Rounded) -> Any:
    config, loader = load_config(name), transformers.AutoModelForCausalLM
    # Left on, use_kernels would download programs from the hub and run them on a card.
    options = {"dtype": dtype, "device_map": {"": device}, "use_kernels": False, "output_loading_info": True}
    if config.model_type == "gemma4":
        # The auto class would load the vision and audio towers too, and the text class alone would match no key.
        loader = transformers.Gemma4ForCausalLM
        options |= {"config": config.text_config, "key_mapping": {r"^model\.language_model\.": "model."}}
    if config.model_type == layout.SEEING:
        loader = transformers.AutoModelForImageTextToText
    if rounded != "none":
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            llm_int8_skip_modules=layout.unrounded(config, rounded),
        )
    model, report = fetch(loader, name, **options)
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"The model {name!r} lacks {len(missing)} weights, such as {missing[0]}: download it again.")
    if isinstance(head := model.get_output_embeddings(), Linear4bit):  # we apply it ourselves, in chunks
        model.set_output_embeddings(_linear(dequantised(head), head.bias))
    for path, module in list(model.named_modules()):
        if isinstance(module, Conv1D):
            model.set_submodule(path, _linear(module.weight.T.contiguous(), module.bias))
        if isinstance(module, Linear4bit):
            module.compute_dtype = module.weight.quant_state.dtype = dtype  # a quantised checkpoint brings its own
            # Else the first rollout repacks the weights for a kernel that has no gradient.
            module.support_avx512bf16_for_cpu = False
    if hasattr(config, "quantization_config"):  # then transformers leaves the other weights as they were saved
        for parameter in model.parameters():
            if not isinstance(parameter, Params4bit):
                parameter.data = parameter.data.to(dtype)
    model.generation_config = transformers.GenerationConfig()  # a checkpoint's top-k or penalties must not leak in
    return model.requires_grad_(False).eval()


def _linear(weight: Tensor, bias: Any) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = torch.nn.Parameter(weight), bias
    return layer


class Base:
    """A frozen model, its tokeniser, and the adapters that share it."""

    def __init__(self, name: str, thinking: bool, dtype: str = "auto", rounded: layout.Rounded = "all") -> None:
        self.name, self.device = name, distributed.device()
        cards.claim(self.device)
        layout.check(name, config := load_config(name), rounded)
        dtype = pick_dtype(self.device, config.model_type) if dtype == "auto" else dtype
        self.dtype: torch.dtype = getattr(torch, dtype)
        self.unwrapped = config.model_type == "gemma4"  # the text model of a wrapper, which users load whole
        self.chat = load_chat(name, thinking)
        self.model = load_weights(name, self.dtype, self.device, rounded)
        self.decoder = self.model.get_decoder()
        self.config = self.model.config.get_text_config()
        self.peft: Any = None
        self.embed: Callable[[Tensor], dict[str, Tensor]] = lambda ids: {"input_ids": ids}
        self.handed: dict[int, Tensor] = {}  # by id: a position whose keys and values are given, [layers, 2, H, d]
        self.longest_tree: int | None = None  # in place of attention.LONGEST
        self.linears = list(layout.linears(self.model))
        self.context = context(self.config)
        self.graphs: Literal["off", "unchecked", "on"] = "unchecked" if self.device.type == "cuda" else "off"
        self.plain_attention = layout.has_plain_layers(self.config)
        if self.model.config.model_type == layout.SEEING:
            from agonlib.engine.vision import open_eyes

            open_eyes(self.model, fetch(transformers.Idefics3ImageProcessorPil, name), self.chat)
        if self.plain_attention:
            (self.model if self.config is self.model.config else self.decoder).set_attn_implementation(attention.NAME)
        elif self.device.type == "cuda" and self.config._attn_implementation == "sdpa":
            self.model.set_attn_implementation(attention.LEAN)
        self.budget = Budget.measure(Shape.of(self.config, self.dtype, rounded), self.device)
        self.any_token = torch.ones(1, 1, dtype=torch.long, device=self.device)
        self.output_class = type(self.decoder(input_ids=self.any_token, use_cache=False))
        self.plain_head = self._has_plain_head()

    @classmethod
    def of(cls, name: str, settings: Settings) -> "Base":
        return cls(name, settings.thinking, settings.dtype, layout.rounding(settings, name))

    def states(self, ids: Tensor, **inputs: Any) -> Tensor:
        """The last hidden states, [B, T, D]."""
        return self.decoder(**self.embed(ids), use_cache="cache" in inputs, **inputs).last_hidden_state

    def takes_trees(self, length: int) -> bool:
        return self.plain_attention and length <= (self.longest_tree or attention.LONGEST)

    def tree_states(self, tree: attention.Tree, **inputs: Any) -> Tensor:
        """The last hidden state of each node, [M, D]."""
        mask = attention.additive(tree.mask, self.dtype)
        inputs |= {"attention_mask": mask, "tree": tree}
        if not self.handed or not (given := tree.ids[0] < 0).any():
            return self.states(tree.ids, position_ids=tree.positions, **inputs)[0]
        # The layers run on the other nodes alone. Attention puts the given keys and values in their places.
        cache = torch.stack([self.handed[i] for i in tree.ids[0, given].tolist()]).to(self.device)
        own = (~given).nonzero()[:, 0]
        handed = attention.Handed(own, given.nonzero()[:, 0], cache)
        hidden = self.states(tree.ids[:, own], position_ids=tree.positions[:, own], handed=handed, **inputs)[0]
        return hidden.new_zeros(len(given), hidden.shape[1]).index_copy(0, own, hidden)

    def logits(self, hidden: Tensor) -> Tensor:
        """The model's head, so that it can be applied to a few positions at a time. [N, D] -> [N, V], in float32."""
        return self._plain_logits(hidden) if self.plain_head else self._own_logits(hidden)

    def _plain_logits(self, hidden: Tensor) -> Tensor:
        head = self.model.get_output_embeddings()
        logits = cpu.FrozenLinear.apply(hidden, head.weight, head.bias).float()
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

    def add_adapter(self, name: str, rank: int, seed: int, noise: float) -> dict[str, torch.nn.Parameter]:
        """LoRA on every linear layer of the text decoder. `noise` fills the matrix that usually starts at zero."""
        targets = self.linears  # whole paths: a vision tower or an expert may have a layer of the same name
        config = LoraConfig(r=rank, lora_alpha=2 * rank, lora_dropout=0, target_modules=targets, task_type="CAUSAL_LM")
        if self.peft is None:
            self.peft = get_peft_model(self.model, config, adapter_name=name)
        else:
            self.peft.add_adapter(name, config)
        self.peft.eval()
        generator = torch.Generator().manual_seed(seed)
        parameters: dict[str, torch.nn.Parameter] = {}
        for path in self.linears:
            layer = self.model.get_submodule(path)
            down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
            bound = down.shape[1] ** -0.5  # peft's own start, drawn here so that the seed alone decides it
            down.data = torch.empty(down.shape).uniform_(-bound, bound, generator=generator).to(self.device)
            up.data = torch.empty(up.shape).normal_(0, noise, generator=generator).to(self.device)
            parameters |= {f"{path}.down": down, f"{path}.up": up}
        return parameters
