"""`eval.py --argue`: play the test problems, and see which answers stand. The result is arguments.json."""

from collections.abc import Sequence
from typing import Any

from agon import Game
from agonlib.analysis import arguments
from agonlib.errors import UserError
from agonlib.measure import lineage, saved
from agonlib.measure.evaluation import bits, pick
from agonlib.player import Player
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run

SHOWN = 12  # the first graphs that have an attack


def write(run: Run, game: Game, order: Sequence[Player]) -> None:
    problems = pick(game.task.splits.test, game.settings.eval_problems)
    marks: dict[str, list[bool]] = {"accepted": [], "last": [], "decided": []}
    graphs: list[dict[str, Any]] = []
    for episode in zip(*game.answer(order, problems, Sampling((game.settings.seed, "argue"))), strict=True):
        spoken = list(dict.fromkeys(episode))  # a council's last turn is its vote, which repeats a speaker
        claims = [response for response in spoken if response.answer is not None]
        graph = arguments.graph(game.task, claims)
        labels = arguments.grounded(len(graph.arguments), graph.attacks)
        marks["accepted"].append(bool(claims) and claims[arguments.accepted(len(claims), labels)].right)
        marks["last"].append(spoken[-1].right)
        marks["decided"].append(arguments.IN in labels[: len(claims)])
        if graph.attacks and len(graphs) < SHOWN:
            graphs.append({"problem": spoken[0].problem.text, **graph._asdict()})
    run.write("arguments.json", {name: bits(own) for name, own in marks.items()} | {"graphs": graphs})


def write_all(runs: Sequence[Run], unsafe_code: bool) -> None:
    several = [run for run in runs if run.finished and run.config["arm"]["cascade"] and run.config["arm"]["trained"]]
    if not several:
        raise UserError("--argue takes a finished run with two voices or more: train one with --arm agon or council.")
    for run in several:
        loaded = saved.load(run, lineage.own_test(run, unsafe_code))
        write(run, loaded.game, loaded.order)
