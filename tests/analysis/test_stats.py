"""The intervals, by simulation, and the findings, on outcomes whose answers are known."""

import itertools
import random
import statistics

import numpy as np
import pytest
from scipy import stats as scipy_stats

from agonlib.analysis import findings, stats

TRIALS = 1000


def simulate(rng, seeds, problems, seed_spread, level):
    """Scores of two methods on shared problems and seeds. Their true means are `level` and `level` - 0.05."""
    shared = rng.uniform(-0.15, 0.15, problems) + rng.normal(0, seed_spread / 2, (seeds, 1))
    own = rng.uniform(-0.1, 0.1, (2, 1, problems)) + rng.normal(0, seed_spread, (2, seeds, 1))
    return rng.binomial(3, (np.array([level, level - 0.05])[:, None, None] + shared + own).clip(0, 1)) / 3


@pytest.mark.parametrize(
    "seeds, problems, spread", [(5, 385, 0), (5, 385, 0.02), (5, 100, 0.04), (3, 385, 0.02), (1, 100, 0)]
)
def test_the_intervals_cover_the_truth(seeds, problems, spread):
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(TRIALS):
        x, y = simulate(rng, seeds, problems, spread, 0.55)
        mean, gap = stats.proportion(x), stats.interval(x - y)
        covered += [mean.low <= 0.55 <= mean.high, gap.low <= 0.05 <= gap.high]
    print(seeds, problems, spread, covered / TRIALS)
    assert all(covered / TRIALS > (0.90 if seeds == 3 else 0.925)) and all(covered / TRIALS < 0.995)


def test_an_interval_that_ignored_the_seeds_would_not():
    rng = np.random.default_rng(0)
    gaps = [stats.interval(np.subtract(*simulate(rng, 5, 385, 0.04, 0.55)).mean(0, keepdims=True)) for _ in range(200)]
    assert np.mean([gap.low <= 0.05 <= gap.high for gap in gaps]) < 0.8


def test_one_seed_gives_students_interval_and_nearly_wilsons():
    x = np.random.default_rng(0).binomial(1, 0.3, (1, 300)).astype(float)
    assert stats.interval(x)[1:] == pytest.approx(scipy_stats.ttest_1samp(x[0], 0).confidence_interval())
    for scores in (x, 0 * x, 0 * x + 1):
        wilson = scipy_stats.binomtest(int(scores.sum()), 300).proportion_ci(method="wilson")
        assert stats.proportion(scores)[1:] == pytest.approx(wilson, abs=1e-3)


def test_two_problems_give_neither_certainty_nor_an_impossible_gap():
    assert stats.interval(np.array([[1.0, -1.0]])) == (0, -1, 1)
    assert stats.interval(np.ones((1, 2))).low == pytest.approx(scipy_stats.binomtest(2, 2).proportion_ci().low)


def test_the_interval_of_a_ratio_covers_it():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        wrong = rng.random((5, 100)) < rng.random(100)
        estimate = stats.proportion(stats.ratio(1.0 * wrong * (rng.random((5, 100)) < 0.3), 1.0 * wrong))
        covered += estimate.low <= 0.3 <= estimate.high
    assert covered / TRIALS > 0.93


@pytest.mark.parametrize(
    "ballots, right, k, chance",
    [
        ("aab", "110", 3, 1),
        ("aab", "001", 3, 0),
        ("abc", "100", 3, 1 / 3),
        ("a--", "100", 3, 1),
        ("aab", "110", 1, 2 / 3),
    ],
)
def test_a_vote_goes_to_the_majority_and_ties_by_lot(ballots, right, k, chance):
    assert stats.vote(ballots, right, k) == pytest.approx(chance)


def test_ratings_recover_the_elo_that_made_the_scores():
    a, b = np.array([10, 50, 200.0]), np.array([-10, 120, 90.0])
    assert np.allclose(stats.ratings(1 / (1 + 10 ** ((b - a[:, None]) / 400))), (a, b))


def test_a_match_score_counts_each_player_in_each_role():
    outcomes = np.random.default_rng(0).integers(4, size=(2, 3, 3, 1, 5))
    scores = findings.match_scores(outcomes)
    for i, j, p in itertools.product(range(3), range(3), range(5)):
        a_drafts = {0: 0.5, 1: 0, 2: 1, 3: 0.5}[outcomes[0, i, j, 0, p]]
        a_challenges = {0: 0.5, 1: 1, 2: 0, 3: 0.5}[outcomes[1, j, i, 0, p]]
        assert scores[i, j, 0, p] == (a_drafts + a_challenges) / 2


def test_a_vote_is_the_mean_over_all_subsets_and_many_samples_cost_little():
    rng = random.Random(0)
    for _ in range(200):
        ballots, k = "".join(rng.choices("aabc-", k=7)), rng.randint(1, 7)
        shares = []
        for voters in itertools.combinations(ballots, k):
            top = statistics.multimode(ballot for ballot in voters if ballot != "-")
            shares.append(("a" in top) / max(1, len(top)))
        right = "".join("01"[ballot == "a"] for ballot in ballots)
        assert stats.vote(ballots, right, k) == pytest.approx(statistics.fmean(shares))
    assert stats.vote("ab" * 500, "10" * 500, 9) == pytest.approx(0.5)  # of 10^21 subsets
