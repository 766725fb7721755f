"""Agon: two policies learn to reason by competing (V. Beliaev, arXiv:2607.07690).

One frozen 4-bit base carries two LoRA adapters, the players A and B. One step of training:

1. On even steps A is the drafter and B the challenger; on odd steps they swap.
2. For each problem the drafter samples N drafts: private reasoning, a worked summary, an answer.
3. The challenger answers once for each draft. It sees the problem and the summary, nothing else.
4. Both are paid for being right, and a little for format. The challenger earns a bonus for repairing a wrong draft.
5. Rewards become advantages within a problem's N drafts and, separately, within its N challenges.
6. Each player takes a GRPO step on its own responses.

At inference the pair is a cascade: one drafts, the other reads the summary and answers. docs/method.md lists where
we depart from the paper. agonlib/player.py samples and moves the weights, and train.py has the loop.

Tensor axes: N responses in a group, B responses in a batch, T tokens of a response.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agonlib import plugins
from agonlib.responses import parse
from agonlib.rollouts import Duel, Prompt, Rollout, Round, Sampling, Stages, Update, by_problem, distinct, look_up
from agonlib.settings import Settings
from agonlib.task import Problem, Task

if TYPE_CHECKING:  # transformers takes seconds to import, and the tables and the loss do without it
    from agonlib.player import Player

# ---------------------------------------------------------------------------------------------------------------------
# The rewards

RIGHT, WRONG = True, False

# (the draft is, the challenge is) -> (the drafter gets, the challenger gets)
RewardTable = dict[tuple[bool, bool], tuple[float, float]]

AGON: RewardTable = {
    (RIGHT, RIGHT): (2, 2),
    (RIGHT, WRONG): (2, 0),
    (WRONG, RIGHT): (0, 3),  # 2 for being right, and the bonus of 1 for repairing a wrong draft
    (WRONG, WRONG): (0, 0),
}
NO_BONUS: RewardTable = {**AGON, (WRONG, RIGHT): (0, 2)}
MARGIN: RewardTable = {**AGON, (RIGHT, WRONG): (2, -1)}  # spoiling a right draft costs what a repair earns


def payoffs(table: RewardTable, draft: Rollout, challenge: Rollout) -> list[float]:
    """What the drafter and the challenger get. A response that the grader failed on counts as wrong."""
    if draft.judged and challenge.judged:
        return look_up(table, draft.correct, challenge.correct)
    # No bonus or fine may rest on an unknown verdict, so each is paid as if the other had done as well as it did.
    alone = {(first, second): (table[first, first][0], table[second, second][1]) for first, second in table}
    return look_up(alone, draft.correct, challenge.correct)


def length_tiebreak(duel: Duel, settings: Settings) -> float:
    """Between two right answers, the challenger gains by being shorter."""
    draft, challenge = duel
    if len(challenge) >= len(draft):
        return 0.0
    return settings.length_weight * draft.correct * challenge.correct


# ---------------------------------------------------------------------------------------------------------------------
# The arms. An arm is one of the methods that a study compares. Each spends 2N responses on a problem.


@dataclass(frozen=True)
class Arm:
    rewards: RewardTable
    players: int = 2  # 1: the same adapter plays both roles
    exchange: bool = True  # in training, does the challenger read the draft?
    rotate: bool = True  # do the roles swap at each step?
    cascade: bool = True  # at inference, two passes or one?
    trained: bool = True
    format_reward: float = 0.5  # to either side, for a response that has all its parts, in order
    extra: Callable[[Duel, Settings], float] | None = None  # added to the challenger's reward
    game: type[Game] | None = None  # a subclass of Game, to change anything else

    @property
    def plain_grpo(self) -> bool:
        """One player and one prompt: nothing tells the two roles apart."""
        return self.players == 1 and not self.exchange

    @property
    def bonus(self) -> float:
        """What a repair earns the challenger beyond being right."""
        return self.rewards[WRONG, RIGHT][1] - self.rewards[RIGHT, RIGHT][1]

    def under(self, settings: Settings) -> Arm:
        """With the numbers of --format-reward and --bonus. A control with no bonus stays one."""
        arm = self if settings.format_reward is None else replace(self, format_reward=settings.format_reward)
        if settings.bonus is None or not self.bonus:
            return arm
        fines = {-self.bonus: -settings.bonus}  # a fine as large as the bonus stays as large
        table = {cell: (fines.get(a, a), fines.get(b, b)) for cell, (a, b) in self.rewards.items()}
        table[WRONG, RIGHT] = table[WRONG, RIGHT][0], table[RIGHT, RIGHT][1] + settings.bonus
        return replace(arm, rewards=table)


ARMS: plugins.Arms[Arm] = plugins.Arms(  # the paper's rows, to which it adds one for each file in agonlib/arms
    {
        "agon": Arm(AGON),
        "zero-shot": Arm(NO_BONUS, players=1, trained=False, cascade=False),
        "moa": Arm(NO_BONUS, players=1, trained=False),  # "mixture of agents": the untrained model reads its own draft
        "grpo": Arm(NO_BONUS, players=1, exchange=False, cascade=False),
        "grpo-two-pass": Arm(NO_BONUS, players=1, exchange=False),
        "self-refine": Arm(NO_BONUS, players=1),
        "compete": Arm(AGON, exchange=False, cascade=False),
        "coop": Arm(NO_BONUS),
        "margin": Arm(MARGIN),
        "fixed-roles": Arm(AGON, rotate=False),
        "agon-short": Arm(AGON, extra=length_tiebreak),
    }
)

# ---------------------------------------------------------------------------------------------------------------------
# The game

RIVAL_NOISE = 1e-3  # LoRA starts as the base. Noise in player B's adapter makes the two differ from the first step.


class Game:
    """A subclass may replace any method. `Arm(game=...)` names it, and docs/code.md has examples."""

    def __init__(self, arm: Arm, task: Task, settings: Settings) -> None:
        self.arm, self.task, self.settings = arm.under(settings), task, settings
        player_class = self.player_class()
        base = player_class.load_base(settings.model, settings)
        capped = replace(settings, max_tokens=round(self.stretch * settings.max_tokens))  # by default, the same
        self.players = [player_class("a", base, capped, noise=0.0)]
        if arm.players > 1 and settings.model_b:
            base = player_class.load_base(settings.model_b, settings)
        for name in ascii_lowercase[1 : arm.players]:
            self.players.append(player_class(name, base, capped, noise=RIVAL_NOISE))
        # A KL penalty pulls each player towards what it was at the start.
        self.references = {player: player.frozen_copy() for player in self.players if settings.kl}

    def player_class(self) -> type[Player]:
        """Player, of agonlib/player.py, under `--decoder stock`. Else its subclass in agonlib/engine/player.py."""
        return plugins.player_class(self.settings.decoder)

    def batch(self, step: int) -> list[Problem]:
        """The problems of a step."""
        settings = self.settings
        return self.task.batch(settings.seed, step, settings.problems, skip=settings.problems_before)

    def round(self, problems: Sequence[Problem], step: int) -> Round:
        """One step of training."""
        self.task.progress.reach(step, self.settings)  # for a task's own reward functions
        duels = self.play(problems, step)  # steps 1 to 3
        self.score(duels)  # steps 4 and 5
        updates = {}
        for player in self.players:
            own = distinct(rollout for duel in duels for rollout in duel if rollout.player == player.name)
            updates[player.name] = self.learn(player, own, step)  # step 6
        return Round(duels, updates)

    # Playing

    def roles(self, step: int) -> tuple[Player, Player]:
        """Step 1: the drafter and the challenger."""
        turn = step if self.arm.rotate else 0
        return self.players[turn % len(self.players)], self.players[(turn + 1) % len(self.players)]

    def play(self, problems: Sequence[Problem], step: int) -> list[Duel]:
        """N duels for each problem."""
        drafter, challenger = self.roles(step)
        repeated = [problem for problem in problems for _ in range(self.settings.group)]
        # Top-p is 1, so that the samples come from the very distribution whose log-probabilities are trained.
        sampling = Sampling((self.settings.seed, step), self.settings.temperature, top_p=1.0)
        return self.duels(drafter, challenger, repeated, sampling)

    def duels(self, drafter: Player, challenger: Player, problems: Sequence[Problem], sampling: Sampling) -> list[Duel]:
        """One duel for each entry of `problems`. In two controls nobody reads a draft, and a duel is just a pair."""
        if self.arm.exchange:
            return self.cascade(drafter, challenger, problems, sampling)
        if self.arm.plain_grpo:
            both = self.draft(drafter, [*problems, *problems], sampling)
            first, second = both[: len(problems)], both[len(problems) :]
        else:
            first = self.draft(drafter, problems, sampling)
            second = self.draft(challenger, problems, sampling.then("challenge"))
        return [Duel(*pair) for pair in zip(first, second, strict=True)]

    def cascade(
        self, drafter: Player, challenger: Player, problems: Sequence[Problem], sampling: Sampling
    ) -> list[Duel]:
        """Steps 2 and 3: draft, then challenge."""
        drafts = self.draft(drafter, problems, sampling)
        challenges = self.challenge(challenger, drafts, sampling)
        return [Duel(*pair) for pair in zip(drafts, challenges, strict=True)]

    def draft(self, drafter: Player, problems: Sequence[Problem], sampling: Sampling) -> list[Rollout]:
        """Step 2: one draft for each entry of `problems`."""
        prompts = [self.prompt(drafter, problem) for problem in problems]
        return self.respond(drafter, prompts, sampling.then("draft"))

    def challenge(self, challenger: Player, drafts: Sequence[Rollout], sampling: Sampling) -> list[Rollout]:
        """Step 3: one challenge for each draft."""
        prompts = self.brief(challenger, [draft.problem for draft in drafts], drafts)
        return self.respond(challenger, prompts, sampling.then("challenge"))

    def brief(self, challenger: Player, problems: Sequence[Problem], drafts: Sequence[Rollout]) -> list[Prompt]:
        """What the challenger reads of each draft: the summary. Never the reasoning, never the answer block.

        The summary's last step often gives the answer away all the same. `--withhold value` hides it there too.
        """
        pairs = zip(problems, drafts, strict=True)
        return [self.prompt(challenger, problem, draft.summary) for problem, draft in pairs]

    def prompt(self, player: Player, problem: Problem, summary: str | None = None) -> Prompt:
        """The drafter's prompt, or with a summary the challenger's. `Task.turns` words it, and the chat tokenises it.

        The challenger reads "Another student wrote this draft, and is often wrong:", the summary, and the problem.
        """
        return player.base.chat.prompt(self.task, problem, summary, self.settings)

    def respond(self, player: Player, prompts: Sequence[Prompt], sampling: Sampling) -> list[Rollout]:
        """Sample one response for each prompt, cut it into its parts and have its answer graded.

        A response is `<think>` reasoning `</think>` summary `<answer>` ... `</answer>`. One that hits the token cap
        has no answer, and its summary is what it had written after the thinking.
        """
        rollouts = []
        for prompt, completion in zip(prompts, player.sample(prompts, sampling), strict=True):
            response = parse(completion.text, player.base.chat.thinking, completion.finished)
            summary = self.task.withhold(response.summary, response.answer)
            well_formed = response.well_formed and completion.finished
            verdict = self.task.submit(prompt.problem, response.answer)
            rollouts.append(Rollout(player.name, prompt, completion, summary, response.answer, well_formed, verdict))
        return rollouts

    # Rewards and advantages

    def score(self, duels: Sequence[Duel]) -> None:
        """Steps 4 and 5, a problem at a time."""
        for of_one_problem in by_problem(duels):
            self.pay(of_one_problem)
            for group in self.groups(of_one_problem):
                for rollout, further in zip(group, self.task.further_terms(group), strict=True):
                    rollout.terms |= further  # none, unless the task has reward functions of its own
                rewards = torch.tensor([rollout.reward for rollout in group], dtype=torch.float64)
                for rollout, advantage in zip(group, self.advantages(rewards).tolist(), strict=True):
                    rollout.advantage = advantage

    def pay(self, duels: Sequence[Duel]) -> None:
        """Step 4, for one problem's duels: write down each rollout's `terms`. Its reward is their sum."""
        arm = self.arm
        for draft, challenge in duels:
            for_draft, for_challenge = payoffs(arm.rewards, draft, challenge)  # the bonus is paid here
            rival = draft
            if not arm.exchange:  # in this control no draft is read, so one hidden draft is the whole group's rival
                rival = duels[0][0]  # its first
                _, for_challenge = payoffs(arm.rewards, rival, challenge)
            draft.terms, challenge.terms = {"table": for_draft}, {"table": for_challenge}
            if arm.extra:
                name = getattr(arm.extra, "__name__", "extra")
                challenge.terms[name] = arm.extra(Duel(rival, challenge), self.settings)
            for rollout in (draft, challenge):
                rollout.terms["format"] = arm.format_reward if rollout.well_formed else 0.0

    def groups(self, duels: Sequence[Duel]) -> list[Sequence[Rollout]]:
        """Who is compared with whom: a problem's N drafts, and its N challenges. Plain GRPO has one group of 2N."""
        if self.arm.plain_grpo:
            return [distinct(rollout for duel in duels for rollout in duel)]
        return [distinct(role) for role in zip(*duels, strict=True)]  # pairs -> [the drafts, the challenges]

    def advantages(self, rewards: Tensor) -> Tensor:
        """Step 5, for one group. [N] -> [N]."""
        return group_advantages(rewards)

    # Learning

    def learn(self, player: Player, rollouts: Sequence[Rollout], step: int) -> Update:
        """Step 6, for one player: the gradient, then the optimiser's step."""
        old: dict[Rollout, Tensor] = {}  # log pi_old of each rollout's tokens. The first update fills it.
        for _ in range(self.settings.updates):
            loss = self.backward(player, rollouts, old)
            grad_norm = player.step(learning_rate(step, player.settings), count_tokens(rollouts))
        return Update(loss, grad_norm)

    def backward(self, player: Player, rollouts: Sequence[Rollout], old: dict[Rollout, Tensor]) -> float:
        """For each micro-batch, the loss and `backward`. Leaves the gradient in the adapter, and returns the loss."""
        kl, n_tokens = self.settings.kl, count_tokens(rollouts)
        useful = [rollout for rollout in rollouts if any(rollout.advantages) or kl]  # the others would add exactly 0
        reference = self.references[player].logprobs(useful) if kl else {}
        total = 0.0
        for batch, logp, mask in player.micro_batches(useful):  # B rollouts, log pi of their tokens [B, T], [B, T]
            # At the first update, pi is pi_old: the ratio is 1, and its gradient is that of logp. The sampler's own
            # numbers would differ by rounding.
            for rollout, row in zip(batch, logp, strict=True):
                old.setdefault(rollout, row[: len(rollout)].detach())
            old_logp = padded([old[rollout] for rollout in batch])
            ref_logp = padded([reference[rollout] for rollout in batch]) if kl else None
            advantages = padded([torch.tensor(rollout.advantages) for rollout in batch]).to(logp.device)
            loss = self.loss(logp, old_logp, advantages, mask, n_tokens, ref_logp)
            loss.backward()
            total += loss.item()
        return total

    def loss(
        self, logp: Tensor, old_logp: Tensor, advantages: Tensor, mask: Tensor, n_tokens: int, ref_logp: Tensor | None
    ) -> Tensor:
        """The share of some responses in the step's loss. Their shares add up."""
        return grpo_loss(logp, old_logp, advantages, mask, n_tokens, self.settings.clip, self.settings.kl, ref_logp)

    # Inference

    def lineups(self) -> list[list[Player]]:
        """Who may answer a test problem, in the order of speaking. Validation problems pick one lineup."""
        a, b = self.roles(0)
        lineups = [[a, b], [b, a]] if self.arm.cascade else [[a], [b]]
        return lineups[:1] if a is b else lineups

    def answer(self, lineup: Sequence[Player], problems: Sequence[Problem], sampling: Sampling) -> Stages:
        """The drafts and, where a second player speaks, its challenges. The last of these is the answer."""
        drafts = self.draft(lineup[0], problems, sampling.then(lineup[0].name))
        if len(lineup) == 1:
            return (drafts,)
        return drafts, self.challenge(lineup[1], drafts, sampling)

    def untrained(self, player: Player) -> Player:
        """The player's base, with no adapter."""
        return type(player)("base", player.base, self.settings)

    # For subclasses. The paper's game needs none of these, and the code around the loop calls them all.

    stretch = 1.0  # the cap on a response, in units of --max-tokens
    argues = False  # True: a run ends by drawing argument graphs, as `eval.py --argue` does

    def check(self, task: Task, settings: Settings) -> None:
        """Raise UserError for a task that the game cannot play. No model is loaded yet, so there are no players."""

    def warm_up(self) -> dict[str, int]:
        """Teach the players before RL. Returns its cost, as `rollouts` and `tokens_trained`."""
        return {}

    def review(self, duels: Sequence[Duel]) -> dict[str, float]:
        """Shares for metrics.jsonl by name, after each step."""
        return {}

    def controls(self, lineup: Sequence[Player], drafts: list[Rollout], sampling: Sampling) -> dict[str, Stages]:
        """Other ways to answer the test problems by name, each a row of the table."""
        return {}

    def probes(self, problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
        """A number for each problem by name. They are taken before and after RL."""
        return {}

    def __new__(cls, arm: Arm | None = None, *_: Any, **__: Any) -> Game:
        """`Game(arm, ...)` gives the subclass that the arm names, if it names one."""
        return super().__new__(arm.game if cls is Game and arm and arm.game else cls)


def without_players(arm: Arm, task: Task, settings: Settings) -> Game:
    """A game that loads no model. It can check a task, and pay."""
    game = Game.__new__(Game, arm)
    game.arm, game.task, game.settings = arm.under(settings), task, settings
    return game


# ---------------------------------------------------------------------------------------------------------------------
# GRPO


def group_advantages(rewards: Tensor) -> Tensor:
    """A = (R - mean) / std within a group. [..., N] -> [..., N]."""
    if rewards.shape[-1] < 2 or not rewards.isfinite().all():
        raise ValueError("Advantages need finite rewards, and at least two in a group.")
    advantages = (rewards - rewards.mean(-1, keepdim=True)) / rewards.std(-1, keepdim=True)
    # A flat group teaches nothing. Its rewards may still differ by rounding, as 0.1 + 0.2 does from 0.3.
    flat = torch.isclose(rewards, rewards[..., :1], rtol=1e-9, atol=1e-12).all(-1, keepdim=True)
    return advantages.masked_fill(flat, 0.0)


def grpo_loss(
    logp: Tensor,  # [B, T] log-probability of each sampled token, under the policy being trained
    old_logp: Tensor,  # [B, T] the same under the policy that sampled it
    advantages: Tensor,  # [B] or [B, T]: every token of a response has the response's advantage
    mask: Tensor,  # [B, T] true on response tokens, the stop token included
    n_tokens: int,  # response tokens in the whole step, so that micro-batches add up to one mean
    clip: float = 0.2,
    kl: float = 0.0,
    ref_logp: Tensor | None = None,  # [B, T] the same under the starting policy
) -> Tensor:
    """With one update a batch the ratio is 1 and this is REINFORCE: the value may print 0, the gradient is not."""
    ratio = torch.exp((logp - old_logp) * mask)  # r = pi / pi_old                                       [B, T]
    advantage = advantages.reshape(len(logp), -1)  # A                                         [B, 1] or [B, T]
    clipped = ratio.clamp(1 - clip, 1 + clip)
    per_token = -torch.minimum(ratio * advantage, clipped * advantage)  # -min(r A, clip(r) A)           [B, T]
    if kl:
        if ref_logp is None:
            raise ValueError("A KL penalty needs ref_logp.")
        gap = (ref_logp - logp) * mask  # d = log(pi_ref / pi)                                           [B, T]
        per_token = per_token + kl * (gap.exp() - gap - 1)  # e^d - d - 1 estimates KL(pi || pi_ref)     [B, T]
    return (per_token * mask).sum() / n_tokens


def padded(rows: list[Tensor]) -> Tensor:
    """B rows of up to T numbers -> [B, T], filled up with zeros."""
    return pad_sequence(rows, batch_first=True)


def count_tokens(rollouts: Sequence[Rollout]) -> int:
    return sum(len(rollout) for rollout in rollouts)


def learning_rate(step: int, settings: Settings) -> float:
    """Up in a line for a tenth of the steps, then down in a line. No step gets 0."""
    warmup = max(1, settings.steps // 10)
    rising = (step + 1) / warmup
    falling = (settings.steps - step) / max(1, settings.steps - warmup)
    return settings.lr * min(rising, falling)


def show_table(arm: Arm) -> str:
    """An arm's rewards, as text."""
    if arm.game and arm.game.pay is not Game.pay:
        return f"{arm.game.__name__}.pay decides the rewards."
    word = {RIGHT: "right", WRONG: "wrong"}
    lines = ["draft  challenge  drafter gets  challenger gets"]
    for (draft, challenge), (for_draft, for_challenge) in arm.rewards.items():
        lines.append(f"{word[draft]:7}{word[challenge]:11}{for_draft:12g}{for_challenge:17g}")
    lines.append(f"Each gets {arm.format_reward:g} more for a well-formed response.")
    if arm.extra:
        lines.append(f"The challenger also gets {getattr(arm.extra, '__name__', 'extra')}.")
    return "\n".join(lines)
