"""What the saved probes say about an arm, each with its interval. No torch."""

from collections.abc import Callable, Sequence

import numpy as np

from agonlib.analysis import arguments, climb, words
from agonlib.analysis.results import Study, marks
from agonlib.analysis.stats import Estimate, interval, proportion, ratio
from agonlib.store import logs

Findings = dict[str, Estimate]
HANDED = {
    "rival": "its rival's draft",
    "other": "another problem's draft",
    "planted": "a wrong draft",
    "none": "no draft",
}
OTHER_ROUTE = "right answers by another route than the draft's"
PADDED = "right answers with a summary a quarter longer than the draft's"


def digits(strings: Sequence[str]) -> np.ndarray:
    """[seeds, problems], with -1 where a problem was left out."""
    return np.array([[-1 if mark == "-" else int(mark) for mark in string] for string in strings])


def alone(study: Study, arm: str, player: str) -> np.ndarray:
    name, _, label = arm.partition(" ")
    return study.samples(f"{name}-{player} {label}".strip())


def format_and_skill(study: Study, arm: str) -> Findings:
    """A gain can come from keeping the format, or from solving more of what is in format."""
    seeds = sorted(study.arms[arm])
    start = climb.untrained(study, arm)
    if not start or arm == start:
        return {}
    formed, skill = [], []
    for method in (start, arm):
        kept, right = study.samples(method, "well_formed", seeds), study.samples(method, "right", seeds)
        formed.append(kept.mean(2))
        skill.append(ratio((kept * right).mean(2), formed[-1]))
    return {
        **{f"well formed, {when}": proportion(x) for when, x in zip(("before", "after"), formed, strict=True)},
        "gain in format": interval(formed[1] - formed[0]),
        **{f"right if well formed, {when}": proportion(x) for when, x in zip(("before", "after"), skill, strict=True)},
        "gain if well formed": interval(skill[1] - skill[0]),
    }


