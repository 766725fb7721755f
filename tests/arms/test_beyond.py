"""The latent, zero-sum and diverse arms."""

import itertools
import json
import random
from dataclasses import replace

import pytest
import torch
from conftest import PROBLEMS, QUICK, Said, close, gradient, make_game, rewards, same_run, weights

import agon
import eval as evaluate
import train
from agonlib.arms import diverse as diversity
from agonlib.arms._hidden import rival_of
from agonlib.arms.latent import bridge as latent
from agonlib.arms.latent import warm_up
from agonlib.engine import attention
from agonlib.engine.muon import orthogonalise
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def game():
    return make_game("latent")


def rewritten(draft, old, new):
    assert old in draft.text
    return replace(draft, completion=replace(draft.completion, text=draft.text.replace(old, new)))


def test_states_have_seen_the_reasoning_but_not_the_answer_and_take_a_third_of_the_positions(game):
    a, b = game.players
    draft = next(d for d in game.draft(a, PROBLEMS, Sampling((0,))) if d.well_formed and " no " in d.text)
    variants = [draft, rewritten(draft, draft.answer, "1"), rewritten(draft, " no ", " yes ")]
    same, other_answer, other_thought = latent.summary_states(a, variants)
    assert torch.allclose(same, other_answer, atol=1e-5) and not torch.allclose(same, other_thought, atol=1e-3)
    (prompt,) = game.brief(b, [draft.problem], [draft])
    assert [i for i in prompt.ids if i >= 0] == list(game.prompt(b, draft.problem, "").ids)
    assert 0 < 3 * len(latent.soft_ids(prompt)) <= len(draft.summary.split())


def test_sampling_and_scoring_see_the_same_soft_tokens_and_only_the_challenger_learns(game, monkeypatch):
    (a, b), duels = game.players, game.play(PROBLEMS[:2], 0)
    challenges = [duel.challenge for duel in duels]
    for i, r in enumerate(challenges):
        r.advantage = i - 3.5
        # The slow way: one row of embeddings through peft.
        ids = torch.tensor(r.prompt.ids + r.completion.tokens)
        embedded = b.base.decoder.embed_tokens(ids.clamp(min=0))
        embedded[ids < 0] = b.scale * b.bridge(r.prompt.states)
        b.base.peft.set_adapter(b.adapter)
        logits = b.base.peft(inputs_embeds=embedded[None]).logits[0, len(r.prompt.ids) - 1 : -1]
        slow = logits.log_softmax(-1)[range(len(r)), r.completion.tokens]
        assert torch.allclose(slow, torch.tensor(r.completion.logprobs), atol=2e-4)
        (-r.advantage * slow.sum() / sum(map(len, challenges))).backward()
    expected = gradient(b)
    for longest in (1024, 0):
        monkeypatch.setattr(attention, "LONGEST", longest)
        game.backward(b, challenges, {})
        assert close(gradient(b), expected, 1e-3)
    assert all(p.grad.any() for p in b.bridge.parameters()) and all(p.grad is None for p in a.parameters)


def test_the_controls_hand_over_another_problems_states_or_zeros(game):
    (a, b), n = game.players, game.settings.eval_samples
    drafts = game.draft(a, [problem for problem in PROBLEMS for _ in range(n)], Sampling((0,)))
    true, controls = game.brief(b, [d.problem for d in drafts], drafts), latent.controls(game, b, drafts)
    for own, shuffled, zeros in zip(true, controls["shuffled"], controls["zeros"], strict=True):
        sources = {prompt.problem for prompt in true if torch.equal(prompt.states, shuffled.states)}
        assert own.problem == shuffled.problem == zeros.problem and sources and own.problem not in sources
        assert zeros.states.shape == own.states.shape and not zeros.states.any()


def test_warming_up_teaches_both_players_and_keeps_them_apart():
    game = make_game("latent", steps=4)
    held = warm_up.lessons(game, game.players[0], PROBLEMS * 2)

    def loss(reader):
        answers = warm_up.answers(game, reader, rival_of(game, reader), held)
        return -sum(row.sum() for row in reader.logprobs(answers).values())

    before = list(map(loss, game.players))
    assert warm_up.run(game)["rollouts"] == 128
    assert all(loss(reader) < old for reader, old in zip(game.players, before, strict=True))
    assert 0 < (weights(game.players[0]) - weights(game.players[1])).abs().max() < 10 * agon.RIVAL_NOISE


def test_a_latent_run_resumes_scores_its_controls_and_answers(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(warm_up, "ECHO_UPDATES", 1)  # both phases, but short: their effect is tested above
    monkeypatch.setattr(warm_up, "ANSWER_UPDATES", 1)
    flags, real = [*QUICK, "--arm", "latent", "--steps", "2", "--out"], agon.Game.round
    train.main([*flags, str(tmp_path / "whole")])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(agon.Game, "round", lambda game, problems, step: 1 / 0 if step else real(game, problems, step))
        train.main([*flags, str(tmp_path / "cut")])
    train.main([*flags, str(tmp_path / "cut"), "--resume"])
    assert same_run(tmp_path / "cut", tmp_path / "whole") and Run(tmp_path / "cut").read("warm_up.json")["rollouts"]
    assert "latent-shuffled" in (table := capsys.readouterr().out) and "latent-zeros" in table
    evaluate.main([str(tmp_path / "cut"), "--ask", "3 5 7 22", "--json"])
    assert json.loads(capsys.readouterr().out)["challenge"]["tokens"] > 0


def test_muon_keeps_the_directions_and_evens_out_their_sizes():
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(matrix := torch.randn(40, 8), full_matrices=False)
    inner = u.T @ orthogonalise(matrix) @ v.T
    assert torch.allclose(inner, inner.diag().diag(), atol=1e-4) and (inner.diag() - 1).abs().max() < 0.35


def test_in_zero_sum_the_drafter_loses_exactly_the_bonus():
    for outcome, plain in agon.NO_BONUS.items():
        paid = agon.ARMS["zero-sum"].rewards[outcome]
        assert sum(paid) == sum(plain) and paid[1] == agon.AGON[outcome][1]


def test_under_any_weights_a_wrong_challenge_never_outranks_a_right_one():
    rng, paid = random.Random(0), {True: [], False: []}
    for _, correct in itertools.product(range(300), paid):
        draft, challenge = (
            Said(summary=" ".join(rng.choices("ab+", k=6)), correct=c, well_formed=rng.random() < 0.5, length=n)
            for c, n in ((rng.random() < 0.5, 9), (correct, rng.randint(1, 80)))
        )
        settings = preset(length_weight=rng.choice([0, 1, 50]), diversity_weight=rng.choice([0, 1, 50]))
        paid[correct].append(rewards(agon.Duel(draft, challenge), agon.ARMS["diverse"], settings)[1])
    assert max(paid[False]) < min(paid[True]) and max(paid[True]) > 50


def test_another_route_earns_and_a_padded_or_cut_copy_does_not():
    draft = "3 * 5 = 15 , 15 + 7 = 22"
    assert diversity.distance(draft, "7 - 3 = 4 , 4 + 5 = 9") == 1
    for copy in (draft, f"so {draft} and that is all", draft[:10], "", draft.replace(" ", "")):
        assert diversity.distance(draft, copy) == 0
