"""Checkpoints, templates and machines as users bring them."""

import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers
from conftest import COUNTDOWN, PROBLEMS, make_game
from huggingface_hub.utils import are_progress_bars_disabled

import train
from agonlib import cards, loading
from agonlib.errors import UserError
from agonlib.problems import screening
from agonlib.rollouts import Completion, Prompt, Sampling
from agonlib.settings import preset
from agonlib.task import Problem, Splits


@pytest.mark.parametrize("cuda, cure", [(None, "whl/cu130"), ("13.0", "driver may be too old")])
def test_a_card_that_torch_cannot_use_is_reported_loudly(monkeypatch, capsys, cuda, cure):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout="GPU 0: RTX 3060 (UUID: 1)\n"))
    cards.report_unused_gpu.cache_clear()
    train.main(["--dry-run"])
    assert "WARNING: torch cannot use your RTX 3060," in (said := capsys.readouterr().err) and cure in said
    for visible, warned in (("", False), ("-1", False), ("0", True)):  # Slurm names the card that it grants
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        cards.report_unused_gpu.__wrapped__()
        assert bool(capsys.readouterr().err) == warned
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout="GPU 0: RTX 5070 (UUID: 1)\n"))
    cards.report_unused_gpu.__wrapped__()
    assert "whl/cu126" not in (said := capsys.readouterr().err) and ("580" in said) == bool(cuda)


def test_a_mac_is_told_that_its_gpu_is_not_used(monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    cards.report_unused_gpu.__wrapped__()
    assert "does not use Apple's GPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True},
        {"bnb_4bit_quant_type": "fp4", "bnb_4bit_compute_dtype": torch.bfloat16},
        {"llm_int8_skip_modules": ["model.layers.0.self_attn.k_proj", "model.layers.1.mlp"]},  # the head is quantised
    ],
)
def test_a_quantised_checkpoint_gives_the_outputs_of_plain_transformers(tiny, tmp_path, options):
    shutil.copytree(tiny("llama"), tmp_path, dirs_exist_ok=True)
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, **options)
    plain = transformers.AutoModelForCausalLM.from_pretrained(
        tiny("llama"), quantization_config=config, device_map="cpu"
    )
    plain.generation_config = transformers.GenerationConfig()
    plain.save_pretrained(tmp_path)
    for module in plain.modules():
        module.support_avx512bf16_for_cpu, module.compute_dtype = False, torch.float32

    game = make_game(model=str(tmp_path), max_tokens=8)
    a, prompt = game.players[0], Prompt(Problem(""), tuple(range(20, 40)))
    for a.base.budget.unpack in (True, False):
        (r,) = game.respond(a, [prompt], Sampling((0,), 1.0, 1.0))
        logits = plain(torch.tensor([prompt.ids + r.completion.tokens])).logits[0, len(prompt.ids) - 1 : -1]
        theirs = logits.log_softmax(-1)[range(len(r)), r.completion.tokens]
        assert torch.allclose(torch.tensor(r.completion.logprobs), theirs, atol=2e-4)
        assert torch.allclose(a.logprobs([r])[r], theirs, atol=2e-4)
    r.advantage = 1.0
    game.backward(a, [r], {})
    assert len(a.parameters) == 28 and all(
        p.grad.any() for name, p in a.named_parameters.items() if name.endswith("up")
    )


def test_a_template_that_always_opens_the_thinking_is_followed(tiny, tmp_path, monkeypatch):
    shutil.copytree(tiny("qwen3"), tmp_path, dirs_exist_ok=True)
    template = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}{{ '<think>' if add_generation_prompt }}"
    (tmp_path / "chat_template.jinja").write_text(template)
    game = make_game(model=str(tmp_path), thinking=False)
    a, chat = game.players[0], game.players[0].base.chat
    tokens = tuple(chat.tokenizer.encode("hm</think>Add.<answer>2</answer><|im_end|>"))
    monkeypatch.setattr(a, "sample", lambda *_: [Completion(tokens, [], True, chat.decode(tokens))])
    (r,) = game.draft(a, PROBLEMS[:1], Sampling((0,)))
    assert (r.summary, r.well_formed) == ("Add.", True) and "Think privately" in chat.tokenizer.decode(r.prompt.ids)


