"""Lesson 9's drawings: three ways to hear several voices, and an argument graph."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agonlib.analysis import plots
from agonlib.arenas import maze
from notebooks.figures import maps

_FILLS = {"in": "#BFE0F5", "out": "white", "undecided": "#E4E4E4"}


def _graph(ax: Any, nodes: Sequence[tuple[float, float, str, str]], arrows: Sequence[Sequence[int]]) -> None:
    """A node is (x, y, its text, its colour)."""
    boxes = [
        ax.text(x, y, text, ha="center", va="center", size=9, parse_math=False, bbox={"boxstyle": "round", "fc": fill})
        for x, y, text, fill in nodes
    ]
    for i, j in arrows:
        ends = {"patchA": boxes[i].get_bbox_patch(), "patchB": boxes[j].get_bbox_patch()}
        ax.annotate("", nodes[j][:2], nodes[i][:2], arrowprops={"arrowstyle": "-|>", "color": "#444444", **ends})
    ax.set(xlim=(-1.5, 1.5), ylim=(-1.3, 1.3))
    ax.set_axis_off()


def three_ways() -> Figure:
    figure, (dialogue, council, argument) = plots.panels(3, width=3.5, height=3)
    blue, grey = _FILLS["in"], _FILLS["undecided"]
    turns = [(0, 1, "Proposer: an attempt", grey), (0, 0, "Checker: another", grey), (0, -1, "the answer", blue)]
    _graph(dialogue, turns, [(0, 1), (1, 2)])
    seats = list(zip((-1, 0, 1), "ABC", strict=True))
    members = [(x, y, f"{name} {verb}", grey) for y, verb in ((1, "drafts"), (0, "revises")) for x, name in seats]
    _graph(council, [*members, (0, -1, "the vote", blue)], [(0, 4), (1, 5), (2, 3), (3, 6), (4, 6), (5, 6)])
    claims = [
        (-0.9, 0.7, "A claims 19", blue),
        (0.9, 0.7, "B claims 18", "white"),
        (0.6, -0.7, "24 - 5 is not 18", blue),
    ]
    _graph(argument, claims, [(0, 1), (1, 0), (2, 1)])
    titles = "A dialogue: one model", "A council: three players", "An argument: claims and checks"
    for ax, title in zip((dialogue, council, argument), titles, strict=True):
        ax.set_title(title)
    return figure


def argument(
    problem: str, arguments: Sequence[Sequence[Any]], attacks: Sequence[Sequence[int]], labels: Sequence[str]
) -> Figure:
    """A duel's two claims on the map, beside its graph. An argument is (who says it, its text, its answer or None)."""
    figure = Figure((9.5, 4.2))
    left, right = figure.add_axes((0, 0.12, 0.4, 0.86)), figure.add_axes((0.42, 0.02, 0.58, 0.96))
    claims = {name: maze.cells(answer or text) for name, text, answer in arguments[:2]}
    maps.draw_routes(left, problem, claims, numbered=True)
    texts = ["the dashed route", "the solid route", *(text for _, text, _ in arguments[2:])]
    angles = np.linspace(0, 2 * np.pi, len(arguments), endpoint=False)
    nodes = []
    for angle, (name, _, _), text, label in zip(angles, arguments, texts, labels, strict=True):
        shown = "\n".join([name, textwrap.fill(text, 24), f"[{label}]"])
        nodes.append((-np.cos(angle), np.sin(angle), shown, _FILLS[label]))
    _graph(right, nodes, attacks)
    return figure
