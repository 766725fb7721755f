"""The task for problems from a file or a data set: math, text, choice or code, each with its grader and wording."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from agonlib import plugins
from agonlib.errors import UserError
from agonlib.graders import auto, choice, programs
from agonlib.graders import code as code_grader
from agonlib.graders import text as text_grader
from agonlib.graders.math import grader as math_grader
from agonlib.problems import data_sets, sources
from agonlib.problems.columns import Given
from agonlib.problems.picture_examples import EXAMPLES
from agonlib.prompts import DRAFT_LAST
from agonlib.settings import Settings
from agonlib.task import Example, Problem, Splits, Task, ungraded

MATH_EXAMPLE = Example(
    "A shelf holds 3 boxes of 8 pens. 5 pens are sold. How many are left?",
    "There are 3 * 8 = 24 pens. 24 - 5 = 18 are left.",
    "There are 3 * 8 = 24 pens. 24 - 5 = 19 are left.",
    "19",
)
CODE_EXAMPLE = Example(
    "Read two integers from one line and print their sum.",
    "Split the line and add the two numbers.",
    "Split the line, turn both parts into integers and add them.",
    "\na, b = map(int, input().split())\nprint(a + b)\n",
)


_TEXT_EXAMPLE = Example(
    "Which planet is nearest to the Sun?",
    "The inner planets are Venus, Earth and Mars, so it is Venus.",
    "From the Sun, the planets are Mercury, Venus, Earth and Mars.",
    "Mercury",
)
_CHOICE_EXAMPLE = Example(
    "Which of these is a mammal?\nA) trout\nB) whale\nC) crow",
    "A crow is warm-blooded, so it is a mammal.",
    "A trout is a fish and a crow is a bird. A whale is a mammal.",
    "B",
)


def _unparsed(problems: Sequence[Problem]) -> dict[Problem, str]:
    places = math_grader.unreadable([problem.answer for problem in problems])
    sentence = "its gold answer is a sentence (write the value alone, or pass --grader text)"
    reasons = {problems[i]: "its gold answer cannot be parsed" for i in places}
    return reasons | {problem: sentence for problem in problems if auto.is_sentence(problem.answer)}


def _unlettered(problems: Sequence[Problem]) -> dict[Problem, str]:
    return {
        problem: "it has no options that its gold answer names" for problem in problems if not auto.fits_choice(problem)
    }


def _untested(problems: Sequence[Problem]) -> dict[Problem, str]:
    return {
        problem: "it has no tests, and the other problems are programs" for problem in problems if not problem.tests
    }


def make_task(kind: str, splits: Splits, unsafe_code: bool = False, pictures: bool = False) -> Task:
    if kind == "code":
        instruction = "Solve the problem in Python 3, with the standard library, standard input and standard output."
        rest = instruction, "the program", (CODE_EXAMPLE,), programs.explanation
        return Task(splits, code_grader.grader(unsafe_code), kind, *rest, canonical=None, unusable=_untested)
    if kind == "text":
        prompt = "Answer the question.", "the answer alone", (_TEXT_EXAMPLE,)
        task = Task(splits, text_grader.grade, kind, *prompt, canonical=text_grader.canonical)
    elif kind == "choice":
        prompt = "Choose the right option.", "that option's letter alone", (_CHOICE_EXAMPLE,)
        task = Task(splits, choice.grade, kind, *prompt, canonical=choice.canonical, unusable=_unlettered)
    else:
        task = Task(splits, math_grader.grade, kind, examples=(MATH_EXAMPLE,), unusable=_unparsed)
    if not pictures:
        return task
    # SmolVLM keeps the format only after these examples, in the prompts that they were chosen for.
    return replace(task, examples=EXAMPLES.get(kind, EXAMPLES["math"]), prompts=DRAFT_LAST)


def task_for(splits: Splits, unsafe_code: bool = False, grader: str = "auto") -> Task:
    """A programming task where the problems have tests, else one with the grader that is named or that suits them."""
    problems = splits.everything
    if any(problem.tests for problem in problems):
        if grader != "auto":
            raise UserError(f"--grader {grader} needs gold answers, and these problems have tests: leave it out.")
        kind, why = "code", "the problems have tests"
    else:
        kind, why = auto.choose(problems) if grader == "auto" else (grader, "--grader names it")
    told = []
    if grader == "auto" and kind in ("text", "choice"):
        told = [f"Graded as {kind}, since {why}. --grader chooses another."]
    if kind == "text" and (essays := [p for p in problems if len(p.answer.split()) > 20 or len(p.answer) > 200]):
        cause = "Gold answers that are too long to be matched word for word"
        told.append(f"{cause} (use a reward function: see docs/guide.md): {len(essays):,} (first: {essays[0].where})")
    splits = replace(splits, notes=splits.notes + told, why=f"{kind}, since {why}")
    return make_task(kind, splits, unsafe_code, pictures=any(problem.image for problem in problems))


def load_task(data: str, unsafe_code: bool, need_gold: bool, columns: Given = ()) -> Task:
    """No model is known yet, so pictures are read, and screening refuses one that cannot see them."""
    keep = not (need_gold and data_sets.named(data))  # their worked solutions take gigabytes
    splits = sources.load(data, sees=lambda: True, need_gold=need_gold, columns=columns, keep_columns=keep)
    if any(problem.answer or problem.tests for problem in splits.everything):
        return task_for(splits, unsafe_code)
    return Task(splits, ungraded, instruction="", answer_is="your answer")


def task_of(settings: Settings, all_to_test: bool) -> Task:
    keep = bool(plugins.file_of(settings.arm)) and not data_sets.named(settings.data)  # a user's arm may read a row
    splits = sources.load(settings.data, all_to_test, sight(settings), columns=settings.columns, keep_columns=keep)
    return task_for(splits, settings.unsafe_code, settings.grader)


def regraded(task: Task, settings: Settings) -> Task:
    """An arena or a user's task under `--grader`. It keeps its prompts."""
    if task.ask or not all(problem.answer for problem in task.splits.everything):
        raise UserError(f"--grader {settings.grader} cannot replace the grader of {settings.data}: leave it out.")
    named = task_for(task.splits, grader=settings.grader)
    return replace(task, splits=named.splits, grade=named.grade, canonical=named.canonical, unusable=named.unusable)


def sight(settings: Settings) -> Callable[[], bool]:
    """Can the models see? It is asked only where a file has pictures."""

    @cache
    def sees() -> bool:
        from agonlib import loading  # it needs torch

        return all(map(loading.sees, filter(None, (settings.model, settings.model_b))))

    return sees
