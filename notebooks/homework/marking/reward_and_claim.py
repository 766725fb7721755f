"""Homework 3: the solutions, some likely mistakes, and judges for the two designs, which have many right answers."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy import ndarray as Array
from numpy.random import Generator

from notebooks.homework import lab
from notebooks.homework.marking.questions import (
    Call,
    Case,
    Either,
    Function,
    Line,
    Part,
    Question,
    Values,
    compared,
    described,
    numbers,
)

SHEET = "3_a_reward_and_a_claim.ipynb"
KEEP, REPAIR, MORE_REPAIR = 0.92, 0.63, 0.67  # the targets that the sheet states


def careful_rewards(threshold: float, bonus: float) -> list[list[float]]:
    """Answering with chance p earns p * right + (1 - p) * wrong. Passing earns what that is at the threshold."""
    return [[0, threshold * right, right] for right in (2 + bonus, 2)]


def my_table() -> list[list[float]]:
    """A narrow gap after a right draft, near the group's mean, leaves most of the spread to the repairs."""
    return [[0, 4], [1, 1.7]]


def p_value(x: Array, y: Array) -> float:
    signs = np.array(list(itertools.product((1, -1), repeat=len(x))))
    return ((signs * (x - y)).mean(1) >= (x - y).mean() - 1e-9).mean()


def holm(p_values: Array, level: float) -> Array:
    order, passed = np.argsort(p_values), np.zeros(len(p_values), bool)
    passed[order] = np.cumprod(p_values[order] <= level / np.arange(len(order), 0, -1))
    return passed


MISTAKES: dict[str, dict[str, Function]] = {
    "careful_rewards": {
        "The bonus moves the point at which answering pays.": lambda t, bonus: [[0, 2 * t, 2 + bonus], [0, 2 * t, 2]],
    },
    "my_table": {"A larger bonus alone is not enough.": lambda: [[0, 8], [0, 2]]},
    "p_value": {
        "The test is one-sided, and asks whether x is the larger.": lambda x, y: p_value(y, x),
        "Count the patterns that tie, the observed one among them.": lambda x, y: 1 - p_value(y, x),
    },
    "holm": {
        "No correction was made.": lambda p_values, level: p_values <= level,
        "This is Bonferroni's rule. Holm's bar rises after each pass.": lambda p, level: p <= level / len(p),
    },
}


def _careful_fault(calls: list[Call], row: int, values: Values) -> str | None:
    """Only this row of each table is looked at."""
    for (threshold, bonus), value in zip(calls, values, strict=True):
        gave = described("careful_rewards", (threshold, bonus), value)
        own = numbers(value[row], (3,)) if isinstance(value, list) and len(value) == 2 else None
        if own is None:
            return f"{gave}, where row {row} should be three numbers."
        (wrong, passing, right), due = own, (2 + bonus, 2)[row]
        if not np.isclose(right, due):
            return f"{gave}. In row {row} a right answer should earn {due:g}."
        if wrong >= right:
            return f"{gave}. In row {row} a wrong answer should earn less than a right one."
        answering = threshold * right + (1 - threshold) * wrong
        if not np.isclose(passing, answering, rtol=1e-4, atol=1e-6):
            return f"{gave}. At the threshold, answering earns {answering:.4g} in row {row}, and passing {passing:.4g}."
    return None


def _careful(rng: Generator) -> Question:
    calls: list[Call] = [(round(rng.uniform(0.1, 0.9), 2), round(rng.uniform(0.5, 3), 2)) for _ in range(6)]
    after_wrong, after_right = (functools.partial(_careful_fault, calls, row) for row in (0, 1))

    def ignores_the_bonus(values: Values) -> bool:
        tables = [numbers(value, (2, 3)) for value in values]
        return after_right(values) is None and all(x is not None and (x[0, :2] == x[1, :2]).all() for x in tables)

    parts = [Part(1, "after a right draft", after_right), Part(2, "after a wrong draft", after_wrong)]
    return Question("3.1", careful_rewards, calls, parts, dict.fromkeys(MISTAKES["careful_rewards"], ignores_the_bonus))


def _design(seeds: list[int]) -> Question:
    @functools.cache
    def skills(*cells: float) -> Array:
        runs = [lab.train(seed, np.reshape(cells, (2, 2))) for seed in seeds]
        return np.array([np.mean([run[f"{s}_{p}"][-10:] for run in runs for p in "ab"]) for s in ("keep", "repair")])

    def fault(target: float, values: Values) -> str | None:
        table, gave = numbers(values[0], (2, 2)), described("my_table", (), values[0])
        if table is None or np.abs(table).max() > 10:
            return f"{gave}, and should give two rows of two numbers between -10 and 10."
        if (table[:, 1] <= table[:, 0]).any():
            return f"{gave}. In each row, a right challenge must earn more than a wrong one."
        keep, repair = skills(*table.flat)
        if keep < KEEP or repair < target:
            return f"{gave}, which reached keep of {keep:.1%} and repair of {repair:.1%}."
        return None

    def only_a_bonus(values: Values) -> bool:
        table = numbers(values[0], (2, 2))
        return table is not None and table[0, 0] == table[1, 0] and fault(REPAIR, values) is None

    parts = [
        Part(points, f"keep of {KEEP:.0%} and repair of {repair:.0%}", functools.partial(fault, repair))
        for points, repair in ((1, REPAIR), (2, MORE_REPAIR))
    ]
    return Question("3.2", my_table, [()], parts, dict.fromkeys(MISTAKES["my_table"], only_a_bonus))


