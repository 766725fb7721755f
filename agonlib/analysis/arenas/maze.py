"""The maze on its map. Every colour is doubled by a line style, a letter or a brightness. No torch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from agonlib.analysis import climb, plots
from agonlib.analysis.results import Study
from agonlib.arenas import maze
from agonlib.errors import UserError
from agonlib.responses import parse
from agonlib.store import logs
from agonlib.task import Problem, identify

_BANDS = [(2, 4), (5, 7), (8, 10), (11, 13), (14, 16)]  # of distances
_SHADES = ListedColormap(["white", "#F5D08A", "#E6D8F0", "#9CCBEA"])  # neither, only A, only B, both
_TIGHT = {"borderaxespad": 0, "labelspacing": 0.2, "handletextpad": 0.5, "markerscale": 0.6}
_WALLS = [
    [(x + (dx - dy) / 2, y + (dy - dx) / 2), (x + (dx + dy) / 2, y + (dy + dx) / 2)]
    for y, x in (divmod(cell, 10) for cell in maze.CELLS)
    for dx, dy in ((1, 0), (0, 1), (-1, 0), (0, -1))
    if 10 * (y + dy) + x + dx not in maze.EXITS[10 * y + x]
]


def _xy(cells: Sequence[int]) -> np.ndarray:
    return np.array([(cell % 10, cell // 10) for cell in cells], dtype=float).reshape(-1, 2).T


def _draw_map(ax: Any, goal: int, size: float = 1.0) -> None:
    ax.add_collection(LineCollection(_WALLS, colors="#333333", linewidths=1.2 * size, capstyle="projecting"))
    ax.plot(*_xy([goal]), "*", color="white", markeredgecolor="black", markersize=15 * size, zorder=7)
    ax.set(xlim=(-0.6, 9.6), ylim=(9.6, -0.6), aspect="equal")
    ax.set_axis_off()


def routes(record: logs.Record) -> tuple[list[int], list[int], int | None]:
    """The two routes that were graded, and the last cell that they share if they then part."""
    said = (parse(record[role]["text"], finished=record[role]["finished"]) for role in logs.ROLES)
    draft, challenge = ([cell for cell in maze.cells(x.answer or x.summary) if cell in maze.CELLS] for x in said)
    shared = next((i for i, (a, b) in enumerate(zip([*draft, -1], [*challenge, -2], strict=False)) if a != b))
    return draft, challenge, draft[shared - 1] if shared and draft != challenge else None


def draw_duel(
    ax: Any, record: logs.Record, shown: tuple[float, float] = (1, 1), sides: Sequence[str] = logs.ROLES
) -> None:
    """`shown` is the share of each route that has been walked, and `sides` names the two."""
    (start, goal), (*both, parting) = maze.cells(record["problem"]), routes(record)
    _draw_map(ax, goal)
    ax.plot(*_xy([start]), "o", color="black", markersize=9, zorder=4)
    looks = (plots.RED, (0, (1.6, 0.9)), -0.13), (plots.BLUE, "-", 0.13)
    for role, name, route, share, (colour, style, shift) in zip(logs.ROLES, sides, both, shown, looks, strict=True):
        side, walked = record[role], _xy(route[: round(share * len(route))]) + shift
        paid = f", paid {side['reward']:g}" if "reward" in side else ""
        verdict = "right" if side["correct"] else maze.fault(Problem(record["problem"]), route) or "wrong"
        label = f"{side['player'].upper()}'s {name}"
        if share == 1:
            label += f": {verdict}{paid}"
        ax.plot(*walked, color=colour, linestyle=style, linewidth=2.6, label=plots.plain(label))
        if share == 1 and not side["correct"]:
            ax.plot(*walked[:, -1:], "X", color=colour, markeredgecolor="white", markersize=10, zorder=6)
    if parting is not None and shown[1] == 1:
        ax.plot(*_xy([parting]), "D", color="black", fillstyle="none", markersize=12, zorder=5, label="they part")
    ax.legend(loc="upper left", bbox_to_anchor=(0, 0), frameon=False, fontsize=8.5, **_TIGHT)


def can_draw(record: logs.Record, rules: dict[str, Any]) -> bool:
    """Not a compound of problems, nor a play of an arm's own, in which a response may be no route."""
    return len(maze.cells(record["problem"])) == 2 and "duels" not in rules["overrides"]


def duel(record: logs.Record, sides: Sequence[str] = logs.ROLES) -> Figure:
    """A line of transcripts.jsonl: both routes from the dot to the star, where they part, and what each was paid."""
    figure = Figure((3.0, 3.5))
    draw_duel(figure.add_axes((0, 0.16, 1, 0.84)), record, sides=sides)
    return figure


def _reached(study: Study, arm: str) -> dict[int, dict[str, np.ndarray]]:
    """By step and player, the cells from which the first seed reaches the followed goal: [10, 10] of 0 and 1."""
    curves = {player: curve for player in "ab" if (curve := climb.validated(study, arm, player))}
    if not curves:
        raise UserError(f"{arm} has no record of its frontier: train it with --eval-every above 0 throughout.")
    return {
        step: {player: np.insert(c.scores[i, 0], maze.FOLLOWED, 0).reshape(10, 10) for player, c in curves.items()}
        for i, step in enumerate(curves["a"].steps)
    }


def _draw_reach(ax: Any, reached: Sequence[np.ndarray], size: float) -> None:
    """One player's cells, or two players' with a letter where only one of them succeeds."""
    who = reached[0] + 2 * reached[-1]
    ax.imshow(who, cmap=_SHADES, vmin=0, vmax=3)
    for (y, x), mark in np.ndenumerate(who):
        if mark in (1, 2):
            ax.text(x, y + 0.05, "AB"[int(mark) - 1], ha="center", va="center", fontsize=10 * size)
    _draw_map(ax, maze.FOLLOWED, size)


