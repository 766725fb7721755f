"""Tiny random models of the real classes, and a quick pocket game."""

import gc
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from selenium import webdriver
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import agon
import train
from agonlib import loading
from agonlib.analysis import report
from agonlib.problems import tasks
from agonlib.rollouts import Rollout
from agonlib.settings import preset
from agonlib.store.runs import Run

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
FAMILIES = ("qwen3", "qwen3_5", "gemma4", "llama", "granite")
QUICK = "--steps 4 --problems 2 --group 4 --eval-problems 6 --eval-samples 2 --escalation 0".split()  # noqa: SIM905
QUICK += ["--dtype", "float32"]
ENV = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}

# Each family's real chat template ships with TRL. (file, control tokens, those of them that end a turn)
CHATS = {
    "qwen3": ("qwen3", ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], "<|im_end|>"),
    "qwen3_5": ("qwen3_5_think", ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], "<|im_end|>"),
    "gemma4": ("gemma4", ["<eos>", "<bos>", "<|turn>", "<turn|>", "<|think|>", "<|channel>", "<channel|>"], "<turn|>"),
    "llama": (
        "llama3",
        ["<|end_of_text|>", "<bos>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
        "<|eot_id|>",
    ),
}
# Any template serves the other families.
CHATS |= dict.fromkeys(("granite", "phi3", "olmo2", "mistral", "gpt2", "cohere"), CHATS["qwen3"])

torch.set_num_threads(1)  # as in the child processes, whose bytes some tests compare with ours
real_device = loading.device


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all of torch and transformers again


@pytest.fixture(autouse=True, scope="session")
def on_the_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "device", lambda: torch.device("cpu"))
        yield


def python(*arguments, cwd=ROOT, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=ENV, capture_output=True, text=True, **options)


def refusal(capsys, main, *flags):
    """The one line with which a command leaves."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, flags)))
    errors = capsys.readouterr().err
    assert stop.value.code == 2 and "Traceback" not in errors and errors.splitlines()[-1].startswith("error: ")
    return errors.splitlines()[-1]


@pytest.fixture(scope="session")
def finished(tmp_path_factory, on_the_cpu):
    folder = tmp_path_factory.mktemp("finished")
    train.main([*QUICK, "--out", str(folder)])
    return folder


@pytest.fixture(scope="module")
def no_pictures(finished):
    """Drawing a report takes longer than a small run does."""
    conclude = report.conclude
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "conclude", lambda study, folder, as_json=False: conclude(study, None, as_json))
        yield


@pytest.fixture
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs Chromium")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--no-sandbox", "--disable-background-networking", "--disable-dev-shm-usage"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def metrics(folder):
    """Without the clock's."""
    return [{k: v for k, v in line.items() if k != "seconds"} for line in Run(folder).lines("metrics.jsonl")]


def same_run(ours, theirs):
    names = ["transcripts.jsonl", "outcomes.json", "checkpoint.safetensors"]
    names += [f"adapters/{player}/adapter_model.safetensors" for player in "ab"]
    same_bytes = all((ours / name).read_bytes() == (theirs / name).read_bytes() for name in names)
    return same_bytes and metrics(ours) == metrics(theirs)


def byte_tokenizer(family):
    template, control, _ = CHATS[family]
    words = control + sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=control[0],
        pad_token=control[0],
        bos_token="<bos>" if "<bos>" in control else None,
        extra_special_tokens=control[1:],
        chat_template=(files("trl") / "chat_templates" / f"{template}.jinja").read_text(encoding="utf-8"),
    )


