"""Homework 1: the solutions, some likely mistakes, and the inputs on which a student's functions are tried."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray as Array
from numpy.random import Generator

from notebooks.homework.marking.questions import Call, Case, Either, Function, Line, Question, compared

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
    return (1 + rng.choice(30, (2, rng.integers(3, 6)), replace=False)) / 10


def _lone_groups(rng: Generator) -> list[Array]:
    """One group a call. No reward is its group's mean, so that a result can be divided by."""
    return [rng.choice([0.1, 0.4, 1.2, 1.9, 3.3], (1, rng.integers(3, 6)), replace=False) for _ in TRIES]


def _rounded(rng: Generator) -> float:
    """The spread of three of these is not quite 0."""
    return rng.choice([value for value in np.arange(1, 100) / 100 if np.full(3, value).std() > 0])


def _awkward_groups(rng: Generator) -> list[Array]:
    flat, ungraded, mixed = _groups(rng), _groups(rng), rng.uniform(0, 3, (5, 4)).round(2)
    flat[0] = 2
    ungraded[1, rng.integers(3)] = np.nan
    mixed[0], mixed[1], mixed[2, 1:], mixed[3, 1] = _rounded(rng), np.nan, np.nan, np.nan
    mixed[0, 0] = np.nan
    nearly_flat = np.eye(4) * rng.choice([-2.0, 2.0, 3.0], 4)
    return [flat, ungraded, mixed, nearly_flat]


def _awkward_beside_plain(rng: Generator, baseline: str, scale: bool) -> Case:
    """An ungraded response leaves the others' advantages as they were, whatever those were. A flat group has none."""
    groups = _lone_groups(rng)
    flat = [np.full((1, 3), _rounded(rng)), np.full((1, 1), 2.0)]
    return Case(
        [(np.append(rewards, [[np.nan]], 1), baseline, scale) for rewards in groups + flat],
        beside=[(rewards, baseline, scale) for rewards in groups + groups[:2]],
        relation=lambda result, plain: result / plain[0, 0],
    )


def _advantages_question(rng: Generator) -> Question:
    def case(baseline: str, scale: bool, *given: Case) -> Case:
        return Case([(_groups(rng), baseline, scale) for _ in TRIES], given)

    mean, mean_scaled = case("mean", False), case("mean", True)
    others, others_scaled = case("others", False, mean), case("others", True, mean_scaled)
    plain = mean, mean_scaled, others, others_scaled
    modes = [one.calls[0][1:] for one in plain]
    groups = _lone_groups(rng)
    with_others, with_mean = ([(rewards, baseline, False) for rewards in groups] for baseline in ("others", "mean"))
    over_mean = Case(with_others, beside=with_mean, relation=np.divide)
    awkward = [
        Case([(rewards, *mode) for rewards in _awkward_groups(rng)], [one])
        for one, mode in zip(plain, modes, strict=True)
    ]
    return compared(
        "1.1",
        advantages,
        MISTAKES["advantages"],
        Line(1, "the mean as the baseline, and the spread", [mean, mean_scaled]),
        Line(
            1,
            "the others as the baseline",
            [others, others_scaled],
            Either([replace(others, given=()), replace(others_scaled, given=()), over_mean]),
        ),
        Line(
            1,
            "flat groups and ungraded responses",
            awkward,
            Either([_awkward_beside_plain(rng, *mode) for mode in modes]),
        ),
    )


# 1.2 and 1.3. On a single token every average is the same, and there is no padding. The policy term is tried where
# both beta and the gap are 0. The KL term is what beta adds to a result.


def _clip(rng: Generator) -> Array:
    return np.array([rng.uniform(0.1, 0.2), rng.uniform(0.3, 0.4)]).round(2)


def _token(rng: Generator, log_ratio: float, advantage: float, beta: float) -> Call:
    """The arguments that `loss` and `loss_gradient` share, for one response of one token."""
    logp, gap = rng.uniform(-4, -2), rng.choice([-1, 1]) * rng.uniform(0.3, 1) if beta else 0
    logps = [np.array([[x]]).round(2) for x in (logp, logp - log_ratio, logp + gap)]
    return *logps, np.array([advantage]).round(2), np.array([[True]]), _clip(rng), round(beta, 2)


def _policy_tokens(rng: Generator) -> list[Call]:
    """For each sign of the advantage, ratios inside the clip, beyond it on each side, and between its two widths."""
    log_ratios = [0, 0.06, -0.06, 0.6, -0.6, 0.22, -0.27]
    return [_token(rng, log_ratio, sign * rng.uniform(0.5, 2), 0) for log_ratio in log_ratios for sign in (1, -1)]


