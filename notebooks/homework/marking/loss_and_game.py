"""Homework 1: the solutions, some likely mistakes, and the inputs on which a student's functions are tried."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray as Array
from numpy.random import Generator

from notebooks.homework.marking.questions import Call, Case, Function, Question, compared

SHEET = "1_the_loss_and_the_game.ipynb"
TRIES = range(5)
AVERAGES = ("token", "response", "fixed")


def advantages(rewards: Array, baseline: str, scale: bool) -> Array:
    result = np.zeros(rewards.shape)
    for out, row in zip(result, rewards, strict=True):
        graded = row[~np.isnan(row)]
        if len(set(graded)) > 1:  # exactly: three rewards of 0.1 have a spread of 2e-17, and not of 0
            v = graded.mean() if baseline == "mean" else (graded.sum() - graded) / (len(graded) - 1)
            out[~np.isnan(row)] = (graded - v) / (graded.std(ddof=1) if scale else 1)
    return result


def loss(
    logp: Array, old_logp: Array, ref_logp: Array, advantage: Array, mask: Array, clip: Array, beta: float, average: str
) -> float:
    ratio, gap, a = np.exp(logp - old_logp), ref_logp - logp, advantage[:, None]
    per_token = -np.minimum(ratio * a, ratio.clip(1 - clip[0], 1 + clip[1]) * a) + beta * (np.exp(gap) - gap - 1)
    sums = np.where(mask, per_token, 0).sum(1)  # NaN times 0 is NaN, so multiplying by the mask would not do
    if average == "response":
        return (sums / mask.sum(1)).mean()
    return sums.sum() / (mask.sum() if average == "token" else mask.size)


def loss_gradient(
    logp: Array, old_logp: Array, ref_logp: Array, advantage: Array, mask: Array, clip: Array, beta: float
) -> Array:
    ratio, a = np.exp(logp - old_logp), advantage[:, None]
    stopped = np.where(a > 0, ratio > 1 + clip[1], ratio < 1 - clip[0])
    slope = np.where(stopped, 0, -ratio * a) + beta * (1 - np.exp(ref_logp - logp))
    return np.where(mask, slope, 0) / mask.sum()


def duel_rewards(right: Array, formed: Array, length: Array, bonus: float, penalty: float, tiebreak: float) -> Array:
    a, b = right
    rivalry = bonus * b * (1 - a) - penalty * a * (1 - b) + tiebreak * a * b * (length[1] < length[0])
    return 2 * right + 0.5 * formed + np.stack([-bonus * b * (1 - a) / 2, rivalry])


def game_step(logits: Array, step: int, right: Array, bonus: float, lr: float) -> Array:
    drafter, challenger = step % len(logits), (step + 1) % len(logits)
    (a, b), p, gradient = right, 1 / (1 + np.exp(-logits)), np.zeros(logits.shape)
    gradient[drafter, 0] = (advantages(2.0 * a, "mean", True) * (a - p[drafter, 0])).mean()
    advantage = advantages(2.0 * b + bonus * b * (1 - a), "mean", True)
    for skill, used in (1, a), (2, 1 - a):
        gradient[challenger, skill] = (used * advantage * (b - p[challenger, skill])).mean()
    return logits + lr * gradient


def _default_spread(rewards: Array, baseline: str, scale: bool) -> Array:
    """As with np.std's default, which divides by the count."""
    count = np.maximum(np.isfinite(rewards).sum(1, keepdims=True), 2)
    right = advantages(rewards, baseline, scale)
    return right / np.sqrt(1 - 1 / count) if scale else right


def _drafter_keeps_all(right: Array, formed: Array, *others: Any) -> Array:
    paid = duel_rewards(right, formed, *others)
    paid[0] = 2 * right[0] + 0.5 * formed[0]
    return paid


def _but(function: Function, place: int, change: Function) -> Function:
    """`function`, with one of its arguments changed first."""
    return lambda *call: function(*(change(x) if i == place else x for i, x in enumerate(call)))


