"""The `critic` arm, after RARO (arXiv:2511.21667): a rival that learns to spot the expert replaces the verifier.

A answers. B sees A's answer and an expert's in random order, and names the expert's or calls a tie:

    B names        the expert's   A's   a tie
    B earns        1              0     0.55
    A earns        0              1     0.6

A can win by answering as the expert does, or by finding B's blind spots. Two things work against that. Each step
replays as many earlier pairs, which B is taught with their known answer. And since B has seen only what the base
would write, each of A's tokens pays for straying from it: its advantage falls by KL * log(pi / pi_base).
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from agon import Arm, Game
from agonlib.arms._teaching import first_attempts, teach, written
from agonlib.errors import UserError
from agonlib.player import Player
from agonlib.rollouts import Duel, Prompt, Rollout, Sampling, Update, settled
from agonlib.settings import Settings
from agonlib.task import Problem, Task
from agonlib.team import team

# What B names -> (A earns, B earns). A verdict that cannot be read says nothing about A.
PAYS = {"expert": (0.0, 1.0), "policy": (1.0, 0.0), "tie": (0.6, 0.55), None: (0.6, 0.0)}
REPLAYED = 512  # earlier problems that B remembers
PACE = 0.25  # of the learning rate, for B
KL = 0.3  # with none, A learns routes that fool B and solve nothing
ASKED = "Here are two answers, each with the problem. Reply 1 or 2 for the expert's, or 0 if you cannot tell."
_Pair = tuple[str, str, str]  # the problem, the expert's answer and A's


def check_experts(task: Task) -> None:
    if lacking := next((problem for problem in task.splits.train if not task.expert(problem)), None):
        raise UserError(
            f"This arm learns from an expert's answers, and {lacking.where or repr(lacking.text[:50])} has none: "
            "use a file with an 'answer' column and no tests, or a task with an `expert`."
        )


def pair(critic: Player, text: str, expert: str, answer: str, expert_is: int) -> Prompt:
    """`expert_is` 1 or 2. A's answer is cut, so that a long one cannot fill the context."""
    answer = answer[: critic.settings.max_prompt_tokens]
    first, second = (expert, answer) if expert_is == 1 else (answer, expert)
    # The problem follows each answer: a tiny critic learns much sooner to compare what stands side by side.
    turns = ("system", ASKED), ("user", f"Draft: {first}\n\n{text}\n\nDraft: {second}\n\n{text}")
    return Prompt(Problem(text), critic.base.chat.encode(turns))


def lesson(critic: Player, text: str, expert: str, answer: str, expert_is: int) -> Rollout:
    """Who wrote what is known without a verifier."""
    verdict = 0 if answer.split() == expert.split() else expert_is
    shown = written(critic, pair(critic, text, expert, answer, expert_is), str(verdict))
    return replace(shown, credit=[1.0] * len(shown))


def cut_short(answer: str, rng: random.Random) -> str:
    words = answer.split()
    return " ".join(words[: rng.randrange(len(words))])


def judge(critic: Player, pairs: Sequence[_Pair], sampling: Sampling) -> list[Rollout]:
    """A judgement counts as right where it names the expert."""
    places = random.Random(repr((sampling.key, pairs))).choices((1, 2), k=len(pairs))
    prompts = [pair(critic, *each, place) for each, place in zip(pairs, places, strict=True)]
    judgements = []
    for prompt, place, said in zip(prompts, places, critic.sample(prompts, sampling), strict=True):
        names = {"0": "tie", str(place): "expert", str(3 - place): "policy"}
        named = names.get(said.text.removeprefix("<think>").strip())
        judgements.append(Rollout(critic.name, prompt, said, "", named, bool(named), settled(named == "expert")))
    return judgements


def _by_problem(pairs: list[_Pair], n: int) -> list[list[_Pair]]:
    return [pairs[i : i + n] for i in range(0, len(pairs), n)]


