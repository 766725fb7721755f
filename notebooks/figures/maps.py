"""Routes on the maze's map, for lessons 0, 4 and 9."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from agonlib.analysis import plots
from agonlib.arenas import maze
from agonlib.responses import parse
from agonlib.store import logs
from agonlib.task import Problem

# Colour, line style, and a shift that keeps two routes off each other and off the cells' numbers.
_LOOKS = ((plots.RED, (0, (1.6, 0.9)), -0.01), (plots.BLUE, "-", 0.21))


def _xy(cells: Sequence[int]) -> np.ndarray:
    return np.array([(cell % 10, cell // 10) for cell in cells], dtype=float).reshape(-1, 2).T


def draw_map(ax: Any, goal: int, numbered: bool = False) -> None:
    walls = []
    for cell in maze.CELLS:
        y, x = divmod(cell, 10)
        left, right, top, bottom = x - 0.5, x + 0.5, y - 0.5, y + 0.5
        sides = {
            cell - 10: [(left, top), (right, top)],
            cell + 10: [(left, bottom), (right, bottom)],
            cell - 1: [(left, top), (left, bottom)],
            cell + 1: [(right, top), (right, bottom)],
        }
        walls += [side for neighbour, side in sides.items() if neighbour not in maze.EXITS[cell]]
        if numbered:
            ax.text(left + 0.05, top + 0.07, cell, fontsize=7, color="#555555", va="top", zorder=7)
    ax.add_collection(LineCollection(walls, colors="#222222", linewidths=1.4, capstyle="projecting"))
    ax.plot(*_xy([goal]), "*", color="gold", markeredgecolor="black", markersize=16, zorder=6)
    ax.set(xlim=(-0.6, 9.6), ylim=(9.6, -0.6), aspect="equal")
    ax.set_axis_off()


def draw_routes(ax: Any, problem: str, routes: Mapping[str, Sequence[int]], numbered: bool = False) -> None:
    """One or two routes, by their labels. A cross marks an end that is not the star."""
    start, goal = maze.cells(problem)
    draw_map(ax, goal, numbered)
    ax.plot(*_xy([start]), "o", color="black", markersize=9, zorder=5)
    for (label, route), (colour, style, shift) in zip(routes.items(), _LOOKS[-len(routes) :], strict=True):
        on_the_map = [cell for cell in route if cell in maze.CELLS]
        walked = _xy(on_the_map) + shift
        ax.plot(*walked, color=colour, linestyle=style, linewidth=2.4, label=label)
        if on_the_map[-1:] != [goal]:
            ax.plot(*walked[:, -1:], "X", color=colour, markeredgecolor="white", markersize=10, zorder=5)
    ax.legend(loc="upper left", bbox_to_anchor=(0, 0), frameon=False, fontsize=8.5, borderaxespad=0)


def verdict(problem: str, route: list[int]) -> str:
    if route[-1:] != maze.cells(problem)[1:]:
        return "misses the star"
    if route[:1] != maze.cells(problem)[:1]:
        return "wrong start"
    return maze.fault(Problem(problem), route) or "right"


def draw_duel(ax: Any, duel: logs.Record, numbered: bool = False) -> None:
    routes = {}
    for role in logs.ROLES:
        side = duel[role]
        response = parse(side["text"], finished=side["finished"])
        route = maze.cells(response.answer or response.summary)
        said = verdict(duel["problem"], route) if response.answer else "no answer"
        paid = f", paid {side['reward']:g}" if "reward" in side else ""
        routes[f"{side['player'].upper()}'s {role}: {said}{paid}"] = route
    draw_routes(ax, duel["problem"], routes, numbered)


def duels(records: Mapping[str, logs.Record], numbered: bool = False) -> Figure:
    """Duels side by side, each under its title."""
    width = 3.7 if numbered else 3.0
    figure, share = Figure((width * len(records), width + 0.8)), 1 / len(records)
    for i, (title, record) in enumerate(records.items()):
        ax = figure.add_axes((i * share + 0.005, 0.13, share - 0.01, 0.79))
        draw_duel(ax, record, numbered)
        ax.set_title(title, fontsize=11)
    return figure


def note(text: str) -> Figure:
    """Words in place of duels."""
    figure = Figure((7.4, 0.6))
    figure.text(0.01, 0.5, text, va="center", fontsize=12)
    return figure


def route(problem: str, answer: str) -> Figure:
    """One answer, on a map with the cells' numbers."""
    figure, cells = Figure((3.7, 4.0)), maze.cells(answer)
    ax = figure.add_axes((0, 0.08, 1, 0.92))
    draw_routes(ax, problem, {f"the answer: {verdict(problem, cells)}": cells}, numbered=True)
    return figure
