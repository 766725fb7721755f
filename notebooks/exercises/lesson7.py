"""The checks of lesson 7."""

from notebooks.exercises import Answer, R, W, Words, call, differs, exercise, expect


@exercise
def make_zero_sum(answer: Answer) -> None:
    for paid, wrong, bonus, hint in (
        (2, 0, 1, "Only (False, True) changes: the challenger wins the bonus, and the drafter loses it."),
        (5, 0, 0.5, "The table and the bonus are arguments, so read both."),
        (3, 1, 2, "A wrong draft earns 1 in this table. The drafter pays out of what it had."),
    ):
        plain = {(R, R): (paid, paid), (R, W): (paid, wrong), (W, R): (wrong, paid), (W, W): (wrong, wrong)}
        given = dict(plain)
        expect(answer, (given, bonus), {**plain, (W, R): (wrong - bonus, paid + bonus)}, hint)
        if given != plain:
            raise differs("the table that you were given, afterwards", given, plain, "It has changed: make a new one.")


@exercise
def shuffled(answer: Answer) -> None:
    for problems, samples in ("xyz", 1), ("xyz", 2), ("xy", 3), ("wxyz", 4):
        drafts = [f"{problem}{i}" for problem in problems for i in range(samples)]  # "y0" is problem y's first draft
        tried, got = call(answer, list(drafts), samples)
        if got is None or sorted(got) != drafts:
            raise differs(tried, got, Words("the same drafts in another order"), "Hand out each draft once.")
        for own, handed in zip(drafts, got, strict=True):
            if own[0] == handed[0]:
                hint = f"In place of {own} the reader gets {handed}, a draft of the same problem, which helps as much."
                raise differs(tried, got, Words("another letter than before in every place"), hint)
