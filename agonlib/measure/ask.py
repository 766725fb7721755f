"""`eval.py --ask`: show how a pair answers a problem, or one line of input after another."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agon import ARMS, Game
from agonlib import calls
from agonlib.errors import UserError, printable
from agonlib.measure import saved
from agonlib.player import Player
from agonlib.problems import tasks
from agonlib.rollouts import Rollout, Sampling
from agonlib.settings import SHIPPED, Settings
from agonlib.store import logs, rules
from agonlib.store.logs import Record, verdict
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits, ungraded


def of_run(run: Run, step: int | str | None) -> tuple[Game, list[Player]]:
    loaded = saved.load(run, saved.task_for_new_problems(run, graded=True), step=step)
    return loaded.game, loaded.order


def untrained(settings: Settings, data: str | None) -> tuple[Game, list[Player]]:
    """The base in both roles, under Agon's table."""
    kind = SHIPPED.get(settings.model, "math")
    task = tasks.task_of(settings).asking() if data else tasks.make_task(kind, Splits([], [], []))
    game = Game(replace(ARMS["agon"], players=1), task if task.ask else replace(task, grade=ungraded), settings)
    return game, game.lineups()[0]


def _problem(game: Game, text: str) -> Problem:
    if not text.strip():
        raise UserError("--ask needs a problem.")
    if game.task.ask:
        return game.task.ask(text)
    base = game.players[0].base
    if base.name in SHIPPED and "<unk>" in base.chat.tokenizer.tokenize(text):
        example = tasks.make_task(SHIPPED[base.name], Splits([], [], [])).examples[0].problem
        print(f'note: The {base.name} model does not know all of these words: try "{example}".', file=sys.stderr)
    return Problem(text)


def answer(game: Game, order: Sequence[Player], text: str, as_json: bool = False, repeats: int = 0) -> str:
    """A duel with its verdicts and rewards, as far as the task can judge it. Each repeat has luck of its own."""
    problem, graded, own = _problem(game, text), game.task.ask is not None, rules.overrides(game.arm)
    sampling = Sampling((game.settings.seed, f"ask{repeats or ''}"))
    if game.arm.game and (len(order) == 1 or "answer" in own):  # it answers in its own way
        shown = turns([stage[0] for stage in game.answer(order, [problem], sampling)], graded)
        return json.dumps(shown) if as_json else show_turns(shown)
    challenger = next((player for player in [*order, *game.players] if player is not order[0]), order[0])
    (duel,) = game.cascade(order[0], challenger, [problem], sampling)
    if paid := graded and "pay" not in own:  # a subclass may pay only whole groups
        with calls.printing_aside():
            Game.pay(game, [duel])
    record = logs.record(*duel)
    shown = logs.unpaid(record, graded)
    for role in logs.ROLES if paid else ():
        shown[role] |= {key: record[role][key] for key in ("terms", "reward")}
    return json.dumps(shown) if as_json else logs.show_duel(shown, graded, paid)


def converse(game: Game, order: Sequence[Player], as_json: bool) -> None:
    """Answer each line of standard input. One that cannot be asked gets its error, and the next is read."""
    asked: Counter[str] = Counter()
    if typing := sys.stdin.isatty():
        example = f', such as "{game.task.examples[0].problem}"' if game.task.examples else ""
        print(f"Type a problem{example}. Ctrl-D ends.", end="\n> ", file=sys.stderr, flush=True)
    for line in sys.stdin:
        if text := line.removeprefix("\ufeff").strip():
            try:
                print(answer(game, order, text, as_json, asked[text]), end="\n" if as_json else "\n\n", flush=True)
            except UserError as error:
                print(json.dumps({"problem": text, "error": str(error)}) if as_json else printable(f"{error}\n"))
            asked[text] += 1
        if typing:
            print(end="> ", file=sys.stderr, flush=True)


def turns(episode: Sequence[Rollout], graded: bool) -> Record:
    """An answer that is no duel, as plain data: one response, or a council's drafts, revisions and vote."""
    said = [
        {"player": r.player, "text": r.text} | ({"correct": r.right} if graded else {}) for r in dict.fromkeys(episode)
    ]
    final = {"answer": episode[-1].answer} | ({"correct": episode[-1].right} if graded else {})
    return {"problem": episode[0].problem.text, "turns": said, **final}


def show_turns(shown: Record) -> str:
    def judged(side: Record) -> str:
        return f": {verdict(side)}" if "correct" in side else ""

    parts, spoke = [f"Problem\n{shown['problem']}"], set()
    for turn in shown["turns"]:
        kind = "Revision" if turn["player"] in spoke else "Response"
        parts.append(f"{kind} by {turn['player'].upper()}{judged(turn)}\n{turn['text'].strip()}")
        spoke.add(turn["player"])
    return printable("\n\n".join([*parts, f"The answer{judged(shown)}\n{shown['answer'] or '(none)'}"]))
