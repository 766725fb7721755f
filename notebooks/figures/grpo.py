"""The pictures of lesson 1."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agonlib.analysis import plots
from agonlib.rollouts import Rollout


def group(rollouts: Sequence[Rollout], rewards: Sequence[float]) -> Figure:
    """Each response's answer, and how far its reward is from the group's mean."""
    figure, (ax,) = plots.panels(width=8, height=3)
    mean, rows = float(np.mean(rewards)), range(len(rewards))
    colours = [plots.BLUE if reward > mean else plots.ORANGE for reward in rewards]
    bars = ax.barh(rows, np.array(rewards) - mean, left=mean, color=colours, height=0.65)
    ax.bar_label(bars, ["more of this" if r > mean else "less of this" if r < mean else "" for r in rewards], padding=4)
    ax.axvline(mean, color="black", linewidth=0.8)
    ax.set_yticks(rows, [plots.plain((r.answer or "no answer")[:30]) for r in rollouts], family="monospace")
    ax.set(title=f"Eight answers to: {rollouts[0].problem.text}", xlabel="reward (the line is the group's mean)")
    ax.set(xlim=(-0.4, 3), ylim=(len(rewards) - 0.4, -0.6))
    return figure


def estimates(found: dict[str, dict[str, np.ndarray]], truth: float) -> Figure:
    """A panel for each reward. In it, each value that an estimate can take stands as high as it is likely."""
    figure, axes = plots.panels(len(found), width=5, height=3.2)
    for ax, (title, ways) in zip(axes, found.items(), strict=True):
        for (name, values), colour, marker in zip(ways.items(), (plots.ORANGE, plots.BLUE), "so", strict=True):
            distinct, counts = np.unique(values.round(6), return_counts=True)
            ax.vlines(distinct, 0, counts / len(values), color=colour)
            label = f"{name}: mean {values.mean():.2f}, spread {values.std():.2f}"
            ax.plot(distinct, counts / len(values), marker, color=colour, markersize=5, label=label)
        ax.axvline(truth, color="black", linestyle=":", linewidth=1, label=f"the true gradient, {truth:.2f}")
        ax.set(title=title, xlabel="one group's estimate", xlim=(-0.85, 1.15), ylim=(0, 0.55))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.legend(fontsize=8, loc="upper left", framealpha=1)
    axes[0].set_ylabel("share of the groups")
    return figure


def difficulty(weight: Callable[[float, int], float], n: int) -> Figure:
    """`weight(p, n)` as a multiple of its value at p = 1/2, and how often a group of n is flat."""
    figure, (left, right) = plots.panels(2, width=4.8, height=3.2)
    p = np.linspace(0.01, 0.99, 99)
    left.plot(p, 0.5 / np.sqrt(p * (1 - p)), ":", color="black", label="a very large group")
    left.plot(p, np.array([weight(x, n) for x in p.tolist()]) / weight(0.5, n), color=plots.BLUE, label=f"N = {n}")
    left.axhline(1, color=plots.ORANGE, linestyle="--", label="without dividing by the spread")
    left.set(title="How much a problem counts", ylabel="w(p) / w(0.5)", ylim=(0, 4))
    left.legend(fontsize=8, loc="upper center")
    right.plot(p, p**n + (1 - p) ** n, color=plots.BLUE)
    right.set(title=f"Groups of {n} that are flat", ylim=(0, 1))
    right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for ax in left, right:
        ax.set_xlabel("chance of being right, p")
    return figure


def clip(epsilon: float) -> Figure:
    """A token's clipped gain against its ratio, for an advantage of each sign."""
    figure, axes = plots.panels(2, height=2.8)
    ratios = np.linspace(0.3, 1.7, 141)
    gains = {+1: np.minimum(ratios, 1 + epsilon), -1: -np.maximum(ratios, 1 - epsilon)}
    for ax, (advantage, gain) in zip(axes, gains.items(), strict=True):
        ax.axvspan(1 - epsilon, 1 + epsilon, color=plots.SKY, alpha=0.2, linewidth=0, label=f"1 ± {epsilon:g}")
        ax.plot(ratios, ratios * advantage, ":", color=plots.GREY, label="without the clip")
        ax.plot(ratios, gain, color=plots.BLUE, label="with it")
        ax.plot(1, advantage, "o", color="black", label="the first update")
        ax.set(title=f"advantage {advantage:+.0f}", xlabel="ratio", ylabel="one token's gain")
    axes[0].legend(fontsize=8)
    return figure


def growth(accuracy: np.ndarray, length: np.ndarray) -> Figure:
    """Both are [seeds, steps]."""
    figure, (left, right) = plots.panels(2, height=2.8)
    plots.line(left, accuracy, "", plots.BLUE)
    plots.line(right, length, "", plots.ORANGE)
    plots.finish(left, "Accuracy (the band spans the seeds)", legend=False)
    plots.finish(right, "Tokens in a response", percent=False, legend=False)
    right.set_ylim(bottom=0)
    return figure
