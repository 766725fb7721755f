"""Turn `--data` into a task, and check its problems before any training."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

from agonlib import arenas, plugins
from agonlib.errors import UserError
from agonlib.graders import _auto, choice
from agonlib.graders import code as code_grader
from agonlib.graders import text as text_grader
from agonlib.graders.math import grader as math_grader
from agonlib.problems import sources
from agonlib.prompts import DRAFT_LAST
from agonlib.settings import SHIPPED, Settings
from agonlib.task import Example, Problem, Splits, Task

_ARENAS = {name: import_module(path) for name, path in plugins.discover(arenas.__name__, arenas.__path__).items()}
GENERATED = {name: arena.splits for name, arena in _ARENAS.items()}
PARTS = ("train", "validation", "test")
MATH_EXAMPLE = Example(
    "A shelf holds 3 boxes of 8 pens. 5 pens are sold. How many are left?",
    "There are 3 * 8 = 24 pens. 24 - 5 = 18 are left.",
    "There are 3 * 8 = 24 pens. 24 - 5 = 19 are left.",
    "19",
)
COUNTDOWN_EXAMPLE = _ARENAS["countdown"].EXAMPLE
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
    return reasons | {problem: sentence for problem in problems if _auto.is_sentence(problem.answer)}


def _unlettered(problems: Sequence[Problem]) -> dict[Problem, str]:
    return {
        problem: "it has no options that its gold answer names"
        for problem in problems
        if not _auto.fits_choice(problem)
    }


def _untested(problems: Sequence[Problem]) -> dict[Problem, str]:
    return {
        problem: "it has no tests, and the other problems are programs" for problem in problems if not problem.tests
    }


def make_task(kind: str, splits: Splits, unsafe_code: bool = False, pictures: bool = False) -> Task:
    """The one place where a task's name is looked at."""
    if kind in _ARENAS:
        return _ARENAS[kind].task(splits)
    if kind == "code":
        instruction = "Solve the problem in Python 3, with the standard library, standard input and standard output."
        rest = instruction, "the program", (CODE_EXAMPLE,), code_grader.explanation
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
    from agonlib.problems._picture_examples import EXAMPLES

    # SmolVLM keeps the format only after these examples, in the prompts that they were chosen for.
    return replace(task, examples=EXAMPLES.get(kind, EXAMPLES["math"]), prompts=DRAFT_LAST)


def _everything(splits: Splits) -> list[Problem]:
    return splits.train + splits.validation + splits.test


def task_for(splits: Splits, unsafe_code: bool = False, grader: str = "auto") -> Task:
    """A programming task where the problems have tests, else one with the grader that is named or that suits them."""
    problems = _everything(splits)
    if any(problem.tests for problem in problems):
        if grader != "auto":
            raise UserError(f"--grader {grader} needs gold answers, and these problems have tests: leave it out.")
        kind, why = "code", "the problems have tests"
    else:
        kind, why = _auto.choose(problems) if grader == "auto" else (grader, "--grader names it")
    told = [f"Graded as {kind}, since {why}. --grader chooses another."] * (
        grader == "auto" and kind in ("text", "choice")
    )
    splits = replace(splits, notes=splits.notes + told, why=f"{kind}, since {why}")
    return make_task(kind, splits, unsafe_code, pictures=any(problem.image for problem in problems))


def load_task(data: str, unsafe_code: bool = False) -> Task:
    if plugins.file_of(data):
        return plugins.load_task(data)
    return make_task(data, GENERATED[data]()) if data in GENERATED else task_for(sources.load(data), unsafe_code)


def task_of(settings: Settings) -> Task:
    """The task that `--data` names, under `--grader` and `--instruction`."""
    if not plugins.file_of(settings.data) and settings.data not in GENERATED:
        splits = sources.load(settings.data, sees=_sight(settings))
        return _instructed(task_for(splits, settings.unsafe_code, settings.grader), settings)
    task = load_task(settings.data, settings.unsafe_code)
    if settings.grader != "auto":  # the task keeps its prompts
        if task.ask or not all(problem.answer for problem in _everything(task.splits)):
            raise UserError(f"--grader {settings.grader} cannot replace the grader of {settings.data}: leave it out.")
        named = task_for(task.splits, grader=settings.grader)
        task = replace(task, splits=named.splits, grade=named.grade, canonical=named.canonical, unusable=named.unusable)
    return _instructed(task, settings)


def _sight(settings: Settings) -> Callable[[], bool]:
    @cache
    def sees() -> bool:
        from agonlib.engine import models

        return all(map(models.sees, filter(None, (settings.model, settings.model_b))))

    return sees


