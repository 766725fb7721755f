"""Models with random weights in the shapes of real ones, for benchmarks that need no download."""

from pathlib import Path

import torch
import transformers

from agonlib import loading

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
NARROW = {
    "vocab_size": 123,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}


def save(folder: Path | str, name: str = "Qwen/Qwen3-0.6B", layers: int = 0) -> str:
    """With the pocket model's tokeniser. Given `layers`, it has that many, and they are narrow."""
    changes = NARROW | {"num_hidden_layers": layers} if layers else {}
    torch.manual_seed(0)
    shape = (
        {"tie_word_embeddings": True, "max_position_embeddings": 2**15, "eos_token_id": None} | SHAPES[name] | changes
    )
    config = transformers.AutoConfig.for_model(**shape)
    transformers.logging.disable_progress_bar()
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(loading.locate("pocket")).save_pretrained(folder)
    return str(folder)
