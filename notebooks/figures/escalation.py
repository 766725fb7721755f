"""The drawings of the first run and of lesson 4. Lesson 10 uses `learning` too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import PercentFormatter

from agonlib.analysis import climb, findings, plots, stats
from agonlib.analysis.results import Study
from agonlib.arenas import maze
from agonlib.rollouts import Duel, Rollout
from agonlib.store import logs
from agonlib.store.runs import Run
from notebooks.figures import maps

_WHO_ARRIVES = {"neither": "white", "only A": "#B5E3C8", "only B": "#F2CFE2", "both": "#C4E1F5"}  # pale, for the walls


class Frame(NamedTuple):
    """What the players do at one step, on problems that are the same at every step."""

    duels: Sequence[Duel]  # A drafts, and B challenges
    b_alone: Sequence[Rollout]


Film = Mapping[int, Frame]  # by step


def record(duel: Duel) -> logs.Record:
    """Outside training, nothing is paid."""
    return logs.unpaid(logs.record(*duel), graded=True)


def learning(folder: Path, history: Sequence[logs.Record]) -> Figure:
    """A run so far: its challenges in training, and its validation scores."""
    figure, (ax,) = plots.panels(width=7, height=3.6)
    run, right = Run(folder), [logs.accuracy(line, "challenge") for line in history]
    ax.plot(range(1, len(right) + 1), right, ".", color=plots.GREY, label="one step's training problems")
    if run.has("validation.json"):
        validated = run.read("validation.json")["steps"]
        scores = np.array([findings.digits([own["pass@1"]]) for own in validated.values()], float)
        plots.draw_curve(ax, climb.Curve(list(map(int, validated)), scores, ""), "validation problems")
    plots.finish(ax, "How often the pair's answer is right", legend=False)
    ax.set_xlim(0, 1.02 * run.settings.steps)
    ax.legend(loc="upper left", fontsize=9, frameon=False)
    return figure


def frontier(study: Study) -> Figure:
    """From which cells each player of the first seed reaches one goal alone, at five steps."""
    a, b = (climb.validated(study, "agon", player) for player in "ab")
    assert a and b
    figure, axes = plots.panels(5, width=2.3, height=3.2)
    for ax, i in zip(axes, np.linspace(0, len(a.steps) - 1, 5).astype(int), strict=True):
        who = np.insert(a.scores[i, 0] + 2 * b.scores[i, 0], maze.FOLLOWED, 0).reshape(10, 10).astype(int)
        ax.imshow(who, cmap=ListedColormap(list(_WHO_ARRIVES.values())), vmin=0, vmax=3)
        for (y, x), mark in np.ndenumerate(who):
            if mark in (1, 2):
                ax.text(x, y + 0.05, "AB"[mark - 1], ha="center", va="center", fontsize=8)
        maps.draw_map(ax, maze.FOLLOWED)
        ax.set_title(f"step {a.steps[i]}: A {a.scores[i, 0].sum():.0f}, B {b.scores[i, 0].sum():.0f}", fontsize=11)
    keys = [Patch(facecolor=colour, edgecolor="#555555", label=who) for who, colour in _WHO_ARRIVES.items()]
    figure.legend(handles=keys, title="Who gets from a cell to the star", loc="outside lower center", ncols=4)
    return figure


def by_improvement(film: Film) -> list[int]:
    """The problems' places, first those that went from wrong to right, and by way of the most different routes."""
    frames = list(film.values())

    def improvement(i: int) -> tuple[int, int]:
        right = [frame.duels[i].draft.right + frame.duels[i].challenge.right for frame in frames]
        third = max(1, len(frames) // 3)
        return sum(right[-third:]) - sum(right[:third]), len({frame.duels[i].draft.answer for frame in frames})

    return sorted(range(len(frames[0].duels)), key=improvement, reverse=True)


def early_and_late(film: Film, problem: int) -> Figure:
    steps = list(film)
    shown = [steps[round(i * (len(steps) - 1) / 3)] for i in range(4)]
    return maps.duels({f"step {step}": record(film[step].duels[problem]) for step in shown})


def frame(film: Film, step: int, problem: int) -> Figure:
    """One problem's duel at one step, beside both players' curves over all the problems."""
    figure = Figure((9.5, 4.3))
    left, right = figure.add_axes((0, 0.12, 0.42, 0.8)), figure.add_axes((0.51, 0.17, 0.47, 0.73))
    duel = record(film[step].duels[problem])
    maps.draw_duel(left, duel)
    left.set_title(f"{duel['problem']}, at step {step}")
    curves: dict[str, tuple[list[Sequence[Rollout]], str, str]] = {
        "A alone (its drafts)": ([[duel.draft for duel in x.duels] for x in film.values()], plots.RED, "--"),
        "B after reading A": ([[duel.challenge for duel in x.duels] for x in film.values()], plots.BLUE, "-"),
        "B alone": ([x.b_alone for x in film.values()], plots.BLUE, ":"),
    }
    for label, (responses, colour, style) in curves.items():
        scores = [np.mean([response.right for response in own]) for own in responses]
        right.plot(list(film), scores, style, color=colour, label=label)
        right.plot(step, scores[list(film).index(step)], "o", color=colour)
    right.axvline(step, color=plots.GREY, linewidth=0.8)
    right.spines[["top", "right"]].set_visible(False)
    plots.finish(right, f"Right, of {len(film[step].duels)} validation problems", legend=False)
    right.legend(loc="lower right", fontsize=9)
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
