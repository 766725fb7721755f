"""Agon: two policies learn to reason by competing (V. Beliaev, arXiv:2607.07690).

One frozen 4-bit base carries two LoRA adapters, A and B. One step:

1. On even steps A is the drafter and B the challenger; on odd steps they swap.
2. For each problem the drafter samples N drafts: private reasoning, a worked summary, an answer.
3. The challenger answers once for each draft. It sees the problem and the summary, nothing else.
4. Both are paid for being right. The challenger earns a bonus where it is right and the draft was wrong.
5. Rewards become advantages within a problem's N drafts and, separately, within its N challenges.
6. Each adapter takes a GRPO step on its own responses.

At inference the pair is a cascade: one drafts, the other reads the summary and answers.

We depart from the paper in two places. Training samples at top-p 1, so that the samples and their log-probabilities
come from one distribution, and the cascade's direction is picked on validation problems. docs/method.md lists what
the paper leaves open and what we chose.

Tensor axes: G groups, N responses in a group, B responses in a batch, T tokens of a response.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agonlib.arms import Arms
from agonlib.engine import seams
from agonlib.engine.models import Base
from agonlib.engine.player import Player
from agonlib.engine.seams import Channel, Coach, Pay, Play
from agonlib.responses import parse
from agonlib.rollouts import Duel, Episode, Prompt, Rollout, Round, Sampling, Terms, Update, look_up
from agonlib.settings import Settings
from agonlib.store.rules import show_table  # noqa: F401 (the lessons call agon.show_table)
from agonlib.task import Problem, Task


class Game:
    def round(self, problems: Sequence[Problem], step: int) -> Round:
        """One training step."""
        duels = self.play(problems, step)  # steps 1 to 3
        self.score(duels)  # steps 4 and 5
        own = {p: [rollout for duel in duels for rollout in duel if rollout.player == p.name] for p in self.players}
        return Round(duels, {player.name: self.learn(player, own[player], step) for player in self.players})  # step 6

    def roles(self, step: int) -> tuple[Player, Player]:
        """Step 1: the drafter and the challenger."""
        turn, players = step * self.arm.rotate, self.players
        return players[turn % len(players)], players[(turn + 1) % len(players)]

    def play(self, problems: Sequence[Problem], step: int) -> list[Duel]:
        """N duels for each problem. Agon's play is `cascade`; its controls' plays stand with the arms, below."""
        sampling = Sampling((self.settings.seed, step), self.settings.temperature, top_p=1.0)
        repeated = [problem for problem in problems for _ in range(self.settings.group)]
        return self.arm.plays.sample(self, *self.roles(step), repeated, sampling)

    def cascade(
        self, drafter: Player, challenger: Player, problems: Sequence[Problem], sampling: Sampling
    ) -> list[Duel]:
        """Steps 2 and 3: draft, then challenge. At inference, the pair's answer is the challenger's."""
        drafts = self.draft(drafter, problems, sampling)
        return list(map(Duel, drafts, self.challenge(challenger, drafts, sampling)))

    def score(self, duels: Sequence[Duel]) -> None:
        """Steps 4 and 5: fill in each rollout's reward and advantage, a problem at a time."""
        for start in range(0, len(duels), self.settings.group):
            own = duels[start : start + self.settings.group]
            groups: dict[str, list[Rollout]] = {role: [] for role in self.arm.plays.roles}
            for duel, paid in zip(own, self.arm.pays(self, own), strict=True):
                for role, rollout, terms in zip(self.arm.plays.roles, duel, paid, strict=True):
                    rollout.terms, rollout.reward = terms, sum(terms.values())
                    groups[role].append(rollout)
            for group in groups.values():
                advantages = group_advantages(torch.tensor([r.reward for r in group], dtype=torch.float64))
                for rollout, advantage in zip(group, advantages.tolist(), strict=True):
                    rollout.advantage = advantage

    def learn(self, player: Player, rollouts: Sequence[Rollout], step: int) -> Update:
        """Step 6, for one player."""
        old: dict[Rollout, Tensor] = {}
        for _ in range(self.settings.updates):
            loss = self.backward(player, rollouts, old)
            grad_norm = player.step(learning_rate(step, self.settings), sum(map(len, rollouts)))
        return Update(loss, grad_norm)

    def backward(self, player: Player, rollouts: Sequence[Rollout], old: dict[Rollout, Tensor]) -> float:
        """Leave the gradient of the GRPO loss in the player's adapter. `old` remembers the policy that sampled."""
        settings = self.settings
        n_tokens = sum(map(len, rollouts))  # counted before anything is skipped or split
        useful = [r for r in rollouts if any(r.advantages) or settings.kl]  # the others would add exactly 0
        reference = self.references[player].logprobs(useful) if settings.kl else {}

        def loss(batch: list[Rollout], logp: Tensor, mask: Tensor) -> Tensor:
            # On the first update the policy still is the one that sampled, so it needs no pass of its own.
            old_rows = [old.setdefault(r, row[: len(r)].detach()) for r, row in zip(batch, logp, strict=True)]
            old_logp = pad_sequence(old_rows, batch_first=True)
            ref_logp = pad_sequence([reference[r] for r in batch], batch_first=True) if settings.kl else None
            advantages = pad_sequence([torch.tensor(r.advantages) for r in batch], batch_first=True).to(logp.device)
            return grpo_loss(logp, old_logp, advantages, mask, n_tokens, settings.clip, settings.kl, ref_logp)

        return player.backward(useful, loss)

    # What those steps are made of

    def __init__(self, arm: Arm, task: Task, settings: Settings) -> None:
        self.arm, self.task, self.settings, self.channel = arm, task, settings, arm.channel or Channel()
        base = Base.of(settings.model, settings)
        self.players, self.coach = [Player("a", base, settings, noise=0.0)], arm.coach or Coach()
        if arm.players > 1:
            base_b = Base.of(settings.model_b, settings) if settings.model_b else base
            self.players += [Player(chr(ord("a") + i), base_b, settings, B_NOISE) for i in range(1, arm.players)]
        self.channel.attach(self)
        self.coach.attach(self)
        self.references = {player: player.frozen_copy() for player in self.players if settings.kl}

    def draft(self, drafter: Player, problems: Sequence[Problem], sampling: Sampling) -> list[Rollout]:
        """One draft for each entry of `problems`."""
        return self.respond(drafter, [self.prompt(drafter, problem) for problem in problems], sampling.then("draft"))

    def brief(self, challenger: Player, problems: Sequence[Problem], drafts: Sequence[Rollout]) -> list[Prompt]:
        """What the challenger reads of each draft: the summary. Never the reasoning, never the answer block."""
        prompts = [self.prompt(challenger, problem, d.summary) for problem, d in zip(problems, drafts, strict=True)]
        return self.channel.brief(self, challenger, prompts, drafts)  # the paper's channel passes them on as they are

    def challenge(self, challenger: Player, drafts: Sequence[Rollout], sampling: Sampling) -> list[Rollout]:
        """One challenge for each draft."""
        prompts = self.brief(challenger, [draft.problem for draft in drafts], drafts)
        return self.respond(challenger, prompts, sampling.then("challenge"))

    def prompt(self, player: Player, problem: Problem, summary: str | None = None) -> Prompt:
        """The plain prompt, or with a summary the challenger's, in this player's own tokens."""
        return player.base.chat.prompt(self.task, problem, summary, self.settings)

    def respond(self, player: Player, prompts: Sequence[Prompt], sampling: Sampling) -> list[Rollout]:
        """Sample one response for each prompt, cut it into its parts and have its answer graded."""
        rollouts = []
        for prompt, completion in zip(prompts, player.sample(prompts, sampling), strict=True):
            response = parse(completion.text, player.base.chat.thinking, completion.finished)
            summary = self.task.withhold(response.summary, response.answer)
            well_formed = response.well_formed and completion.finished
            verdict = self.task.submit(prompt.problem, response.answer)
            rollouts.append(Rollout(player.name, prompt, completion, summary, response.answer, well_formed, verdict))
        return rollouts


