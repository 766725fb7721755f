"""Which of transformers' causal language models train? `python benchmarks/engine/families.py [MODEL_TYPE ...]`

Each is a tiny random model of its real class. It must be refused from its config alone, or else sample, score and
learn as its own forward pass does, and export to a model that gives the same log-probabilities.
"""

import os
import sys
import tempfile
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import agon  # noqa: E402
from agonlib import families, loading  # noqa: E402
from agonlib.errors import UserError  # noqa: E402
from agonlib.measure import export  # noqa: E402
from agonlib.problems import tasks  # noqa: E402
from agonlib.rollouts import Rollout, Sampling  # noqa: E402
from agonlib.settings import preset  # noqa: E402

# Families have different names for one size.
SIZES = {
    128: "vocab_size vocab_size_per_layer_input intermediate_size ffn_dim n_inner ffn_hidden_size dff",
    64: "hidden_size moe_intermediate_size shared_intermediate_size shared_expert_intermediate_size word_embed_proj_dim"
    " q_lora_rank kv_lora_rank",
    16: "head_dim v_head_dim global_head_dim hidden_size_per_layer_input",
    8: "rotary_dim qk_rope_head_dim qk_nope_head_dim",
    4: "num_hidden_layers num_layers num_attention_heads num_key_value_heads num_experts num_local_experts"
    " n_routed_experts",
    2: "num_experts_per_tok",
    1: "n_group topk_group first_k_dense_replace",
    0: "pad_token_id bos_token_id eos_token_id num_kv_shared_layers",
}
MOST_PARAMETERS = 30_000_000


def shrunk(config: Any) -> Any:
    known, aliases = config.to_dict(), config.attribute_map
    sizes = {aliases.get(name, name): size for size, names in SIZES.items() for name in names.split()}
    changes: dict[str, Any] = {
        name: size for name, size in sizes.items() if name in known and not isinstance(known[name], list)
    }
    if "qk_rope_head_dim" in known:  # it sets the head's width
        changes.pop("head_dim", None)
    if "attention_types" in known:  # GPT-Neo lists its layers
        changes["attention_types"] = [[["global", "local"], 2]]
    for part in config.sub_configs:
        if getattr(config, part, None):
            changes[part] = shrunk(getattr(config, part)).to_dict()
    return type(config)(**changes)


def plain_logprobs(model: Any, r: Rollout) -> torch.Tensor:
    ids = torch.tensor([r.prompt.ids + r.completion.tokens], device=model.device)
    logits = model(input_ids=ids, use_cache=False).logits[0, len(r.prompt.ids) - 1 : -1].float()
    return logits.log_softmax(-1)[range(len(r)), r.completion.tokens].cpu()


def play(folder: Path) -> None:
    task = tasks.load_task("countdown")
    game = agon.Game(agon.ARMS["agon"], task, preset(model=str(folder), max_tokens=6, dtype="float32"))
    player, base = game.players[1], game.players[1].base
    for parameter in player.parameters:
        parameter.data.normal_(0, 0.05)
    problem = task.splits.train[0]
    prompts = [game.prompt(player, problem), game.prompt(player, problem, "1 + 2 = 3")]  # of two lengths
    rollouts = game.respond(player, prompts, Sampling((0,), 1.0, 1.0))
    export.save_model(player, folder / "export")
    exported = transformers.AutoModelForCausalLM.from_pretrained(folder / "export", use_kernels=False)

    base.peft.set_adapter(player.adapter)
    for r in rollouts:
        r.advantage, plain = 1.0, plain_logprobs(base.model, r)
        assert torch.allclose(torch.tensor(r.completion.logprobs), plain, atol=2e-3), "sampling differs"
        assert torch.allclose(plain_logprobs(exported, r), plain, atol=2e-3), "the export differs"
        (-plain.sum() / sum(map(len, rollouts))).backward()
    expected = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in player.parameters])
    game.backward(player, rollouts, {})
    ours = torch.cat([p.grad.flatten() for p in player.parameters if p.grad is not None])
    assert (ours - expected).norm() < 0.01 * expected.norm(), "the gradient differs"


def verdict(family: str) -> str:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    with suppress(Exception):  # a few configs have no whole defaults
        try:
            loading.check(family, transformers.AutoConfig.for_model(family), "all but attention")
        except UserError as error:
            if "cannot build" not in str(error):  # that is the fault of the defaults, and the tiny config may do
                return "refused"
    with tempfile.TemporaryDirectory() as folder:
        try:
            config = shrunk(transformers.AutoConfig.for_model(family))
            assert families.skeleton(config).num_parameters() < MOST_PARAMETERS
            torch.manual_seed(0)
            model = transformers.AutoModelForCausalLM.from_config(config).eval()
            model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=2)
            model.save_pretrained(folder)
            transformers.AutoTokenizer.from_pretrained(loading.locate("pocket")).save_pretrained(folder)
            transformers.AutoModelForCausalLM.from_pretrained(folder, use_kernels=False)
        except Exception:
            return "untested, since transformers cannot run it at these sizes"
        try:
            play(Path(folder))
        except Exception as error:
            if str(error).startswith("Agon cannot train"):
                return "refused"
            return f"FAILED, {type(error).__name__}: {' '.join(str(error).split())[:120]}"
    return "trains"


def main(families: list[str]) -> bool:
    found = defaultdict(list)
    with ProcessPoolExecutor(min(12, os.cpu_count() or 1, len(families)), get_context("spawn")) as pool:
        for family, said in zip(families, pool.map(verdict, families), strict=True):
            found[said].append(family)
    for said, names in sorted(found.items()):
        print(f"{said} ({len(names)}): {' '.join(names)}")
    return not any(said.startswith("FAILED") for said in found)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)))
