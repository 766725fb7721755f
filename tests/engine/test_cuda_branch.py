"""The code that only a card runs, under the stand-in."""

import shutil
from dataclasses import replace

import pytest
import stand_in
import torch
from conftest import COUNTDOWN, PROBLEMS, close, gradient, make_game, own, weights

import agon
import eval as evaluate
import train
from agonlib import cards
from agonlib.engine import attention, memory, sampling
from agonlib.errors import UserError
from agonlib.rollouts import Prompt, Sampling
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Problem

TASK = replace(COUNTDOWN, instruction="")
SMALL = {"steps": 2, "problems": 1, "group": 2, "max_tokens": 7, "eval_problems": 1, "eval_samples": 1, "escalation": 0}


def by_tokens(game, duels):
    """Leaves no group flat, whatever the model writes."""
    for r in (r for duel in duels for r in duel):
        r.terms = {"noise": sum(r.completion.tokens) % 97}


@pytest.fixture(scope="module")
def small(tiny, tmp_path_factory):
    """A tiny Qwen3 whose prompts are the last turn alone, since half precision is slow on most processors."""
    folder = shutil.copytree(tiny("qwen3"), tmp_path_factory.mktemp("small") / "model")
    (folder / "chat_template.jinja").write_text("{{ messages[-1].content }}<|im_end|>")
    return str(folder)


@pytest.mark.parametrize(
    "dtype, flash", [("bfloat16", True), ("float16", False), ("float16", True), ("bfloat16", False)]
)
@pytest.mark.parametrize("name", ["agon", "grpo", "latent"])
def test_a_run_steps_saves_resumes_and_scores(small, tmp_path, monkeypatch, name, dtype, flash):
    monkeypatch.setattr(attention, "LONGEST", 1024 * (flash == (dtype == "float16")))  # 0: as long responses go
    monkeypatch.setattr("agonlib.arms.latent.warm_up.ECHO_UPDATES", 0)
    monkeypatch.setattr("agonlib.arms.latent.warm_up.ANSWER_UPDATES", 1)
    settings = preset(arm=name, model=small, dtype=dtype, thinking=False, **SMALL)
    monkeypatch.setattr(agon.Game, "pay", by_tokens)
    arm = agon.ARMS[name]
    with stand_in.card(flash) as card:
        with pytest.raises(ZeroDivisionError):
            train.train(settings, tmp_path, arm=arm, task=TASK, on_step=lambda _: 1 / 0)
        game = train.train(settings, tmp_path, resume=True, arm=arm, task=TASK)
        assert all(p.is_cuda and p.isfinite().all() for player in game.players for p in player.parameters)
    run = Run(tmp_path)
    assert run.finished and run.config["effective"].items() >= {"device": "cuda", "dtype": dtype}.items()
    assert [line["grad_norm/a"] > 0 for line in run.lines("metrics.jsonl")] == [True, True]
    assert game.players[0].base.graphs == "on" and card.replays > 20
    if name == "agon":  # what a card saved opens without one
        assert torch.equal(weights(evaluate.load_game(tmp_path, TASK, arm)[0].players[1]), weights(game.players[1]))


def test_a_planted_mixing_of_devices_fails(monkeypatch):
    with stand_in.card(), pytest.raises(AssertionError, match="mixes the card's tensors"):
        game = make_game(max_tokens=3)
        game.play(PROBLEMS[:1], 0)
        monkeypatch.setattr(attention, "send", lambda array, device: torch.as_tensor(array))
        game.play(PROBLEMS[:1], 0)


@pytest.fixture(scope="module")
def on_the_processor():
    game = make_game()
    duels = game.play(PROBLEMS[:2], 0)
    game.score(duels)
    game.backward(game.players[1], own(duels, game.players[1]), {})
    return [r.completion.tokens for duel in duels for r in duel], gradient(game.players[1])


def test_a_card_with_few_seats_samples_and_learns_what_the_cpu_does(on_the_processor):
    with stand_in.card(flash=False) as card:
        game = make_game()
        b, budget = game.players[1], game.players[1].base.budget
        budget.sampling_room = 3 * budget.shape.sampling(128)
        duels = game.play(PROBLEMS[:2], 0)
        game.score(duels)
        assert card.replays > 100 and [r.completion.tokens for d in duels for r in d] == on_the_processor[0]
        for budget.room in (memory.GB, 1):  # the second is checkpointed
            game.backward(b, own(duels, b), {})
            assert close(gradient(b), on_the_processor[1])


