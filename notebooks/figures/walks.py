"""The drawings of lesson 10."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agonlib.analysis import climb, plots
from agonlib.analysis.arenas import relay as grid
from agonlib.analysis.results import Study
from agonlib.rollouts import Duel
from agonlib.store import logs
from notebooks.figures import escalation

_LOOKS = ((plots.ORANGE, "s--"), (plots.BLUE, "o-"), (plots.GREEN, "^:"))


def _wrapped(name: str, text: str) -> str:
    """No line ends between a step's label and its cell."""
    joined = re.sub(r"\b([a-p]) (?=[0-9])", "\\1\N{NO-BREAK SPACE}", text)
    return textwrap.fill(f"{name:10}{joined}", 46, subsequent_indent=10 * " ")


def duels(titled: Mapping[str, Duel]) -> Figure:
    """Duels side by side, each as a walk on its grid with its text beneath."""
    figure, share = Figure((3.6 * len(titled), 5.1)), 1 / len(titled)
    for i, (title, duel) in enumerate(titled.items()):
        record = logs.record(*duel)
        ax = figure.add_axes(((i + 0.08) * share, 0.44, 0.84 * share, 0.5))
        grid.draw_duel(ax, record)
        ax.set_title(title, fontsize=11)
        texts = {"problem": record["problem"], **{role: record[role]["text"] for role in logs.ROLES}}
        lines = [_wrapped(name, text) for name, text in texts.items()]
        figure.text((i + 0.06) * share, 0.31, "\n".join(lines), va="top", family="monospace", fontsize=8.5)
    grid.legend(figure, 5 if len(titled) > 1 else 3)
    return figure


def learning(folder: Path, history: Sequence[logs.Record]) -> Figure:
    """Lesson 0's curve, with its legend beneath, since this one can be anywhere."""
    figure = escalation.learning(folder, history)
    figure.axes[0].legend().remove()
    figure.legend(loc="outside lower center", ncols=2, fontsize=9, frameon=False)
    return figure


def seeds(study: Study, arms: Sequence[str]) -> Figure:
    """A panel for each arm, with the validation curve of each seed."""
    figure, axes = plots.panels(len(arms), width=3.5, height=3)
    for ax, arm in zip(axes, arms, strict=True):
        curve = climb.validated(study, arm)
        assert curve
        ax.plot(curve.steps, curve.scores.mean(2), color=plots.BLUE, linewidth=1.2)
        paid = next(cell[2] for cell in study.first(arm)[0].config["arm"]["rewards"] if cell[:2] == [False, True])
        plots.finish(ax, f"{arm}: the drafter gets {paid:g}", legend=False)
    axes[0].set_ylabel("validation problems solved")
    return figure


def by_length(moves: np.ndarray, scores: Mapping[str, np.ndarray]) -> Figure:
    """Up to three methods' scores, [seeds, problems], against the problems' numbers of moves."""
    figure, (ax,) = plots.panels(width=7.5, height=3.5)
    lengths = np.unique(moves)
    for (name, own), (colour, style) in zip(scores.items(), _LOOKS, strict=False):
        ax.plot(lengths, [own[:, moves == length].mean() for length in lengths], style, color=colour, label=name)
    ax.set(xlabel="moves in the problem", ylabel="test problems solved", xticks=lengths, ylim=(-0.03, 1.05))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(fontsize=9, loc="lower left", frameon=False)
    return figure
