"""The pictures of the report and the notebooks. Each function returns a matplotlib figure. No torch."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain, cycle, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

from agonlib.analysis import climb, findings, stats, words
from agonlib.analysis.results import PAPER, SHARES, Study
from agonlib.store import logs

History = Sequence[logs.Record]  # the lines of one metrics.jsonl
Panel = Callable[[Any], None]  # draws into one axes
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, GREY = "#56B4E9", "#CC79A7", "#999999"
OUTCOMES = {"both_right": BLUE, "repaired": SKY, "spoiled": ORANGE, "both_wrong": "#CCCCCC"}
_HATCHES = ("", "//", "xx", "")  # in greyscale the two middle colours are alike
_KNOTS = 250  # a smoothed curve is worked out at this many steps at most, so its cost is linear in the steps


def panels(columns: int = 1, rows: int = 1, width: float = 4.4, height: float = 3.2) -> tuple[Figure, Any]:
    """A figure and a flat list of its axes."""
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def grid(drawn: Sequence[Panel]) -> Figure:
    columns = min(3, len(drawn))
    figure, axes = panels(columns, math.ceil(len(drawn) / columns), width=3.8, height=2.9)
    for ax, draw in zip(axes, drawn, strict=False):
        draw(ax)
    for ax in axes[len(drawn) :]:
        ax.set_axis_off()
    return figure


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def gif(frames: Iterable[tuple[Figure, int]]) -> bytes:
    """From figures, each with its milliseconds."""
    images, times = [], []
    for figure, milliseconds in frames:
        images.append(Image.open(io.BytesIO(png(figure))).convert("RGB"))
        times.append(milliseconds)
    palette = images[-1].quantize(128, Image.Quantize.MAXCOVERAGE)  # one for all, so that a frame holds only changes
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    first.save(out := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=[*times[:-1], 3000], loop=0)
    return out.getvalue()


def plain(text: str) -> str:
    return text.replace("$", r"\$")  # a name is not a formula


def _value(record: logs.Record, key: str) -> float | None:
    """A step without a mean score had no partial ones, so its accuracy is that mean."""
    role = key.removeprefix("score/")
    return logs.accuracy(record, role) if role in logs.ROLES and key not in record else record.get(key)


def _raw(histories: Sequence[History], key: str) -> np.ndarray:
    steps = min(map(len, histories))
    return np.array([[_value(record, key) for record in history[:steps]] for history in histories], dtype=float)


def _logged(histories: Sequence[History], prefix: str) -> list[str]:
    keys = dict.fromkeys(key for history in histories for record in history for key in record)
    return [key for key in keys if key.startswith(prefix)]


@lru_cache(maxsize=1)
def _bells(seeds: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The knots, and weights around each: [knots, steps]. A narrow bell would show the luck of a step's problems."""
    knots = np.linspace(0, steps - 1, min(steps, _KNOTS))
    width = max(min(steps / 6, 8), steps / 25) / seeds**0.5
    bells = np.exp(-0.5 * (np.subtract.outer(knots, range(steps)) / width) ** 2)
    return knots, bells / bells.sum(1, keepdims=True)


def series(histories: Sequence[History], key: str) -> np.ndarray:
    """[seeds, steps], smoothed, and masked far from any value. `key` is a metric, or a role for its accuracy."""
    table = _raw(histories, key)
    knots, bells = _bells(*table.shape)

    def smooth(rows: np.ndarray) -> np.ndarray:
        return np.array([np.interp(np.arange(len(row)), knots, bells @ row) for row in rows])

    known = np.isfinite(table)
    return np.ma.divide(smooth(np.where(known, table, 0)), np.ma.masked_less(smooth(known), 0.05))


def line(ax: Any, values: np.ndarray, label: str, colour: str, style: str = "-") -> None:
    """The mean over seeds, and a band from the lowest to the highest."""
    steps = np.arange(values.shape[1])
    ax.plot(steps, values.mean(0), style, color=colour, label=label, marker="o" if len(steps) < 5 else "")
    ax.fill_between(steps, values.min(0), values.max(0), color=colour, alpha=0.15, linewidth=0)


def finish(ax: Any, title: str, percent: bool = True, legend: bool = True) -> None:
    ax.set(title=title, xlabel="step")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
    if percent:
        ax.set_ylim(0, 1)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if legend:
        ax.legend(fontsize=8, framealpha=0.85)


