"""What happened in a run or a study, in three plain sentences. Its figures are the table's. No torch."""

import math
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from agonlib.analysis import climb, findings, stats, words
from agonlib.analysis.results import SHARES, Study
from agonlib.store import logs

_VERBS = {"pass@1": "solves", "format": "keeps the format in"}
_PROBED = ("wrong drafts repaired, after", "right drafts spoiled, after")


def _figures(study: Study, method: str) -> tuple[str, str]:
    """A method's mean, and its interval."""
    percent = study.measure in SHARES
    mean, low, high = study.estimate(method, study.measure).parts(percent=percent)
    return f"{mean}%" if percent else mean, f"(95% interval {low} to {high})"


def _does(study: Study) -> str:
    return _VERBS.get(study.measure, f"has a mean {study.measure} of")


def _in_training(study: Study) -> str:
    """Training saw many more problems than a small test has."""
    histories, rules = study.logs(study.focus), study.first(study.focus)[0].config["arm"]
    quarter = min(map(len, histories)) // 4
    if not (quarter and study.graded) or "duels" in rules["overrides"]:
        return ""
    scores = [[logs.score(line, "challenge") for line in history] for history in histories]
    early, late = np.mean([own[:quarter] for own in scores]), np.mean([own[-quarter:] for own in scores])
    return f" On its training problems it went from {early:.0%} in the first quarter to {late:.0%} in the last."


def _result(study: Study) -> str:
    arm, start = study.focus, climb.untrained(study, study.focus)
    (run, saved), (mean, interval) = study.first(arm), _figures(study, arm)
    problems = "1 test problem" if study.problems == 1 else f"{study.problems} test problems"
    result = f"{arm} {_does(study)} {mean} {'of' if study.measure in _VERBS else 'on'} {problems} {interval}"
    if not saved["step"]:
        return f"With no training, {result}."
    steps = "1 step" if saved["step"] == 1 else f"{saved['step']:,} steps"
    if run.settings.init:
        steps += " on top of an earlier run"
    if not start:
        return f"After {steps}, {result}."
    said = f"After {steps}, {result}, against {_figures(study, start)[0]} untrained."
    gain = study.difference(arm, start, study.measure)
    if gain and gain.includes_zero:
        said += f" A test of this size cannot tell whether it learned.{_in_training(study)}"
    return said


def _against(study: Study, other: str) -> str:
    """How another method stands to the arm in focus. An interval that holds zero names no winner."""
    gap = study.difference(study.focus, other, study.measure)
    if gap is None:
        return "on other seeds"
    if gap.includes_zero:
        return f"which these runs cannot tell apart from {study.focus}"
    percent = study.measure in SHARES
    size, low, high = stats.Estimate(abs(gap.mean), *sorted(map(abs, gap[1:]))).parts(percent=percent)
    side = "behind" if gap.mean > 0 else "ahead of"
    return f"which is {size}{' points' if percent else ''} {side} {study.focus} ({low} to {high})"


def _comparison(study: Study) -> str:
    others = [method for method in study.headline() if method != study.focus]
    best = max(others, key=lambda method: study.estimate(method, study.measure).mean)
    alone = {f"{study.focus}-{player}": f"Its better player alone, {player.upper()}," for player in "ab"}
    who = alone.get(best, f"The best other method, {best},")
    return f"{who} {_does(study)} {_figures(study, best)[0]}, {_against(study, best)}."


def _duels(study: Study) -> str:
    """From the probe where there is one, since the report shows that further down. Else from the log."""
    run, saved = study.first(study.focus)
    if study.measure != "pass@1" or words.sides(run.config["arm"]) != logs.ROLES:
        return ""
    late = [line for history in study.logs(study.focus) for line in history[saved["step"] * 3 // 4 : saved["step"]]]
    same = [line["same_answer"] for line in late if "same_answer" in line]
    copied = f" Late in training it gave the draft's answer in {fmean(same):.0%} of the duels." if same else ""
    probed = findings.rivalry(study, study.focus)
    where, shares = "On test problems", [probed[name].mean for name in _PROBED if name in probed]
    if not (shares and np.isfinite(shares).all()):
        total = {name: sum(line[name] for line in late) for name in logs.OUTCOMES.values()}
        wrong, right = total["repaired"] + total["both_wrong"], total["spoiled"] + total["both_right"]
        if not (wrong and right):
            return ""
        where, shares = "In the last quarter of training", [total["repaired"] / wrong, total["spoiled"] / right]
    repaired, spoiled = shares
    return (
        f"{where}, the challenger repaired {repaired:.1%} of the wrong drafts and spoiled {spoiled:.1%} of the right "
        f"ones.{copied}"
    )


def dip(curve: climb.Curve) -> str:
    """Is the curve's largest fall more than luck?"""
    means = curve.scores.mean((1, 2))
    trough = int(np.argmax(np.maximum.accumulate(means) - means))
    peak = int(np.argmax(means[: trough + 1]))
    if peak == trough:
        return ""
    fall = stats.interval(curve.scores[peak] - curve.scores[trough])
    # Bonferroni: it was picked as the worst of all pairs.
    wider = ndtri(1 - 0.025 / math.comb(len(means), 2)) / ndtri(0.975)
    verdict = "probably real" if fall.mean > wider * (fall.mean - fall.low) else "no more than luck could give"
    where = f"from step {curve.steps[peak]} to {curve.steps[trough]}"
    return f"Its largest dip, {100 * fall.mean:.1f} points {where}, is {verdict}."


def sentences(study: Study) -> list[str]:
    seeds = len(study.arms[study.focus])
    if seeds > 1:
        return [_result(study), _comparison(study), _duels(study) or f"These are means of {seeds} seeds."]
    luck = "This is one seed, and another may come out otherwise: the intervals leave out the luck of training."
    return [_result(study), _comparison(study), f"{luck} {_duels(study)}".rstrip()]