# For each function, feedback and the wrong answer that earns it.
MISTAKES: dict[str, dict[str, Function]] = {
    "advantages": {
        "An ungraded response is not one that earned 0.": _but(advantages, 0, np.nan_to_num),
        "The spread divides by one less than the count.": _default_spread,
    },
    "loss": {
        "A loss is minimised, so its sign is the objective's reversed.": lambda *call: -loss(*call),
        "The clip has two different widths.": _but(loss, 5, lambda clip: clip[[0, 0]]),
    },
    "loss_gradient": {
        "A clipped token has no policy gradient.": _but(loss_gradient, 5, lambda clip: np.full(2, 99)),
        "The KL term has a gradient too.": _but(loss_gradient, 6, lambda beta: 0),
    },
    "duel_rewards": {
        "The drafter loses half of the bonus.": _drafter_keeps_all,
        "A tie in length earns nothing.": _but(duel_rewards, 2, lambda n: np.stack([n[0] + 1, n[1]])),
    },
    "game_step": {
        "The roles move on at every step.": _but(game_step, 1, lambda step: 0),
        "The step goes up the gradient of the objective.": _but(game_step, 4, lambda lr: -lr),
    },
}


# Inputs are small and have two decimals, since the feedback prints the first one that went wrong.

# 1.1


def _groups(rng: Generator) -> Array:
    return rng.choice(30, (2, rng.integers(3, 6)), replace=False) / 10


def _awkward_groups(rng: Generator) -> list[Array]:
    flat, ungraded, mixed = _groups(rng), _groups(rng), rng.uniform(0, 3, (5, 4)).round(2)
    flat[0] = 2
    ungraded[1, rng.integers(3)] = np.nan
    rounded = [value for value in np.arange(1, 100) / 100 if np.full(3, value).std() > 0]  # the spread is not quite 0
    mixed[0], mixed[1], mixed[2, 1:], mixed[3, 1] = rng.choice(rounded), np.nan, np.nan, np.nan
    mixed[0, 0] = np.nan
    return [flat, ungraded, mixed]


def _advantages_question(rng: Generator) -> Question:
    def case(baseline: str, scale: bool, *given: Case) -> Case:
        return Case([(_groups(rng), baseline, scale) for _ in TRIES], given)

    mean, mean_scaled, others = case("mean", False), case("mean", True), case("others", False)
    others_scaled = case("others", True, mean_scaled)
    awkward = [
        Case([(rewards, *plain.calls[0][1:]) for rewards in _awkward_groups(rng)], [plain])
        for plain in (mean, mean_scaled, others, others_scaled)
    ]
    return compared(
        "1.1",
        advantages,
        MISTAKES["advantages"],
        (1, "the mean as the baseline, and the spread", [mean, mean_scaled]),
        (1, "the others as the baseline", [others, others_scaled]),
        (1, "flat groups and ungraded responses", awkward),
    )


# 1.2 and 1.3. On a single token every average is the same, and there is no padding. With an advantage of 0 only the KL
# term is left, and with a beta of 0 only the policy term.


def _clip(rng: Generator) -> Array:
    return np.array([rng.uniform(0.1, 0.2), rng.uniform(0.3, 0.4)]).round(2)


def _token(rng: Generator, log_ratio: float, advantage: float, beta: float) -> Call:
    """The arguments that `loss` and `loss_gradient` share, for one response of one token."""
    logp, gap = rng.uniform(-4, -2), rng.choice([-1, 1]) * rng.uniform(0.3, 1)
    logps = [np.array([[x]]).round(2) for x in (logp, logp - log_ratio, logp + gap)]
    return *logps, np.array([advantage]).round(2), np.array([[True]]), _clip(rng), round(beta, 2)


def _policy_tokens(rng: Generator) -> list[Call]:
    """For each sign of the advantage, ratios inside the clip, beyond it on each side, and between its two widths."""
    log_ratios = [0, 0.06, -0.06, 0.6, -0.6, 0.22, -0.27]
    return [_token(rng, log_ratio, sign * rng.uniform(0.5, 2), 0) for log_ratio in log_ratios for sign in (1, -1)]


def _kl_tokens(rng: Generator, with_policy: bool) -> list[Call]:
    sizes = rng.uniform(0.5, 2, len(TRIES)) if with_policy else np.zeros(len(TRIES))
    return [_token(rng, rng.normal(0, 0.4), advantage, rng.uniform(0.1, 0.5)) for advantage in sizes]