def test_a_download_shows_its_progress():
    transformers.logging.enable_progress_bar()
    loading.load_config("pocket")
    assert not are_progress_bars_disabled() and not transformers.logging.is_progress_bar_enabled()


@pytest.mark.parametrize("decoder", ["auto", "stock"])
def test_a_response_ends_with_the_context_and_a_prompt_beyond_it_gets_one_line(tiny, tmp_path, decoder):
    shutil.copytree(tiny("qwen3"), tmp_path, dirs_exist_ok=True)
    size = {
        "hidden_size": 64,
        "ffn_dim": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "word_embed_proj_dim": 64,
    }
    config = transformers.OPTConfig(vocab_size=259, max_position_embeddings=16, eos_token_id=0, **size)
    transformers.OPTForCausalLM(config).save_pretrained(tmp_path)  # its positions are a table, which has an end
    game = make_game(task=replace(COUNTDOWN, instruction=""), model=str(tmp_path), decoder=decoder)
    game.players[0].base.chat.stops = frozenset({300})  # never drawn
    prompts = [Prompt(Problem(""), (9,) * length) for length in (12, 3, 12, 5)]
    assert list(map(len, game.respond(game.players[0], prompts, Sampling((0,))))) == [4, 13, 4, 11]
    with pytest.raises(UserError, match="context of 16 tokens"):
        game.draft(game.players[0], PROBLEMS[:1], Sampling((0,)))


def test_a_problem_that_leaves_no_room_in_the_context_is_left_out_before_training(capsys):
    long, short = Problem("use 1 " * 1100, "1"), COUNTDOWN.splits.test[0]
    task = replace(COUNTDOWN, splits=Splits([long, short], [], [short]))
    assert screening.prepare(task, preset(max_prompt_tokens=5000)).splits.train == [short]
    assert "half of the model's context of 2048" in capsys.readouterr().err


def test_checkpointing_leaves_no_hook_behind():
    game = make_game(max_tokens=4)
    a = game.players[0]
    (r,), a.base.budget.room = game.draft(a, PROBLEMS[:1], Sampling((0,))), 1
    r.advantage = 1.0
    for _ in range(2):
        game.backward(a, [r], {})
    assert any(p.grad.any() for p in a.parameters) and not any(
        m._forward_hooks for m in a.base.model.modules() if isinstance(m, torch.nn.Embedding)
    )


def test_no_kernels_are_fetched_from_the_hub(monkeypatch):
    asked = []
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", lambda _, use, *__, **___: asked.append(use))
    make_game()
    assert asked and not any(asked)


def test_a_checkpoint_quantised_in_bfloat16_runs_in_float32(tiny, tmp_path):
    shutil.copytree(tiny("llama"), tmp_path, dirs_exist_ok=True)
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, llm_int8_skip_modules=["lm_head", "o_proj"])
    saved = transformers.AutoModelForCausalLM.from_pretrained(
        tiny("llama"), quantization_config=config, dtype=torch.bfloat16, device_map="cpu"
    )
    saved.save_pretrained(tmp_path)
    game = make_game(model=str(tmp_path), max_tokens=4)
    a = game.players[0]
    for a.base.budget.unpack in (True, False):
        (r,) = game.draft(a, PROBLEMS[:1], Sampling((0,), 1.0, 1.0))
        assert torch.allclose(a.logprobs([r])[r], torch.tensor(r.completion.logprobs), atol=2e-4)
    with pytest.raises(UserError, match="leave out --bits 16"):
        make_game(model=str(tmp_path), bits=16)


def test_running_out_of_memory_while_loading_is_not_blamed_on_the_models_name(monkeypatch):
    def full(*_, **__):
        raise RuntimeError("CUDA error: out of memory")

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", full)
    with pytest.raises(UserError, match="The memory ran out while 'pocket' was loading"):
        make_game()


def test_a_template_that_prints_the_date_gets_the_same_one_every_day(tiny, tmp_path):
    shutil.copytree(tiny("qwen3"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "chat_template.jinja").write_text("{{ strftime_now('%d %m %Y %H') }} {{ messages[-1].content }}")
    assert loading.load_chat(str(tmp_path), False).text((("user", "?"),)) == "01 01 2026 00 ?"