def draw_outcomes(ax: Any, histories: Sequence[History]) -> None:
    shares = [series(histories, name).mean(0) for name in OUTCOMES]
    labels = [name.replace("_", " ") for name in OUTCOMES]
    looks = {"colors": OUTCOMES.values(), "hatch": _HATCHES, "edgecolor": "white", "linewidth": 0.5}
    ax.stackplot(range(len(shares[0])), shares, labels=labels, **looks)
    ax.margins(x=0)
    finish(ax, "The four outcomes")


def _draw_challenger(ax: Any, histories: Sequence[History]) -> None:
    share = {name: series(histories, name) for name in OUTCOMES}
    line(ax, share["repaired"] / (share["repaired"] + share["both_wrong"]), "repairs a wrong draft", BLUE)
    line(ax, share["spoiled"] / (share["spoiled"] + share["both_right"]), "spoils a right one", ORANGE, "--")
    if all("same_answer" in history[-1] for history in histories):
        line(ax, series(histories, "same_answer"), "gives the draft's answer", GREEN, ":")
    finish(ax, "How often the challenger ...")


def outcomes(histories: Sequence[History]) -> Figure:
    """The four outcomes over time, and what the challenger does with wrong and with right drafts."""
    figure, (left, right) = panels(2)
    draw_outcomes(left, histories)
    _draw_challenger(right, histories)
    return figure


def _draw_noise(ax: Any, histories: Sequence[History], key: str, colour: str) -> None:
    """The 95% band of one seed's smoothed curve. Neighbouring steps differ by luck, which gives a step's variance."""
    if len(histories) > 1:  # their spread is the band
        return
    values, mean = _raw(histories, key)[0], series(histories, key)[0]
    variance = np.nansum(np.diff(values) ** 2) / (2 * max(1, np.isfinite(values).sum() - 1))
    steps, (knots, bells) = np.arange(len(values)), _bells(1, len(values))
    half = 1.96 * np.sqrt(variance * np.interp(steps, knots, (bells**2).sum(1)))
    ax.fill_between(steps, mean - half, mean + half, color=colour, alpha=0.15, linewidth=0)


def _draw_validation(ax: Any, histories: Sequence[History], *keys: str) -> None:
    """Unsmoothed: at each step, the first of `keys` that it has."""
    found = defaultdict(list)
    for record in chain.from_iterable(histories):
        if values := [record[key] for key in keys if key in record]:
            found[record["step"]].append(values[0])
    if steps := sorted(found):
        means = [np.mean(found[step]) for step in steps]
        ax.plot(steps, means, "o-", color=GREEN, label="validation", markersize=4, clip_on=False)


def _draw_held_out_reward(ax: Any, histories: Sequence[History]) -> None:
    _draw_validation(ax, histories, "validation/reward")
    finish(ax, "Sum of rewards on validation", percent=False, legend=False)


def _draw_accuracy(ax: Any, histories: Sequence[History], sides: Sequence[str], start: float | None) -> None:
    """With partial scores, their mean."""
    scored = bool(_logged(histories, "score/"))
    for role, side, colour, style in zip(logs.ROLES, sides, (ORANGE, BLUE), ("--", "-"), strict=True):
        line(ax, series(histories, f"score/{role}"), side, colour, style)
        _draw_noise(ax, histories, f"score/{role}", colour)
    _draw_validation(ax, histories, "validation/score", "validation/pass@1")
    if start is not None:
        ax.axhline(start, color=GREEN, linestyle=":", linewidth=1, label="validation at the start")
    finish(ax, "Mean score in training" if scored else "Accuracy in training")


def _draw_metrics(ax: Any, histories: Sequence[History], title: str, labels: dict[str, str], percent: bool) -> None:
    looks = zip(cycle((BLUE, ORANGE, GREEN, PURPLE)), cycle(("-", "--", ":", "-.")))
    for (key, label), (colour, style) in zip(labels.items(), looks, strict=False):
        line(ax, series(histories, key), plain(label), colour, style)
        if len(labels) == 1:
            _draw_noise(ax, histories, key, colour)
    ax.update_datalim([(0, 0)])  # zoomed in, any wobble would look like a trend
    ax.autoscale_view()
    finish(ax, plain(title), percent, legend=any(labels.values()))


