"""Before any training, leave out the problems that cannot be asked or cannot be judged, and say so."""

import sys
from dataclasses import replace

from agonlib import families, loading
from agonlib.errors import UserError
from agonlib.graders.code import unjudgeable
from agonlib.settings import PRESETS, SHIPPED, Settings
from agonlib.task import Problem, Task
from agonlib.team import team


def prepare(task: Task, settings: Settings, training: bool = False) -> Task:
    task = screened(task, settings, training)
    if not task.splits.test:
        raise UserError(f"{settings.data} has no problem left to test on: add problems, or mend those left out.")
    if training and settings.problems < team().size:
        raise UserError(f"{team().size} processes need a problem each: raise --problems.")
    # A preset's validation is skipped where there is nothing to validate on. One that was asked for is refused.
    if training and not task.splits.validation and settings.eval_every not in (0, PRESETS[settings.preset].eval_every):
        raise UserError(f"{settings.data} has no validation problem: add problems, or leave out --eval-every.")
    return task


def screened(task: Task, settings: Settings, training: bool) -> Task:
    everything, notes, places = task.splits.everything, list(task.splits.notes), dict(task.splits.places)
    reasons = dict(task.unusable(everything))
    reasons |= {problem: f"it {why}" for problem in everything if problem.tests and (why := unjudgeable(problem))}
    for name in filter(None, (settings.model, settings.model_b)):
        reasons |= _unfit(name, task, settings, notes)

    for reason in dict.fromkeys(reasons.values()):
        first, *_ = out = [problem for problem in everything if reasons.get(problem) == reason]
        gold = f" (gold {first.answer[:40]!r})" if first.answer else ""
        notes.append(f"Left out {len(out)} of {len(everything)} problems, such as {first.text[:50]!r}{gold}: {reason}.")
        places[f"Left out, as {reason}"] = [problem.where or repr(problem.text[:50]) for problem in out]
    parts = task.splits.train, task.splits.validation, task.splits.test
    train, validation, test = ([problem for problem in part if problem not in reasons] for part in parts)
    if training and train and not validation:
        notes.append("There is no validation problem to choose the cascade's direction, so A drafts.")
    for note in notes if team().first else ():
        print(f"note: {note}", file=sys.stderr)
    if training and not train:
        raise UserError(
            f"{settings.data} has no problem to train on: train on other data, and score on it with eval.py."
        )
    splits = replace(task.splits, train=train, validation=validation, test=test, notes=notes, places=places)
    return replace(task, splits=splits)


def _unfit(name: str, task: Task, settings: Settings, notes: list[str]) -> dict[Problem, str]:
    """The problems that are too long for this model. A model that fits none of them is refused."""
    config, problems = loading.load_config(name), task.splits.everything
    loading.check(name, config, families.rounding(settings, name))
    if (pictured := next((problem for problem in problems if problem.image), None)) and not loading.sees(name):
        cause = f"{pictured.where or 'A problem'} has an image, which Agon cannot show to {name}"
        raise UserError(f"{cause}: use --model {PRESETS['shapes'].model}.")
    chat = loading.load_chat(name, settings.thinking)
    if name in SHIPPED and any("<unk>" in chat.tokenizer.tokenize(problem.text) for problem in problems[:20]):
        notes.append(
            f"The {name} model knows only the arena {SHIPPED[name]}, and will solve none of these: try --preset smol."
        )

    most, limit = settings.max_prompt_tokens, f"--max-prompt-tokens {settings.max_prompt_tokens}"
    if (context := loading.context(config)) < 2 * most:  # a draft and a response must fit too
        most, limit = context // 2, f"half of the model's context of {context} tokens"
    befores = {problem.before for problem in problems}
    room = {own: most - len(chat.prompt(task, Problem("", before=own), None, settings).ids) for own in befores}
    return {
        problem: f"its prompt is over {limit}"
        for problem in problems
        if len(problem.text.encode(errors="replace")) > room[problem.before]  # a token is a byte at least
        and len(chat.tokenizer.encode(problem.text, add_special_tokens=False, verbose=False)) > room[problem.before]
    }
