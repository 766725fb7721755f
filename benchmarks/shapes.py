"""Models with random weights in the shapes of real ones, for benchmarks that need no download."""

from pathlib import Path

import torch
import transformers

from agonlib import loading
from agonlib.loop.sizes import config_of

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
    config = config_of(name, **changes)
    transformers.logging.disable_progress_bar()
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(loading.locate("pocket")).save_pretrained(folder)
    return str(folder)
