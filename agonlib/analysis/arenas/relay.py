"""The relay on its grid. Every colour is doubled by a line style or a marker. No torch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agonlib.analysis import climb, plots
from agonlib.analysis.results import Study
from agonlib.arenas import relay
from agonlib.errors import UserError
from agonlib.responses import parse
from agonlib.store import logs
from agonlib.task import Problem

SIDE_BY_SIDE = ("team", "agon", "zero-sum")  # their tables differ in what a repair pays the drafter
TELLING = 12  # moves: too many for one response, and few enough for two
_COLOURS = {"draft": plots.ORANGE, "challenge": plots.BLUE}
_FALSE: dict[str, Any] = {"marker": "X", "color": plots.RED, "markeredgecolor": "white", "markersize": 9}
_HANDED: dict[str, Any] = {"marker": "D", "color": "black", "fillstyle": "none", "markersize": 13}
_STYLES: dict[str, Any] = {"draft": (0, (1.5, 0.6)), "challenge": "-"}


def written(record: logs.Record, role: str) -> list[tuple[int, int, bool]]:
    """The steps of a response that name a move and a cell: the move's number from 1, the cell, and if it is true."""
    summary = parse(record[role]["text"], finished=record[role]["finished"]).summary
    pairs = [(step.text.split(), not step.fault) for step in relay.steps(Problem(record["problem"]), summary)]
    return [(relay.LABELS.index(words[0]) + 1, int(words[1]), true) for words, true in pairs if len(words) == 2]


