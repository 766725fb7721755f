"""A small step acts in half precision as it does in float32."""

import shutil

import pytest
import torch
import transformers
from conftest import PROBLEMS, QUICK, make_game, same_run

import train
from agonlib import rounding
from agonlib.measure import export
from agonlib.rollouts import Completion, Prompt, Rollout

HALVES = ("bfloat16", "float16")
LR = {"float32": 1e-5, "bfloat16": 2e-5, "float16": 2.5e-6}  # far less than a unit in each one's last place


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("share", [-0.3, 0.0, 0.02, 0.5])
def test_rounding_picks_a_neighbour_and_is_right_on_average(dtype, share):
    torch.manual_seed(0)
    weight = ((1.1 + 0.8 * torch.rand(600, 500)) * torch.randn(600, 500).sign()).to(dtype)
    unit = torch.finfo(dtype).eps  # the spacing between 1 and 2
    first, again = (rounding.round_weight(weight.float() + share * unit, "layer", dtype) for _ in range(2))
    moved = (first.float() - weight.float()) / unit
    assert torch.equal(first, again) and set(moved.unique().tolist()) == {0, torch.tensor(share).sign().item()}
    assert moved.mean().item() == pytest.approx(share, abs=0.005)


@pytest.fixture(scope="module")
def coarse(tiny, tmp_path_factory):
    """A tiny model whose weights are bfloat16 numbers, as a downloaded one's are."""
    shutil.copytree(tiny("llama"), folder := tmp_path_factory.mktemp("coarse"), dirs_exist_ok=True)
    transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def rollouts():
    """They all favour the same few tokens, so a step's effect stands out from the noise of rounding."""
    rows = torch.randint(20, 28, (64, 24), generator=torch.Generator().manual_seed(0)).tolist()
    asked = [(Prompt(PROBLEMS[0], tuple(row[:2])), Completion(tuple(row[2:]), [], False, "")) for row in rows]
    return [Rollout("a", *pair, "", None, False, None, advantage=1.0) for pair in asked]


def gain(player, rollouts):
    return sum(r.advantage * logp.sum().item() for r, logp in player.logprobs(rollouts).items())


def exported_gain(player, rollouts, folder):
    export.save_model(player, folder)
    model, total = transformers.AutoModelForCausalLM.from_pretrained(folder), 0.0
    for r in rollouts:
        logits = model(torch.tensor([r.prompt.ids + r.completion.tokens])).logits[0, len(r.prompt.ids) - 1 : -1]
        total += r.advantage * logits.float().log_softmax(-1)[range(len(r)), r.completion.tokens].sum().item()
    return total


def effect(model, rollouts, dtype, bits, dense=True, measure=gain):
    game = make_game("grpo", model=model, dtype=dtype, bits=bits, steps=1, lr=LR[dtype])
    player = game.players[0]
    player.base.budget.unpack = dense
    before = measure(player, rollouts)
    game.learn(player, rollouts, 0)
    return (measure(player, rollouts) - before) / LR[dtype]


@pytest.mark.parametrize("dense", [True, False], ids=["a dense copy", "no dense copy"])
@pytest.mark.parametrize("bits", [4, 16])
@pytest.mark.parametrize("dtype", HALVES)
def test_one_small_step_has_the_effect_that_it_has_in_float32(coarse, rollouts, dtype, bits, dense):
    assert 0.7 < effect(coarse, rollouts, dtype, bits, dense) / effect(coarse, rollouts, "float32", bits) < 1.3


def test_rounding_to_the_nearest_would_lose_that_step(coarse, rollouts, monkeypatch):
    monkeypatch.setattr(rounding, "rounded", lambda x, chances, dtype: x.to(dtype))
    assert effect(coarse, rollouts, "bfloat16", 16) / effect(coarse, rollouts, "float32", 16) < 0.5


@pytest.mark.parametrize("dtype", HALVES)
def test_an_export_keeps_the_step(coarse, rollouts, dtype, tmp_path):
    kept = effect(coarse, rollouts, dtype, 16, measure=lambda *given: exported_gain(*given, tmp_path))
    assert 0.7 < kept / effect(coarse, rollouts, "float32", 16) < 1.3


def test_resuming_is_exact_in_half_precision(tmp_path):
    flags, _ = train.read_flags([*QUICK, "--dtype", "bfloat16", "--bits", "16", "--steps", "2", "--problems", "1"])
    train.train(flags.settings, tmp_path / "whole")
    with pytest.raises(ZeroDivisionError):
        train.train(flags.settings, tmp_path / "cut", on_step=lambda history: 1 / 0)
    train.train(flags.settings, tmp_path / "cut", resume=True)
    assert same_run(tmp_path / "whole", tmp_path / "cut")