def _batch(rng: Generator, term: str) -> Call:
    """Responses of unequal lengths, in which only the "policy" term or only the "kl" term is not 0."""
    tokens = rng.integers(4, 6)
    mask = np.arange(tokens) < rng.permutation(tokens)[:3, None] + 1
    logp = rng.uniform(-4, -2, mask.shape)
    logps = [x.round(2) for x in (logp, logp + rng.normal(0, 0.4, mask.shape), logp + rng.normal(0, 0.5, mask.shape))]
    if term == "policy":
        return *logps, rng.normal(size=3).round(2), mask, _clip(rng), 0.0
    return *logps, np.zeros(3), mask, _clip(rng), round(rng.uniform(0.1, 0.5), 2)


def _padded_with_nan(call: Call) -> Call:
    """The same call, with one more column of padding, and NaN in all of the padding."""
    logp, old_logp, ref_logp, advantage, mask, *others = call
    mask = np.pad(mask, ((0, 0), (0, 1)))
    logps = [np.where(mask, np.pad(x, ((0, 0), (0, 1))), np.nan) for x in (logp, old_logp, ref_logp)]
    return *logps, advantage, mask, *others


def _is_a_number(result: Array, call: Call) -> Array:
    return np.isfinite(result).astype(float)


def _terms(rng: Generator, *average: str) -> tuple[Case, Case, Case]:
    """On single tokens: the policy term, the KL term, and the two together."""
    policy = Case([(*call, *average) for call in _policy_tokens(rng)])
    kl = Case([(*call, *average) for call in _kl_tokens(rng, with_policy=False)])
    both = Case([(*call, *average) for call in _kl_tokens(rng, with_policy=True)], [policy])
    return policy, kl, both


def _loss_question(rng: Generator) -> Question:
    policy, kl, both = _terms(rng, "token")
    averages = [
        Case([(*_batch(rng, term), average) for _ in TRIES], [alone])
        for average in AVERAGES
        for term, alone in (("policy", policy), ("kl", kl))
    ]
    padding = [Case([_padded_with_nan(call) for call in plain.calls], [plain]) for plain in averages]
    for alone in policy, kl:  # for a student with no average right
        calls = [_padded_with_nan(call) for call in alone.calls]
        padding.append(Case(calls, [alone], _is_a_number))
    return compared(
        "1.2",
        loss,
        MISTAKES["loss"],
        (1, "the policy term and its clip", [policy]),
        (1, "the KL term", [kl, both]),
        (1, "the three averages", averages),
        (1, "padding that holds NaN", padding),
    )


def _gradient_question(rng: Generator) -> Question:
    policy, kl, both = _terms(rng)
    batches = [Case([_batch(rng, term) for _ in TRIES], [alone]) for term, alone in (("policy", policy), ("kl", kl))]
    return compared(
        "1.3",
        loss_gradient,
        MISTAKES["loss_gradient"],
        (1, "the policy term and its clip", [policy]),
        (1, "the KL term", [kl, both]),
        (1, "the average over tokens, and 0 on the padding", batches),
    )


# 1.4


def _duels(rng: Generator, basics: bool, extras: bool) -> Call:
    """Each of the four outcomes, and both right three times: with a shorter, an equal and a longer challenge."""
    right = np.array([[0, 0, 1, 1, 1, 1], [0, 1, 0, 1, 1, 1]])
    length = np.array([[7, 7, 7, 7, 7, 7], [5, 5, 5, 5, 7, 9]]) + rng.integers(20)
    order = rng.permutation(6)
    right, length = (x[:, order].reshape(2, 2, 3) for x in (right, length))
    bonus, penalty, tiebreak = rng.uniform(0.2, 2, 3).round(2).tolist()
    formed = rng.integers(2, size=right.shape)
    if not basics:
        formed, bonus = np.zeros_like(formed), 0.0
    if not extras:
        penalty = tiebreak = 0.0
    return right, formed, length, bonus, penalty, tiebreak