def _kl_tokens(rng: Generator) -> list[Call]:
    """With no advantage, and then with each sign of it, inside the clip and beyond."""
    situations = (0.3, 0), (0.06, 1), (-0.06, -1), (0.6, 1), (-0.6, -1)
    return [_token(rng, ratio, sign * rng.uniform(0.5, 2), rng.uniform(0.1, 0.5)) for ratio, sign in situations]


def _batch(rng: Generator, term: str) -> Call:
    """Responses of unequal lengths, in which only the "policy" term or only the "kl" term is not 0."""
    tokens = rng.integers(4, 6)
    mask = np.arange(tokens) < rng.permutation(tokens)[:3, None] + 1
    logp = rng.uniform(-4, -2, mask.shape).round(2)
    old_logp, ref_logp = (logp + rng.normal(0, 0.5, (2, *mask.shape))).round(2)
    if term == "policy":
        advantage = rng.permutation([1, 1, -1]) * rng.uniform(0.5, 2, 3).round(2)
        return logp, old_logp, logp, advantage, mask, _clip(rng), 0.0
    return logp, old_logp, ref_logp, np.zeros(3), mask, _clip(rng), round(rng.uniform(0.1, 0.5), 2)


def _padded_harmlessly(call: Call) -> Call:
    """The padding's loss is 0, so that it does no harm to add it in."""
    logp, old_logp, ref_logp, advantage, mask, *others = call
    return np.where(mask, logp, -30), old_logp, np.where(mask, ref_logp, -30), np.abs(advantage), mask, *others


def _padded_with(filling: float, call: Call) -> Call:
    """The same call, with one more column of padding, and `filling` in all of the padding."""
    logp, old_logp, ref_logp, advantage, mask, *others = call
    mask = np.pad(mask, ((0, 0), (0, 1)))
    logps = [np.where(mask, np.pad(x, ((0, 0), (0, 1))), filling) for x in (logp, old_logp, ref_logp)]
    return *logps, advantage, mask, *others


def _of_term(term: str, calls: Sequence[Call], *given: Case | Either) -> Case:
    without_kl = [(*call[:6], 0.0, *call[7:]) for call in calls]
    return Case(calls, given, beside=without_kl if term == "kl" else ())


def _terms(rng: Generator, endings: Sequence[Call]) -> tuple[Either, Either, Either]:
    """On single tokens, under any of these last arguments: the policy term, the KL term, and the two together."""
    policy_tokens, kl_tokens = _policy_tokens(rng), _kl_tokens(rng)
    policy = Either([Case([call + end for call in policy_tokens]) for end in endings])
    kl = Either([_of_term("kl", [call + end for call in kl_tokens]) for end in endings])
    return policy, kl, Either([Case(case.calls) for case in kl.cases], [policy])


def _beside_one_token(rng: Generator, endings: Sequence[Call]) -> Case:
    """For a student with neither term right: a batch whose ratios are all 1, as a multiple of one such token."""
    logp, _, _, advantage, *others = _batch(rng, "policy")
    batch, token = (logp, logp, logp, np.abs(advantage), *others), _token(rng, 0, 1, 0)
    return Case([batch + end for end in endings], beside=[token + end for end in endings], relation=np.divide)


def _loss_question(rng: Generator) -> Question:
    endings = [(average,) for average in AVERAGES]
    policy, kl, both = _terms(rng, endings)
    averages, padding = [], []
    for end in endings:
        for term, alone in ("policy", policy), ("kl", kl):
            calls = [_batch(rng, term) + end for _ in range(3)]
            plain = _of_term(term, [_padded_harmlessly(call) for call in calls], alone)
            with_nan = _of_term(term, [_padded_with(np.nan, call) for call in plain.calls], plain)
            averages += [plain, _of_term(term, calls, alone, with_nan)]  # np.nansum alone is no mask
            padding.append(with_nan)
    relative, token = _beside_one_token(rng, endings), _kl_tokens(rng)[1]
    nan_as_any_padding = [
        Case([_padded_with(np.nan, token + end)], beside=[_padded_with(-1, token + end)], relation=np.divide)
        for end in endings
    ]
    return compared(
        "1.2",
        loss,
        MISTAKES["loss"],
        Line(1, "the policy term and its clip", [policy]),
        Line(1, "the KL term", [both, kl]),
        Line(1, "the three averages", averages, relative),
        Line(
            1,
            "padding that holds NaN",
            padding,
            Either(nan_as_any_padding, [Either([*policy.cases, *kl.cases, relative])]),  # so that no constant earns it
        ),
    )


def _gradient_question(rng: Generator) -> Question:
    policy, kl, both = _terms(rng, [()])
    terms = ("policy", policy), ("kl", kl)
    batches = [_of_term(term, [_batch(rng, term) for _ in TRIES], alone) for term, alone in terms]
    return compared(
        "1.3",
        loss_gradient,
        MISTAKES["loss_gradient"],
        Line(1, "the policy term and its clip", [policy]),
        Line(1, "the KL term", [both, kl]),
        Line(1, "the average over tokens, and 0 on the padding", batches, _beside_one_token(rng, [()])),
    )


