"""Any causal language model trains, or is refused from its config. benchmarks/engine/families.py tries them all."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
from bitsandbytes.nn import Linear4bit
from conftest import PROBLEMS, close, gradient, make_game, refusal, slow_logprobs

import train
from agonlib.measure import export
from agonlib.rollouts import Sampling
from agonlib.store import checkpoints
from agonlib.store.runs import Run


def played(folder, **changes):
    """A game whose B has an adapter that matters, and two of B's drafts."""
    game = make_game(model=folder, max_tokens=6, **changes)
    torch.manual_seed(0)
    for parameter in game.players[1].parameters:
        parameter.data.normal_(0, 0.05)
    return game, game.draft(game.players[1], PROBLEMS[:2], Sampling((0,), 1.0, 1.0))


def samples_alike(model, r):
    logits = model(torch.tensor([r.prompt.ids + r.completion.tokens])).logits[0, len(r.prompt.ids) - 1 : -1]
    logprobs = logits.log_softmax(-1)[range(len(r)), r.completion.tokens]
    return torch.allclose(logprobs, torch.tensor(r.completion.logprobs), atol=1e-3)


@pytest.mark.parametrize(
    "family, bits", [("phi3", 4), ("olmo2", 4), ("mistral", 4), ("gpt2", 4), ("gpt2", 16), ("cohere", 4)]
)
def test_other_families_learn_as_their_own_forward_pass_says_and_export(tiny, tmp_path, family, bits):
    game, drafts = played(tiny(family), bits=bits)
    b = game.players[1]
    assert any(isinstance(module, Linear4bit) for module in b.base.model.modules()) == (bits == 4)
    assert b.base.plain_head == (family != "cohere")  # it multiplies its logits
    for r, r.advantage in zip(drafts, (1.0, -0.5), strict=True):
        (-r.advantage * slow_logprobs(b, r, 1.0).sum() / sum(map(len, drafts))).backward()
    slow = gradient(b)
    game.backward(b, drafts, {})
    assert close(gradient(b), slow, 1e-3)

    export.write(Run(tmp_path), game, [b], 0, tmp_path / "out")
    exported = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out" / "drafter")
    assert all(samples_alike(exported, r) for r in drafts)


@pytest.mark.parametrize("family", ["gemma4", "qwen3_5", "granite", "gpt2"])
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_an_adapter_loads_by_the_call_that_the_docs_give(tiny, tmp_path, family):
    game, drafts = played(tiny(family), bits=16)
    checkpoints.export_adapters(Run(tmp_path), game.players)
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny(family))
    assert not samples_alike(base, drafts[0])
    assert samples_alike(peft.PeftModel.from_pretrained(base, tmp_path / "adapters" / "b"), drafts[0])


def test_an_export_keeps_what_transformers_4_reads(tiny, tmp_path):
    base = Path(shutil.copytree(tiny("granite"), tmp_path / "base"))
    (base / "special_tokens_map.json").write_text('{"eos_token": "<|endoftext|>"}')
    config = json.loads((base / "config.json").read_text()) | {"rope_theta": 1e7, "layer_types": ["attention"] * 2}
    del config["rope_parameters"]
    (base / "config.json").write_text(json.dumps(config))
    game, _ = played(str(base))
    export.save_model(game.players[1], out := tmp_path / "out")
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        assert (out / name).read_bytes() == (base / name).read_bytes()
    written = json.loads((out / "config.json").read_text())
    assert (written["rope_theta"], written["layer_types"]) == (1e7, config["layer_types"])


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    "config, cause",
    [
        (transformers.T5Config(), "not a causal language model"),
        (transformers.BertConfig(), "fill in masks"),
        (transformers.MambaConfig(num_hidden_layers=1), "Mamba"),
        (transformers.XLNetConfig(), "xlnet do not work"),
        (transformers.LlamaConfig(quantization_config={"quant_method": "gptq", "bits": 4}), "stored in gptq"),
    ],
    ids=["t5", "bert", "mamba", "xlnet", "gptq"],
)
def test_what_cannot_train_is_refused_from_its_config_alone(tmp_path, capsys, config, cause, dry):
    config.save_pretrained(tmp_path / "model")
    assert cause in refusal(capsys, train.main, "--model", tmp_path / "model", "--out", tmp_path / "run", *dry)
    assert not (tmp_path / "run").exists()


def test_the_shipped_models_stay_wholly_in_4_bits():
    base = make_game().players[0].base
    assert all(isinstance(base.model.get_submodule(path).base_layer, Linear4bit) for path in base.linears)