def training(
    histories: Sequence[History], config: dict[str, Any] | None = None, start: float | None = None
) -> dict[str, Panel]:
    """The panels that mean something for a run of this config, by title, the most telling first.

    `start` is the validation score before training.
    """
    graded = not config or config.get("graded", True)
    sides = words.sides(config["arm"]) if config else logs.ROLES
    found: dict[str, Panel] = {}

    def add(title: str, labels: dict[str, str], percent: bool = False) -> None:
        if any(_logged(histories, key) for key in labels):
            found[title] = partial(_draw_metrics, histories=histories, title=title, labels=labels, percent=percent)

    if graded:
        found["Score in training"] = partial(_draw_accuracy, histories=histories, sides=sides, start=start)
        # Where partial scores are all that is earned, every duel counts as both wrong.
        if sides == logs.ROLES and (not _logged(histories, "score/") or _raw(histories, "both_wrong").min() < 1):
            found["The four outcomes"] = partial(draw_outcomes, histories=histories)
            found["What the challenger does"] = partial(_draw_challenger, histories=histories)
    if _logged(histories, "validation/reward"):
        found["Rewards on validation"] = partial(_draw_held_out_reward, histories=histories)
    for key in _logged(histories, "rewards/"):
        add(f"Reward: {key.removeprefix('rewards/')}", {key: ""})
    add("Mean reward", {"reward": ""})
    add("Tokens in a response", {"length/challenge": sides[1], "length/draft": sides[0]})
    flat = {"flat/right": "all right", "flat/wrong": "all wrong"} if graded else {"frac_reward_zero_std": ""}
    add("Flat groups", flat, percent=True)
    add("Gradient norm", {key: key[-1].upper() for key in sorted(_logged(histories, "grad_norm/"))})
    add("Entropy", {"entropy": ""})
    add("Seconds a step", {"seconds": ""})
    return found


def curves(histories: Sequence[History], config: dict[str, Any] | None = None, start: float | None = None) -> Figure:
    """Training at a glance."""
    return grid(list(training(histories, config, start).values()))


def draw_curve(ax: Any, curve: climb.Curve, label: str) -> None:
    """A held-out curve in its 95% interval."""
    mean, low, high = np.array([stats.proportion(scores) for scores in curve.scores]).T
    style = "o-" if len(mean) < 40 else "-"
    ax.plot(curve.steps, mean, style, color=BLUE, label=plain(label), linewidth=2.2, markersize=5, zorder=3)
    ax.fill_between(curve.steps, low, high, color=BLUE, alpha=0.2, linewidth=0)


def held_out(study: Study) -> Figure:
    """The arm in focus with its interval, grpo, and the best of the others. No two share a colour."""
    curves = climb.comparable(study)
    if not curves:
        raise ValueError(f"{study.focus} has no held-out curve: train it with --eval-every.")
    figure, (ax,) = panels(width=5.6, height=4.2)
    draw_curve(ax, own := curves.pop(study.focus), study.focus)
    others = [arm for arm in reversed(study.ordered()) if arm in curves and arm != "grpo"]
    if "grpo" in study.arms and study.focus != "grpo":
        others.insert(0, "grpo")
    looks = ((ORANGE, "s", "--"), (GREEN, "^", ":"), (RED, "v", "-."), (PURPLE, "D", "--"), ("black", "x", ":"))
    for arm, (colour, marker, style) in zip(others, looks, strict=False):
        if curve := curves.pop(arm, None):
            means = curve.scores.mean((1, 2))
            ax.plot(curve.steps, means, marker + style, color=colour, label=plain(arm), markersize=4)
        else:  # grpo has no curve on these problems
            last, score = study.first(arm)[1]["step"], study.estimate(arm, own.measure).mean
            ax.plot(last, score, marker, color=colour, label=plain(f"{arm}, final test"), zorder=4)
    for i, curve in enumerate(curves.values()):
        label = "" if i else f"{len(curves)} more"
        ax.plot(curve.steps, curve.scores.mean((1, 2)), color=GREY, linewidth=0.7, label=label, zorder=1)
    finish(ax, f"{own.measure} on {own.scores.shape[2]} {own.source}", legend=False)
    longest = max(map(len, ax.get_legend_handles_labels()[1]))
    figure.legend(loc="outside lower center", ncols=3 if longest < 20 else 1, frameon=False)
    return figure