def tiny_model(family, vocabulary):
    size = {"vocab_size": vocabulary, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    size |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.08}
    size |= {"eos_token_id": 0, "bos_token_id": None, "pad_token_id": None}
    if family == "qwen3":
        return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**size, tie_word_embeddings=True))
    if family == "llama":
        return transformers.LlamaForCausalLM(
            transformers.LlamaConfig(**size | {"hidden_size": 128}, attention_bias=True)
        )
    if family == "granite":  # as granite-4.0-350m: no Mamba layer, no expert, and four multipliers
        size |= {"layer_types": ["attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 128}
        size |= {"embedding_multiplier": 3, "residual_multiplier": 0.6, "attention_multiplier": 0.1}
        config = transformers.GraniteMoeHybridConfig(**size, logits_scaling=2, position_embedding_type="rope")
        return transformers.GraniteMoeHybridForCausalLM(config)
    if family not in ("qwen3_5", "gemma4"):
        return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **size))
    # These two are published inside a multimodal wrapper, so that is how they are saved here.
    if family == "qwen3_5":
        linear = {f"linear_{side}_head_dim": 16 for side in ("key", "value")}
        linear |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
        text = size | linear | {"layer_types": ["linear_attention", "full_attention"]}
        vision = {"depth": 1, "hidden_size": 64, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 64}
        return transformers.Qwen3_5ForConditionalGeneration(
            transformers.Qwen3_5Config(text_config=text, vision_config=vision)
        )
    text = size | {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "pad_token_id": 0,
    }
    text |= {"num_kv_shared_layers": 2, "sliding_window": 8, "global_head_dim": 32, "final_logit_softcapping": 1.5}
    text |= {"vocab_size_per_layer_input": vocabulary, "hidden_size_per_layer_input": 16}
    vision = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "position_embedding_size": 16}
    return transformers.Gemma4ForConditionalGeneration(
        transformers.Gemma4Config(text_config=text, vision_config=vision)
    )


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a family's tiny model."""
    home = tmp_path_factory.mktemp("models")

    def folder(family):
        if not (home / family).exists():
            torch.manual_seed(0)
            tokenizer = byte_tokenizer(family)
            model = tiny_model(family, len(tokenizer))
            # Sampling defaults that a checkpoint may bring, and that must not reach the rollouts.
            model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=1.5, temperature=0.1)
            model.save_pretrained(home / family)
            tokenizer.save_pretrained(home / family)
        return str(home / family)

    return folder


COUNTDOWN = tasks.load_task("countdown")
PROBLEMS = COUNTDOWN.splits.train[1000:2000:250]


def make_game(arm="agon", task=COUNTDOWN, **changes):
    return agon.Game(agon.ARMS[arm], task, preset(arm=arm, **{"dtype": "float32", "group": 4} | changes))


def gradient(player):
    return torch.cat([p.grad.flatten() for p in player.parameters]).cpu()


def weights(player):
    return torch.cat([p.detach().flatten() for p in player.parameters]).cpu()


def close(ours, theirs, tolerance=1e-4):
    """Relative to the size of the whole vector, which must not be zero."""
    return (ours - theirs).norm() < tolerance * theirs.norm()


def own(duels, player):
    return [rollout for duel in duels for rollout in duel if rollout.player == player.name]


def slow_logprobs(player, rollout, temperature):
    """One row through peft, bitsandbytes and the model's own head."""
    base = player.base
    base.peft.set_adapter(player.adapter)
    ids = torch.tensor([rollout.prompt.ids + rollout.completion.tokens], device=base.device)
    logits = base.peft(input_ids=ids, use_cache=False).logits[0, len(rollout.prompt.ids) - 1 : -1].float()
    return (logits / temperature).log_softmax(-1)[range(len(rollout)), rollout.completion.tokens]


class Said(SimpleNamespace):
    """As much of a rollout as scoring reads."""

    reward, judged = Rollout.reward, True
    problem, __hash__, __eq__ = None, object.__hash__, object.__eq__

    def __len__(self):
        return self.length


def rules_of(arm, settings):
    return agon.without_players(arm, COUNTDOWN, settings)


def rewards(duel, arm, settings):
    rules_of(arm, settings).pay([duel])
    return duel.draft.reward, duel.challenge.reward
