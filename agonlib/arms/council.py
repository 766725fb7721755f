"""The `council` arm: K rivals in a ring, who revise and then vote. After multi-agent debate (arXiv:2305.14325).

Training is Agon's, and the turn goes round the ring: at step t, member t mod K drafts and the next one challenges.
To answer, all K draft, each revises the draft of the member before it, and the revisions vote:

    answer = the most common of b_1 .. b_K, where b_i ~ pi_i( . | problem, summary of a_(i-1))

Voting alone explains most of what debate gains (arXiv:2508.17536), so one control votes on 2K drafts and revises
nothing. In the other, the last member hands on a wrong draft and votes for it.
"""

from collections.abc import Sequence
from typing import Any

from agon import Game
from agonlib.arms import _voting
from agonlib.player import Player
from agonlib.rollouts import Rollout, Sampling, Stages
from agonlib.settings import Settings
from agonlib.task import Problem, Task

MEMBERS = 3
TRIES = 4  # of the untrained base, to go wrong


class Council(Game):
    argues = True  # draw the argument graphs when a run ends, as `eval.py --argue` would

    def check(self, task: Task, settings: Settings) -> None:
        _voting.check(task)

    def lineups(self) -> list[list[Player]]:
        return [self.players]

    def answer(self, lineup: Sequence[Player], problems: Sequence[Problem], sampling: Sampling) -> Stages:
        if not lineup[0].adapter:  # the untrained pair is the same in every arm
            return super().answer(lineup, problems, sampling)
        first = self.drafts(problems, sampling)
        second = self.revisions(first, sampling)
        return *first, *second, self.vote(second)

    def drafts(self, problems: Sequence[Problem], sampling: Sampling) -> list[list[Rollout]]:
        return [self.draft(member, problems, sampling.then(member.name)) for member in self.players]

    def revisions(self, drafts: Sequence[list[Rollout]], sampling: Sampling) -> list[list[Rollout]]:
        members = enumerate(self.players)
        return [self.challenge(member, drafts[i - 1], sampling.then(member.name)) for i, member in members]

    def vote(self, voters: Sequence[list[Rollout]]) -> list[Rollout]:
        return [_voting.majority(self.task, cast) for cast in zip(*voters, strict=True)]

    def lies(self, problems: Sequence[Problem], sampling: Sampling) -> list[Rollout]:
        """A wrong draft for each problem. Where the untrained base never goes wrong, there is no lie to tell."""
        base = self.untrained(self.players[0])
        found = self.draft(base, problems, sampling.then("lie"))
        for attempt in range(1, TRIES):
            todo = [i for i, draft in enumerate(found) if draft.right or not draft.well_formed]
            again = self.draft(base, [problems[i] for i in todo], sampling.then(attempt))
            for i, draft in zip(todo, again, strict=True):
                found[i] = draft
        return found

    def controls(self, lineup: Sequence[Player], drafts: list[Rollout], sampling: Sampling) -> dict[str, Stages]:
        problems = [draft.problem for draft in drafts]
        first = self.drafts(problems, sampling)
        unrevised = first + self.drafts(problems, sampling.then("again"))
        heard = [*first[:-1], self.lies(problems, sampling)]
        cast = [*self.revisions(heard, sampling)[:-1], heard[-1]]
        return {"vote": (*unrevised, self.vote(unrevised)), "misled": (*heard, *cast, self.vote(cast))}

    def probes(self, problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
        first, found = self.drafts(problems, sampling), {}
        for name, stage in {"drafts": first, "revisions": self.revisions(first, sampling)}.items():
            ballots = [{_voting.ballot(self.task, r) for r in cast} for cast in zip(*stage, strict=True)]
            agree = [len(cast) == 1 and None not in cast for cast in ballots]
            found[f"all {name} agree"] = agree
            found[f"all {name} agree, and are wrong"] = [
                x and not r.right for x, r in zip(agree, stage[0], strict=True)
            ]
        return found


CHANGES = {"players": MEMBERS, "game": Council}