def _pairs(task: Task, answers: Sequence[Rollout]) -> list[_Pair]:
    return [(r.problem.text, task.expert(r.problem), r.answer or "") for r in answers]


class Critic(Game):
    """A duel is A's answer and B's judgement of it."""

    def check(self, task: Task, settings: Settings) -> None:
        check_experts(task)
        if any(problem.image for problem in task.splits.train):
            raise UserError("The critic reads text alone: choose another --arm for problems with pictures.")

    def __init__(self, arm: Arm, task: Task, settings: Settings) -> None:
        super().__init__(arm, task, settings)
        self.critic = self.players[1]
        self.critic.settings = replace(settings, lr=PACE * settings.lr, max_tokens=2)  # a digit, and the stop token
        self.replayed: list[Rollout] = []  # the lessons that go with the latest duels

    def warm_up(self) -> dict[str, int]:
        """Guessing earns 0.5, so an untaught B would always call a tie."""
        rng = random.Random(self.settings.seed)
        attempts, _ = first_attempts(self, self.players[0])
        pairs = _pairs(self.task, attempts)
        # The untrained A mostly rambles. From that alone B would learn that the shorter answer is the expert's.
        pairs += [(text, expert, cut_short(expert, rng)) for text, expert, _ in pairs]
        lessons = [lesson(self.critic, *each, place) for each in pairs for place in (1, 2)]
        return teach(self.critic, rng.sample(lessons, len(lessons)), len(attempts), rate=16)

    def duels(self, drafter: Player, challenger: Player, problems: Sequence[Problem], sampling: Sampling) -> list[Duel]:
        answers = self.draft(drafter, problems, sampling)
        for answer, start in self.untrained(drafter).logprobs(answers).items():
            pairs = zip(start.tolist(), answer.completion.logprobs, strict=True)
            answer.credit = [KL * (base - own) for base, own in pairs]
        fresh = _pairs(self.task, answers)
        self.replayed = self.replay(fresh, random.Random(repr((sampling.key, fresh))))
        return list(map(Duel, answers, judge(challenger, fresh, sampling.then("judge"))))

    def replay(self, fresh: list[_Pair], rng: random.Random) -> list[Rollout]:
        """As many earlier pairs as there are fresh ones. The recent ones are likelier."""
        n = self.settings.group
        earlier: list[list[_Pair]] = self.critic.memory.get("replay") or _by_problem(fresh, n)
        recency = [1 / (age + n) for age in reversed(range(len(earlier)))]
        chosen = rng.choices(earlier, recency, k=len(fresh))
        return [lesson(self.critic, *rng.choice(pairs), rng.choice((1, 2))) for pairs in chosen]

    def pay(self, duels: Sequence[Duel]) -> None:
        for answer, judgement in duels:
            name, (for_a, for_b) = f"the critic's pick, {judgement.answer}", PAYS[judgement.answer]
            answer.terms = {name: for_a, "format": self.arm.format_reward * answer.well_formed}
            judgement.terms = {name: for_b}

    def learn(self, player: Player, rollouts: Sequence[Rollout], step: int) -> Update:
        return super().learn(player, [*self.replayed, *rollouts] if player is self.critic else rollouts, step)

    def review(self, duels: Sequence[Duel]) -> dict[str, float]:
        memory, own = self.critic.memory, _pairs(self.task, [duel.draft for duel in duels])
        pairs = [pair for part in team().gather(own) for pair in part]
        memory["replay"] = (memory.get("replay", []) + _by_problem(pairs, self.settings.group))[-REPLAYED:]
        shown = {"ties": "tie", "critic fooled": "policy"}
        return {name: fmean(duel.challenge.answer == named for duel in duels) for name, named in shown.items()}

    def lineups(self) -> list[list[Player]]:
        return [self.players[:1]]


CHANGES = {"exchange": False, "rotate": False, "cascade": False, "game": Critic}
