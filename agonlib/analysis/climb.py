"""How an arm's held-out score rose while it trained, problem by problem. No torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agonlib.analysis.results import Study, marks
from agonlib.analysis.stats import ratio
from agonlib.store.runs import Run


class Curve(NamedTuple):
    steps: list[int]  # the updates done at each point
    scores: np.ndarray  # [points, seeds, problems]
    source: str  # which problems these are
    measure: str = "pass@1"

    @property
    def area(self) -> np.ndarray:
        """The mean height of the curve, by trapezoids. [seeds, problems]"""
        widths = np.diff(self.steps) / (self.steps[-1] - self.steps[0])
        return np.tensordot(widths, (self.scores[1:] + self.scores[:-1]) / 2, 1)


def kept_and_repaired(drafts: np.ndarray, answers: np.ndarray) -> list[np.ndarray]:
    """Right answers after right drafts, and after wrong ones, once training has begun. Two of [seeds, problems]."""
    a, b = drafts[1:], answers[1:]
    return [ratio((drafted * b).mean(0), drafted.mean(0)) for drafted in (a, 1 - a)]


def _final_scores(validation: dict[str, Any], step: int) -> list[float]:
    """A score for each problem. They are saved only at steps where some are partial."""
    bits = validation["steps"][str(step)]["pass@1"]
    return validation.get("scores", {}).get(str(step)) or [float(bit) for bit in bits]


def starting_score(runs: Sequence[Run]) -> float | None:
    """On the validation problems, before the first step."""
    saved = [run.read("validation.json") for run in runs if run.has("validation.json")]
    scores = [x for own in saved if "pass@1" in own["steps"].get("0", ()) for x in _final_scores(own, 0)]
    return float(np.mean(scores)) if scores else None


def validated(study: Study, arm: str, key: str = "pass@1") -> Curve | None:
    """`key` is pass@1, score or draft, or a player's name for the problems that the task follows."""
    (run, scored), saved = study.first(arm), study.saved(arm, "validation.json")
    if len(saved) < len(study.arms[arm]) or not study.graded:
        return None
    if key == "score" and not any("scores" in own for own in saved):  # an earlier release kept no partial scores here
        return None
    bits = "pass@1" if key == "score" else key
    steps = [t for t in range(scored["step"] + 1) if all(bits in own["steps"].get(str(t), ()) for own in saved)]
    # --eval-every may change on resuming, and part of a curve would pass for the whole.
    if len(steps) < 2 or steps[0] > 0 or (run.finished and steps[-1] < scored["step"]):
        return None
    if key == "score":
        scores = np.array([[_final_scores(own, t) for own in saved] for t in steps])
        return Curve(steps, scores, "validation problems", "score")
    return Curve(steps, marks([[own["steps"][str(t)][key] for own in saved] for t in steps]), "validation problems")


def _snapshots(study: Study, arm: str) -> Curve | None:
    probes = study.probes(arm, "cross_play")
    if len(probes) < len(study.arms[arm]) or study.measure != "pass@1":
        return None
    steps = probes[0]["steps"]
    both = [marks([[probe[way][i][i] for probe in probes] for i in range(len(steps))]) % 2 for way in ("ab", "ba")]
    return Curve(steps, np.mean(both, 0), "test problems, in both directions")


def _label(name: str) -> set[str]:
    """The settings in a row's name: "agon (lr=0.001, rank=8)" has two."""
    return set(name.strip(")").replace("(", ", ").split(", ")[1:])


def untrained(study: Study, arm: str) -> str | None:
    """The method that is this arm before training."""
    name = "moa" if study.first(arm)[0].config["arm"]["cascade"] else "zero-shot"
    return next((m for m in study.methods if m.split()[0] == name and _label(m) <= _label(arm)), None)


def _ends(study: Study, arm: str) -> Curve | None:
    (run, saved), seeds = study.first(arm), sorted(study.arms[arm])
    start = untrained(study, arm)
    if run.settings.init or not (start and saved["step"]):
        return None
    scores = np.array([study.scores(method, seeds, study.measure) for method in (start, arm)])
    return Curve([0, saved["step"]], scores, "test problems, before and after only", study.measure)


def held_out(study: Study, arm: str) -> Curve | None:
    """The finest curve that the runs recorded, of the measure that the study leads with."""
    if not study.graded:
        return None
    return validated(study, arm, study.measure) or _snapshots(study, arm) or _ends(study, arm)


def comparable(study: Study) -> dict[str, Curve]:
    """The curve of the arm in focus, and those of other arms on the same problems and steps."""
    curves = {arm: curve for arm in study.focus_first if (curve := held_out(study, arm))}
    kinds = {arm: (curve.steps, curve.source, curve.scores.shape[2]) for arm, curve in curves.items()}
    return {arm: curve for arm, curve in curves.items() if kinds[arm] == kinds.get(study.focus)}