# 1.4

# Whether the draft is right, whether the challenge is, and how much longer the challenge is.
DUELS = (0, 0, -2), (0, 1, -2), (1, 0, -2), (1, 1, -2), (1, 1, 0), (1, 1, 2)
WITHOUT_EXTRAS = (0, 0, 2), (0, 1, 2), (1, 1, 2)  # in which neither the penalty nor the tiebreak is due


def _duels(rng: Generator, kinds: Sequence[tuple[int, int, int]]) -> Call:
    """The three arrays, for six duels of these kinds."""
    a, b, longer = rng.permutation(np.resize(kinds, (6, 3))).T.reshape(3, 2, 3)
    return np.stack([a, b]), rng.integers(2, size=(2, 2, 3)), np.stack([0 * longer, longer]) + rng.integers(7, 27)


def _rewards_question(rng: Generator) -> Question:
    def weights(count: int) -> list[float]:
        return rng.uniform(0.2, 2, count).round(2).tolist()

    # In whole numbers, so that an array of integers is charged to the line that has the halves.
    bare = [(right, 0 * formed, length, 0.0) for right, formed, length in (_duels(rng, DUELS) for _ in TRIES)]
    whole = [(*call, *rng.permutation([2.0, 3.0, 5.0])[:2].tolist()) for call in bare]
    extras = Case(whole, beside=[(*call, 0.0, 0.0) for call in bare])
    basics = Case([(*_duels(rng, WITHOUT_EXTRAS), *weights(1), 0.0, 0.0) for _ in TRIES])
    basics_anywhere = Case([(*_duels(rng, DUELS), *weights(1), 0.0, 0.0) for _ in TRIES], [extras])
    together = Case([(*_duels(rng, DUELS), *weights(3)) for _ in TRIES], [basics, basics_anywhere])
    return compared(
        "1.4",
        duel_rewards,
        MISTAKES["duel_rewards"],
        Line(1, "correctness, format and the bonus", [basics, basics_anywhere]),
        Line(1, "the penalty and the tiebreak", [together, extras]),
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
    elif flat == "challenges":
        right[1] = 0
    elif flat == "all":
        right[0], right[1] = [[0], [1]], rng.integers(2, size=(2, 1))  # so that every skill is used
    return logits[[0, 0]], step, right, bonus, lr


def _ring(rng: Generator) -> list[Call]:
    start = int(rng.integers(12))
    return [_step(rng, players, start + turn) for players in (2, 3, 4) for turn in range(players)]


def _from_zero(calls: Sequence[Call]) -> list[Call]:
    """For asking only who moved. The logits are also their change, and no random duel can cancel a move."""
    return [(np.zeros_like(logits), step, right[..., :3], *others) for logits, step, right, *others in calls]


def _role_cases(rng: Generator, skills: slice) -> tuple[list[Case], list[Case], list[Case | Either]]:
    """For the role that uses these skills: the cases of its update, of who plays it, and of its flat groups."""

    def by_player(result: Array, call: Call) -> Array:
        return (result - call[0])[:, skills]

    def whoever_played(result: Array, call: Call) -> Array:
        return by_player(result, call).sum(0)

    def who_moved(result: Array, call: Call) -> Array:
        return 1.0 - (np.abs(by_player(result, call)) < 1e-7).all(1)  # NaN is a move

    def any_moved(result: Array, call: Call) -> Array:
        return who_moved(result, call).max()

    moves = Case(_from_zero([_twins(rng) for _ in TRIES]), view=any_moved)
    update = Case([_twins(rng) for _ in TRIES], view=whoever_played)
    roles = [Case(_ring(rng), [update], by_player), Case(_from_zero(_ring(rng)), [moves], who_moved)]
    some_flat = Case([_twins(rng, "some") for _ in TRIES], [update], whoever_played)
    kinds = "all", "challenges"  # a mean over the responses that used a skill is NaN where all drafts are alike
    mixtures = [[_twins(rng, flat) for flat in rng.permutation([kind, "none"] * 5)] for kind in kinds]
    flat_stays = Either([Case(_from_zero(calls), view=any_moved) for calls in mixtures], [moves])
    return [update], roles, [some_flat, flat_stays]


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
        Line(1, "the drafter's update", drafter),
        Line(1, "the challenger's update", challenger),
        Line(1, "the roles, at any step and in any ring", who_drafts + who_challenges),
        Line(1, "flat groups", flat_drafts + flat_challenges),
    )
    return replace(question, lent=_lent_advantages())


def questions(rng: Generator) -> list[Question]:
    makers = _advantages_question, _loss_question, _gradient_question, _rewards_question, _step_question
    return [make(rng) for make in makers]
