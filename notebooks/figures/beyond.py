"""The drawing of lesson 7."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from agonlib.analysis import plots


def sweep(points: Mapping[tuple[float, float], Mapping[str, float]]) -> Figure:
    """`findings.sweep` as bars. They start at 0, since zoomed in any wobble would look like a trend."""
    titles = {
        "tokens": "Tokens of the challenge",
        "another route": "Right by another route",
        "overlap": "Error overlap",
        "pass@1": "pass@1",
    }
    figure, axes = plots.panels(len(titles), width=2.8, height=2.7)
    names = ["{:g}, {:g}".format(*weights) for weights in points]
    for ax, (key, title) in zip(axes, titles.items(), strict=True):
        bars = ax.bar(names, [point[key] for point in points.values()], color=plots.SKY)
        ax.bar_label(bars, fmt="{:.1f}" if key == "tokens" else "{:.0%}")
        ax.set(title=title, ylim=(0, 80 if key == "tokens" else 1), yticks=[])
        ax.tick_params(labelsize=9)
        ax.spines["left"].set_visible(False)
    figure.supxlabel("length weight, diversity weight", fontsize=10)
    return figure
