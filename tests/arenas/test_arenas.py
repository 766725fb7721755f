"""The generated problems, their splits and the Countdown checks."""

import itertools
import random
import re
import runpy

import pytest
from conftest import COUNTDOWN, ROOT

from agonlib.arenas import arithmetic, countdown
from agonlib.errors import UserError
from agonlib.responses import parse

PROBLEM = countdown.make_problem([7, 3, 5], 22)
TRUE = "<think> 3 + 5 = 8 , 8 + 7 = 15 no 3 * 5 = 15 , 15 + 7 = 22 yes </think> 3 * 5 = 15 , 15 + 7 = 22 "
TRUE += "<answer> ( 3 * 5 ) + 7 </answer>"


def test_no_problem_is_in_two_splits_whatever_the_order_of_its_numbers():
    for splits, size in ((COUNTDOWN.splits, 4150), (arithmetic.splits(), 1508)):
        parts = [splits.train, splits.validation, splits.test]
        numbers = [[re.findall(r"\d+", problem.text) for problem in part] for part in parts]
        keys = [{(*sorted(row[:-1]), row[-1]) for row in part} for part in numbers]
        assert sum(map(len, parts)) == size and all(keys)
        assert not any(a & b for a, b in itertools.combinations(keys, 2))
    assert not set(countdown.out_of_range()) & set(countdown.solvable(countdown.LARGEST))


def test_each_pass_over_the_data_has_every_problem_once_in_an_order_of_its_own():
    train = COUNTDOWN.splits.train
    seen = [problem for step in range(2 * len(train) // 100 + 1) for problem in COUNTDOWN.batch(3, step, 100)]
    first, second = seen[: len(train)], seen[len(train) : 2 * len(train)]
    assert set(first) == set(second) == set(train) and first != second
    assert COUNTDOWN.batch(4, 0, 100) != seen[:100]


def test_the_matcher_agrees_with_python_on_every_shape_of_expression():
    shapes = ["{}{}{}{}{}", "({} {} {}) {} {}", "{} {} ({} {} {})", "(({}){}{}{}{})"]
    for shape, first, second in itertools.product(shapes, "+-*", "+-*"):
        text = shape.format(7, first, 12, second, 3)  # the test's own text
        assert countdown.evaluate(text) == ((3, 7, 12), eval(text))


@pytest.mark.parametrize(
    "answer", ["22", "3*5+7+0", "3*7+1", "5*3+7=23", "3**5+7", "(3*5+7", "3 5 7", "-3*5+7", "__import__('os')", ""]
)
def test_wrong_or_odd_answers_score_nothing(answer):
    assert not countdown.grade(PROBLEM, answer)
    assert countdown.grade(PROBLEM, "7 + 5 × 3 = 22")


@pytest.mark.parametrize("old, new", [("= 8 , 8", "= 9 , 9"), ("15 no", "15 yes"), ("( 3 * 5 )", "( 5 * 3 )")])
def test_a_right_answer_by_a_false_step_is_no_valid_trace(old, new):
    false = TRUE.replace(old, new)
    assert countdown.steps_are_valid(PROBLEM, TRUE) and not countdown.steps_are_valid(PROBLEM, false)
    assert countdown.grade(PROBLEM, parse(false).answer)


def test_demonstrations_are_valid_mediocre_and_in_the_vocabulary():
    script, rng = runpy.run_path(str(ROOT / "data" / "make_pocket.py")), random.Random(0)
    tokenizer, right = script["make_tokenizer"](), 0
    for problem in COUNTDOWN.splits.train[::8]:
        message, response = script["demonstration"](problem, rng)
        assert tokenizer.unk_token_id not in tokenizer.encode(f"{message} {response}")
        assert countdown.steps_are_valid(problem, response.removesuffix("<end>"))
        right += countdown.grade(problem, parse(response).answer)
    assert 0.4 < right / len(COUNTDOWN.splits.train[::8]) < 0.7


def test_a_problem_can_be_typed_in_several_ways():
    for text in ("3 5 7 22", "Use 7, 3 and 5 to make 22.", "reach 22 with 5 3 7"):
        assert countdown.ask(text) == PROBLEM
    for text in ("3 5 22", "3 5 7 220", "3.5 7 22", "3 -5 7 22"):
        with pytest.raises(UserError, match="three whole numbers"):
            countdown.ask(text)
