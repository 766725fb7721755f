"""The `process` arm, after RLVMR (arXiv:2507.22844): tagged steps earn advantages of their own.

A summary is a row of steps, and each begins with a tag. A step's reward r is 1 or 0, by a rule:

    <planning>     the response turns out right
    <explore>      the step is valid and new
    <reflection>   the step is valid and new, and the one before it was not

    A(token) = A_outcome + (r - mean) / std, over a problem's steps with the same tag

That is the paper's even mix of the two, times two. The task's `steps` say what is valid, without the gold answer.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from agon import Game
from agonlib.arms import GRPO
from agonlib.arms._teaching import first_attempts, public, reworded, spelled, teach, token_at, written
from agonlib.graders.steps import steps_of
from agonlib.responses import ANSWER_BEGUN
from agonlib.rollouts import Duel, Rollout

TAGS = PLAN, EXPLORE, REFLECT = "<planning>", "<explore>", "<reflection>"
WORDS = 4  # at least, after a tag of the warm-up. With a tag before every cell, the maze model loses its way.


class Tagged(NamedTuple):
    tag: str
    start: int  # in the response's text, the tag included
    end: int
    reward: float


def tagged_steps(game: Game, rollout: Rollout) -> list[Tagged]:
    words, text = spelled(game.players[0], *TAGS), rollout.text
    end = begun.start() if (begun := ANSWER_BEGUN.search(text, public(rollout))) else len(text)
    marks = list(re.compile("|".join(map(re.escape, words))).finditer(text, public(rollout), end))
    tags, starts = [TAGS[words.index(mark[0])] for mark in marks], [mark.start() for mark in marks]
    ends = [*starts[1:], end][: len(marks)]
    # The task checks the steps in their places, with all else blanked out.
    bare = ""
    for tag, mark, stop in zip(tags, marks, ends, strict=True):
        bare = bare.ljust(mark.end() - 1) + "\n" + ("" if tag == PLAN else text[mark.end() : stop])
    sound, seen = [list[bool]() for _ in marks], set[str]()
    for step in steps_of(game.task, rollout.problem, bare):
        if step.text:
            sound[bisect_right(starts, step.at) - 1].append(not step.fault and step.text not in seen)
            seen.add(step.text)
    good = [tag == PLAN or (bool(own) and all(own)) for tag, own in zip(tags, sound, strict=True)]
    rewards = [
        {PLAN: rollout.right, EXPLORE: good[i], REFLECT: good[i] and i > 0 and not good[i - 1]}[tag]
        for i, tag in enumerate(tags)
    ]
    return list(map(Tagged, tags, starts, ends, map(float, rewards)))


class Tags(Game):
    """The tags are taught and asked for, but only the outcome is paid."""

    stretch = 1.5

    def warm_up(self) -> dict[str, int]:
        """The base's own responses, with tags put in. They teach the format, and no solution that it did not have."""
        (player,), lessons = self.players, []
        plan, explore, reflect = spelled(player, *TAGS)
        attempts, _ = first_attempts(self, player)
        for attempt in (attempt for attempt in attempts if attempt.well_formed):
            asked = steps_of(self.task, attempt.problem, attempt.problem.text)  # the plan repeats the last thing asked
            goal = next((step.text for step in reversed(asked) if step.text), "")
            lines, seen, failed = [f"{plan} {goal}"], set[str](), False
            for step in (step for step in steps_of(self.task, attempt.problem, attempt.working) if step.text):
                if len(lines) == 1 or failed or len(lines[-1].split()) > WORDS:
                    lines.append(reflect if failed else explore)
                lines[-1] += f" {step.text}"
                failed = bool(step.fault) or step.text in seen
                seen.add(step.text)
            lessons.append(written(player, attempt.prompt, reworded(attempt, "\n".join(lines))))
        return teach(player, lessons, len(attempts))

    def pay(self, duels: Sequence[Duel]) -> None:
        """The format reward asks for a plan and a step. Else a policy escapes the rules by dropping its tags."""
        plan, explore, _ = map(re.escape, spelled(self.players[0], *TAGS))
        for rollout in (rollout for duel in duels for rollout in duel):
            rollout.well_formed &= bool(re.match(f"(?s){plan}.*{explore}.", rollout.working))
        super().pay(duels)

    def review(self, duels: Sequence[Duel]) -> dict[str, float]:
        return {"keeps the tags": fmean(r.well_formed for duel in duels for r in duel)}


class Process(Tags):
    def pay(self, duels: Sequence[Duel]) -> None:
        """The table pays the outcome. Each step's advantage goes into the credit of its tokens."""
        super().pay(duels)
        steps = {rollout: tagged_steps(self, rollout) for duel in duels for rollout in duel}
        by_tag = {tag: [step.reward for own in steps.values() for step in own if step.tag == tag] for tag in TAGS}
        spread = {tag: (fmean(rewards), stdev(rewards)) for tag, rewards in by_tag.items() if len(set(rewards)) > 1}
        for rollout, own in steps.items():
            rollout.credit = [0.0] * len(rollout)
            for step in (step for step in own if step.tag in spread):
                mean, std = spread[step.tag]
                first, last = (token_at(self.players[0], rollout, place) for place in (step.start, step.end))
                rollout.credit[first:last] = [(step.reward - mean) / std] * (last - first)


CHANGES = GRPO | {"game": Process}
