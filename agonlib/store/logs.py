"""What a step writes down: its metrics, a few duels, and warnings with their cure."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from agonlib.errors import printable
from agonlib.rollouts import Rollout
from agonlib.settings import Settings

Record = dict[str, Any]
Updates = Mapping[str, tuple[float, float]]  # one process's loss and gradient norm, by player
ROLES = ("draft", "challenge")
# By whether (the draft, the challenge) is right.
OUTCOMES = {
    (True, True): "both_right",
    (False, True): "repaired",
    (True, False): "spoiled",
    (False, False): "both_wrong",
}
VERDICTS = {True: "right", False: "wrong", None: "the grader failed"}
STREAK = 5  # steps that a warning looks back on
FIRST = 2  # steps after which a run that pays almost nothing is told so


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
            "advantage": round(fmean(r.advantages) if r.credit else r.advantage, 4),
        }
        for role, r in zip(ROLES, (draft, challenge), strict=True)
    }
    outcome = OUTCOMES[draft.right, challenge.right]
    return {"problem": draft.problem.text, "outcome": outcome, "summary": draft.summary, **sides}


def answers(duel: Sequence[Rollout], exchange: bool) -> Record:
    """What a duel's record does not show: whether the draft gave an answer, and whether its reader repeated it."""
    first, last = ("".join((r.answer or "").split()) for r in (duel[0], duel[-1]))
    return {"no_answer": not first} | ({"same_answer": bool(first) and first == last} if exchange else {})


def metrics(
    step: int, duels: Sequence[Record], updates: Sequence[Updates], lr: float, group: int, pooled: bool
) -> Record:
    """One line of metrics.jsonl, with TRL's names where they fit. `pooled`: a problem's 2N responses are one group."""
    sides = {role: [duel[role] for duel in duels] for role in ROLES}
    everyone = sides["draft"] + sides["challenge"]
    pairs = [[sides[role][i : i + group] for role in ROLES] for i in range(0, len(duels), group)]
    groups = [a + b for a, b in pairs] if pooled else [g for pair in pairs for g in pair]
    flat = [g for g in groups if not any(r["advantage"] for r in g)]

    line: dict[str, float] = {"reward": fmean(r["reward"] for r in everyone)}
    for role, side in sides.items():
        line[f"accuracy/{side[0]['player']}/{role}"] = fmean(bool(r["correct"]) for r in side)
        line[f"length/{role}"] = fmean(r["tokens"] for r in side)
        if any("score" in r for r in everyone):
            line[f"score/{role}"] = fmean(r.get("score", bool(r["correct"])) for r in side)
    for outcome in OUTCOMES.values():
        line[outcome] = fmean(duel["outcome"] == outcome for duel in duels)
    for name in ("same_answer", "no_answer"):
        if name in duels[0]:
            line[name] = fmean(duel[name] for duel in duels)
    line["well_formed"] = fmean(r["well_formed"] for r in everyone)
    line["completions/clipped_ratio"] = fmean(not r["finished"] for r in everyone)
    line["frac_reward_zero_std"] = len(flat) / len(groups)
    line["flat/right"] = sum(all(r["correct"] for r in g) for g in flat) / len(groups)
    line["flat/wrong"] = sum(not any(r["correct"] for r in g) for g in flat) / len(groups)
    for player, (_, grad_norm) in updates[0].items():  # the norm is that of the averaged gradient
        line[f"loss/{player}"], line[f"grad_norm/{player}"] = fmean(u[player][0] for u in updates), grad_norm
    line["learning_rate"] = lr
    counts = {
        "grader_failures": sum(r["correct"] is None for r in everyone),
        "skipped_updates": sum(not math.isfinite(grad_norm) for _, grad_norm in updates[0].values()),
    }
    return {"step": step} | {k: float(f"{v:.4g}") if math.isfinite(v) else None for k, v in line.items()} | counts


def entropy(logprobs: Sequence[Sequence[float]]) -> Record:
    """In nats a token. The mean of -log p over sampled tokens estimates it, with no pass of its own."""
    flat = [logp for response in logprobs for logp in response]
    return {"entropy": round(-fmean(flat), 4)} if flat else {}


def further(duels: Sequence[Record], names: Sequence[str]) -> Record:
    """The mean of each of a task's reward functions, over the responses that it applied to."""
    terms = [duel[role]["terms"] for duel in duels for role in ROLES]
    given = {name: [own[name] for own in terms if name in own] for name in names}
    return {f"rewards/{name}": round(fmean(values), 4) for name, values in given.items() if values}


def own(reviews: Sequence[Mapping[str, float]]) -> Record:
    """What an arm's `review` measured, as the mean over the processes."""
    return {f"arm/{name}": round(fmean(review[name] for review in reviews), 4) for name in reviews[0]}


def accuracy(line: Record, role: str) -> float:
    return next(value for key, value in line.items() if key.startswith("accuracy/") and key.endswith(role))


def score(line: Record, role: str) -> float:
    """The mean verdict, which counts partial scores too."""
    return line.get(f"score/{role}", accuracy(line, role))


