"""The drawings of the first run and of lesson 4."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from agonlib.analysis import findings, plots, stats
from agonlib.analysis.arenas import maze
from agonlib.analysis.results import Study
from agonlib.store import logs


def duels(records: Mapping[str, logs.Record]) -> Figure:
    """Duels in the maze side by side, each under its title."""
    figure, width = Figure((2.8 * len(records), 3.6)), 1 / len(records)
    for i, (title, record) in enumerate(records.items()):
        ax = figure.add_axes((i * width + 0.005, 0.17, width - 0.01, 0.75))
        maze.draw_duel(ax, record)
        ax.set_title(title, fontsize=11)
    return figure


def second_pass(keep: float, repair: float) -> Figure:
    """The pair's accuracy against the drafter's, and where the challenger stops helping."""
    figure, (ax,) = plots.panels(width=5.6, height=4.0)
    draft = np.linspace(0, 1, 201)
    pair = draft * keep + (1 - draft) * repair
    ax.plot(draft, draft, "--", color="black", linewidth=1, label="the draft alone")
    ax.plot(draft, pair, color=plots.BLUE, linewidth=2.2, label="the pair")
    ax.fill_between(draft, draft, pair, pair >= draft, color=plots.SKY, alpha=0.4, label="the challenger helps")
    ax.fill_between(draft, draft, pair, pair <= draft, color=plots.ORANGE, hatch="xx", alpha=0.6, label="it harms")
    title = "A copier changes nothing"
    if changed := repair + 1 - keep:
        ax.plot(*[repair / changed] * 2, "o", color="black", clip_on=False)
        title = f"It breaks even where {repair / changed:.0%} of drafts are right"
    ax.set(title=title, xlabel="the draft is right", ylabel="the answer is right", xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(fontsize=9)
    return figure


def cross_play(study: Study, arm: str) -> Figure:
    """Each snapshot of A against each of B, with an interval in every cell."""
    steps, outcomes = plots.cross_played(study, arm)
    scores = findings.match_scores(outcomes)
    figure, (ax,) = plots.panels(width=6.4, height=4.8)
    ax.imshow(scores.mean((2, 3)), cmap="PuOr", vmin=0.25, vmax=0.75, origin="lower", aspect="auto")
    for i, j in np.ndindex(scores.shape[:2]):
        mean, low, high = 100 * np.array(stats.proportion(scores[i, j]))
        ax.text(j, i + 0.06, f"{mean:.1f}", ha="center", fontsize=12)
        ax.text(j, i - 0.22, f"[{low:.1f}, {high:.1f}]", ha="center", fontsize=8)
        if low <= 50 <= high:
            ax.add_patch(Rectangle((j - 0.46, i - 0.44), 0.92, 0.88, fill=False, linestyle="--"))
    ax.set_xticks(range(len(steps)), steps)
    ax.set_yticks(range(len(steps)), steps)
    title = "A's score against B, % [95% interval]\nDashed: the interval includes 50, an even match"
    ax.set(title=title, xlabel="B at step", ylabel="A at step")
    return figure


def reading(studies: Mapping[str, Study]) -> Figure:
    """The reading probe of `agon`, one panel a study, on one scale."""
    figure, axes = plots.panels(len(studies), width=5.0, height=2.3)
    for ax, (title, study) in zip(axes, studies.items(), strict=True):
        found = findings.reading(study, "agon")
        handed = {text: found[f"right with {text}"] for text in findings.HANDED.values()}
        plots.draw_estimates(ax, handed, f"{title}: right when handed ...")
        ax.set_xlim(0, 1)
    return figure
