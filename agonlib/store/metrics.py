"""Sum a step up as one line of metrics.jsonl (docs/reference.md)."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from agon import Game, learning_rate
from agonlib import plugins
from agonlib.rollouts import Rollout, Round
from agonlib.store.logs import OUTCOMES, ROLES, Record, record
from agonlib.team import team

Updates = Mapping[str, tuple[float, float]]  # one process's loss and gradient norm, by player


def of_step(game: Game, step: int, played: Round) -> tuple[Record, list[Record]]:
    """The line, and the duels behind it. Under torchrun every process calls this, and both cover them all."""
    settings, arm = game.settings, game.arm
    reviews = team().gather(plugins.ask(game, "review", played.duels))
    mine = [record(duel[0], duel[-1]) | answers(duel, arm.exchange) for duel in played.duels]
    duels = [duel for part in team().gather(mine) for duel in part]
    updates = team().gather(played.updates)
    logprobs = team().gather([rollout.completion.logprobs for duel in played.duels for rollout in duel])
    line = metrics(step, duels, updates, learning_rate(step, settings), settings.group, arm.plain_grpo)
    line |= entropy([response for part in logprobs for response in part]) | own(reviews)
    if game.task.reward_funcs:
        from agonlib.graders import trl

        line |= further(duels, trl.names(game.task.reward_funcs))
    return line, duels


def answers(duel: Sequence[Rollout], exchange: bool) -> Record:
    """What a duel's record does not show: whether the draft gave an answer, and whether its reader repeated it."""
    first, last = ("".join((r.answer or "").split()) for r in (duel[0], duel[-1]))
    return {"no_answer": not first} | ({"same_answer": bool(first) and first == last} if exchange else {})


def metrics(
    step: int, duels: Sequence[Record], updates: Sequence[Updates], lr: float, group: int, pooled: bool
) -> Record:
    """With TRL's names where they fit. `pooled`: a problem's 2N responses are one group."""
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
    cut_off = [duel["outcome"] for duel in duels if not duel["draft"]["finished"]]
    for outcome in ("repaired", "both_wrong"):  # finishing a draft is easier than finding its mistake
        line[f"cut_off/{outcome}"] = cut_off.count(outcome) / len(duels)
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
