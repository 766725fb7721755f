"""`eval.py --predict`: answer problems that have no gold, as the run answered its test problems."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from agon import Game
from agonlib.errors import printable
from agonlib.measure import saved
from agonlib.player import Player
from agonlib.problems import kinds, sources, tasks
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run
from agonlib.task import Problem

GREEDY = 1e-9  # a top-p that leaves the likeliest token alone


def predictions(
    game: Game, order: Sequence[Player], problems: Sequence[Problem], greedy: bool = False
) -> Iterator[dict[str, Any]]:
    """One for each problem, in order. An arm of one pass has no draft, and a response may hold no answer."""
    size = game.settings.problems * game.settings.group  # as many as a training step samples at once
    sampling = Sampling((game.settings.seed, "predict"), top_p=GREEDY if greedy else Sampling.top_p)
    with tqdm(total=len(problems), desc="answering", mininterval=0.1 if sys.stderr.isatty() else 10) as bar:
        for start in range(0, len(problems), size):
            stages = game.answer(order, problems[start : start + size], sampling)
            for *drafts, last in zip(*stages, strict=True):
                problem, draft = last.problem, drafts[0].text if drafts else None
                found = {"problem": problem.text, "draft": draft, "response": last.text, "answer": last.answer}
                others = {name: value for name, value in problem.columns.items() if value != problem.text}
                yield {**found, "columns": others} if others else found
            bar.update(len(stages[0]))


def show(run: Run, path: Path, greedy: bool, as_json: bool) -> None:
    problems = tasks.as_asked(sources.read_questions(str(path), kinds.sight(run.settings)), run.settings)
    game, _, _ = saved.load(run, saved.task_for_new_problems(run))
    answered = predictions(game, saved.lineup(run, game), problems, greedy)
    if as_json:
        return print(json.dumps({"predictions": list(answered)}, default=str))
    for number, found in enumerate(answered, 1):
        problem, answer = (" ".join((found[key] or "(no answer)").split()) for key in ("problem", "answer"))
        if len(problem) > 57:
            problem = f"{problem[:57]}..."
        tqdm.write(printable(f"{number:6}  {problem:60}  {answer}"))
