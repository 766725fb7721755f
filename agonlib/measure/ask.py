"""`eval.py --ask`: show how a run answers one problem."""

import json
from collections.abc import Sequence

from agonlib.errors import UserError, printable
from agonlib.measure import saved
from agonlib.rollouts import Rollout, Sampling
from agonlib.store import logs, rules
from agonlib.store.logs import Record, verdict
from agonlib.store.runs import Run
from agonlib.task import Problem


def show(run: Run, text: str, as_json: bool) -> None:
    if not text.strip():
        raise UserError("--ask needs a problem.")
    task = saved.task_for_new_problems(run, graded=True)
    problem, graded = task.ask(text) if task.ask else Problem(text), task.ask is not None
    game, _, _ = saved.load(run, task)
    lineup, sampling = saved.lineup(run, game), Sampling((run.settings.seed, "ask"))
    if game.arm.game and (len(lineup) == 1 or "answer" in rules.overrides(game.arm)):  # it answers in its own way
        shown = turns([stage[0] for stage in game.answer(lineup, [problem], sampling)], graded)
        return print(json.dumps(shown) if as_json else show_turns(shown))
    drafter = lineup[0]
    challenger = next((player for player in [*lineup, *game.players] if player is not drafter), drafter)
    duel = logs.record(*game.cascade(drafter, challenger, [problem], sampling)[0])
    print(json.dumps(logs.unpaid(duel, graded)) if as_json else logs.show_duel(duel, graded))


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