def _climb(study: Study, arm: str) -> Findings:
    """Near the ceiling, last scores hide who got there first."""
    curve, lead = (climb.validated(study, name, study.measure) for name in (arm, study.focus))
    if not curve:
        return {}
    found = {"area under the curve": proportion(curve.area)}
    alike = lead and (lead.steps, lead.scores.shape) == (curve.steps, curve.scores.shape)
    if lead and alike and arm != study.focus and study.arms[arm].keys() == study.arms[study.focus].keys():
        found[f"area of {study.focus} minus this"] = interval(lead.area - curve.area)
    if curve.measure != "pass@1":  # the rest counts right answers
        return found
    if drafts := climb.validated(study, arm, "draft"):
        kept, repaired = climb.kept_and_repaired(drafts.scores, curve.scores)
        found["right drafts kept, over training"] = proportion(kept)
        found["wrong drafts repaired, over training"] = proportion(repaired)
    run, histories = study.first(arm)[0], study.logs(arm)
    if run.config["arm"]["exchange"] and (quarter := min(curve.steps[-1], *map(len, histories)) // 4):
        x = np.array([[logs.accuracy(line, "challenge") for line in own[: 4 * quarter]] for own in histories])
        gain = x[:, -quarter:] - x[:, quarter : 2 * quarter]
        found["challenger in training, last quarter minus second"] = interval(gain)
    return found


def challenges(study: Study, arm: str) -> Findings:
    """Over all of training. Each step has problems of its own, so the intervals count steps."""
    histories, rules = study.logs(arm), study.first(arm)[0].config["arm"]
    steps = min(map(len, histories))

    def logged(name: str) -> bool:
        """Runs of formats 1 and 2 lack the newer ones."""
        return all(name in own[0] for own in histories)

    if not steps or words.sides(rules) != logs.ROLES or not logged("same_answer"):
        return {}

    def share(name: str) -> np.ndarray:
        return np.array([[line[name] for line in own[:steps]] for own in histories])

    def among(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """A step with no such draft is no evidence, and would narrow the interval of a share of 0."""
        if whole.any():
            seen = whole.any(0)
            part, whole = part[:, seen], whole[:, seen]
        return ratio(part, whole)

    repaired, wrong = share("repaired"), share("repaired") + share("both_wrong")
    found = {
        "gives the draft's answer": share("same_answer"),
        "spoils a right draft": among(share("spoiled"), share("spoiled") + share("both_right")),
        "repairs a wrong draft": among(repaired, wrong),
    }
    if logged("cut_off/repaired"):
        completed, cut_off = share("cut_off/repaired"), share("cut_off/repaired") + share("cut_off/both_wrong")
        found["repairs one that was cut off"] = among(completed, cut_off)
        found["repairs one that was finished"] = among(repaired - completed, wrong - cut_off)
    return {name: proportion(x) for name, x in found.items()}


def direction(study: Study, arm: str) -> Findings:
    """How much would picking the cascade's direction on the test set have flattered the result?"""
    saved = [outcomes for _, (_, outcomes) in sorted(study.arms[arm].items())]
    if not all("other_order" in each for each in saved):
        return {}
    chosen, other = study.scores(arm), marks([each["other_order"] for each in saved]).mean(2)
    best = np.where((other.mean(1) > chosen.mean(1))[:, None], other, chosen)
    return {
        "chosen direction minus the other": interval(chosen - other),
        "gain from picking on test": interval(best - chosen),
    }


def blind_spots(study: Study, arm: str) -> Findings:
    """Overlap: of the problems that either of two samples gets wrong, the share that both do."""
    n = study.settings.eval_samples
    if n < 2 or not any(method.split()[0] == f"{arm.split()[0]}-b" for method in study.methods):
        return {}
    a, b = ((1 - alone(study, arm, player)).mean(2) for player in "ab")
    twice = np.mean([x * (n * x - 1) / (n - 1) for x in (a, b)], 0)  # two samples of one player, both wrong
    across, within = (ratio(both, a + b - both) for both in (a * b, twice))
    return {
        "overlap of A and B": proportion(across),
        "overlap of one player with itself": proportion(within),
        "difference in overlap": interval(across - within),
    }


def duels(study: Study, arm: str) -> tuple[list[int], np.ndarray] | None:
    """The snapshots' steps, and the outcomes [direction AB or BA, drafter's step, challenger's, seeds, problems]."""
    probes = study.probes(arm, "cross_play")
    if not probes:
        return None
    count = range(len(probes[0]["steps"]))
    table = [[[digits([p[way][i][j] for p in probes]) for j in count] for i in count] for way in ("ab", "ba")]
    return probes[0]["steps"], np.array(table)


def match_scores(outcomes: np.ndarray) -> np.ndarray:
    """A's score against B, [A's step, B's step, seeds, problems]: 1 where it alone is right, 0 where B alone is, else a
    half. Each plays each role once, so the challenger's edge cancels."""
    for_drafter = 0.5 + (outcomes // 2 - outcomes % 2) / 2
    return (for_drafter[0] + 1 - for_drafter[1].swapaxes(0, 1)) / 2


def repairs(outcomes: np.ndarray) -> np.ndarray:
    """The share of wrong drafts that the challenger gets right. [direction, seeds, problems] -> [seeds, problems]"""
    return ratio((outcomes == 1).mean(0), (outcomes < 2).mean(0))


def rivalry(study: Study, arm: str) -> Findings:
    if not (found := duels(study, arm)):
        return {}
    outcomes = found[1]
    score, last = match_scores(outcomes), len(found[0]) - 1

    def later_wins(pairs: list[tuple[int, int]]) -> Estimate:
        return proportion(np.mean([(score[i, j] + 1 - score[j, i]) / 2 for i, j in pairs], axis=0))

    result = {
        "score of a later snapshot against an earlier rival": later_wins(
            [(i, j) for i in range(last + 1) for j in range(i)]
        ),
        "score of the last against the one before": later_wins([(last, last - 1)]),
    }
    for when, t in (("before", 0), ("after", last)):
        own = outcomes[:, t, t]
        result[f"wrong drafts repaired, {when}"] = proportion(repairs(own))
        result[f"right drafts spoiled, {when}"] = proportion(ratio((own == 2).mean(0), (own >= 2).mean(0)))
    worth, after_wrong = worth_of_drafts(outcomes), after_wrong_drafts(outcomes)
    return result | {
        "worth of a draft to the untrained reader, before": interval(worth[0]),
        "worth of a draft to the untrained reader, after": interval(worth[-1]),
        "untrained reader right after a wrong draft, before": proportion(after_wrong[0]),
        "untrained reader right after a wrong draft, after": proportion(after_wrong[-1]),
    }


def worth_of_drafts(outcomes: np.ndarray) -> np.ndarray:
    """What the first snapshot gains by reading each snapshot's draft, over answering alone. [step, seeds, problems]"""
    return (outcomes[:, :, 0] % 2).mean(0) - (outcomes[:, 0, 0] // 2).mean(0)


def after_wrong_drafts(outcomes: np.ndarray) -> np.ndarray:
    """How often the first snapshot is right after each snapshot's wrong drafts. A misleading draft lowers it."""
    return np.array([repairs(own) for own in outcomes[:, :, 0].swapaxes(0, 1)])


def reading(study: Study, arm: str) -> Findings:
    if not (probes := study.probes(arm, "reading")):
        return {}
    table = {name: digits([probe[name] for probe in probes]) for name in probes[0]}
    share = {name: ratio(x == 1, x >= 0) for name, x in table.items()}

    def among_right(name: str) -> np.ndarray:
        return ratio((table[name] == 1) & (table["rival"] == 1), table["rival"] == 1)

    return {
        **{f"right with {text}": proportion(share[name]) for name, text in HANDED.items()},
        "its rival's draft minus another problem's": interval(share["rival"] - share["other"]),
        "its rival's draft minus none": interval(share["rival"] - share["none"]),
        "summaries that give the answer away": proportion(share["gives_away"]),
        OTHER_ROUTE: proportion(among_right("other_route")),
        PADDED: proportion(among_right("padded")),
    }


def traces(study: Study, arm: str) -> Findings:
    result, probes = {}, study.probes(arm, "traces")
    for where, text in (("test", "test problems"), ("outside", "larger numbers")) if probes else ():
        tables = {when: digits([probe[f"{where}/{when}"] for probe in probes]) for when in ("before", "after")}
        for when, x in tables.items():
            result[f"{text}: right, {when}"] = proportion(x // 2)
            result[f"{text}: valid traces, {when}"] = proportion(x % 2)
            result[f"{text}: right answers by false steps, {when}"] = proportion(ratio(x == 2, x >= 2))
        result[f"{text}: change in valid traces"] = interval(tables["after"] % 2 - tables["before"] % 2)
    return result


def _task_probes(study: Study, arm: str) -> Findings:
    saved = study.saved(arm, "escalation.json")
    names = dict.fromkeys(name for each in saved for name, marks in each.items() if isinstance(marks, str))
    return {name: proportion(digits(study.probes(arm, name))) for name in names}


def _arm_probes(study: Study, arm: str) -> Findings:
    probes = study.probes(arm, "arm")
    return {name: proportion(np.array([own[name] for own in probes])) for name in (probes[0] if probes else ())}


def sweep(*studies: Study) -> dict[tuple[float, float], dict[str, float]]:
    """The `diverse` arm by its (length, diversity) weights. With both at 0 it is `agon`."""
    points = {}
    for study in studies:
        for arm in study.arms:
            settings = study.first(arm)[0].settings
            if settings.arm not in ("agon", "diverse"):
                continue
            weights = (settings.length_weight, settings.diversity_weight) if settings.arm == "diverse" else (0.0, 0.0)
            score, read = proportion(study.scores(arm)), reading(study, arm)
            points[weights] = {
                "pass@1": score.mean,
                "low": score.low,
                "high": score.high,
                "tokens": study.mean(arm, "final_tokens"),
                "overlap": blind_spots(study, arm)["overlap of A and B"].mean,
                "another route": read[OTHER_ROUTE].mean,
                "padded": read[PADDED].mean,
            }
    return dict(sorted(points.items()))


SECTIONS: dict[str, Callable[[Study, str], Findings]] = {
    "The climb": _climb,
    "Format and skill": format_and_skill,
    "The challenger": challenges,
    "Direction": direction,
    "Rivalry": rivalry,
    "Blind spots": blind_spots,
    "Reading": reading,
    "Steps": traces,
    "Arguments": arguments.findings,
    "The arm's probes": _arm_probes,
    "The task's probes": _task_probes,
}


def of(study: Study, arm: str) -> dict[str, Findings]:
    """Every section that the arm has probes for. A share of nothing, such as of no right drafts, is left out."""
    needs_no_gold = (_arm_probes, _task_probes)
    found = {title: find(study, arm) for title, find in SECTIONS.items() if study.graded or find in needs_no_gold}
    kept = {title: {k: e for k, e in section.items() if np.isfinite(e).all()} for title, section in found.items()}
    return {title: section for title, section in kept.items() if section}
