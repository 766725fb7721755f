"""A duel or a council as an argument (Dung, 1995): claims, checks that attack them, and what stands. No torch.

Two claims with different answers attack each other, which alone settles nothing. A check that finds a false step
attacks its claim one way, and that breaks the tie. No gold answer is involved.
"""

import json
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from agonlib.analysis.results import Study, marks
from agonlib.analysis.stats import Estimate, interval, proportion
from agonlib.graders.steps import steps_of
from agonlib.rollouts import Rollout
from agonlib.task import Task

IN, OUT, UNDECIDED = "in", "out", "undecided"
CHECKS = 2  # drawn for one claim. The first one alone defeats it.


class Argument(NamedTuple):
    name: str  # who says it
    text: str
    answer: str | None = None  # only a claim has one


class Graph(NamedTuple):
    arguments: list[Argument]  # the claims first, in the order of speaking
    attacks: list[tuple[int, int]]  # (from, to)


def grounded(count: int, attacks: Iterable[Sequence[int]]) -> list[str]:
    """An argument is in once all its attackers are out, and out once one of them is in. The rest stay undecided."""
    attackers, labels = [list[int]() for _ in range(count)], [UNDECIDED] * count
    for source, target in attacks:
        attackers[target].append(source)
    while True:
        heard = [{labels[i] for i in own} for own in attackers]
        new = [OUT if IN in own else IN if own <= {OUT} else UNDECIDED for own in heard]
        if new == labels:
            return labels
        labels = new


def graph(task: Task, said: Sequence[Rollout]) -> Graph:
    """From one problem's responses, each with an answer."""
    answers = [r.answer or "" for r in said]
    values = list(map(task.canonical or str, answers))
    arguments = []
    for i, response in enumerate(said):
        verb = "again claims" if any(earlier.player == response.player for earlier in said[:i]) else "claims"
        arguments.append(Argument(f"{response.player.upper()} {verb}", response.working, response.answer))
    attacks = [(i, j) for i, x in enumerate(values) for j, y in enumerate(values) if x != y]
    for i, response in enumerate(said):
        for fault in [step.fault for step in steps_of(task, response.problem, response.working) if step.fault][:CHECKS]:
            attacks.append((len(arguments), i))
            arguments.append(Argument("The check finds", fault))
    return Graph(arguments, attacks)


def accepted(claims: int, labels: Sequence[str]) -> int:
    """The last claim that is in. Failing that, the last one that is not out, or else the last speaker's."""
    return max(range(claims), key=lambda i: ((OUT, UNDECIDED, IN).index(labels[i]), i))


def findings(study: Study, arm: str) -> dict[str, Estimate]:
    if not (saved := study.saved(arm, "arguments.json")):
        return {}
    own, last, decided = (marks([each[key] for each in saved])[..., 0] for key in ("accepted", "last", "decided"))
    return {
        "the last speaker is right": proportion(last),
        "the accepted answer is right": proportion(own),
        "accepted minus last speaker": interval(own - last),
        "some claim is in": proportion(decided),
    }


def browser(study: Study) -> str:
    """The graphs of each arm's first seed, to edit. The page's script puts their words in as text."""
    graphs = [
        {"arm": arm, **shown}
        for arm in study.focus_first
        for saved in study.saved(arm, "arguments.json")[:1]
        for shown in saved["graphs"]
    ]
    page = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return f'<div id=argument data-graphs="{escape(json.dumps(graphs))}">{page}</div>' if graphs else ""