@pytest.mark.parametrize("fault", ["waits", "stale"])
def test_a_capture_that_fails_or_differs_costs_one_line(on_the_processor, monkeypatch, capsys, fault):
    advance = sampling._Seats.advance
    if fault == "waits":
        monkeypatch.setattr(
            sampling._Seats, "advance", lambda seats, *shape: (seats.uniform.tolist(), advance(seats, *shape))
        )
    else:
        monkeypatch.setattr(stand_in.Graph, "replay", lambda graph: None)
    with stand_in.card():
        game = make_game()
        drafts = game.draft(game.players[0], PROBLEMS[:1] * 2, Sampling((0, 0), 1.0, 1.0))
        game.draft(game.players[0], PROBLEMS[:1], Sampling((0,)))
    assert [r.completion.tokens for r in drafts] == on_the_processor[0][0:4:2]
    (line,) = capsys.readouterr().err.splitlines()
    assert "without CUDA graphs" in line and ("not permitted" if fault == "waits" else "other tokens") in line


@pytest.mark.parametrize("family", ["qwen3", "gemma4", "qwen3_5"])
@pytest.mark.parametrize("decoder", ["auto", "stock"])
def test_a_card_without_flash_never_needs_the_math_kernel(tiny, monkeypatch, family, decoder):
    monkeypatch.setattr(attention, "LONGEST", 0)

    def learn():
        game = make_game(model=tiny(family), max_tokens=3)
        game.players[1].settings = replace(game.settings, decoder=decoder)
        (r,) = game.respond(game.players[1], [Prompt(Problem(""), tuple(range(20, 32)))], Sampling((0,)))
        r.advantage = 1.0
        game.backward(game.players[1], [r], {})
        return gradient(game.players[1])

    expected = learn()
    with stand_in.card(flash=False):
        assert close(learn(), expected, 1e-3)


def test_the_stand_in_notices_the_math_kernel():
    with stand_in.card(flash=False), pytest.raises(AssertionError, match="math kernel"):
        q, k = (torch.ones(1, heads, 4, 8, device="cuda", dtype=torch.float16) for heads in (4, 2))
        torch.nn.functional.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)


def test_the_process_is_held_to_what_is_free_on_the_card(monkeypatch):
    with stand_in.card() as card:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (6 * memory.GB, 8 * memory.GB))
        cards.claim(stand_in.CUDA)
        assert 0.7 < card.share < 0.75
        card.share = 0.5  # the user's own, lower cap stays
        cards.claim(stand_in.CUDA)
        assert card.share == 0.5
        monkeypatch.undo()


def test_a_tree_keeps_no_more_for_the_backward_pass_than_its_budget(tiny):
    with stand_in.card():
        game = make_game(model=tiny("qwen3"), max_tokens=1)
        a, shape = game.players[0], game.players[0].base.budget.shape
        (first,) = game.respond(a, [Prompt(Problem(""), tuple(range(10, 250)))], Sampling((0,)))
        # Short responses to one long prompt: each has the whole prompt among its keys.
        rollouts = [
            replace(first, completion=replace(first.completion, tokens=(i,) * 8), advantage=1.0) for i in range(32)
        ]
        kept = {}

        def keep(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            game.backward(a, rollouts, {})
    activations = [t for t in kept.values() if t.shape[-1:] != (shape.vocabulary,)]
    assert 0.3 < sum(t.untyped_storage().nbytes() for t in activations) / shape.training(512, checkpoint=False) < 1.1


@pytest.mark.parametrize("capability, cure", [((6, 1), "cu126"), ((8, 9), None), ((12, 0), None)])
def test_a_card_that_the_build_has_no_kernels_for_is_named_with_the_build_to_install(capability, cure):
    with stand_in.card() as card, pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        if cure:
            with pytest.raises(UserError, match=f"no kernels for your stand-in: pip install .*{cure}"):
                make_game()
        else:
            cards.claim(stand_in.CUDA)
            assert card.share < 1


def test_the_textbook_player_learns_on_a_card_what_it_does_on_the_cpu():
    def learn():
        game = make_game(decoder="stock", max_tokens=4)
        (r,) = game.draft(game.players[1], PROBLEMS[:1], Sampling((0,)))
        r.advantage = 1.0
        game.backward(game.players[1], [r], {})
        return gradient(game.players[1])

    expected = learn()
    with stand_in.card():
        assert close(learn(), expected, 1e-3)
