"""What a study will cost in tokens and disk. The presets' models have known shapes, so those need no download."""

import math
from functools import cache
from typing import Any

import transformers

from agon import Arm, Game
from agonlib import families, loading
from agonlib.loop.screen import responses_to_score
from agonlib.settings import Settings
from agonlib.store import checkpoints

_QWEN3 = {
    "vocab_size": 151936,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
_SMOL = {"vocab_size": 49152, "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
_GRANITE = {
    "vocab_size": 100352,
    "num_hidden_layers": 28,
    "layer_types": ["attention"] * 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "hidden_size": 1024,
    "shared_intermediate_size": 2048,
    "num_local_experts": 0,
    "position_embedding_type": "rope",
    "attention_multiplier": 1 / 64,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.263,
    "logits_scaling": 4,
}
SHAPES = {
    "ibm-granite/granite-4.0-350m": {"model_type": "granitemoehybrid", **_GRANITE},
    "Qwen/Qwen3-0.6B": {"model_type": "qwen3", **_QWEN3, "hidden_size": 1024, "intermediate_size": 3072},
    "Qwen/Qwen3-1.7B": {"model_type": "qwen3", **_QWEN3, "hidden_size": 2048, "intermediate_size": 6144},
    "HuggingFaceTB/SmolLM2-135M-Instruct": {
        "model_type": "llama",
        **_SMOL,
        "hidden_size": 576,
        "intermediate_size": 1536,
    },
}


def config_of(name: str, **changes: Any) -> Any:
    if name not in SHAPES:
        return loading.load_config(name)
    usual = {"tie_word_embeddings": True, "max_position_embeddings": 2**15, "eos_token_id": None}
    return transformers.AutoConfig.for_model(**usual | SHAPES[name] | changes)


def tokens(settings: Settings, arm: Arm) -> tuple[int, int]:
    """Sampled in training and in scoring, if every response runs to the cap and the held-out splits are full."""
    steps, cap = settings.steps * arm.trained, round((arm.game or Game).stretch * settings.max_tokens)
    validations = math.ceil(steps / settings.eval_every) + 1 if settings.eval_every else 0
    scored = responses_to_score(settings, arm, validations, settings.eval_problems, settings.eval_problems)
    return steps * settings.problems * 2 * settings.group * cap, scored * cap


@cache
def _counts(name: str) -> tuple[int, int]:
    """The model's weights, with its head stored apart, and an adapter's for each unit of rank."""
    model = families.skeleton(config_of(name).get_text_config())
    weights = sum(weight.numel() for _, weight in model.named_parameters(remove_duplicate=False))
    return weights, sum(sum(layer.weight.shape) for layer in families.linears(model).values())


def download(name: str) -> int:
    """In bytes, for weights of 16 bits."""
    return 2 * _counts(name)[0]


def folder(settings: Settings, arm: Arm) -> int:
    """The bytes of a run's weights: a checkpoint with Adam's two moments, the adapters, the snapshots and the best."""
    bases = [settings.model, *[settings.model_b or settings.model] * (arm.players - 1)]
    copies = 3 + 1 + len(checkpoints.snapshot_steps(settings.steps)) + bool(settings.eval_every)
    return copies * 4 * settings.rank * sum(_counts(name)[1] for name in bases)