def all_curves(study: Study) -> Figure:
    """Every arm or value of a sweep, in the table's order, as its mean over the seeds."""
    figure, (held, trained, paid) = panels(3, width=3.8, height=3.4)
    curves, arms = climb.comparable(study), [arm for arm in study.ordered() if arm in study.arms]
    looks = product(("-", "--", ":", "-."), (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "black"))
    for arm, (style, colour) in zip(arms, cycle(looks), strict=False):
        look = {"linestyle": style, "color": colour}
        if arm in curves:
            held.plot(curves[arm].steps, curves[arm].scores.mean((1, 2)), marker="o", markersize=3, **look)
        elif study.measure in SHARES:
            held.plot(study.first(arm)[1]["step"], study.estimate(arm, study.measure).mean, marker="D", **look)
        if all(histories := study.logs(arm)):
            trained.plot(series(histories, "score/challenge").mean(0), **look)
            paid.plot(series(histories, "reward").mean(0), label=plain(arm), **look)
    finish(held, "Held out (a diamond is the test)", legend=False)
    finish(trained, "The last response, in training", legend=False)
    finish(paid, "Mean reward", percent=False, legend=False)
    if paid.lines:
        figure.legend(loc="outside lower center", ncols=min(len(arms), 4), frameon=False)
    return figure


def watched(study: Study) -> list[str]:
    """The arms that logged measures of their own."""
    return [arm for arm in study.arms if all(_logged([history[:1]], "arm/") for history in study.logs(arm))]


def draw_beside_the_truth(ax: Any, study: Study, arm: str) -> None:
    histories = study.logs(arm)
    own = {key: key.removeprefix("arm/") for key in _logged(histories, "arm/")}
    truth = {"draft": "true accuracy"} if study.graded else {}
    _draw_metrics(ax, histories, arm, truth | own, percent=True)
    ax.set_ylim(0, 1.03)


def beside_the_truth(study: Study, arms: Sequence[str]) -> Figure:
    """A reward with no verifier can rise while the accuracy does not."""
    return grid([partial(draw_beside_the_truth, study=study, arm=arm) for arm in arms])


