"""The checks of lesson 4."""

from notebooks.exercises import Answer, R, W, exercise, expect


@exercise
def repair_rate(answer: Answer) -> None:
    hint = "Only a wrong draft can be repaired. Which two outcomes begin with one?"
    for shares, wanted in (((0.5, 0.1, 0.1, 0.3), 0.25), ((0.1, 0.3, 0.4, 0.2), 0.6), ((0.7, 0, 0.2, 0.1), 0)):
        line = dict(zip(("both_right", "repaired", "spoiled", "both_wrong"), shares, strict=True))
        expect(answer, (line,), wanted, hint)


@exercise
def has_cycle(answer: Answer) -> None:
    for players, wins, wanted, hint in (
        (3, [(0, 1), (1, 2), (2, 0)], True, "0 beats 1, 1 beats 2, and 2 beats 0."),
        (3, [(1, 0), (2, 1), (0, 2)], True, "A circle can run either way: 1 beats 0, 2 beats 1, and 0 beats 2."),
        (3, [(1, 0), (1, 2), (0, 2)], False, "This is a ladder: 1 beats both, and 0 beats 2."),
        (3, [(0, 1), (1, 2)], False, "0 and 2 draw, and a draw is no win."),
        (3, [(1, 0), (2, 1)], False, "0 and 2 draw, and a draw is no win."),
        (3, [], False, "These players all draw, and a draw is no win."),
        (
            4,
            [(0, 1), (1, 2), (2, 3), (3, 0)],
            False,
            "This circle takes four players, and the question is about three.",
        ),
        (5, [(1, 2), (2, 4), (4, 1)], True, "Any three players can make the circle. Here they are 1, 2 and 4."),
        (4, [(0, 1), (0, 2), (0, 3), (2, 1), (3, 2), (1, 3)], True, "0 beats everyone, but the others make a circle."),
    ):
        scores = [[0.5] * players for _ in range(players)]
        for winner, loser in wins:
            scores[winner][loser], scores[loser][winner] = 0.75, 0.25
        expect(answer, (scores,), wanted, hint)
    narrow = [[0.5, 0.51, 0.49], [0.49, 0.5, 0.51], [0.51, 0.49, 0.5]]
    expect(answer, (narrow,), True, "Any score above 0.5 is a win, however narrow.")


@exercise
def chained_score(answer: Answer) -> None:
    expect(answer, (0.7, 0.5), 0.7, "The second and the third player are equals, and the result is a score.")
    expect(answer, (0.75, 0.75), 0.9, "Leads in rating add, so the odds S / (1 - S) multiply.")
    expect(answer, (0.8, 0.4), 8 / 11, "Multiply the two odds, and turn the product back into a score.")
    expect(answer, (0.2, 0.25), 1 / 13, "The first player can be the weakest, and then scores below 0.5.")


@exercise
def error_overlap(answer: Answer) -> None:
    hint = "Of the problems that either gets wrong, count those that both do. Those that both get right play no part."
    expect(answer, ([R, R, R, W, W, R], [R, R, R, W, R, W]), 1 / 3, hint)
    expect(answer, ([W, W, R], [W, W, R]), 1, hint)
    expect(answer, ([W, W, W, W, R], [W, W, R, R, W]), 0.4, hint)
    expect(answer, ([W, R, R], [R, W, R]), 0, hint)