def _exact_scores(rng: Generator, seeds: int) -> Call:
    """Whole numbers, in a count that is a power of two, so that no mean is rounded. No other way ties the observed."""
    gaps = rng.permutation(2 ** np.arange(seeds)) * rng.permutation([-1, 1, *rng.choice([-1, 1], seeds - 2)])
    y = rng.integers(200, 600, seeds).astype(float)
    return y + gaps, y


def _tied_scores(rng: Generator) -> tuple[Call, Call, Call]:
    """Scores whose ties rounding breaks both ways. Then the same in whole numbers, and with the ties truly broken."""
    while True:
        seeds = int(rng.integers(5, 8))
        theirs = rng.integers(30, 60, seeds).astype(float)
        ours = theirs + rng.choice([-2, -1, 1, 2, 3], seeds)
        x, y = ours / 100, theirs / 100
        nudged = x + rng.normal(0, 1e-5, seeds)
        signs = np.array(list(itertools.product((1, -1), repeat=seeds)))
        tying = signs[signs @ (ours - theirs) == (ours - theirs).sum()]
        rounded, broken = ((tying * (one - y)).mean(1) for one in (x, nudged))
        split = rounded.min() < rounded[0] < rounded.max() and broken.min() + 1e-6 < broken[0] < broken.max() - 1e-6
        if split and ours.sum() != theirs.sum():
            return (x, y), (ours, theirs), (nudged, y)


def _luck(rng: Generator) -> Question:
    exact = Case([_exact_scores(rng, seeds) for seeds in (4, 8) * 3])
    # Leaving out the observed way, which ties itself, lowers every result alike. It is charged to the ties.
    counted = Either([exact, Case(exact.calls, beside=[(y, x) for x, y in exact.calls])])
    tied, whole, broken = zip(*(_tied_scores(rng) for _ in range(6)), strict=True)
    # However the ways are counted, rounding must change nothing, and a tie that is truly broken must.
    mixed = rng.permutation(12)
    sees_ties = Case(
        [(tied + broken)[i] for i in mixed],
        beside=[(whole + whole)[i] for i in mixed],
        relation=lambda one, other: abs(one - other) > 1e-3,
    )
    return compared(
        "3.3",
        p_value,
        MISTAKES["p_value"],
        Line(1, "scores that all differ", [counted]),
        Line(1, "rounded scores, with ties", [Case(tied, [counted])], sees_ties),
    )


def _p_values(rng: Generator, tests: int, over: Sequence[int]) -> tuple[Array, float]:
    """In rising order. Each is just under its bar, but for those in the places `over`, which are just over."""
    level = round(rng.uniform(0.01, 0.1), 2)
    nudge = np.where(np.isin(range(tests), over), 1, -1) * rng.uniform(0.01, 0.05, tests)
    return (level / np.arange(tests, 0, -1) * (1 + nudge)).round(6), level


def _several(rng: Generator) -> Question:
    def shuffled(tests: int, over: Sequence[int]) -> Call:
        p_values, level = _p_values(rng, tests, over)
        return rng.permutation(p_values), level

    def one_failure(tests: int, place: int) -> Call:
        """Sorted, and those before the failure are far below any bar."""
        p_values, level = _p_values(rng, tests, [place])
        p_values[:place] /= 100
        return p_values, level

    def passes_after_a_failure(passed: Array, call: Call) -> Array:
        return np.array((np.diff(passed) > 0).any())

    sizes = [(tests, range(passing, tests)) for tests in (3, 4, 6) for passing in (1, tests - 1, tests)]
    on_the_bar = rng.permutation([1 / 64, 1 / 64, 1 / 32, 1 / 16]), 1 / 16  # no rounding touches these
    rising = Case([*(shuffled(*size) for size in sizes), on_the_bar])
    rising_in_order = Case([_p_values(rng, *size) for size in sizes])
    stopping = Case([one_failure(int(rng.integers(4, 8)), place) for place in (1, 0, 2)], [rising_in_order])
    both = Case([shuffled(tests, [place]) for tests in (4, 5, 6) for place in (0, 2)], [rising])
    # Wherever the bars lie, some of these nearly equal p-values straddle them.
    has_bars = Case([(np.full(rng.integers(3, 9), p), 0.05) for p in (1e-6, 0.9)])
    nearly_equal = [(p + np.arange(4) / 1e5, 0.05) for p in (0.011, 0.014, 0.02, 0.03, 0.06, 0.12)]
    stops = Case(nearly_equal, [has_bars], passes_after_a_failure)
    return compared(
        "3.4",
        holm,
        MISTAKES["holm"],
        Line(1, "the rising bar, and the order given", [rising]),
        Line(1, "stopping at the first failure", [stopping, both], stops),
    )


def questions(rng: Generator) -> list[Question]:
    return [_careful(rng), _design(rng.integers(2**62, size=8).tolist()), _luck(rng), _several(rng)]
