"""The checks of lesson 6."""

import itertools
from unittest.mock import patch

import numpy as np

from notebooks.exercises import Answer, Words, call, differs, exercise, expect


@exercise
def grade_number(answer: Answer) -> None:
    expect(answer, ("12", " 12 "), True, "Space around a right answer does no harm.")
    expect(answer, ("12", "112"), False, "This number only contains the right one.")
    for other in ("13", "21", "120", "12.5"):
        expect(answer, ("12", other), False, "This is another number.")
    expect(answer, ("12", "11 12 13"), False, "A policy that lists every number would always be paid.")
    for hedge in ("12 13", "11 12", "12,13", "12\n13", "1 2"):
        expect(answer, ("12", hedge), False, "Two answers are not an answer.")
    for part in ("", "1"):
        expect(answer, ("12", part), False, "Saying less must not be a way to be right.")
    expect(answer, ("12", "not 12"), False, "Words around a number can take it back. Allow only spaces.")
    for signs in ("12", "-12"), ("-12", "12"):
        expect(answer, signs, False, "The sign matters.")
    expect(answer, ("-3", "-3"), True, "An answer can be negative.")
    expect(answer, ("407", "407"), True, "The gold answer is an argument, and can be any whole number.")
    expect(answer, ("7", "seven or so"), False, "A model can write anything, and the grader must still give a verdict.")


@exercise
def is_held_out(answer: Answer) -> None:
    triples = list(itertools.combinations(range(1, 13), 3))
    for triple, target in itertools.product([*triples, *((i, i, 13) for i in range(1, 13))], (7, 20)):
        first, side = call(answer, list(triple), target)
        for order in itertools.permutations(triple):
            tried, got = call(answer, list(order), target)
            if bool(got) != bool(side):
                hint = "One problem is trained on in one order and tested in another."
                raise differs(tried, got, Words(f"{side}, as for {first}"), hint)

    def split() -> np.ndarray:
        return np.array([[bool(answer(list(triple), target)) for triple in triples] for target in range(10)])

    held_out = split()
    tried = f"{held_out.size} problems, with the targets 0 to 9"
    if not 0.07 < held_out.mean() < 0.13:
        hint = "About a tenth of the problems should be held out."
        raise differs(tried, Words(f"{held_out.mean():.0%} True"), Words("about 10%"), hint)
    if not held_out.any(1).all():
        hint = "The test problems should be like the others, and these are chosen by their target."
        raise differs(tried, Words("a target with no test problem"), Words("some for each target"), hint)
    # Python salts the hash of a text anew in each process, and this stands for the next one.
    with patch("builtins.hash", lambda x, ours=hash: ours(x + "!" if isinstance(x, str) else x)):
        again = split()
    if (again != held_out).any():
        hint = "The hash of a text changes each time that Python starts, and the split with it. Keep `fingerprint`."
        raise differs(f"{tried}, as after a restart", Words("another split"), Words("the same split"), hint)
