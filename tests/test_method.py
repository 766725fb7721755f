"""agon.py against independent formulas."""

import itertools
import math
import random
import statistics

import pytest
import torch
from conftest import PROBLEMS, Said, close, gradient, make_game, own, rewards, rules_of, slow_logprobs, weights

import agon
from agonlib.player import Player
from agonlib.settings import Settings


def fake(correct, well_formed=True, length=10, summary=""):
    return Said(correct=bool(correct), well_formed=bool(well_formed), length=length, summary=summary)


def advantages(arm, drafts, challenges):
    """The drafts' and the challenges' advantages in one group, from the game's own scoring."""
    duels = [agon.Duel(fake(a), fake(b)) for a, b in zip(drafts, challenges, strict=True)]
    rules_of(agon.ARMS[arm], Settings(group=len(duels))).score(duels)
    return [d.draft.advantage for d in duels], [d.challenge.advantage for d in duels]


@pytest.mark.parametrize("a, b, fa, fb, shorter", list(itertools.product((0, 1), repeat=5)))
def test_the_tables_are_the_reported_formulas(a, b, fa, fb, shorter):
    duel = agon.Duel(fake(a, fa, 10), fake(b, fb, 10 - shorter))
    bonus = {"agon": b * (1 - a), "coop": 0, "margin": b - a, "agon-short": b * (1 - a) + 0.5 * a * b * shorter}
    for arm, term in bonus.items():
        assert rewards(duel, agon.ARMS[arm], Settings()) == (2 * a + 0.5 * fa, 2 * b + term + 0.5 * fb)


