"""A score from 0 to 1 is paid as a chance of being right, and 0 and 1 stay as they are."""

import itertools
import random
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import torch
from conftest import Said, rewards

import agon
from agonlib.errors import UserError
from agonlib.settings import Settings
from agonlib.task import Problem, Splits, Task


def paid(table, a, b):
    duel = agon.Duel(*(Said(correct=c, well_formed=False) for c in (a, b)))
    return rewards(duel, agon.Arm(table), Settings())


def verdict(given):
    return Task(Splits([], [], []), lambda problem, answer: given).verdict(Problem(""), "")


def test_the_table_pays_the_reported_formula_between_0_and_1_and_its_cells_at_the_ends():
    rng = random.Random(0)
    for _ in range(100):
        a, b = rng.random(), rng.random()
        assert paid(agon.AGON, a, b) == pytest.approx((2 * a, 2 * b + b * (1 - a)))
        assert paid(agon.AGON, a, b)[0] == paid(agon.AGON, a, rng.random())[0]  # or a flat group would teach noise
        table = {cell: (rng.gauss(), rng.gauss()) for cell in itertools.product((True, False), repeat=2)}
        assert all(paid(table, *cell) == table[cell] for cell in table)


def test_what_a_grader_may_give():
    assert all(verdict(true) is True for true in (True, 1, 1.0, np.True_, np.int64(1), torch.tensor(True)))
    assert all(verdict(false) is False for false in (False, 0, 0.0, np.False_)) and verdict(None) is None
    for half in (0.5, np.float32(0.5), torch.tensor(0.5), Fraction(1, 2), Decimal("0.5")):
        assert repr(verdict(half)) == "0.5"
    for bad in (float("nan"), float("inf"), 1.5, -0.1, np.float32(2), -1, 7, [0.0], "no", "", re.match("", "")):
        with pytest.raises(UserError, match="from 0 to 1"):
            verdict(bad)