B_NOISE = 1e-3  # LoRA starts as the base; noise in B's zero matrix makes the two players differ from the first step

# ---------------------------------------------------------------------------------------------------------------------
# GRPO


def group_advantages(rewards: Tensor) -> Tensor:
    """A = (R - mean) / std within each group. [G, N] -> [G, N]."""
    if rewards.shape[-1] < 2 or not rewards.isfinite().all():
        raise ValueError("Advantages need finite rewards, and at least two in a group.")
    advantages = (rewards - rewards.mean(-1, keepdim=True)) / rewards.std(-1, keepdim=True)
    # A flat group teaches nothing. An epsilon in the divisor would blow its rounding errors up instead.
    flat = (rewards == rewards[..., :1]).all(-1, keepdim=True)
    return advantages.masked_fill(flat, 0.0)


def grpo_loss(
    logp: Tensor,  # [B, T] log-probability of each sampled token, under the policy being trained
    old_logp: Tensor,  # [B, T] the same under the policy that sampled it
    advantages: Tensor,  # [B], or [B, T] for an arm that also pays single steps
    mask: Tensor,  # [B, T] true on response tokens, the stop token included
    n_tokens: int,  # response tokens in the whole step, so that micro-batches add up to one mean
    clip: float = 0.2,
    kl: float = 0.0,
    ref_logp: Tensor | None = None,  # [B, T] the same under the starting policy
) -> Tensor:
    """With one update a batch the ratio is 1 and this is REINFORCE: the value may print 0, the gradient is not."""
    ratio = torch.exp((logp - old_logp) * mask)  # r = pi / pi_old                                       [B, T]
    advantage = advantages.reshape(len(logp), -1)  # every token of a response shares its advantage      [B, 1]
    clipped = ratio.clamp(1 - clip, 1 + clip)
    per_token = -torch.minimum(ratio * advantage, clipped * advantage)  # -min(r A, clip(r) A)           [B, T]
    if kl:
        if ref_logp is None:
            raise ValueError("A KL penalty needs ref_logp.")
        gap = (ref_logp - logp) * mask  # d = log(pi_ref / pi)                                           [B, T]
        per_token = per_token + kl * (gap.exp() - gap - 1)  # e^d - d - 1 estimates KL(pi || pi_ref)     [B, T]
    return (per_token * mask).sum() / n_tokens


