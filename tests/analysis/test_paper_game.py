"""The game on paper, against sampling with the real advantages, and what it says of the bonus."""

import numpy as np
import pytest
import torch

import agon
from agonlib.analysis import paper_game
from agonlib.analysis.paper_game import Policy, expected_update, gain, learn

RNG = np.random.default_rng(0)
POLICIES = Policy(*RNG.uniform(0.02, 0.98, (3, 200)))
TABLES = [
    agon.AGON,
    agon.NO_BONUS,
    agon.MARGIN,
    agon.ARMS["zero-sum"].rewards,
    {c: tuple(RNG.normal(size=2)) for c in agon.AGON},
]


def sampled_update(table, policy, group, groups=60_000):
    """Play, standardise with our own function, and let autograd differentiate the log-probabilities."""
    generator = torch.Generator().manual_seed(0)
    logits = torch.tensor(policy, dtype=torch.float64).logit().repeat(groups, 1).requires_grad_()
    drafter = torch.distributions.Bernoulli(logits=logits[:, :1].expand(-1, group))
    a = torch.bernoulli(drafter.probs.detach(), generator=generator)
    challenger = torch.distributions.Bernoulli(logits=torch.where(a == 1, logits[:, 1:2], logits[:, 2:]))
    b = torch.bernoulli(challenger.probs.detach(), generator=generator)
    paid = torch.tensor([[table[x, y] for y in (False, True)] for x in (False, True)]).double()[a.long(), b.long()]
    objective = agon.group_advantages(paid[..., 0]) * drafter.log_prob(a)
    objective = objective + agon.group_advantages(paid[..., 1]) * challenger.log_prob(b)
    objective.mean(1).sum().backward()
    return logits.grad.mean(0).numpy(), logits.grad.std(0).numpy() / groups**0.5


@pytest.mark.parametrize("i, table", list(enumerate(TABLES)))
def test_the_enumerated_update_is_the_mean_of_sampled_ones(i, table):
    policy, group = Policy(*(float(x[i]) for x in POLICIES)), (8, 2, 5, 8, 3)[i]
    mean, error = sampled_update(table, policy, group)
    assert np.all(np.abs(np.array(expected_update(table, policy, group)) - mean) < 4 * error) and error.max() < 0.002


def test_the_bonus_moves_the_update_from_keeping_to_repairing_and_leaves_the_drafter_alone():
    ours, plain = (expected_update(table, POLICIES) for table in (agon.AGON, agon.NO_BONUS))
    assert (
        np.allclose(ours.solve, plain.solve) and np.all(ours.keep < plain.keep) and np.all(ours.repair > plain.repair)
    )


def test_it_does_nothing_where_drafts_are_all_wrong_or_all_right_and_flat_rewards_teach_nothing():
    for solve in (0.0, 1.0):
        policies = POLICIES._replace(solve=solve)
        assert np.allclose(expected_update(agon.AGON, policies), expected_update(agon.NO_BONUS, policies))
    assert not np.any(expected_update(dict.fromkeys(agon.AGON, (0.7, 0.1)), POLICIES))


def test_the_gain_is_the_slope_of_accuracy_and_the_bonus_can_raise_or_lower_it():
    start = Policy(0.4, 0.8, 0.2)
    assert np.diff(learn(agon.AGON, start, 1, 1e-6).accuracy) / 1e-6 == pytest.approx(gain(agon.AGON, start), rel=1e-4)
    for policy, helps in ((Policy(0.3, 0.95, 0.3), True), (Policy(0.7, 0.6, 0.1), False)):
        assert (gain(agon.AGON, policy) > gain(agon.NO_BONUS, policy)) == helps
    assert np.allclose(learn(agon.AGON, start, lr=Policy(0, 1, 1)).solve, start.solve)


def test_the_flow_has_a_panel_for_each_table_with_its_own_path():
    start, tables = Policy(0.3, 0.9, 0.1), {"agon": agon.AGON, "margin": agon.MARGIN}
    for ax, table in zip(paper_game.flow(tables, start).axes, tables.values(), strict=True):
        assert np.array_equal(ax.lines[0].get_ydata(), learn(table, start).repair)
