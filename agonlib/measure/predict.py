"""`eval.py --predict`: answer problems that have no gold, as the run answered its test problems."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from agon import Game
from agonlib.errors import UserError, printable
from agonlib.measure import lineage, saved
from agonlib.player import Player
from agonlib.problems import kinds, sources, tasks
from agonlib.rollouts import Sampling
from agonlib.store.logs import strict_json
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


def check_lengths(game: Game, order: Sequence[Player], problems: Sequence[Problem]) -> None:
    """Before any sampling, since the answers so far would be lost. The second speaker also reads a draft."""
    draft = min(order[0].settings.max_tokens, game.settings.max_prompt_tokens)
    for player, summary in zip(order, (None, ""), strict=False):
        for problem in problems:
            needed = len(game.prompt(player, problem, summary).ids) + (0 if summary is None else draft)
            if needed >= player.base.context:
                cause = f"it needs {needed:,} tokens, and {player.base.name} reads {player.base.context:,}"
                raise UserError(f"{problem.where}: {cause}; shorten or remove that row")


def show(run: Run, path: Path, columns: tuple[str, ...], step: int | str | None, greedy: bool, as_json: bool) -> None:
    task = saved.task_for_new_problems(run)
    rows = sources.read_questions(str(path), kinds.sight(run.settings), columns or lineage.columns_of(run))
    problems = tasks.as_asked(rows, run.settings)
    game, _, order, _ = saved.load(run, task, step=step)
    check_lengths(game, order, problems)
    answered = predictions(game, order, problems, greedy)
    if as_json:
        return print(strict_json({"predictions": list(answered)}))
    for number, found in enumerate(answered, 1):
        problem, answer = (" ".join((found[key] or "(no answer)").split()) for key in ("problem", "answer"))
        if len(problem) > 57:
            problem = f"{problem[:57]}..."
        tqdm.write(printable(f"{number:6}  {problem:60}  {answer}"))