def _instructed(task: Task, settings: Settings) -> Task:
    return task if settings.instruction is None else replace(task, instruction=settings.instruction)


def read_questions(path: str, settings: Settings) -> list[Problem]:
    """Every row of a file, in order and worded as for training. A gold answer may be absent."""
    return sources._read_questions(path, _sight(settings))


def is_path(data: str) -> bool:
    return data not in (*GENERATED, *sources.NAMES) and Path(data).exists()


def with_full_paths(settings: Settings) -> Settings:
    """So that a run finds its files from any working folder."""
    names = {name: getattr(settings, name) for name in ("model", "model_b", "data")}
    full = {name: str(Path(x).resolve()) for name, x in names.items() if x and x not in SHIPPED and is_path(x)}
    full |= {name: plugins.full_path(full.get(name, getattr(settings, name))) for name in ("arm", "data")}
    full |= {"init": str(Path(settings.init).resolve())} if settings.init else {}
    return replace(settings, **full)  # type: ignore[arg-type]


def transfer_task(settings: Settings, trained_on: str) -> Task:
    """A data set's test split, or all of a file, unless that very file was trained on."""
    path = Path(settings.data)
    if is_path(settings.data) and path.is_file() and path.resolve() != Path(trained_on):
        whole = sources.load(settings.data, all_to_test=True, sees=_sight(settings))
        return _instructed(task_for(whole, settings.unsafe_code, settings.grader), settings)
    return task_of(settings)


def prepare(task: Task, settings: Settings, training: bool = False) -> Task:
    """Leave out the problems that cannot be asked or cannot be judged, and say so."""
    from agonlib.engine import distributed  # it brings torch, which grading saved responses can do without

    task = _screened(task, settings, training)
    if not task.splits.test:
        raise UserError(f"{settings.data} has no problem left to test on: add problems, or mend those left out.")
    if training and settings.problems < distributed.WORLD:
        raise UserError(f"{distributed.WORLD} processes need a problem each: raise --problems.")
    return task


def _screened(task: Task, settings: Settings, training: bool) -> Task:
    from agonlib.engine import distributed, layout, models

    everything, notes, places = _everything(task.splits), list(task.splits.notes), dict(task.splits.places)
    reasons = dict(task.unusable(everything))
    for problem in everything:
        if problem.tests and (reason := code_grader.unjudgeable(problem)):
            reasons[problem] = f"it {reason}"
    for name in filter(None, (settings.model, settings.model_b)):
        layout.check(name, models.load_config(name), layout.rounding(settings, name))
        models.check_sight(name, everything)
        chat = models.load_chat(name, settings.thinking)
        most, limit = settings.max_prompt_tokens, f"--max-prompt-tokens {settings.max_prompt_tokens}"
        if (context := models.context(models.load_config(name))) < 2 * most:  # a draft and a response must fit too
            most, limit = context // 2, f"half of the model's context of {context} tokens"
        room = most - len(chat.prompt(task, Problem(""), None, settings).ids)
        doubtful = [problem for problem in everything if len(problem.text.encode(errors="replace")) > room]
        for problem in doubtful:  # a token is a byte at least, so the others fit
            if len(chat.tokenizer.encode(problem.text, add_special_tokens=False, verbose=False)) > room:
                reasons[problem] = f"its prompt is over {limit}"
        if name in SHIPPED and any("<unk>" in chat.tokenizer.tokenize(problem.text) for problem in everything[:20]):
            notes.append(
                f"The {name} model knows only {SHIPPED[name]} and will solve none of these: try --preset smol."
            )

    for reason in dict.fromkeys(reasons.values()):
        first, *_ = out = [problem for problem in everything if reasons.get(problem) == reason]
        gold = f" (gold {first.answer[:40]!r})" if first.answer else ""
        notes.append(f"Left out {len(out)} of {len(everything)} problems, such as {first.text[:50]!r}{gold}: {reason}.")
        places[f"Left out, as {reason}"] = [problem.where or repr(problem.text[:50]) for problem in out]
    train, validation, test = ([p for p in getattr(task.splits, part) if p not in reasons] for part in PARTS)
    if training and train and not validation:
        notes.append("There is no validation problem to choose the cascade's direction, so A drafts.")
    for note in notes * (distributed.RANK == 0):
        print(f"note: {note}", file=sys.stderr)
    if training and not train:
        raise UserError(
            f"{settings.data} has no problem to train on: train on other data, and score on it with eval.py."
        )
    return replace(task, splits=Splits(train, validation, test, notes, places, task.splits.why))
