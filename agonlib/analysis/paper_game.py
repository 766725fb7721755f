"""The game on paper: Agon with a policy that is three probabilities, whose expected GRPO update is exact. No torch.

A draft is right with chance `solve`. The challenger is right with chance `keep` after a right draft, and `repair`
after a wrong one. Each chance is the sigmoid of a logit, and the logits are what learns. The two players are twins
that swap roles, so one policy stands for both. docs/method.md says what follows.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit, logit

from agonlib.analysis import plots

Table = Mapping[tuple[bool, bool], tuple[float, float]]  # as agon.AGON
_CELLS = [(a, b) for a in (True, False) for b in (True, False)]  # (the draft is right, the challenge is right)
_DRAFT, _CHALLENGE = np.array(_CELLS, dtype=float).T


class Policy(NamedTuple):
    """Numbers, or arrays for many policies at once."""

    solve: Any
    keep: Any
    repair: Any

    @property
    def accuracy(self) -> Any:
        """Of the cascade."""
        return self.solve * self.keep + (1 - self.solve) * self.repair


def _groups(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Every way in which n duels can fill the four cells, [G, 4], and in how many orders, [G]."""
    counts = [(*some, n - sum(some)) for some in itertools.product(range(n + 1), repeat=3) if sum(some) <= n]
    orders = [math.factorial(n) / math.prod(map(math.factorial, row)) for row in counts]
    return np.array(counts), np.array(orders)


def _advantages(paid: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A = (R - mean) / std of each cell in each group, and 0 in a flat group. [4] and [G, 4] give [G, 4]."""
    n = counts[0].sum()
    gaps = (paid[:, None] - paid) @ counts.T / n  # R - mean, from differences, so that a flat group gives exactly 0
    spread = np.sqrt((counts.T * gaps**2).sum(0) / (n - 1))
    return (gaps / np.where(spread > 0, spread, np.inf)).T


def expected_update(table: Table, policy: Policy, group: int = 8) -> Policy:
    """For each logit, the mean over a group of A * d log p / d logit, averaged over all that a group can be."""
    solve, keep, repair = (x[..., None] for x in np.broadcast_arrays(*map(np.asarray, policy)))
    after = np.where(_DRAFT, keep, repair)  # the challenger's chance in each cell                      [..., 4]
    cells = np.where(_DRAFT, solve, 1 - solve) * np.where(_CHALLENGE, after, 1 - after)
    counts, orders = _groups(group)
    chances = orders * (cells[..., None, :] ** counts).prod(-1)  # the multinomial                      [..., G]
    drafter, challenger = (
        chances @ (counts * _advantages(paid, counts)) / group for paid in np.array([table[cell] for cell in _CELLS]).T
    )
    challenger = challenger * (_CHALLENGE - after)  # for a coin of chance p, d log p / d logit = outcome - p
    return Policy((drafter * (_DRAFT - solve)).sum(-1), challenger @ _DRAFT, challenger @ (1 - _DRAFT))


def _velocity(table: Table, policy: Policy, group: int) -> Policy:
    """The same as a change of the chances: dp = p (1 - p) d logit."""
    return Policy(*(p * (1 - p) * up for p, up in zip(policy, expected_update(table, policy, group), strict=True)))


def gain(table: Table, policy: Policy, group: int = 8) -> Any:
    """How fast the cascade's accuracy rises, for each unit of learning rate."""
    v = _velocity(table, policy, group)
    return (policy.keep - policy.repair) * v.solve + policy.solve * v.keep + (1 - policy.solve) * v.repair


def learn(table: Table, start: Policy, steps: int = 100, lr: float | Policy = 0.1, group: int = 8) -> Policy:
    """The chances before each step and after the last. `lr` may differ by chance: a rate of 0 freezes one."""
    logits = [logit(np.array(start, dtype=float))]
    for _ in range(steps):
        logits.append(logits[-1] + np.array(lr) * expected_update(table, Policy(*expit(logits[-1])), group))
    return Policy(*expit(logits).T)


def _plane(keep: float) -> Policy:
    solve, repair = np.meshgrid(*[np.linspace(0.01, 0.99, 33)] * 2)
    return Policy(solve, keep, repair)


def _label(ax: Any, title: str) -> None:
    ax.set(title=plots.plain(title), xlabel="solves alone", ylabel="repairs a wrong draft", xlim=(0, 1), ylim=(0, 1))
    ax.set_aspect("equal")


def flow(tables: Mapping[str, Table], start: Policy, group: int = 8) -> Figure:
    """For each table, where learning leads while `keep` is as in `start`, and the path from `start` itself."""
    figure, axes = plots.panels(len(tables), width=3.1, height=3.3)
    plane = _plane(start.keep)
    for ax, (name, table) in zip(axes, tables.items(), strict=True):
        v, path = _velocity(table, plane, group), learn(table, start, group=group)
        ax.quiver(*(x[2::3, 2::3] for x in (plane.solve, plane.repair, v.solve, v.repair)), color=plots.GREY, scale=1.3)
        ax.plot(path.solve, path.repair, "o-", color=plots.BLUE, markevery=20, markersize=4)
        _label(ax, f"{name}: {path.accuracy[-1]:.1%} at the end")
    return figure


def worth_of_bonus(table: Table, without: Table, keeps: tuple[float, ...] = (0.6, 0.95), group: int = 8) -> Figure:
    """How much faster accuracy rises under `table` than `without`, in percent of the fastest rise on the panel."""
    figure, axes = plots.panels(len(keeps), width=3.6, height=3.6)
    for ax, keep in zip(axes, keeps, strict=True):
        plane = _plane(keep)
        plain = gain(without, plane, group)
        extra = 100 * (gain(table, plane, group) - plain) / np.abs(plain).max()
        reach = max(np.abs(extra).max(), 1e-9)
        ax.contourf(plane.solve, plane.repair, extra, [-reach, 0, reach], colors=["#FBE3B8", "w"], hatches=["/", ""])
        ax.clabel(ax.contour(plane.solve, plane.repair, extra, 6, colors="k", linewidths=0.7), fontsize=8)
        _label(ax, f"keeps {keep:.0%} of right drafts")
    figure.suptitle("Extra speed of learning, in percent. Hatched: a loss")
    return figure