class _Grid:
    """The true walk, unrolled so that it crosses no edge. A false step stands at its cell's nearest copy."""

    def __init__(self, problem: str) -> None:
        start, ways = relay.read(problem)
        self.path = np.cumsum([divmod(start, 10), *(relay.WAYS[way] for way in ways)], 0)  # [moves + 1, (row, column)]
        self.middle = (self.path.min(0) + self.path.max(0)) // 2

    def place(self, move: int, cell: int | None = None) -> np.ndarray:
        """(x, y). Each move is a little further along the diagonal, so that a walk does not hide its own tracks."""
        at = self.path[move] if cell is None else self.middle + (np.array(divmod(cell, 10)) - self.middle + 4) % 10 - 4
        return at[::-1] + 0.5 * (move / len(self.path) - 0.5)

    def draw(self, ax: Any, places: Sequence[np.ndarray]) -> None:
        truth = np.array([self.place(move) for move in range(len(self.path))])
        ax.plot(*truth.T, color="#DDDDDD", linewidth=7, solid_capstyle="round", zorder=1)
        ax.plot(*truth[0], "o", color="black", markersize=8, zorder=4)
        ax.plot(*truth[-1], "*", color="white", markeredgecolor="black", markersize=16, zorder=6)
        shown = np.round([*truth, *places]).astype(int)
        side = int(np.ptp(shown, axis=0).max()) + 1
        for axis, low in zip((ax.xaxis, ax.yaxis), (shown.min(0) + shown.max(0) + 1 - side) // 2, strict=True):
            axis.set_ticks(range(low, low + side), [str(i % 10) for i in range(low, low + side)], fontsize=7)
            axis.set_ticks(np.arange(low, low + side + 1) - 0.5, minor=True)
        ax.set(aspect="equal", xlim=ax.get_xticks(minor=True)[[0, -1]], ylim=ax.get_yticks(minor=True)[[-1, 0]])
        ax.grid(which="minor", color="#EEEEEE")
        ax.set_axisbelow(True)
        ax.tick_params(which="both", length=0)
        ax.spines[:].set(visible=True, color="#CCCCCC")


def draw_duel(ax: Any, record: logs.Record, shown: Sequence[float] = (1, 1), sides: Sequence[str] = logs.ROLES) -> None:
    """`shown` is the share of each response that has been written, and `sides` names the two."""
    grid, said, places = _Grid(record["problem"]), [], []
    for role, name, share in zip(logs.ROLES, sides, shown, strict=True):
        steps = [step for step in written(record, role) if step[0] < len(grid.path)]
        places += [grid.place(move, None if true else cell) for move, cell, true in steps]
        for move, cell, true in steps[: round(share * len(steps))]:
            if true:
                line = np.array([grid.place(move - 1), grid.place(move)]).T
                ax.plot(
                    *line,
                    linestyle=_STYLES[role],
                    color=_COLOURS[role],
                    linewidth=4 if role == "draft" else 1.8,
                    zorder=2,
                )
                ax.plot(*line[:, 1], "o", color=_COLOURS[role], markersize=4, zorder=3)
            else:
                ax.plot(*grid.place(move, cell), linestyle="", zorder=5, **_FALSE)
        if share == 1:
            if role == "draft" and steps and tuple(sides) == logs.ROLES:
                ax.plot(*places[-1], linestyle="", zorder=5, **_HANDED)
            side, true_steps = record[role], sum(true for _, _, true in steps)
            verdict = "right" if side["correct"] else "wrong" if side["finished"] else "cut off"
            said.append(f"{name}: {true_steps} of {len(steps)} steps true, {verdict}")
    grid.draw(ax, places)
    ax.set_xlabel("\n".join([*said, "", ""][:2]), fontsize=8.5, loc="left")


def legend(figure: Figure, columns: int) -> None:
    keys = [Line2D([], [], color="#DDDDDD", linewidth=7, label="the true walk")]
    keys += [Line2D([], [], color=_COLOURS[role], linestyle=_STYLES[role], label=role) for role in logs.ROLES]
    keys += [
        Line2D([], [], linestyle="", label=name, **look)
        for name, look in (("false step", _FALSE), ("hand-over", _HANDED))
    ]
    figure.legend(handles=keys, loc="lower center", ncols=columns, frameon=False, fontsize=8, markerscale=0.7)


def can_draw(record: logs.Record, rules: dict[str, Any]) -> bool:
    """Not a compound of problems, nor a play of an arm's own, in which a response may be no walk."""
    return record["problem"].count("from") == 1 and "duels" not in rules["overrides"]


def duel(record: logs.Record, sides: Sequence[str] = logs.ROLES) -> Figure:
    """A recorded duel: the true walk from the dot to the star, and each side's steps."""
    figure = Figure((3.1, 3.6))
    draw_duel(figure.add_axes((0.1, 0.27, 0.85, 0.71)), record, sides=sides)
    legend(figure, 3)
    return figure


def _how_dull(problem: str) -> tuple[int, int]:
    start, ways = relay.read(problem)
    return abs(len(ways) - TELLING), -len(set(relay.cells(start, ways)))  # a walk that doubles back hides itself


def followed(study: Study, arm: str) -> dict[int, logs.Record]:
    """By step, the first seed's duel on one test problem: of those that cross-play kept, the easiest to read."""
    probes = [run.read("escalation.json") for run in study.runs(arm)[:1] if run.has("escalation.json")]
    duels = [record for saved in probes for record in saved.get("cross_play", {}).get("duels", ())]
    problems = (record["problem"] for record in duels)
    chosen = min(problems, key=_how_dull, default=None)
    return {record["step"]: record for record in duels if record["problem"] == chosen}


def _pairs(study: Study) -> list[str]:
    return [arm for arm in study.focus_first if followed(study, arm)]


def over_time(study: Study, arms: Sequence[str]) -> Figure:
    """A row for each pair: the same problem at each snapshot."""
    rows = {arm: followed(study, arm) for arm in arms}
    figure, axes = plots.panels(max(map(len, rows.values())), len(rows), width=2.6, height=2.9)
    figure.get_layout_engine().set(rect=(0, 0.1 / len(rows), 1, 1 - 0.1 / len(rows)))  # type: ignore[union-attr,call-arg]
    cells = [(arm, step) for arm in rows for step in rows[arm]]
    for ax, (arm, step) in zip(axes, cells, strict=False):
        draw_duel(ax, rows[arm][step])
        ax.set_title(plots.plain(f"{arm}, step {step}"), fontsize=10)
    legend(figure, 5)
    return figure


def figures(study: Study, arm: str) -> Iterator[tuple[str, str, Figure]]:
    """For the report: titles, captions and figures."""
    if arms := _pairs(study):
        caption = (
            "One test problem, from the dot to the star, as each pair's first seed plays it at each snapshot. We built "
            "this arena so that a second pass can pay. One player with more room does better, and untrained Granite "
            "does not go on from a draft that was cut off."
        )
        yield "The walks", caption, over_time(study, arms)


def _frames(study: Study, arms: Sequence[str]) -> Iterator[tuple[Figure, int]]:
    figure = Figure((3.1 * len(arms), 5.9))
    walks, curves = figure.subplots(2, len(arms), squeeze=False, height_ratios=(5, 3))
    figure.subplots_adjust(left=0.19 / len(arms), right=0.98, top=0.9, bottom=0.13, hspace=0.36, wspace=0.25)
    legend(figure, 5 if len(arms) > 1 else 3)
    duels = {arm: followed(study, arm) for arm in arms}
    for step in duels[arms[0]]:
        for ax, arm in zip(curves, arms, strict=True):
            ax.clear()
            if curve := climb.held_out(study, arm):
                count = sum(done <= step for done in curve.steps)
                means = curve.scores[:count].mean(2)  # [points, seeds]
                ax.plot(curve.steps[:count], means[:, 1:], color=plots.GREY, linewidth=0.7)
                ax.plot(curve.steps[:count], means[:, 0], "o-", color=plots.BLUE, markersize=3)
            plots.finish(ax, "", legend=False)
            ax.set_xlim(0, max(duels[arm]))
            ax.spines[["top", "right"]].set_visible(False)
        curves[0].text(0.03, 0.05, "Unseen problems solved\n(grey: other seeds)", transform=curves[0].transAxes, size=8)
        for shown in ((1 / 3, 0), (2 / 3, 0), (1, 0), (1, 1 / 3), (1, 2 / 3), (1, 1)):
            for ax, arm in zip(walks, arms, strict=True):
                ax.clear()
                draw_duel(ax, duels[arm][step], shown)
                paid = next(
                    cell[2] for cell in study.first(arm)[0].config["arm"]["rewards"] if cell[:2] == [False, True]
                )
                ax.set_title(plots.plain(f"{arm}, step {step}\na repair pays the drafter {paid:g}"), fontsize=10)
            yield figure, 1800 if shown[1] == 1 else 220


def animation(study: Study, arm: str) -> bytes:
    """A GIF of up to three pairs side by side, each with its held-out curve."""
    if not (pairs := _pairs(study)):
        raise UserError(
            f"{arm} has no cross-play to show: train two players that read drafts, with --escalation above 0."
        )
    arms = SIDE_BY_SIDE if set(SIDE_BY_SIDE) <= set(pairs) else pairs[:3]
    return plots.gif(
        _frames(study, [own for own in arms if followed(study, own).keys() == followed(study, arms[0]).keys()])
    )
