"""The checks of lesson 5."""

import numpy as np

from notebooks.exercises import Answer, exercise, expect


@exercise
def paired_error(answer: Answer) -> None:
    hint = "x leads by 0.25 on every problem, so the lead is certain: subtract first."
    expect(answer, (np.array([0.25, 0.5, 1]), np.array([0, 0.25, 0.75])), 0, hint)
    hint = "Use the sample standard deviation (ddof=1) of the differences, over the root of their number."
    expect(answer, (np.array([1.0, 1, 1, 0]), np.array([0.0, 1, 0, 1])), 0.478714, hint)
    expect(answer, (np.array([0.9, 0.2]), np.array([0.3, 0.4])), 0.4, hint)


@exercise
def seeds_needed(answer: Answer) -> None:
    expect(answer, (3.0, 1.0), 9, "The variance falls with the number of seeds, so the error falls with its root.")
    expect(answer, (2.5, 1.0), 7, "Seeds come whole, and too few miss the target: round up.")
    expect(answer, (2.0, 0.5), 16, "The error may equal the target, which is an argument too.")
    expect(answer, (1.0, 2.0), 1, "One seed already meets this target.")
    expect(answer, (3.01, 0.25), 145, "Round only once, upwards and at the end, and set no limit.")


@exercise
def reported_score(answer: Answer) -> None:
    hint = "One split chooses the direction, and the other measures it."
    expect(answer, ({"ab": 0.6, "ba": 0.5}, {"ab": 0.52, "ba": 0.58}), 0.52, hint)
    expect(answer, ({"ab": 0.4, "ba": 0.5}, {"ab": 0.41, "ba": 0.47}), 0.47, hint)
    expect(answer, ({"ab": 0.3, "ba": 0.7}, {"ab": 0.66, "ba": 0.61}), 0.61, hint)
    expect(answer, ({"ab": 0.51, "ba": 0.5}, {"ba": 0.8, "ab": 0.6}), 0.6, hint)


@exercise
def interaction(answer: Answer) -> None:
    hint = "Take the step from left to right in the row with exchange, minus the same step in the row without."
    expect(answer, ({"grpo": 30, "compete": 32, "coop": 46, "agon": 61},), 13, hint)
    expect(answer, ({"grpo": 10, "compete": 15, "coop": 30, "agon": 32},), -3, hint)
    expect(answer, ({"agon": 50, "coop": 45, "compete": 25, "grpo": 20},), 0, hint)
