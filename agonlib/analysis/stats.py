"""95% intervals that count both sources of luck: which seeds were trained, and which problems were asked.

Every function takes a table of scores, [seeds, problems]. The paired difference of two methods is `interval(x - y)`.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    @property
    def includes_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def parts(self, sign: str = "", percent: bool = True) -> list[str]:
        """The mean and the two ends as text: in percent, or else with three digits of the largest."""
        if percent:
            return [f"{100 * x:{sign}.1f}" for x in self]
        largest = max(filter(math.isfinite, map(abs, self)), default=0) or 1
        decimals = max(0, 2 - math.floor(math.log10(largest)))
        return [f"{x:{sign}.{decimals}f}" for x in self]

    def show(self, sign: str = "", percent: bool = True) -> str:
        return "{} [{}, {}]".format(*self.parts(sign, percent))


def variance_of_mean(scores: np.ndarray) -> tuple[float, float]:
    """The variance and the t quantile that goes with it. Seeds and problems are crossed random effects."""
    seeds, problems = scores.shape
    if problems < 2:
        return 1.0, 1.96  # one problem says nothing about the spread
    by_problem = scores.mean(0).var(ddof=1) / problems
    by_seed = noise = 0.0
    if seeds > 1:
        residual = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
        noise = (residual**2).sum() / ((seeds - 1) * (problems - 1)) / scores.size  # both other terms hold it
        by_seed = max(scores.mean(1).var(ddof=1) / seeds, noise)
    variance = by_problem + by_seed - noise
    if variance <= 0:
        return 0.0, 1.96
    # Satterthwaite: with few seeds their spread is itself unsure, and the quantile grows.
    freedom = variance**2 / (by_problem**2 / (problems - 1) + (by_seed - noise) * by_seed / max(seeds - 1, 1))
    return float(variance), float(stdtrit(max(freedom, 1), 0.975))


def interval(scores: np.ndarray) -> Estimate:
    """For a difference of shares, so within -1 and 1."""
    variance, t = variance_of_mean(scores)
    # Where every problem gives the same, a share of this size could still have given otherwise and been missed.
    mean, half = float(scores.mean()), t * math.sqrt(variance) or 1 - 0.025 ** (1 / scores.shape[1])
    return Estimate(mean, max(mean - half, min(mean, -1.0)), min(mean + half, max(mean, 1.0)))


def unbounded(scores: np.ndarray) -> Estimate:
    """For a mean of any numbers, such as rewards, or for a difference of two. NaN marks a missing one."""
    if np.isnan(scores).all():
        return Estimate(math.nan, math.nan, math.nan)
    scores = scores[:, ~np.isnan(scores).all(0)]
    scores = np.where(np.isnan(scores), np.nanmean(scores, 0), scores)  # a seed that lacks a problem takes the others'
    variance, t = variance_of_mean(scores)
    mean, half = float(scores.mean()), t * math.sqrt(variance) if scores.shape[1] > 1 else math.inf
    return Estimate(mean, mean - half, mean + half)


def proportion(scores: np.ndarray) -> Estimate:
    """For a mean between 0 and 1: Wilson's interval, at the number of independent trials that the variance is worth."""
    variance, t = variance_of_mean(scores)
    p = min(max(float(scores.mean()), 0.0), 1.0)
    n = p * (1 - p) / variance if variance and 0 < p < 1 else scores.shape[1]
    centre, half = p + t * t / (2 * n), t * math.sqrt(p * (1 - p) / n + t * t / (4 * n * n))
    low, high = ((centre + sign * half) / (1 + t * t / n) for sign in (-1, 1))
    return Estimate(p, min(max(low, 0.0), p), max(min(high, 1.0), p))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Scores whose mean is mean(top) / mean(bottom) and whose spread is that ratio's, by the delta method."""
    if not bottom.any():
        return np.full(top.shape, np.nan)
    value = top.mean() / bottom.mean()
    return value + (top - value * bottom) / bottom.mean()


def vote(ballots: str, right: str, k: int) -> float:
    """The chance that a majority of k of these samples is right. Ties are drawn by lot, and "-" abstains."""
    winners = {ballot for ballot, mark in zip(ballots, right, strict=True) if mark == "1"}
    counts, chance = Counter(ballot for ballot in ballots if ballot != "-"), 0.0
    for winner in winners & counts.keys():
        for votes in range(1, min(counts[winner], k) + 1):
            # The ways to draw so many of the other samples that so many answers tie with this one, and none beats it.
            ways = Counter({(drawn, 0): math.comb(ballots.count("-"), drawn) for drawn in range(k - votes + 1)})
            for count in (count for ballot, count in counts.items() if ballot != winner):
                before, ways = ways, Counter()
                for (drawn, ties), number in before.items():
                    for own in range(min(count, votes, k - votes - drawn) + 1):
                        ways[drawn + own, ties + (own == votes)] += number * math.comb(count, own)
            for (drawn, ties), number in ways.items():
                if drawn == k - votes:
                    chance += math.comb(counts[winner], votes) * number / (math.comb(len(ballots), k) * (1 + ties))
    return chance


def ratings(score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Elo ratings of the rows and of the columns from the rows' scores, by least squares on the log-odds.

    The first row and the first column average 0.
    """
    score = score.clip(0.01, 0.99)
    gap = 400 * np.log10(score / (1 - score))  # = rating of the row - rating of the column
    rows, columns = gap.mean(1), gap.mean() - gap.mean(0)
    zero = (rows[0] + columns[0]) / 2
    return rows - zero, columns - zero
