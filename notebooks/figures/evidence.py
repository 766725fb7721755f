"""The drawings of lesson 5, some of which later lessons use too."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from agonlib.analysis import plots, stats
from agonlib.analysis.results import PAPER, Study
from agonlib.store import logs

_PAPER_ERROR = 5.5  # points, as reported


def scores(study: Study, names: Sequence[str]) -> Figure:
    """pass@1 on an axis that starts at 0, with its interval and each seed."""
    figure, (ax,) = plots.panels(width=7.5, height=1.1 + 0.34 * len(names))
    found = {name: stats.proportion(study.scores(name)) for name in names}
    plots.draw_estimates(ax, found, "pass@1 with its 95% interval. Each black tick is a seed.")
    seeds = [(x, y) for y, name in enumerate(names) for x in study.scores(name).mean(1)]
    ax.plot(*zip(*seeds, strict=True), "|", color="black", markersize=11, zorder=3)
    ax.set_xlim(0, 1)
    return figure


def differences(found: Mapping[str, stats.Estimate], title: str) -> Figure:
    """Paired differences in points, on an axis that is even about 0, with their figures beside them."""
    figure, (ax,) = plots.panels(width=8.5, height=1.2 + 0.34 * len(found))
    plots.draw_estimates(ax, dict(found), title)
    reach = 1.1 * np.abs(list(found.values())).max()
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(xlim=(-reach, reach), xlabel="points of pass@1, with a 95% interval")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0, symbol=""))
    for y, estimate in enumerate(found.values()):
        ax.text(1.02, y, estimate.show("+"), va="center", fontsize=9, transform=ax.get_yaxis_transform())
    return figure


def square(study: Study) -> Figure:
    """The paper's four methods, as it reports them and as we find them."""
    figure, (theirs, ours) = plots.panels(2, height=3.4)
    rows = {"no exchange": ("grpo", "compete"), "exchange": ("coop", "agon")}
    for (label, arms), colour, style in zip(rows.items(), (plots.ORANGE, plots.BLUE), ("s--", "o-"), strict=True):
        reported = [PAPER[arm] for arm in arms]
        theirs.errorbar([0, 1], reported, _PAPER_ERROR, fmt=style, color=colour, capsize=3, label=label)
        mean, low, high = 100 * np.array([stats.proportion(study.scores(arm)) for arm in arms]).T
        ours.errorbar([0, 1], mean, [mean - low, high - mean], fmt=style, color=colour, capsize=3)
        for ax, heights in ((theirs, reported), (ours, mean)):
            ax.text(-0.06, heights[0], arms[0], ha="right", va="center")
            ax.text(1.06, heights[1], arms[1], va="center")
    for ax, title in ((theirs, "The paper: Qwen3-0.6B, one run each"), (ours, "Ours: pocket model, five seeds")):
        ax.set(title=title, ylabel="pass@1, %", ylim=(0, 70), xlim=(-0.4, 1.5))
        ax.set_xticks([0, 1], ["no competition", "competition"])
    theirs.legend(loc="lower right", fontsize=9)
    return figure


def teams(alone: Mapping[tuple[int, int], stats.Estimate], together: stats.Estimate, label: str) -> Figure:
    """One difference, as found from each pair of seeds and from all the seeds."""
    figure, (ax,) = plots.panels(width=8.5, height=3.4)
    apart, alike = (sorted(e for (i, j), e in alone.items() if (i == j) == same) for same in (False, True))
    groups, start, ticks = {"two different seeds": apart, "the same seed": alike, "all five": [together]}, 0, []
    for group in groups.values():
        for x, e in enumerate(group, start):
            colour, marker = (plots.GREY, "o") if e.includes_zero else (plots.RED, "D")
            ax.errorbar(x, 100 * e.mean, 100 * (e.high - e.mean), fmt=marker, color=colour)
        ticks.append(start + (len(group) - 1) / 2)
        start += len(group) + 3
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_xticks(ticks, list(groups))
    ax.set(ylabel=f"{label}, points", title="A red diamond: the 95% interval leaves out 0")
    return figure


def error_budget(seeds: float, seed_spread: float, problem_spread: float, noise: float) -> Figure:
    """The standard error of a study against its test problems. The spreads are in points."""
    figure, (ax,) = plots.panels(width=6.5, height=3.5)
    problems = np.geomspace(30, 30_000, 100)
    floor, rest = seed_spread**2 / seeds, (problem_spread**2 + noise**2 / seeds) / problems
    ax.plot(problems, np.sqrt(floor + rest), color=plots.BLUE, linewidth=2.2, label="the true standard error")
    ax.plot(problems, np.sqrt(rest), "--", color=plots.ORANGE, label="counting problems alone")
    ax.axhline(floor**0.5, color="black", linestyle=":", label=f"the floor that the seeds set: {floor**0.5:.1f}")
    ax.set(xscale="log", xlabel="test problems", ylabel="points", ylim=(0, 8), title=f"Seeds: {seeds:.0f}")
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.legend(fontsize=9)
    return figure


def challenger_in_training(history: Sequence[logs.Record], steps: int = 5) -> Figure:
    """Copying, repairing and spoiling. A dot is one step, and a line pools `steps` of them."""
    figure, axes = plots.panels(3, width=3.6, height=3)
    share = {key: np.array([line[key] for line in history]) for key in (*plots.OUTCOMES, "same_answer")}
    fractions = {
        "Gives the draft's answer": (share["same_answer"], np.ones(len(history)), plots.GREEN),
        "Repairs a wrong draft": (share["repaired"], share["repaired"] + share["both_wrong"], plots.BLUE),
        "Spoils a right one": (share["spoiled"], share["spoiled"] + share["both_right"], plots.ORANGE),
    }
    starts = np.arange(0, len(history), steps)
    for ax, (title, (part, whole, colour)) in zip(axes, fractions.items(), strict=True):
        ax.plot(np.ma.divide(part, whole), ".", color=plots.GREY, label="one step", clip_on=False)
        pooled = np.add.reduceat(part, starts) / np.add.reduceat(whole, starts)
        ax.hlines(pooled, starts - 0.4, starts + steps - 0.6, color=colour, linewidth=2.5, label=f"{steps} steps")
        plots.finish(ax, title, legend=ax is axes[1])
    return figure
