"""The checks of lesson 6."""

import itertools

import numpy as np

from notebooks.exercises import Answer, Words, call, differs, exercise, expect


@exercise
def grade_number(answer: Answer) -> None:
    expect(answer, ("12", " 12 "), True, "Space around a right answer does no harm.")
    expect(answer, ("12", "112"), False, "This number only contains the right one.")
    expect(answer, ("12", "11 12 13"), False, "A policy that lists every number would always be paid.")
    for hedge in ("12 13", "11 12"):
        expect(answer, ("12", hedge), False, "Two answers are not an answer.")
    for part in ("", "1"):
        expect(answer, ("12", part), False, "Saying less must not be a way to be right.")
    expect(answer, ("12", "-12"), False, "The sign matters.")
    expect(answer, ("-3", "-3"), True, "An answer can be negative.")
    expect(answer, ("407", "407"), True, "The gold answer is an argument, and can be any whole number.")
    expect(answer, ("7", "seven or so"), False, "A model can write anything, and the grader must still give a verdict.")


@exercise
def is_held_out(answer: Answer) -> None:
    triples = list(itertools.combinations(range(1, 13), 3))
    for triple, target in itertools.product(triples, (7, 20)):
        first, side = call(answer, list(triple), target)
        for order in itertools.permutations(triple):
            tried, got = call(answer, list(order), target)
            if bool(got) != bool(side):
                hint = "One problem is trained on in one order and tested in another."
                raise differs(tried, got, Words(f"{side}, as for {first}"), hint)
    held_out = [bool(answer(list(triple), target)) for triple in triples for target in range(10)]
    if not 0.05 < np.mean(held_out) < 0.15:
        hint = "About a tenth of the problems should be held out."
        raise differs(f"{len(held_out)} problems", Words(f"{np.mean(held_out):.0%} True"), Words("about 10%"), hint)