def validated(line: Record) -> str | None:
    """A line's validation in a few words, if it has one."""
    if "validation/reward" in line:
        return f"reward {line['validation/reward']:.2f}"
    if "validation/score" in line:
        return f"score {line['validation/score']:.0%}"
    return f"{line['validation/pass@1']:.0%}" if "validation/pass@1" in line else None


def progress(history: Sequence[Record], graded: bool = True) -> str:
    recent = history[-STREAK:]
    duels = [line for line in recent if "same_answer" in line]
    wrong = sum(line["repaired"] + line["both_wrong"] for line in duels)
    if not graded:
        parts = [f"reward {fmean(line['reward'] for line in recent):.2f}"]
    elif any("score/draft" in line for line in recent):
        parts = [f"{role} score {fmean(score(line, role) for line in recent):.0%}" for role in ROLES]
    else:
        parts = [f"{role} {fmean(accuracy(line, role) for line in recent):.0%}" for role in ROLES]
        if wrong:
            parts.append(f"repairs {sum(line['repaired'] for line in duels) / wrong:.0%}")
    if duels:
        parts.append(f"same answer {fmean(line['same_answer'] for line in duels):.0%}")
    if latest := next(filter(None, map(validated, reversed(history))), None):
        parts.append(f"validation {latest}")
    return ", ".join(parts)


def transcripts(step: int, steps: int, duels: Sequence[Record], group: int, exchange: bool) -> list[Record]:
    """The first duel of each outcome, at about twelve steps of a run."""
    if step % math.ceil(steps / 12) and step != steps - 1:
        return []
    first = {duel["outcome"]: i for i, duel in reversed(list(enumerate(duels)))}
    # The draft that the challenger was paid against: without exchange, its group's first.
    rivals = {i: duels[i if exchange else i - i % group]["draft"]["correct"] for i in sorted(first.values())}
    return [{"step": step, **duels[i], "rival_correct": rival} for i, rival in rivals.items()]


def unpaid_start(history: Sequence[Record], settings: Settings) -> str | None:
    """Where the first steps pay almost nothing, the likely cause."""
    if len(history) != min(FIRST, settings.steps):
        return None
    if fmean(score(line, "draft") for line in history) >= 0.05:
        return None
    if fmean(line["completions/clipped_ratio"] for line in history) > 0.5:
        cause = f"most are cut off at {settings.max_tokens} tokens: raise --max-tokens"
    elif fmean(line.get("no_answer", 0) for line in history) > 0.5:
        cause = f"most end with no answer block: try {'a stronger --model' if settings.examples else '--examples'}"
    else:
        cause = "the grader rejects their answers: compare a few with the gold in transcripts.jsonl"
        cause += ", then try easier problems or a stronger --model"
    return f"Almost no draft is paid, since {cause}."


def warnings(history: Sequence[Record], settings: Settings) -> list[str]:
    recent = history[-STREAK:]
    if len(recent) < min(STREAK, settings.steps):
        return []

    def mean(key: str) -> float:
        return fmean(line[key] for line in recent)

    found = []
    if mean("frac_reward_zero_std") >= 0.9:
        cause, cure = (
            ("all right", "harder problems (--data)")
            if mean("flat/right") > mean("flat/wrong")
            else ("all wrong", "easier problems (--data), a stronger --model or a larger --group")
        )
        found.append(f"Groups stay flat ({cause}), and flat groups teach nothing: try {cure}.")
    if mean("completions/clipped_ratio") > 0.5:
        found.append(f"Most responses hit the cap of {settings.max_tokens} tokens before they end: raise --max-tokens.")
    elif mean("well_formed") < 0.5:
        cure = "a stronger --model" if settings.examples else "--examples"
        found.append(f"Most responses are not in the format, so a gain may be format alone: try {cure}.")
    if mean("skipped_updates") > 0.5:
        found.append("Gradients overflow, so updates are being skipped: start again with --dtype float32.")
    if mean("grader_failures") >= 1:
        found.append("The grader fails on some answers, which then earn nothing: look for `null` in transcripts.jsonl.")
    return found


def unpaid(duel: Record, graded: bool) -> Record:
    """A duel played outside training has no rewards, and without a gold answer no verdicts either."""
    void = {"terms", "reward", "advantage"} | (set() if graded else {"correct", "outcome"})
    return {k: unpaid(v, graded) if k in ROLES else v for k, v in duel.items() if k not in void}


def verdict(side: Record) -> str:
    """One side of a recorded duel, in words."""
    return f"scores {side['score']:g}" if "score" in side else VERDICTS[side["correct"]]


def show_duel(duel: Record, graded: bool = True) -> str:
    def side(role: str) -> str:
        judged = f": {verdict(duel[role])}" if graded else ""
        return f"{role.title()} by {duel[role]['player'].upper()}{judged}\n{duel[role]['text'].strip()}"

    parts = [f"Problem\n{duel['problem']}", side("draft"), f"Summary, all that passes on\n{duel['summary']}"]
    return printable("\n\n".join([*parts, side("challenge")]))
