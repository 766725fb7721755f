"""The pictures of lesson 3: what a reward table does to advantages, and to the game on paper."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

import agon
from agonlib.analysis import paper_game, plots
from agonlib.analysis.paper_game import Policy

Outcome = tuple[bool, bool]  # (the draft is right, the challenge is right)
NAMES = {(True, True): "both right", (False, True): "repaired", (True, False): "spoiled", (False, False): "both wrong"}
_LINES = {
    "both right": (plots.BLUE, "-"),
    "repaired": (plots.SKY, "--"),
    "spoiled": (plots.ORANGE, "-"),
    "both wrong": ("black", ":"),
}


def advantages(table: agon.RewardTable, outcomes: Sequence[Outcome]) -> list[float]:
    """The challenger's, in one group, with the format left out."""
    return agon.group_advantages(torch.tensor([table[o][1] for o in outcomes], dtype=torch.float64)).tolist()


def sweep(groups: dict[str, list[Outcome]]) -> Figure:
    """For each group, the challenger's advantages as the bonus grows."""
    figure, axes = plots.panels(len(groups), width=3.2, height=3)
    bonuses = np.linspace(0, 6, 31)
    for ax, (title, outcomes) in zip(axes, groups.items(), strict=True):
        lines = np.array([advantages({**agon.AGON, (False, True): (0, 2 + bonus)}, outcomes) for bonus in bonuses])
        for outcome in dict.fromkeys(outcomes):
            colour, style = _LINES[NAMES[outcome]]
            ax.plot(bonuses, lines[:, outcomes.index(outcome)], style, color=colour, label=NAMES[outcome])
        ax.axhline(0, color=plots.GREY, linewidth=0.5)
        ax.set(title=title, xlabel="bonus (Agon's is 1)", ylim=(-1.9, 1.9), yticks=[-1, 0, 1])
        ax.legend(fontsize=8, ncols=2, loc="lower center", frameon=False)
    axes[0].set_ylabel("the challenger's advantage")
    return figure


def learning(table: agon.RewardTable, start: Policy, lr: Policy) -> Figure:
    """The game on paper under `table`, and how it differs from the same game with no bonus."""
    figure, (left, middle, right) = plots.panels(3, width=3.6, height=3.2)
    yours, plain = (paper_game.learn(own, start, lr=lr) for own in (table, agon.NO_BONUS))
    group = list(NAMES) * 2
    names = [name.replace(" ", "\n") for name in NAMES.values()]
    left.bar(names, advantages(table, group)[:4], color=list(plots.OUTCOMES.values()))
    left.plot(advantages(agon.NO_BONUS, group)[:4], "_", color="black", markersize=24, label="no bonus")
    left.set(title="Advantages, two duels of each", ylim=(-1.9, 1.9), yticks=[-1, 0, 1])
    left.legend(fontsize=8, frameon=False, markerscale=0.6)
    looks = {
        "solve": ("solve", plots.GREEN, "-."),
        "keep": ("keep", plots.ORANGE, "--"),
        "repair": ("repair", plots.BLUE, "-"),
        "accuracy": ("the pair", "black", ":"),
    }
    gains = {skill: 100 * (getattr(yours, skill) - getattr(plain, skill)) for skill in looks}
    for skill, (name, colour, style) in looks.items():
        middle.plot(getattr(yours, skill), style, color=colour, label=name)
        right.plot(gains[skill], style, color=colour, label=f"{name}: {round(gains[skill][-1], 1) + 0:+.1f}")
    plots.finish(middle, "Chances under your table")
    plots.finish(right, "Points above no bonus", percent=False)
    reach = max(6, 1.1 * np.abs(list(gains.values())).max())
    right.set_ylim(-reach, reach)
    return figure


def worth_of_bonus(keeps: Sequence[float]) -> Figure:
    """How much faster the pair's accuracy rises with the bonus, in percent of each panel's fastest rise without."""
    figure, axes = plots.panels(len(keeps), width=4.2, height=3.6)
    solve, repair = np.meshgrid(*[np.linspace(0.01, 0.99, 33)] * 2)
    for ax, keep in zip(axes, keeps, strict=True):
        with_it, without = (paper_game.gain(own, Policy(solve, keep, repair)) for own in (agon.AGON, agon.NO_BONUS))
        extra = 100 * (with_it - without) / np.abs(without).max()
        shades = ax.contourf(solve, repair, extra, np.arange(-12, 13, 2), cmap="RdBu", extend="both")
        ax.contour(solve, repair, extra, [0], colors="black", linewidths=1)
        ax.set(title=f"keeps {keep:.0%} of right drafts", xlabel="solves alone", ylabel="repairs a wrong draft")
        ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
        best, worst = (np.unravel_index(i, extra.shape) for i in (extra.argmax(), extra.argmin()))
        for place, word in (best, "helps"), (worst, "hurts"):
            x, y = np.clip([solve[place], repair[place]], 0.12, 0.88)
            if abs(extra[place]) > 2:
                ax.text(x, y, word, ha="center", va="center", bbox={"boxstyle": "round", "fc": "white", "ec": "none"})
    figure.colorbar(shades, ax=axes, label="extra speed from the bonus, %")
    return figure
