"""Generated a + b - c problems, which a model of 135M parameters can just learn."""

import itertools
from dataclasses import replace

from agonlib.graders.math.grader import grade
from agonlib.prompts import DRAFT_LAST
from agonlib.task import Example, Problem, Splits, Task, split_by_hash

LARGEST = 12
# 13 and 14 are outside the problems' range. One draft is right and one wrong, so that neither habit is taught.
EXAMPLES = (
    Example("What is 13 + 4 - 6?", "13 + 4 = 17. 17 - 6 = 11.", "13 + 4 = 17. 17 - 6 = 11.", "11"),
    Example("What is 2 + 14 - 9?", "2 + 14 = 16. 16 - 9 = 5.", "2 + 14 = 16. 16 - 9 = 7.", "7"),
)


def splits() -> Splits:
    """a + b and b + a are one problem to the split."""
    numbers = range(1, LARGEST + 1)
    forms = {}
    for (a, b), c in itertools.product(itertools.combinations_with_replacement(numbers, 2), numbers):
        if a + b >= c:
            problem = Problem(f"What is {a} + {b} - {c}?", str(a + b - c))
            forms[problem] = [problem, replace(problem, text=f"What is {b} + {a} - {c}?")][: 1 + (a != b)]
    parts = split_by_hash(forms)
    train, validation, test = (
        [f for p in part for f in forms[p]] for part in (parts.train, parts.validation, parts.test)
    )
    return Splits(train, validation, test)


def task(splits: Splits) -> Task:
    return Task(splits, grade, "arithmetic", examples=EXAMPLES, prompts=DRAFT_LAST)