def frontier(study: Study, arm: str) -> Figure:
    """From which cells each player reaches one goal alone, over training, and which of the two does."""
    reached = _reached(study, arm)
    steps = list(dict.fromkeys(list(reached)[round(i * (len(reached) - 1) / 4)] for i in range(5)))
    rows = [*reached[steps[0]], "ab"] if len(reached[steps[0]]) > 1 else ["a"]
    figure, axes = plots.panels(len(steps), len(rows), width=2.2, height=2.35)
    for ax, (players, step) in zip(axes, ((players, step) for players in rows for step in steps), strict=True):
        own = [reached[step][player] for player in players]
        _draw_reach(ax, own, 0.75)
        count = int(np.max(own, 0).sum())
        ax.set_title(f"{' or '.join(players.upper())}, step {step}: {count} cells", fontsize=10)
    meanings = {3: "reaches the star from here"} | ({1: "only A does", 2: "only B does"} if len(rows) > 1 else {})
    keys = [Patch(color=_SHADES(shade), label=meaning) for shade, meaning in meanings.items()]
    figure.legend(handles=keys, loc="outside lower left", ncols=len(keys), frameon=False)
    return figure


def by_distance(study: Study, arm: str) -> Figure:
    """Success on the validation problems, by the length of the shortest route and by step, over all seeds."""
    named = {"The draft": "draft", "The answer": "pass@1"}
    curves = {title: curve for title, key in named.items() if (curve := climb.validated(study, arm, key))}
    if not curves:
        raise UserError(f"{arm} has no validation scores: train it with --eval-every above 0.")
    starts = (maze.make_problem(start, goal) for goal in maze.GOALS for start in maze.CELLS)
    lengths = {identify(problem): maze.distance(problem) for problem in starts}
    far = np.array([lengths[name] for name in study.saved(arm, "validation.json")[0]["problems"]])
    bands = {f"{a} to {b} ({own.sum()})": own for a, b in _BANDS if (own := (a <= far) & (far <= b)).any()}
    figure, axes = plots.panels(len(curves), width=5.2, height=3.0)
    for ax, (title, curve) in zip(axes, curves.items(), strict=True):
        shares = np.array([curve.scores[:, :, own].mean((1, 2)) for own in bands.values()])
        edges = [0, *np.convolve(curve.steps, [0.5, 0.5], "valid"), curve.steps[-1]]
        drawn = ax.pcolormesh(edges, np.arange(len(bands) + 1) - 0.5, shares, cmap="cividis", vmin=0, vmax=1)
        ax.set_yticks(range(len(bands)), bands if ax is axes[0] else [""] * len(bands))
        ax.set(title=f"{title} is right", xlabel="step")
    axes[0].set_ylabel("distance (problems)")
    figure.colorbar(drawn, ax=axes, format=PercentFormatter(1, decimals=0))
    return figure


def figures(study: Study, arm: str) -> Iterator[tuple[str, str, Figure]]:
    """For the report: titles, captions and figures."""
    if climb.validated(study, arm, "a"):
        caption = (
            "Each player walks alone from every cell to the star, once. This is the first seed, and most of these "
            "problems are training problems."
        )
        yield "The frontier", caption, frontier(study, arm)
        yield "Success by distance", "On validation problems, over all seeds.", by_distance(study, arm)


def _frames(study: Study, arm: str) -> Iterator[tuple[Figure, int]]:
    """Each with its milliseconds. At each validation step, the nearest duel that was kept is walked."""
    reached, rules = _reached(study, arm), study.first(arm)[0].config["arm"]
    duels = [record for record in study.logs(arm, "transcripts.jsonl")[0] if can_draw(record, rules)]
    curve, liked = climb.validated(study, arm), ["repaired", "both_right", "both_wrong", "spoiled"]
    if not (duels and curve):
        raise UserError(f"This run of {arm} has no duel in transcripts.jsonl that a map can show: use another run.")
    figure = Figure((9, 3.7))
    left, middle = (figure.add_axes((x, 0.17, 0.3, 0.73)) for x in (0.005, 0.32))
    right = figure.add_axes((0.69, 0.19, 0.295, 0.7))
    for i, (step, cells) in enumerate(reached.items()):
        middle.clear()
        right.clear()
        _draw_reach(middle, list(cells.values()), 1)
        middle.set_title("Who finds the star alone")
        if len(cells) > 1:
            middle.text(-0.4, 10.4, "blue: both, a letter: one, blank: neither", fontsize=9)
        plots.draw_curve(right, climb.Curve(curve.steps[: i + 1], curve.scores[: i + 1], curve.source), arm)
        plots.finish(right, "Unseen problems solved", legend=False)
        right.set_xlim(0, curve.steps[-1])
        right.spines[["top", "right"]].set_visible(False)
        record = min(duels, key=lambda d: (abs(d["step"] - step), liked.index(d["outcome"])))  # noqa: B023
        for shown in ((1 / 3, 0), (2 / 3, 0), (1, 0), (1, 1 / 3), (1, 2 / 3), (1, 1)):
            left.clear()
            draw_duel(left, record, shown)
            left.set_title(f"A duel at step {record['step'] + 1}")
            yield figure, 1100 if shown[1] == 1 else 140


def animation(study: Study, arm: str) -> bytes:
    """A GIF of one run: a duel, the frontier and the held-out curve. It shows a repair wherever one was kept."""
    return plots.gif(_frames(study, arm))
