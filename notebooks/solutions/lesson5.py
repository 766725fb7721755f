"""The solutions of lesson 5."""

import math

import numpy as np


def paired_error(x: np.ndarray, y: np.ndarray) -> float:
    return (x - y).std(ddof=1) / math.sqrt(len(x))


def seeds_needed(seed_spread: float, target: float) -> int:
    return math.ceil((seed_spread / target) ** 2)


def reported_score(validation: dict[str, float], test: dict[str, float]) -> float:
    """The larger of two noisy scores is too high on average, even when the directions are equally good."""
    return test[max(validation, key=validation.__getitem__)]


def interaction(score: dict[str, float]) -> float:
    return (score["agon"] - score["coop"]) - (score["compete"] - score["grpo"])