def _rewards_question(rng: Generator) -> Question:
    basics = Case([_duels(rng, basics=True, extras=False) for _ in TRIES])
    extras = Case([_duels(rng, basics=False, extras=True) for _ in TRIES])
    together = Case([_duels(rng, basics=True, extras=True) for _ in TRIES], [basics])
    return compared(
        "1.4",
        duel_rewards,
        MISTAKES["duel_rewards"],
        (1, "correctness, format and the bonus", [basics]),
        (1, "the penalty and the tiebreak", [extras, together]),
    )


# 1.5


def _step(rng: Generator, players: int, step: int) -> Call:
    right = rng.integers(2, size=(2, 2, rng.integers(4, 7)))
    right[..., :3] = [[[1, 0, 0]], [[1, 1, 0]]]  # so that no group is flat by chance, and the bonus matters
    bonus, lr = rng.uniform(0.5, 2, 2).round(2).tolist()
    return rng.normal(size=(players, 3)).round(2), step, right, bonus, lr


def _twins(rng: Generator, flat: str = "none") -> Call:
    """Two players with the same logits, so that it makes no difference which of them drafts."""
    logits, step, right, bonus, lr = _step(rng, 2, 0)
    if flat == "some":
        right[0, 0], right[1, 1] = rng.integers(2), 0
    elif flat == "all":
        right[:] = rng.integers(2, size=(2, 2, 1))
    return logits[[0, 0]], step, right, bonus, lr


def _ring(rng: Generator) -> list[Call]:
    start = int(rng.integers(12))
    return [_step(rng, players, start + turn) for players in (2, 3, 4) for turn in range(players)]


def _role_cases(rng: Generator, skills: slice) -> tuple[list[Case], list[Case], list[Case]]:
    """For the role that uses these skills: the cases of its update, of who plays it, and of its flat groups."""

    def by_player(result: Array, call: Call) -> Array:
        return (result - call[0])[:, skills]

    def whoever_played(result: Array, call: Call) -> Array:
        return by_player(result, call).sum(0)

    def who_moved(result: Array, call: Call) -> Array:
        return (np.abs(by_player(result, call)) > 1e-7).any(1).astype(float)

    def any_moved(result: Array, call: Call) -> Array:
        return who_moved(result, call).max()

    moves = Case([_twins(rng) for _ in TRIES], view=any_moved)
    update = Case([_twins(rng) for _ in TRIES], view=whoever_played)
    roles = [Case(_ring(rng), [moves], who_moved), Case(_ring(rng), [update], by_player)]
    some_flat = Case([_twins(rng, "some") for _ in TRIES], [update], whoever_played)
    all_flat = Case([_twins(rng, "all") for _ in TRIES], [moves], whoever_played)
    return [update, moves], roles, [some_flat, all_flat]


def _lent_advantages() -> Function:
    """Its source goes to the sandbox, so it holds only what lab.train shows anyway."""

    def advantages(rewards: Array, baseline: str = "mean", scale: bool = True) -> Array:
        if baseline != "mean":
            raise ValueError("question 1.5 asks for the mean as the baseline")
        rewards = np.asarray(rewards, float)
        flat = (rewards == rewards[..., :1]).all(-1, keepdims=True)
        spread = rewards.std(-1, ddof=1, keepdims=True) if scale else 1
        return (rewards - rewards.mean(-1, keepdims=True)) / np.where(flat, np.inf, spread)

    return advantages


def _step_question(rng: Generator) -> Question:
    drafter, who_drafts, flat_drafts = _role_cases(rng, slice(0, 1))
    challenger, who_challenges, flat_challenges = _role_cases(rng, slice(1, 3))
    question = compared(
        "1.5",
        game_step,
        MISTAKES["game_step"],
        (1, "the drafter's update", drafter),
        (1, "the challenger's update", challenger),
        (1, "the roles, at any step and in any ring", who_drafts + who_challenges),
        (1, "flat groups", flat_drafts + flat_challenges),
    )
    return replace(question, lent=_lent_advantages())


def questions(rng: Generator) -> list[Question]:
    makers = _advantages_question, _loss_question, _gradient_question, _rewards_question, _step_question
    return [make(rng) for make in makers]
