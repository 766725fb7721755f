"""The solutions of lesson 8."""

import numpy as np


def majority_rewards(answers: list[str], labellers: list[str]) -> list[int]:
    label = max(labellers, key=labellers.count)
    return [int(answer == label) for answer in answers]


def calibration_error(confidence: list[float], right: list[int]) -> float:
    gaps = np.zeros(10)
    for sure, correct in zip(confidence, right, strict=True):
        gaps[min(int(10 * sure), 9)] += sure - correct
    return float(np.abs(gaps).sum() / len(right))


def best_verdict(q: float, tie: float) -> int:
    return int(np.argmax([tie, q, 1 - q]))
