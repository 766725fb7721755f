"""The pictures of lesson 2: how a weight is stored, and what fills a card."""

import numpy as np
from matplotlib.figure import Figure

from agonlib.analysis import plots
from agonlib.engine.memory import GB

_COLOURS = {
    "frozen base": "#666666",
    "A": plots.GREEN,
    "B": plots.PURPLE,
    "cache of the responses": plots.SKY,
}


def levels(scaled: np.ndarray, nf4: np.ndarray) -> Figure:
    """`scaled` holds weights that were each divided by the largest magnitude in their block."""
    figure, (ax,) = plots.panels(width=7, height=2.6)
    ax.stairs(*np.histogram(scaled, 101), fill=True, color=plots.SKY)
    ax.vlines(nf4, *ax.get_ylim(), color="black", linewidth=0.8)
    ax.set(title="One layer's weights, and the 16 levels of NF4", xlabel="weight / scale of its block", yticks=[])
    return figure


def card(bars: dict[str, dict[str, int]], title: str) -> Figure:
    """Bars of named parts, in bytes, beside the size of an 8 GB card."""
    figure, (ax,) = plots.panels(width=9, height=1.3 + 0.5 * len(bars))
    ends = np.zeros(len(bars))
    for part, colour in _COLOURS.items():
        sizes = np.array([parts.get(part, 0) for parts in bars.values()]) / GB
        if sizes.any():
            drawn = ax.barh(list(bars), sizes, left=ends, color=colour, label=part, edgecolor="white", linewidth=0.5)
            ends += sizes
    ax.bar_label(drawn, [f"{end:.1f}" for end in ends], padding=3)
    ax.axvline(8, color="black", linestyle="--", label="an 8 GB card")
    ax.set(title=title, xlabel="GB", xlim=(0, 1.08 * max(8, *ends)))
    ax.invert_yaxis()
    figure.legend(fontsize=8, loc="outside right center", frameon=False)
    return figure
