"""A duel as the logs hold it, and how to read it and a line of metrics. No torch."""

import json
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from agonlib.errors import printable
from agonlib.rollouts import Rollout

Record = dict[str, Any]
ROLES = ("draft", "challenge")
# By whether (the draft, the challenge) is right.
OUTCOMES = {
    (True, True): "both_right",
    (False, True): "repaired",
    (True, False): "spoiled",
    (False, False): "both_wrong",
}
VERDICTS = {True: "right", False: "wrong", None: "the grader failed"}


def advantage(rollout: Rollout) -> float:
    return round(fmean(rollout.advantages) if rollout.credit else rollout.advantage, 4)


def record(draft: Rollout, challenge: Rollout) -> Record:
    """A duel as plain data."""
    sides = {
        role: {
            "player": r.player,
            "text": r.text,
            "correct": None if r.verdict.result() is None else r.right,
            **({"score": round(r.correct, 4)} if 0 < r.correct < 1 else {}),
            "well_formed": r.well_formed,
            "finished": r.completion.finished,
            "tokens": len(r),
            "terms": {name: round(float(value), 4) for name, value in r.terms.items()},
            "reward": round(r.reward, 4),
            "advantage": advantage(r),
            **({"notes": r.notes} if r.notes else {}),
        }
        for role, r in zip(ROLES, (draft, challenge), strict=True)
    }
    outcome = OUTCOMES[draft.right, challenge.right]
    return {"problem": draft.problem.text, "outcome": outcome, "summary": draft.summary, **sides}


def accuracy(line: Record, role: str) -> float:
    return next(value for key, value in line.items() if key.startswith("accuracy/") and key.endswith(role))


def score(line: Record, role: str) -> float:
    """The mean verdict, which counts partial scores too."""
    return line.get(f"score/{role}", accuracy(line, role))


def transcripts(step: int, steps: int, duels: Sequence[Record]) -> list[Record]:
    """The first duel of each outcome, at about twelve steps of a run."""
    if step % math.ceil(steps / 12) and step != steps - 1:
        return []
    first = {duel["outcome"]: i for i, duel in reversed(list(enumerate(duels)))}
    return [{"step": step, **duels[i]} for i in sorted(first.values())]


def kept(step: int, duels: Sequence[Record], count: int | str) -> list[Record]:
    """All of a step's duels, or this many, evenly spread over its problems."""
    size = len(duels) if count == "all" else min(int(count), len(duels))
    return [{"step": step, **duels[i * len(duels) // size]} for i in range(size)]


def strict_json(value: Any) -> str:
    """JSON has no NaN and no infinity, so those become null."""
    return json.dumps(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def unpaid(duel: Record, graded: bool) -> Record:
    """A duel played outside training has no rewards, and without a gold answer no verdicts either."""
    void = {"terms", "reward", "advantage"} | (set() if graded else {"correct", "outcome"})
    return {k: unpaid(v, graded) if k in ROLES else v for k, v in duel.items() if k not in void}


def verdict(side: Record) -> str:
    """One side of a recorded duel, in words."""
    return f"scores {side['score']:g}" if "score" in side else VERDICTS[side["correct"]]


def worked(side: Record) -> str:
    """A reward, term by term."""
    return f"{side['reward']:g} = " + " + ".join(f"{value:g} ({name})" for name, value in side["terms"].items())


def show_duel(duel: Record, graded: bool = True, paid: bool = False) -> str:
    def side(role: str) -> str:
        judged = f": {verdict(duel[role])}" if graded else ""
        judged += f", paid {worked(duel[role])}" if paid else ""
        return f"{role.title()} by {duel[role]['player'].upper()}{judged}\n{duel[role]['text'].strip()}"

    parts = [f"Problem\n{duel['problem']}", side("draft"), f"Summary, all that passes on\n{duel['summary']}"]
    return printable("\n\n".join([*parts, side("challenge")]))
