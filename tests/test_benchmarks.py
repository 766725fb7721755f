"""The benchmarks that count or check, in miniature. Nothing here is timed."""

import importlib
import json

import pytest
import stand_in
from conftest import PROBLEMS, ROOT, make_game

from agonlib.rollouts import Sampling
from agonlib.settings import PRESETS, preset


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_the_fast_decoder_allocates_once_seldom_waits_and_keeps_its_seats_full(script, capsys):
    decoding = script("decoding")
    decoding.main(decoding.Flags(json=True, responses=12, seats=4, cap=128, layers=2))
    fast = json.loads(capsys.readouterr().out)
    stock = fast["stock"]
    assert fast["cache_allocations"] == 1 < stock["cache_allocations"] and fast["compiles_whole"]
    assert fast["waits_per_token"] <= 0.25 < stock["waits_per_token"]
    assert fast["occupancy"] >= 0.75 > stock["occupancy"] and fast["steps"] < stock["steps"]
    assert 0 < fast["kernels_per_token"] < stock["kernels_per_token"] / 2


def test_the_check_for_a_card_passes_under_the_stand_in_and_reports_a_fault(script, capsys, monkeypatch):
    gpu_check = script("gpu_check")
    with stand_in.card(gigabytes=24) as card:
        assert gpu_check.main(gpu_check.Flags(miniature=True)) and card.share == 7 / 24
    report = capsys.readouterr().out
    assert "## Agon on stand-in" in report and "| bfloat16 | on |" in report and "| paper | " in report
    assert not gpu_check.table("", "", {"first": lambda: 1 / 0, "second": lambda: ["fine"]})
    assert "**FAILED**: ZeroDivisionError" in (report := capsys.readouterr().out) and "| second | fine |" in report


def test_the_check_times_a_warm_round_with_real_drafts_and_counts_shortages(script, monkeypatch):
    gpu_check, rounds = script("gpu_check"), []
    play = gpu_check.Timed.round

    def watched(game, problems, step):
        game.players[0].base.budget.shortages = 3
        rounds.append(play(game, problems, step))
        return rounds[-1]

    monkeypatch.setattr(gpu_check.Timed, "round", watched)
    assert gpu_check.step(preset(), gpu_check.Flags(miniature=True))[-1] == "3" and len(rounds) == 2
    for draft, challenge in rounds[1].duels:
        assert len(challenge.prompt.ids) >= len(draft.prompt.ids) + len(draft)


def test_a_model_that_cannot_be_built_fails_its_rows_alone_and_real_weights_are_tried(script, capsys, monkeypatch):
    gpu_check = script("gpu_check")
    monkeypatch.setattr(gpu_check.shapes, "save", lambda *_, **__: 1 / 0)
    assert not gpu_check.main(gpu_check.Flags(miniature=True))
    assert capsys.readouterr().out.count("**FAILED**") == 3
    monkeypatch.setitem(PRESETS, "granite", preset("granite", problems=1, max_tokens=2))
    assert (
        gpu_check.real_weights(str(ROOT / "agonlib" / "pocket"))[-1] == "finite"
        and "skipped" in gpu_check.real_weights("./absent")[0]
    )


def test_the_floor_counts_a_shared_prompt_once_and_no_flat_group(script, capsys):
    game = make_game(max_tokens=6)
    base, rollouts = game.players[0].base, game.draft(game.players[0], PROBLEMS[:1] * 3, Sampling((0,)))
    body = sum(
        base.model.get_submodule(path).in_features * base.model.get_submodule(path).out_features
        for path in base.linears
    )
    head = base.model.get_output_embeddings().weight.numel()
    rollouts[0].advantage = 1
    prompt, response = 2 * body * len(rollouts[0].prompt.ids), 2 * (body + head) * 6
    assert script("measure").operations(base, rollouts) == (prompt + 3 * response, 2 * (prompt + response))
    real_step = script("real_step")
    real_step.main(real_step.Flags("pocket", "countdown", max_tokens=4))
    assert "times its floor" in capsys.readouterr().out
