"""`eval.py --predict`: answer problems that have no gold, as the run answered its test problems."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm.auto import tqdm

from agon import Game
from agonlib.measure import saved
from agonlib.player import Player
from agonlib.problems import sources, tasks
from agonlib.rollouts import Sampling
from agonlib.store import logs
from agonlib.store.runs import Run
from agonlib.task import Problem


def predictions(game: Game, order: Sequence[Player], problems: Sequence[Problem]) -> Iterator[dict[str, str | None]]:
    """One for each problem, in order. An arm of one pass has no draft, and a response may hold no answer."""
    size = game.settings.problems * game.settings.group  # as many as a training step samples at once
    with tqdm(total=len(problems), desc="answering", mininterval=0.1 if sys.stderr.isatty() else 10) as bar:
        for start in range(0, len(problems), size):
            stages = game.answer(order, problems[start : start + size], Sampling((game.settings.seed, "predict")))
            for *drafts, last in zip(*stages, strict=True):
                draft = drafts[0].text if drafts else None
                yield {"problem": last.problem.text, "draft": draft, "response": last.text, "answer": last.answer}
            bar.update(len(stages[0]))


def show(run: Run, path: Path, as_json: bool) -> None:
    problems = sources.read_questions(str(path), tasks.sight(run.settings))
    game, _, _ = saved.load(run, saved.task_for_new_problems(run))
    order = saved.lineup(run, game)
    if as_json:
        return print(json.dumps({"predictions": list(predictions(game, order, problems))}))
    for number, found in enumerate(predictions(game, order, problems), 1):
        problem, answer = (" ".join((found[key] or "(no answer)").split()) for key in ("problem", "answer"))
        if len(problem) > 57:
            problem = f"{problem[:57]}..."
        tqdm.write(logs.printable(f"{number:6}  {problem:60}  {answer}"))
