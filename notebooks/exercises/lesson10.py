"""The checks of lesson 10."""

from notebooks.exercises import Answer, R, W, differs, exercise, expect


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
def mean_pay(answer: Answer) -> None:
    agon = {(R, R): (2, 2), (R, W): (2, 0), (W, R): (0, 3), (W, W): (0, 0)}
    zero_sum, other = {**agon, (W, R): (-1, 3)}, {(R, R): (5, 2), (R, W): (7, 0), (W, R): (2, 3), (W, W): (1, 0)}
    for arguments, wanted, hint in (
        ((agon, 0, 0.25, 0), 0.5, "A right draft earns 2 here, and a quarter of the drafts are right."),
        ((agon, 0, 0, 1), 0, "Every draft is repaired. The drafter's pay is the first number of that cell."),
        ((agon, 0.5, 0, 0), 0.5, "The format pays whether the draft is right or wrong."),
        ((zero_sum, 0, 0, 0.75), -0.75, "Three quarters of these wrong drafts are repaired, and each repair costs 1."),
        ((zero_sum, 0, 0.5, 0.5), 0.75, "Only a wrong draft can be repaired."),
        ((other, 0, 0, 0.25), 1.25, "A wrong draft that is not repaired has a cell in the table too."),
        ((other, 0.25, 0.5, 0.25), 3.375, "Read every number from the arguments. A right draft is always kept."),
    ):
        expect(answer, arguments, wanted, hint)


@exercise
def most_moves(answer: Answer) -> None:
    for cap, passes, wanted, hint in (
        (18, 1, 7, "A move takes two tokens, and the answer takes four with the stop token."),
        (36, 1, 16, "The cap is an argument."),
        (19, 1, 7, "Half a move is no move."),
    ):
        expect(answer, (cap, passes), wanted, hint)
    slips = {"Only the last response needs room for the answer.": 13, "The challenger first repeats a step.": 16}
    expect(answer, (18, 2), 15, "The draft holds 9 moves. How many new ones can the challenge add?", slips)
    expect(answer, (11, 2), 7, "Half a move is no move, in the draft as in the challenge.")
    expect(answer, (18, 3), 23, "Each response after the first repeats one step, and only the last one answers.")