def draw_estimates(ax: Any, estimates: dict[str, stats.Estimate], title: str) -> None:
    for y, e in enumerate(estimates.values()):
        ax.errorbar(e.mean, y, xerr=[[e.mean - e.low], [e.high - e.mean]], fmt="o", color=BLUE, capsize=3)
    ax.set_yticks(range(len(estimates)), map(plain, estimates))
    ax.set(title=title, ylim=(len(estimates) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="x", alpha=0.3)


def estimates(found: dict[str, stats.Estimate], title: str) -> Figure:
    figure, (ax,) = panels(width=7.5, height=1.0 + 0.3 * len(found))
    draw_estimates(ax, found, title)
    return figure


def methods(study: Study, names: Sequence[str] | None = None) -> Figure:
    """The study's measure with its interval and each seed, beside the paired lead of the arm in focus."""
    names, measure = names or study.headline(), study.measure
    figure, (left, right) = panels(2, width=5.2, height=1.5 + 0.3 * len(names))
    draw_estimates(left, {name: study.estimate(name, measure) for name in names}, plain(f"{measure}, 95% interval"))
    seeds = [(x, y) for y, name in enumerate(names) for x in study.scores(name, measure=measure).mean(1)]
    left.plot(*zip(*seeds, strict=True), "|", color="black", markersize=9, zorder=3, label="a seed")
    if study.beside_the_paper and (paper := [(PAPER[name] / 100, y) for y, name in enumerate(names) if name in PAPER]):
        left.plot(*zip(*paper, strict=True), "x", color=ORANGE, label=f"the paper: {study.papers_setting}")
    figure.legend(loc="outside lower left", ncols=2, fontsize=8, frameon=False)
    blank = stats.Estimate(np.nan, np.nan, np.nan)
    leads = {name: study.lead(name, measure) or blank for name in names}
    draw_estimates(right, leads, plain(f"{study.against} minus this, paired"))
    right.axvline(0, color="black", linewidth=0.8)
    if measure not in SHARES:
        for ax in (left, right):
            ax.xaxis.set_major_formatter("{x:g}")
    return figure


def cross_played(study: Study, arm: str) -> tuple[list[int], np.ndarray]:
    if found := findings.duels(study, arm):
        return found
    raise ValueError(f"{arm} has no cross-play: measure it with eval.py --escalation N.")


def cross_play(study: Study, arm: str) -> Figure:
    """Each snapshot of A against each of B, and the ratings that follow."""
    steps, duels = cross_played(study, arm)
    scores = findings.match_scores(duels).mean(3)  # [A's step, B's step, seeds]
    figure, (left, right) = panels(2, height=3.6)
    mean = scores.mean(2)
    reach = max(np.abs(mean - 0.5).max(), 0.01)
    left.imshow(mean, cmap="PuOr", vmin=0.5 - 1.3 * reach, vmax=0.5 + 1.3 * reach, origin="lower")
    for (i, j), value in np.ndenumerate(mean):
        left.text(
            j, i, f"{100 * value:.0f}", ha="center", va="center", color="w" if abs(value - 0.5) > 0.7 * reach else "k"
        )
    left.set_xticks(range(len(steps)), steps)
    left.set_yticks(range(len(steps)), steps)
    left.set(title="A's score against B, % (50 is even)", xlabel="B at step", ylabel="A at step")
    ratings = np.array([stats.ratings(scores[:, :, seed]) for seed in range(scores.shape[2])])  # [seeds, player, step]
    for i, (name, colour, style) in enumerate((("A", GREEN, "o-"), ("B", PURPLE, "s--"))):
        right.plot(steps, ratings[:, i].T, color=colour, alpha=0.25, linewidth=0.8)
        right.plot(steps, ratings[:, i].mean(0), style, color=colour, label=name)
    finish(right, "Elo rating (thin lines are seeds)", percent=False)
    return figure


def blind_spots(study: Study, arm: str) -> Figure:
    found = {name: e for name, e in findings.blind_spots(study, arm).items() if name.startswith("overlap")}
    return estimates(found, "Errors that two samples share")


def reading(study: Study, arm: str) -> Figure:
    found = {name: e for name, e in findings.reading(study, arm).items() if name.startswith("right with")}
    return estimates(found, "Does the challenger read?")


def traces(study: Study, arm: str) -> Figure:
    found, places = findings.of(study, arm)["Steps"], ("test problems", "larger numbers")
    kinds, times = ("right", "valid traces", "right answers by false steps"), ("before", "after")
    names = [f"{place}: {kind}, {when}" for place in places for kind in kinds for when in times]
    return estimates({name: found[name] for name in names if name in found}, "Are the steps true?")


def worth(study: Study, arms: Sequence[str]) -> Figure:
    """Do drafts turn useless or misleading? Each snapshot's drafts go to one fixed reader, the untrained one."""
    figure, axes = panels(2)
    for arm, colour, style in zip(arms, (BLUE, ORANGE, GREEN), ("o-", "s--", "^:"), strict=False):
        steps, duels = cross_played(study, arm)
        for ax, measure in zip(axes, (findings.worth_of_drafts, findings.after_wrong_drafts), strict=True):
            mean, low, high = np.array([stats.interval(scores) for scores in measure(duels)]).T
            ax.plot(steps, mean, style, color=colour, label=plain(arm))
            ax.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    for ax, title in zip(
        axes, ("What a draft adds to a fixed reader", "That reader, after a wrong draft"), strict=True
    ):
        finish(ax, title)
        ax.set_ylim(0, 0.4)
    return figure


def sweep(points: dict[tuple[float, float], dict[str, float]]) -> Figure:
    """Accuracy against tokens and against error overlap, from `findings.sweep`."""
    figure, axes = panels(2)
    for ax, key, label in zip(axes, ("tokens", "overlap"), ("tokens of the challenge", "error overlap"), strict=True):
        for weights, p in points.items():
            ax.errorbar(p[key], p["pass@1"], [[p["pass@1"] - p["low"]], [p["high"] - p["pass@1"]]], fmt="o", color=BLUE)
            ax.annotate("({:g}, {:g})".format(*weights), (p[key], p["pass@1"]), (4, 3), textcoords="offset points")
        ax.set(xlabel=label, ylabel="pass@1")
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.margins(x=0.2)
    figure.suptitle("Points are (length weight, diversity weight)")
    return figure
