"""The checks of lesson 8."""

from notebooks.exercises import Answer, exercise, expect


@exercise
def majority_rewards(answer: Answer) -> None:
    hint = "Pay 1 for the most common answer among `labellers`, and 0 for any other."
    expect(answer, (["7", "8", "7"], ["7", "8", "7"]), [1, 0, 1], hint)
    expect(answer, (["7", "7", "9"], ["9", "7", "9"]), [0, 0, 1], "The label comes from `labellers` alone.")
    hint = "The two lists need not be equally long, and the most common answer need not come first or be the largest."
    expect(answer, (["4", "5"], ["8", "4", "5", "4", "6"]), [1, 0], hint)
    hint = "The label comes from `labellers` alone, even where no answer matches it."
    expect(answer, (["7", "7", "7", "1"], ["12", "7", "12"]), [0, 0, 0, 0], hint)
    expect(
        answer, (["12", "1", "1"], ["5", "1", "1"]), [0, 1, 1], "Pay each answer that equals the label, and no other."
    )


@exercise
def calibration_error(answer: Answer) -> None:
    hint = "Within a bin, compare the mean confidence with the share that is right."
    expect(answer, ([0.75] * 4, [1, 1, 1, 0]), 0, hint)
    hint = "Take the size of each bin's gap, and weigh it by the bin's share of the responses."
    expect(answer, ([0.95, 0.95, 0.95, 0.15], [0, 1, 0, 1]), 0.675, hint)
    expect(answer, ([0.82, 0.95], [1, 0]), 0.565, "With ten bins, 0.82 and 0.95 fall into different ones.")
    ends = [(10 * place + end) / 100 for place in range(10) for end in (1, 9)]
    expect(answer, (ends, [1, 0] * 10), 0.25, "The ten bins run from 0 to 0.1, from 0.1 to 0.2, and so on.")
    expect(answer, ([1.0, 0.92], [0, 1]), 0.46, "A confidence of exactly 1 belongs to the last bin.")
    expect(answer, ([0.0, 0.04], [1, 0]), 0.48, "A confidence of exactly 0 belongs to the first bin.")


@exercise
def best_verdict(answer: Answer) -> None:
    hint = "Naming an answer pays 1 times the chance that it is the expert's. A tie pays `tie` for certain."
    cases = {(0.9, 0.55): 1, (0.2, 0.55): 2, (0.52, 0.55): 0, (0.47, 0.55): 0, (0.47, 0.4): 2, (0.7, 0.8): 0}
    cases |= {(0.53, 0.4): 1, (0.3, 0.8): 0, (0.6, 0.55): 1, (0.4, 0.55): 2}
    for arguments, wanted in cases.items():
        expect(answer, arguments, wanted, hint)
