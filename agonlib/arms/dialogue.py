"""The `dialogue` arm, after DialogueReason (arXiv:2505.07049) and Solo Performance Prompting (arXiv:2307.05300).

One model speaks both parts of a duel in one response, and plain GRPO pays for it:

    Proposer: a worked attempt   Checker: a second one, after reading the first   <answer> the checker's </answer>

    R = 2 c(answer) + 0.5 [well formed, and both voices speak]

The paper finds dialogue ahead of monologue on compound problems: several in one prompt, all of which must be right.
A small model forgets a format that it does not practise, so every eighth problem here is a compound of two.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agon import Game
from agonlib.arms import GRPO
from agonlib.arms._teaching import first_attempts, reworded, spelled, teach, written
from agonlib.player import Player
from agonlib.responses import parse
from agonlib.rollouts import Duel, Rollout, Sampling, settled
from agonlib.task import Problem

SPEAKERS = "Proposer:", "Checker:"
IN_WARM_UP, IN_RL = 4, 8  # one problem in this many is a compound


@dataclass(frozen=True)
class Compound(Problem):
    parts: tuple[Problem, ...] = ()


def compound(first: Problem, second: Problem) -> Problem:
    if first.image or second.image:  # a prompt holds one picture
        return first
    return Compound(f"{first.text}\n\n{second.text}", first.answer, first.tests, parts=(first, second))


def regrade(game: Game, rollout: Rollout) -> list[str]:
    """A compound takes one whole response for each part. Returns the summaries."""
    if not isinstance(problem := rollout.problem, Compound):
        return [rollout.working]
    *texts, rest = re.split(r"(?<=</answer>)", rollout.text)
    said = [parse(text, game.players[0].base.chat.thinking, finished=True) for text in texts]
    whole = len(said) == len(problem.parts) and not rest.strip()
    right = whole and all(game.task.verdict(p, s.answer) == 1 for p, s in zip(problem.parts, said, strict=True))
    rollout.verdict, rollout.well_formed = settled(right), whole and all(s.well_formed for s in said)
    return [response.summary for response in said]


class Dialogue(Game):
    speakers = 2
    stretch = 3  # two voices and an answer, twice over in a compound

    def voices(self, player: Player, summary: str) -> tuple[str, ...]:
        """What each speaker says, or nothing unless all speak, in order."""
        names = spelled(player, *SPEAKERS)[: self.speakers]
        said = re.fullmatch("(?s)" + "".join(f"{re.escape(name)}(.+?)" for name in names), summary)
        return tuple(" ".join(words.split()) for words in said.groups()) if said else ()

    def warm_up(self) -> dict[str, int]:
        """The lessons are duels of the untrained base with itself, right or wrong, written down as one response."""
        (player,), texts = self.players, list[tuple[Problem, str]]()
        drafts, sampling = first_attempts(self, player)
        for duel in zip(drafts, self.challenge(player, drafts, sampling), strict=True):
            if duel[0].summary and duel[1].well_formed:
                turns = zip(spelled(player, *SPEAKERS), duel[-self.speakers :], strict=False)
                texts.append((duel[0].problem, reworded(duel[1], "\n".join(f"{x} {r.working}" for x, r in turns))))
        lessons = []
        for i, (problem, text) in enumerate(texts):
            if i % IN_WARM_UP == IN_WARM_UP - 1 and (both := compound(problem, texts[i - 1][0])) is not problem:
                problem, text = both, f"{text}\n{texts[i - 1][1]}"
            lessons.append(written(player, self.prompt(player, problem), text))
        return teach(player, lessons, 2 * len(drafts))

    def batch(self, step: int) -> list[Problem]:
        own = super().batch(step)
        due = [(step * len(own) + i) % IN_RL == IN_RL - 1 for i in range(len(own))]
        return [compound(problem, own[i - 1]) if due[i] else problem for i, problem in enumerate(own)]

    def pay(self, duels: Sequence[Duel]) -> None:
        for rollout in (rollout for duel in duels for rollout in duel):
            summaries = regrade(self, rollout)
            rollout.well_formed &= all(self.voices(self.players[0], summary) for summary in summaries)
        super().pay(duels)

    def probes(self, problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
        (player,) = self.players
        answers = self.draft(player, problems, sampling)
        found = {"right": [r.right for r in answers]}
        if self.speakers > 1:
            voices = [self.voices(player, r.working) for r in answers]
            found["both voices speak"] = list(map(bool, voices))
            found["the second voice differs"] = [len(set(said)) > 1 for said in voices]
        if not any(problem.image for problem in problems):
            answers = self.draft(player, [compound(p, problems[i - 1]) for i, p in enumerate(problems)], sampling)
            for answer in answers:
                regrade(self, answer)
            found["both parts of a compound right"] = [r.right for r in answers]
        return found


CHANGES = GRPO | {"game": Dialogue}