def test_advantages_are_standard_scores():
    rng = random.Random(0)
    for _ in range(100):
        paid = [rng.uniform(-3, 3) for _ in range(rng.randint(2, 16))]
        expected = [(r - statistics.mean(paid)) / statistics.stdev(paid) for r in paid]
        assert agon.group_advantages(torch.tensor([paid], dtype=torch.float64))[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("value", [0.0, 0.1, 0.7, 2.5])
def test_a_flat_group_gives_exact_zeros(value):
    assert agon.group_advantages(torch.tensor([[value] * 8, [0.0] * 7 + [1.0]]))[0].tolist() == [0.0] * 8


@pytest.mark.parametrize("paid", [[[1.0]], [[1.0, math.nan]], [[math.inf, 0.0]]])
def test_advantages_refuse_what_has_no_spread(paid):
    with pytest.raises(ValueError, match="finite rewards"):
        agon.group_advantages(torch.tensor(paid))


@pytest.mark.parametrize("seed, kl", [(0, 0.0), (1, 0.0), (2, 0.3)])
def test_the_loss_and_its_gradient_match_a_slow_formula(seed, kl):
    torch.manual_seed(seed)
    logp, old, ref = -torch.rand(3, 5, 7, dtype=torch.float64)
    advantage, lengths = torch.randn(5, dtype=torch.float64), [7, 1, 4, 3, 6]
    mask = torch.arange(7) < torch.tensor(lengths)[:, None]
    old[~mask] = -1e4  # padding may hold anything
    value, slope, clipped = 0.0, torch.zeros_like(logp), 0
    for i, length in enumerate(lengths):
        for t in range(length):
            r, a, q = math.exp(logp[i, t] - old[i, t]), advantage[i].item(), math.exp(ref[i, t] - logp[i, t])
            stopped = r > 1.2 if a > 0 else r < 0.8
            clipped += stopped
            value += -a * ((1.2 if a > 0 else 0.8) if stopped else r) + kl * (q - math.log(q) - 1)
            slope[i, t] = (0 if stopped else -a * r) + kl * (1 - q)
    loss = agon.grpo_loss(logp.requires_grad_(), old, advantage, mask, sum(lengths), 0.2, kl, ref)
    assert 0 < clipped < sum(lengths)
    assert loss.item() == pytest.approx(value / sum(lengths))
    assert torch.allclose(torch.autograd.grad(loss, logp)[0], slope / sum(lengths))


def test_the_loss_prints_zero_while_the_winner_gains():
    logp = torch.full((2, 3), -1.0, requires_grad=True)
    loss = agon.grpo_loss(logp, logp.detach(), torch.tensor([1.0, -1.0]), torch.ones(2, 3, dtype=torch.bool), 6)
    loss.backward()
    assert loss == 0 and (logp.grad[0] < 0).all() and (logp.grad[1] > 0).all()


@pytest.mark.parametrize("draft", [0, 1])
def test_against_one_shared_draft_the_bonus_cancels(draft):
    for challenges in itertools.product((0, 1), repeat=4):
        assert advantages("agon", [draft] * 4, challenges)[1] == pytest.approx(
            advantages("coop", [draft] * 4, challenges)[1]
        )


def test_among_mixed_drafts_a_repair_outranks_a_confirmation():
    (_, with_bonus), (_, without) = (advantages(arm, [0, 1, 0, 1], [1, 1, 0, 0]) for arm in ("agon", "coop"))
    assert with_bonus[0] > with_bonus[1] and without[0] == without[1]


def test_the_rival_term_of_a_margin_has_no_expected_gradient_but_moves_single_groups():
    logits = torch.tensor([0.3, -0.8], dtype=torch.float64, requires_grad=True)  # of being right, after each draft

    def expected_gradient(reward):
        objective = 0
        for a, b in itertools.product((False, True), repeat=2):
            p = logits[int(a)].sigmoid() if b else 1 - logits[int(a)].sigmoid()
            objective = objective + (0.4 if a else 0.6) * p.detach() * reward(a, b) * p.log()
        return torch.autograd.grad(objective, logits)[0]

    assert torch.allclose(expected_gradient(lambda a, b: agon.MARGIN[a, b][1]), expected_gradient(lambda a, b: 3 * b))
    assert not torch.allclose(expected_gradient(lambda a, b: agon.AGON[a, b][1]), expected_gradient(lambda a, b: 3 * b))
    assert advantages("margin", [0, 1], [1, 1])[1][0] > 0 == advantages("coop", [0, 1], [1, 1])[1][0]


def test_plain_grpo_has_one_group_and_compete_one_hidden_rival():
    drafts, challenges = advantages("grpo", [1, 1], [0, 0])
    assert min(drafts) > 0 > max(challenges)
    assert advantages("compete", [0, 1, 1], [1, 1, 0])[1] == pytest.approx(advantages("coop", [0, 1, 1], [1, 1, 0])[1])


@pytest.mark.parametrize("steps", [1, 2, 9, 80])
def test_the_learning_rate_peaks_after_a_tenth_and_is_never_zero(steps):
    rates = [agon.learning_rate(step, Settings(steps=steps, lr=1.0)) for step in range(steps)]
    assert min(rates) > 0 and max(rates) == 1 and rates.index(1) == max(0, steps // 10 - 1)


TABLES = [name for name, arm in agon.ARMS.items() if arm.trained and not arm.game]


@pytest.mark.parametrize("name", [*TABLES, "latent", "frozen-rival"])
def test_every_arm_has_the_matched_budget_and_its_own_roles(name):
    game, arm = make_game(name), agon.ARMS[name]
    duels, updates = game.round(PROBLEMS[:2], step=1)
    assert [duel.draft.problem for duel in duels] == [PROBLEMS[0]] * 4 + [PROBLEMS[1]] * 4
    roles = {(duel.draft.player, duel.challenge.player) for duel in duels}
    assert roles == {("a", "a") if arm.players == 1 else ("b", "a") if arm.rotate else ("a", "b")}
    assert all((duel.draft.prompt != duel.challenge.prompt) == arm.exchange for duel in duels)
    assert [d.draft.text for d in duels] != [d.challenge.text for d in duels] and len(updates) == arm.players


@pytest.mark.parametrize("cap", [10, 20, 30, 80])
def test_the_challenger_reads_the_summary_alone_wherever_a_draft_is_cut(cap):
    game = make_game(max_tokens=cap)
    duels, _ = game.round(PROBLEMS, 0)
    for draft, challenge in duels:
        read = game.players[1].base.chat.tokenizer.decode(challenge.prompt.ids)
        public = draft.text.partition("</think>")[2].partition("<answer>")[0]
        assert read.split() == f"<user> {draft.problem.text} draft : {public} <assistant>".split()
    assert all(weights(player).isfinite().all() for player in game.players)


def test_a_starts_as_the_base_and_b_just_beside_it():
    a, b = make_game().players
    up = [torch.cat([p.flatten() for n, p in x.named_parameters.items() if n.endswith("up")]) for x in (a, b)]
    assert not up[0].any() and up[1].std().item() == pytest.approx(agon.RIVAL_NOISE, rel=0.05)


@pytest.mark.parametrize("unpack", [True, False])
def test_each_adapter_moves_by_its_own_responses_and_the_base_never(unpack):
    game = make_game(group=8)
    base = game.players[0].base
    base.budget.unpack = unpack

    def stored():  # the 4-bit codes, their scales, and all that is not quantised
        return {k: v.clone() for k, v in base.model.state_dict().items() if "lora_" not in k}

    frozen = stored()
    duels = game.play(PROBLEMS, 0)
    game.score(duels)
    for player, rival in (game.players, game.players[::-1]):
        before, theirs = weights(player), weights(rival)
        game.learn(player, own(duels, player), 0)
        assert not torch.equal(weights(player), before) and torch.equal(weights(rival), theirs)
    assert any("absmax" in name for name in frozen)
    assert all(torch.equal(frozen[name], tensor) for name, tensor in stored().items())


@pytest.mark.parametrize("decoder", ["auto", "stock"])
def test_a_round_gives_each_player_the_policy_gradient_of_its_own_responses(monkeypatch, decoder):
    game, seen = make_game(group=8, decoder=decoder), {}
    monkeypatch.setattr(Player, "step", lambda player, *_: seen.update({player: gradient(player)}))
    duels, _ = game.round(PROBLEMS[:2], 0)
    for player in game.players:
        rollouts = own(duels, player)
        player.optimizer.zero_grad()
        for r in rollouts:
            (-r.advantage * slow_logprobs(player, r, 1.0).sum() / sum(map(len, rollouts))).backward()
        assert close(seen[player], gradient(player))


def test_flat_groups_and_overflows_leave_weights_and_optimiser_alone():
    game = make_game(group=8)
    player = game.players[0]
    rollouts = own(game.round(PROBLEMS, 0).duels, player)
    before, moment = weights(player), player.optimizer.state[player.parameters[1]]["exp_avg"].clone()
    game.backward(player, rollouts, {})
    player.parameters[0].grad[0, 0] = math.inf
    assert player.step(1e-3, 1) == math.inf
    for rollout in rollouts:
        rollout.advantage = 0.0
    assert game.learn(player, rollouts, 1) == (0, 0)
    assert torch.equal(weights(player), before) and moment.any()
    assert torch.equal(player.optimizer.state[player.parameters[1]]["exp_avg"], moment)


def test_the_reference_is_the_starting_policy_and_stays_so():
    game = make_game(kl=0.1, updates=2, group=8)
    b = game.players[1]
    rollouts, start = own(game.play(PROBLEMS, 0), b), weights(b)
    assert game.backward(b, rollouts, {}) == pytest.approx(0, abs=1e-10)  # no advantages yet: this is the KL alone
    for step in range(2):
        game.round(PROBLEMS, step)
    assert game.backward(b, rollouts, {}) > 1e-6 and torch.equal(weights(game.references[b]), start)


def test_loss_and_gradient_agree_with_trl(tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    from agonlib.engine.prefill import pad

    game = make_game(kl=0.05, temperature=0.8, group=8)
    player = game.players[0]
    duels = game.play(PROBLEMS, 0)
    game.score(duels)
    rollouts = own(duels, player)
    old, reference = player.logprobs(rollouts), game.references[player].logprobs(rollouts)
    game.learn(player, rollouts, 20)  # now the ratio is not 1, the clip bites and the KL is not 0
    loss, ours = game.backward(player, rollouts, old), gradient(player)
    assert any(((now - old[r]).exp() - 1).abs().max() > 0.2 for r, now in player.logprobs(rollouts).items())

    model, device = player.base.peft, torch.device("cpu")
    config = GRPOConfig(
        str(tmp_path), loss_type="bnpo", temperature=0.8, use_cpu=True, bf16=False, gradient_checkpointing=False
    )
    config.use_bias_correction_kl = False
    trainer = GRPOTrainer(
        model,
        lambda **_: [],
        config,
        Dataset.from_dict({"prompt": ["1"]}),
        processing_class=player.base.chat.tokenizer,
    )
    trainer.beta, trainer.current_gradient_accumulation_steps = 0.05, 1
    model.set_adapter(player.adapter)
    player.optimizer.zero_grad()
    inputs = {"advantages": torch.tensor([r.advantage for r in rollouts])}
    inputs["prompt_ids"], inputs["prompt_mask"] = pad([r.prompt.ids for r in rollouts], device, left=True)
    inputs["completion_ids"], inputs["completion_mask"] = pad([r.completion.tokens for r in rollouts], device)
    for name, rows in (("old", old), ("ref", reference)):
        inputs[f"{name}_per_token_logps"] = agon.pad_sequence([rows[r] for r in rollouts], batch_first=True)
    theirs = trainer.compute_loss(model, {k: v.long() if "mask" in k else v for k, v in inputs.items()})
    theirs.backward()
    assert loss == pytest.approx(theirs.item(), abs=1e-6) and close(ours, gradient(player), 1e-3)