def learning_rate(step: int, settings: Settings) -> float:
    """Up in a line for a tenth of the steps, then down in a line. No step gets 0."""
    warmup = max(1, settings.steps // 10)
    return settings.lr * min((step + 1) / warmup, (settings.steps - step) / max(1, settings.steps - warmup))


# ---------------------------------------------------------------------------------------------------------------------
# The rewards

RIGHT, WRONG = True, False

# (the draft is, the challenge is) -> (the drafter gets, the challenger gets)
RewardTable = dict[tuple[bool, bool], tuple[float, float]]

AGON: RewardTable = {
    (RIGHT, RIGHT): (2, 2),
    (RIGHT, WRONG): (2, 0),
    (WRONG, RIGHT): (0, 3),  # 2 for being right, and the conversion bonus c(b) (1 - c(a))
    (WRONG, WRONG): (0, 0),
}
NO_BONUS: RewardTable = {**AGON, (WRONG, RIGHT): (0, 2)}
MARGIN: RewardTable = {**AGON, (RIGHT, WRONG): (2, -1)}  # c(b) - c(a) in place of the bonus


def length_tiebreak(duel: Duel, settings: Settings) -> float:
    """w c(a) c(b) [len(b) < len(a)]: between two right answers, the challenger gains by being shorter."""
    draft, challenge = duel
    return settings.length_weight * draft.correct * challenge.correct * (len(challenge) < len(draft))


def rewards(duel: Duel, arm: Arm, settings: Settings) -> tuple[float, float]:
    """What the drafter and the challenger earn from one duel."""
    for_draft, for_challenge = arm.terms(duel, settings)
    return sum(for_draft.values()), sum(for_challenge.values())


# ---------------------------------------------------------------------------------------------------------------------
# The arms: every method is a row, and one loop serves them all, with 2N rollouts a problem


def _apart(game: seams.Game, a: Player, b: Player, problems: list[Problem], how: Sampling) -> list[Duel]:
    """No exchange: each answers the plain prompt."""
    return list(map(Duel, game.draft(a, problems, how), game.draft(b, problems, how.then("challenge"))))


def _alone(game: seams.Game, player: Player, _: Player, problems: list[Problem], how: Sampling) -> list[Duel]:
    """Plain GRPO: 2N responses, paired up only so that the rest of the loop is the same."""
    responses = game.draft(player, problems * 2, how)
    return list(map(Duel, responses[: len(problems)], responses[len(problems) :]))


@dataclass(frozen=True)
class Arm:
    rewards: RewardTable
    players: int = 2  # 1: the same adapter plays both roles
    exchange: bool = True  # in training, does the challenger read the draft?
    rotate: bool = True
    cascade: bool = True  # at inference, two passes or one?
    trained: bool = True
    format_reward: float = 0.5  # to either side, for a response that has all its parts, in order
    extra: Callable[[Duel, Settings], float] | None = None  # added to the challenger's reward
    channel: Channel | None = None  # carries something other than text from the draft to the challenger
    play: Play | None = None  # in place of the play that the flags above name
    pay: Pay | None = None  # in place of the table
    coach: Coach | None = None  # works around the rounds: a warm-up, the choice of problems, another way to answer

    @property
    def plain_grpo(self) -> bool:
        """One player and one prompt: nothing tells the two roles apart."""
        return self.players == 1 and not self.exchange

    @property
    def plays(self) -> Play:
        unread = Play(_alone, roles=("draft", "draft")) if self.plain_grpo else Play(_apart)  # one group, or two
        return self.play or (Play(lambda game, *rest: game.cascade(*rest)) if self.exchange else unread)

    def pays(self, game: Game, duels: Sequence[Episode]) -> Sequence[Sequence[Terms]]:
        """Each challenge is paid against the draft that it read. Unread, the first draft stands for them all."""
        if self.pay:
            return self.pay(game, duels)
        met = [Duel(duel[0] if self.exchange else duels[0][0], duel[1]) for duel in duels]
        own, theirs = ([self.terms(duel, game.settings) for duel in pairs] for pairs in (duels, met))
        return [(for_draft, for_challenge) for (for_draft, _), (_, for_challenge) in zip(own, theirs, strict=True)]

    def terms(self, duel: Episode, settings: Settings) -> tuple[Terms, Terms]:
        """The drafter's and the challenger's reward, term by term."""
        draft, challenge = duel
        for_draft, for_challenge = look_up(self.rewards, draft.correct, challenge.correct)
        extra = {getattr(self.extra, "__name__", "extra"): self.extra(Duel(*duel), settings)} if self.extra else {}
        return (
            {"table": for_draft, "format": self.format_reward * draft.well_formed},
            {"table": for_challenge, **extra, "format": self.format_reward * challenge.well_formed},
        )


_PAPER = {
    "zero-shot": Arm(NO_BONUS, players=1, trained=False, cascade=False),
    "moa": Arm(NO_BONUS, players=1, trained=False),
    "grpo": Arm(NO_BONUS, players=1, exchange=False, cascade=False),
    "grpo-two-pass": Arm(NO_BONUS, players=1, exchange=False),
    "self-refine": Arm(NO_BONUS, players=1),
    "compete": Arm(AGON, exchange=False, cascade=False),
    "coop": Arm(NO_BONUS),
    "margin": Arm(MARGIN),
    "fixed-roles": Arm(AGON, rotate=False),
    "agon-short": Arm(AGON, extra=length_tiebreak),
    "agon": Arm(AGON),
}
ARMS = Arms(_PAPER)  # with a row for each file in agonlib/arms
