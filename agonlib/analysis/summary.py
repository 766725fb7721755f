"""What happened in a run or a study, in three plain sentences. No torch."""

from itertools import combinations
from statistics import fmean

from scipy.special import ndtri

from agonlib.analysis import climb, stats
from agonlib.analysis.results import Study


def _score(study: Study, method: str) -> str:
    return f"{study.scores(method).mean():.0%}"


def _against(study: Study, other: str) -> str:
    """How the arm in focus stands to another method. An interval that holds zero names no winner."""
    gap = study.difference(study.focus, other)
    if gap is None:
        return "on other seeds"
    if gap.includes_zero:
        return f"which these runs cannot tell apart from {study.focus}"
    low, high = sorted(100 * abs(end) for end in (gap.low, gap.high))
    side = "behind" if gap.mean > 0 else "ahead of"
    return f"which is {100 * abs(gap.mean):.0f} points {side} {study.focus} (95% interval {low:.0f} to {high:.0f})"


def _result(study: Study) -> str:
    arm, start = study.focus, climb.untrained(study, study.focus)
    run, saved = study.first(arm)
    solves = f"{arm} solves {_score(study, arm)} of {study.problems} test problems"
    if not saved["step"]:
        return f"With no training, {solves}."
    steps = f"{saved['step']} step{'s' * (saved['step'] > 1)}" + " on top of an earlier run" * bool(run.settings.init)
    return f"After {steps}, {solves}" + (f", against {_score(study, start)} untrained." if start else ".")


def _comparison(study: Study) -> str:
    others = [method for method in study.headline() if method != study.focus]
    best = max(others, key=lambda method: study.scores(method).mean())
    alone = {f"{study.focus}-{player}": f"Its better player alone, {player.upper()}," for player in "ab"}
    who = alone.get(best, f"The best other method, {best},")
    return f"{who} solves {_score(study, best)}, {_against(study, best)}."


def _duels(study: Study) -> str:
    run, saved = study.first(study.focus)
    late = [line for history in study.logs(study.focus) for line in history[saved["step"] * 3 // 4 : saved["step"]]]
    total = {name: sum(line[name] for line in late) for name in ("repaired", "both_wrong", "spoiled", "both_right")}
    wrong, right = total["repaired"] + total["both_wrong"], total["spoiled"] + total["both_right"]
    if run.config["arm"]["exchange"] and wrong and right:
        same = [line["same_answer"] for line in late if "same_answer" in line]
        copied = f", and gave the draft's answer in {fmean(same):.0%} of the duels" if same else ""
        return (
            f"In the last quarter of training, the challenger repaired {total['repaired'] / wrong:.0%} of the wrong "
            f"drafts and spoiled {total['spoiled'] / right:.0%} of the right ones{copied}."
        )
    seeds = len(study.arms[study.focus])
    return (
        f"These are means of {seeds} seeds." if seeds > 1 else "This is one seed, and another may come out otherwise."
    )


def dip(curve: climb.Curve) -> str:
    """Is the curve's largest fall more than luck?"""
    means, pairs = curve.scores.mean((1, 2)), list(combinations(range(len(curve.steps)), 2))
    i, j = max(pairs, key=lambda pair: means[pair[0]] - means[pair[1]])
    if means[i] <= means[j]:
        return ""
    fall = stats.interval(curve.scores[i] - curve.scores[j])
    wider = ndtri(1 - 0.025 / len(pairs)) / ndtri(0.975)  # Bonferroni: it was picked as the worst of all pairs
    verdict = "probably real" if fall.mean > wider * (fall.mean - fall.low) else "no more than luck could give"
    where = f"from step {curve.steps[i]} to {curve.steps[j]}"
    return f"Its largest dip, {100 * fall.mean:.1f} points {where}, is {verdict}."


def sentences(study: Study) -> list[str]:
    return [_result(study), _comparison(study), _duels(study)]
