"""When does rivalry pay? Try ideas in the maze, each beside controls with the same rollouts, passes and lessons.

    python data/try_rivalry.py --idea halves far --seed 100 101

Each trial adds a line to data/runs/maze/ideas.jsonl; those already there are skipped. Every prediction below was
committed before its trials ran. rivalry_table.py prints what came of them, and docs/results.md reads it.
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import tyro

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import agon  # noqa: E402
from agonlib.arenas import maze  # noqa: E402
from agonlib.measure.evaluation import bits, right  # noqa: E402
from agonlib.player import Player  # noqa: E402
from agonlib.rollouts import Completion, Duel, Rollout, Round, Sampling  # noqa: E402
from agonlib.settings import preset  # noqa: E402
from agonlib.store.runs import Run  # noqa: E402
from agonlib.task import Problem, Splits  # noqa: E402

STEPS = 100
LESSONS = 20  # updates of imitation for each half of the map


class Halves(agon.Game):
    """Before RL, A imitates shortest routes to goals in the top half, and B in the bottom. A lone player gets both."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        rng, train = np.random.default_rng(self.settings.seed), self.task.splits.train
        halves = [[p for p in train if maze.cells(p.text)[1] // 50 == half] for half in (0, 1)]
        for _, (player, problems) in itertools.product(range(LESSONS), zip(self.roles(0), halves, strict=True)):
            lessons = [self.lesson(player, problems[i]) for i in rng.choice(len(problems), 64)]
            tokens = sum(map(len, lessons))
            player.backward(lessons, lambda _, logp, mask: -(logp * mask).sum() / tokens)  # noqa: B023
            player.step(self.settings.lr, tokens)
        for player in self.players:
            player.optimizer.state.clear()

    def lesson(self, player: Player, problem: Problem) -> Rollout:
        route = " ".join(map(str, maze.shortest(*maze.cells(problem.text))))
        text = f"{route} <answer> {route} </answer> <end>"
        said = Completion(tuple(player.base.chat.tokenizer.encode(text)), [], True, text)
        prompt, verdict = self.prompt(player, problem), self.task.submit(problem, route)
        return Rollout(player.name, prompt, said, route, route, True, verdict)


class Disputed(agon.Game):
    """Up to half of a step's problems are earlier ones, drawn by how often a duel's two verdicts last differed."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.disputes: dict[Problem, float] = {}

    def round(self, problems: Sequence[Problem], step: int) -> Round:
        weights, seen = np.array(list(self.disputes.values())), list(self.disputes)
        count = min(len(problems) // 2, int(np.count_nonzero(weights)))
        rng = np.random.default_rng([self.settings.seed, step])
        again = [seen[i] for i in rng.choice(len(seen), count, False, weights / weights.sum())] if count else []
        played = super().round([*again, *problems[count:]], step)
        for problem, duels in itertools.groupby(played.duels, lambda duel: duel.draft.problem):
            self.disputes[problem] = fmean(draft.right != challenge.right for draft, challenge in duels)
        return played


class Shared(agon.Game):
    """Each player learns from its rival's responses as from its own. A lone player takes two steps on its batch."""

    def round(self, problems: Sequence[Problem], step: int) -> Round:
        duels = self.play(problems, step)
        self.score(duels)
        everything = [rollout for duel in duels for rollout in duel]
        return Round(duels, {player.name: self.learn(player, everything, step) for player in self.roles(0)})


class WeakDrafter(agon.Game):
    """A always drafts and never learns, so most drafts stay wrong."""

    def round(self, problems: Sequence[Problem], step: int) -> Round:
        duels = self.play(problems, step)
        self.score(duels)
        return Round(duels, {"b": self.learn(self.players[1], [duel.challenge for duel in duels], step)})


class BothRoles(agon.Game):
    """Each player drafts for half of a step's problems and challenges on the rest, so no update is for one role."""

    def play(self, problems: Sequence[Problem], step: int) -> list[Duel]:
        half = len(problems) // 2
        return super().play(problems[:half], 2 * step) + super().play(problems[half:], 2 * step + 1)


def far(splits: Splits) -> Splits:
    def kept(problems: list[Problem]) -> list[Problem]:
        return [problem for problem in problems if maze.distance(problem) >= 10]

    return Splits(kept(splits.train), 3 * kept(splits.validation), 3 * kept(splits.test))  # a third are left


ARMS = {name: agon.ARMS[name] for name in ("agon", "coop", "grpo", "self-refine")}
LARGE_BONUS = agon.Arm({**agon.AGON, (agon.WRONG, agon.RIGHT): (0, 8)})
THREE = {name: ARMS[name] for name in ("agon", "coop", "grpo")}
BONUSES = {"agon": ARMS["agon"], "coop": ARMS["coop"], "bonus-6": LARGE_BONUS}


@dataclass(frozen=True)
class Idea:
    prediction: str
    arms: dict[str, agon.Arm] = field(default_factory=THREE.copy)
    game: type[agon.Game] = agon.Game
    problems: Callable[[Splits], Splits] = lambda splits: splits


IDEAS = {
    "plain": Idea(
        "grpo and self-refine lead agon, and coop is level with it. A third pass, which every trial scores, adds more "
        "to agon than to grpo, but less than the gap between them.",
        ARMS,
    ),
    "halves": Idea(
        "The pair gains more from its second pass than in any other idea, but one player with both lessons is still "
        "ahead. The bonus adds under 2 points.",
        game=Halves,
    ),
    "far": Idea(
        "On routes of 10 steps or more, a draft is seldom right and is checked at a glance. Repairs give the pair "
        "rewards where grpo has flat groups, so agon beats coop and halves its gap to grpo.",
        problems=far,
    ),
    "disputed": Idea("Every arm learns faster, since fewer groups are flat. Their order stays.", game=Disputed),
    "shared": Idea(
        "If the pair is slow because each player sees half of the rollouts, this closes the gap to plain self-refine. "
        "It does not pass grpo with as many updates.",
        game=Shared,
    ),
    "large-bonus": Idea(
        "From the game on paper: with a drafter that learns, a bonus of 6 raises repairs, lowers keeping, and moves "
        "accuracy by under a point.",
        {"bonus-6": LARGE_BONUS},
    ),
    "weak-drafter": Idea(
        "From the game on paper: this is where the bonus helps. Repairs and accuracy rise with it, from coop to agon "
        "to bonus-6, and keeping falls.",
        {name: replace(arm, rotate=False) for name, arm in BONUSES.items()},
        WeakDrafter,
    ),
    # These two came after the first seed of the others. Their controls of one player are those of "plain".
    "fixed-roles": Idea(
        "A drafts at every step, so it gets half of grpo's drafts and not a quarter. The pair beats plain agon by 5 "
        "points of area, and stays behind grpo. The bonus adds under 2.",
        {name: replace(ARMS[name], rotate=False) for name in ("agon", "coop")},
    ),
    "both-roles": Idea(
        "If an update for one role undoes the other, this beats plain agon by 3 points of area. It stays behind grpo.",
        {name: ARMS[name] for name in ("agon", "coop")},
        BothRoles,
    ),
}


def passes(game: agon.Game, problems: list[Problem], count: int, key: str) -> list[str]:
    """Who is right after each pass. A drafts, and then the players take turns."""
    sampling = Sampling((game.settings.seed, key))
    stages = [game.draft(game.players[0], problems, sampling)]
    for turn in range(1, count):
        stages.append(game.challenge(game.roles(0)[turn % 2], stages[-1], sampling.then(turn)))
    return [bits(right(stage)) for stage in stages]


def trial(idea: Idea, arm: str, seed: int, lr: float, steps: int, test: bool) -> dict[str, Any]:
    task = maze.task(idea.problems(maze.splits()))
    game = idea.game(idea.arms[arm], task, preset("maze", arm=arm, seed=seed, lr=lr, steps=steps))
    problems, key = (task.splits.test, "test") if test else (task.splits.validation, "validation")
    curve = [passes(game, problems, 2, key)]
    for step in range(steps):
        game.round(task.batch(seed, step, game.settings.problems), step)
        if (step + 1) % (steps // 4) == 0:
            curve.append(passes(game, problems, 2 + (step + 1 == steps), key))
    return {"curve": curve}


def main(
    idea: tuple[str, ...],
    arm: tuple[str, ...] = (),
    seed: tuple[int, ...] = (100,),
    lr: tuple[float, ...] = (preset("maze").lr,),
    test: bool = False,
    steps: int = STEPS,
    out: Path = ROOT / "data" / "runs" / "maze",
) -> None:
    """--arm picks some of an idea's arms. --test scores on the test problems, to confirm an idea on fresh seeds."""
    if not set(idea) <= set(IDEAS) or steps < 4 or steps % 4:
        sys.exit(f"error: choose each --idea from {', '.join(IDEAS)}, and --steps as a multiple of 4.")
    out.mkdir(parents=True, exist_ok=True)
    record = Run(out)
    for name, rate, number in itertools.product(idea, lr, seed):
        for own in [own for own in IDEAS[name].arms if own in arm or not arm]:
            named = {"idea": name, "arm": own, "seed": number, "lr": rate, "steps": steps}
            named["split"] = "test" if test else "validation"
            if not any(named.items() <= line.items() for line in record.lines("ideas.jsonl")):
                record.append("ideas.jsonl", [named | trial(IDEAS[name], own, number, rate, steps, test)])


if __name__ == "__main__":
    tyro.cli(main)
