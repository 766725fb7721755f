"""The checks of lesson 9."""

from notebooks.exercises import Answer, exercise, expect


@exercise
def vote(answer: Answer) -> None:
    for ballots, wanted, hint in (
        (["7", "8", "8"], "8", "The most common answer wins."),
        (["9", "8", "7"], "9", "A tie goes to the earliest speaker."),
        (["2", "5", "1", "1", "5", "3", "3", "4", "4"], "5", "A tie goes to the earliest speaker."),
        (["3", "6"], "3", "A tie goes to the earliest speaker."),
        (["6", "3"], "6", "A tie goes to the earliest speaker."),
        ([None, None, "7"], "7", "Two members gave no answer. Do they agree on anything?"),
        ([None, "6", None, "3", "3"], "3", "Leave out those that gave no answer, and count the rest as before."),
        ([7, 0, 0], 0, "0 is an answer too. Only None is none."),
        ([None, None], None, "With no answer at all, there is no winner."),
    ):
        expect(answer, (ballots,), wanted, hint, may_be_none=True)


@exercise
def chance_of_majority(answer: Answer) -> None:
    hint = "Add the binomial chances of every number of right voters above half."
    for arguments, wanted in (((0.6, 3), 0.648), ((0.3, 1), 0.3), ((0.4, 5), 0.31744), ((0.7, 7), 0.873964)):
        expect(answer, arguments, wanted, hint)


@exercise
def standing(answer: Answer) -> None:
    for count, attacks, wanted, hint in (
        (2, [(0, 1)], {0}, "An argument that nothing attacks is in, and one that it attacks is out."),
        (2, [(0, 1), (1, 0)], set[int](), "Neither of two rivals has a reason to come first."),
        (3, [(0, 1), (1, 0), (2, 1)], {0, 2}, "An argument is in once all its attackers are out."),
        (11, [(i + 1, i) for i in range(10)], {0, 2, 4, 6, 8, 10}, "Go on until nothing changes."),
        (4, [(0, 1), (1, 2), (3, 2), (2, 3)], {0}, "Every attacker must be out, and not only one of them."),
        (6, [(0, 1), (0, 2), (1, 3), (2, 4)], {0, 3, 4, 5}, "An argument can attack several, or stand apart."),
        (2, [], {0, 1}, "Where nothing is attacked, everything stands."),
        (7, [(3, 6), (1, 5), (4, 0), (6, 2), (0, 3), (5, 4)], {1, 4, 3, 2}, "The numbers tell nothing of the order."),
        (
            3,
            [(0, 0), (0, 1), (1, 2)],
            set[int](),
            "An argument that attacks itself is undecided, as are those after it.",
        ),
        (4, [(0, 1), (1, 0), (0, 2), (1, 2), (2, 3)], set[int](), "Only an argument that is in puts another out."),
    ):
        expect(answer, (count, attacks), wanted, hint)
