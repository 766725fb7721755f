"""Sum a step up as one line of metrics.jsonl (docs/reference.md)."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TypeVar

from agon import Game, learning_rate
from agonlib import reward_funcs
from agonlib.rollouts import Duel, Rollout, Round, by_problem
from agonlib.store.logs import OUTCOMES, ROLES, Record, advantage, record
from agonlib.team import team

T = TypeVar("T")
Updates = Mapping[str, tuple[float, float]]  # one process's loss and gradient norm, by player


def of_step(game: Game, step: int, played: Round) -> tuple[Record, list[Record]]:
    """The line, and the duels behind it. Under torchrun every process calls this, and both cover them all."""
    settings, arm = game.settings, game.arm
    reviews = team().gather(game.review(played.duels))
    problems = by_problem(played.duels)
    duels = _everyones([duel for own in problems for duel in records(own, arm.exchange)])
    groups = [group for own in problems for group in game.groups(own)]
    flat = _everyones([None if any(map(advantage, group)) else [r.right for r in group] for group in groups])
    updates = team().gather(played.updates)
    logprobs = _everyones([rollout.completion.logprobs for duel in played.duels for rollout in duel])
    line = metrics(step, duels, flat, updates, learning_rate(step, settings))
    line |= entropy(logprobs) | own(reviews) | further(duels, reward_funcs.names(game.task.reward_funcs))
    logged = team().gather(game.task.progress.logged)
    for name in dict.fromkeys(name for part in logged for name in part):
        mean = fmean(value for part in logged for value in part.get(name, ()))
        line[f"logged/{name}"] = round(mean, 4) if math.isfinite(mean) else None
    return line, duels


def _everyones(mine: list[T]) -> list[T]:
    return [item for part in team().gather(mine) for item in part]


def records(duels: Sequence[Duel], exchange: bool) -> list[Record]:
    """One problem's duels. The rival is the draft that a challenge was paid against: without exchange, the first."""
    found = [record(duel[0], duel[-1]) | answers(duel, exchange) for duel in duels]
    return [own | {"rival_correct": (own if exchange else found[0])["draft"]["correct"]} for own in found]


def answers(duel: Sequence[Rollout], exchange: bool) -> Record:
    """What a duel's record does not show: whether the draft gave an answer, and whether its reader repeated it."""
    first, last = ("".join((r.answer or "").split()) for r in (duel[0], duel[-1]))
    return {"no_answer": not first} | ({"same_answer": bool(first) and first == last} if exchange else {})


def metrics(
    step: int, duels: Sequence[Record], groups: Sequence[list[bool] | None], updates: Sequence[Updates], lr: float
) -> Record:
    """With TRL's names where they fit. `groups` has the verdicts of each flat group, and None for each other."""
    sides = {role: [duel[role] for duel in duels] for role in ROLES}
    everyone = sides["draft"] + sides["challenge"]
    flat = [verdicts for verdicts in groups if verdicts is not None]

    line: dict[str, float] = {"reward": fmean(r["reward"] for r in everyone)}
    for role, side in sides.items():
        line[f"accuracy/{side[0]['player']}/{role}"] = fmean(bool(r["correct"]) for r in side)
        line[f"length/{role}"] = fmean(r["tokens"] for r in side)
        if any("score" in r for r in everyone):
            line[f"score/{role}"] = fmean(r.get("score", bool(r["correct"])) for r in side)
    for outcome in OUTCOMES.values():
        line[outcome] = fmean(duel["outcome"] == outcome for duel in duels)
    cut_off = [duel["outcome"] for duel in duels if not duel["draft"]["finished"]]
    for outcome in ("repaired", "both_wrong"):  # finishing a draft is easier than finding its mistake
        line[f"cut_off/{outcome}"] = cut_off.count(outcome) / len(duels)
    for name in ("same_answer", "no_answer"):
        if name in duels[0]:
            line[name] = fmean(duel[name] for duel in duels)
    line["well_formed"] = fmean(r["well_formed"] for r in everyone)
    line["completions/clipped_ratio"] = fmean(not r["finished"] for r in everyone)
    line["frac_reward_zero_std"] = len(flat) / len(groups)
    line["flat/right"] = sum(map(all, flat)) / len(groups)
    line["flat/wrong"] = sum(not any(verdicts) for verdicts in flat) / len(groups)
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
