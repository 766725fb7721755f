"""Make the maze model: a Qwen3 network of two layers, pretrained on walks that mostly wander.

    python data/make_maze.py [--out agonlib/maze]

It learns the walls well and the way to each goal poorly, which leaves RL a long climb. See docs/arenas.md.
"""

import random
import sys
from pathlib import Path

import tyro

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from agonlib.arenas import maze  # noqa: E402
from agonlib.task import Problem  # noqa: E402
from data.pretrain import pretrain, word_tokenizer  # noqa: E402

NEAR, AIM_NEAR, AIM_FAR = 2, 0.9, 0.3  # how often a walker takes the best step, within NEAR steps of the goal or beyond
LONGEST = maze.FURTHEST + maze.DETOUR  # steps
READS = 0.5  # the share of demonstrations that are shown a draft
HABITS = {"copy": 0.3, "ignore": 0.3, "check": 0.4}  # what those do with it
WORDS = [*map(str, maze.CELLS), "<answer>", "</answer>", "from", "to", "draft", ":"]


def onward(route: list[int]) -> list[int]:
    """A walk never turns back."""
    return [cell for cell in maze.EXITS[route[-1]] if cell not in route[-2:]]


def walk(route: list[int], goal: int, rng: random.Random) -> list[int]:
    """Go on until the goal, a dead end, a cell that was seen before, or the limit."""
    away = maze.distances(goal)
    while route[-1] not in (goal, *route[:-1]) and len(route) <= LONGEST and (ways := onward(route)):
        if rng.random() < (AIM_NEAR if away[route[-1]] <= NEAR else AIM_FAR):
            ways = [cell for cell in ways if away[cell] == min(away[way] for way in ways)]
        route = [*route, rng.choice(ways)]
    return route


def check(draft: list[int], goal: int, rng: random.Random) -> list[int]:
    """Keep a draft that arrives. Else keep it up to a random fork, and turn another way there."""
    forks = [i for i in range(1, len(draft)) if len(onward(draft[:i])) > 1]
    if draft[-1] == goal or not forks:
        return draft
    i = rng.choice(forks)
    return walk([*draft[:i], rng.choice([cell for cell in onward(draft[:i]) if cell != draft[i]])], goal, rng)


def written(route: list[int]) -> str:
    return " ".join(map(str, route))


def demonstration(problem: Problem, rng: random.Random) -> tuple[str, str]:
    """A user's message and the response to it."""
    (start, goal), message = maze.cells(problem.text), problem.text
    route = walk([start], goal, rng)
    if rng.random() < READS:
        message += f" draft : {written(route)}"
        habit = rng.choices(list(HABITS), list(HABITS.values()))[0]
        route = route if habit == "copy" else check(route, goal, rng) if habit == "check" else walk([start], goal, rng)
    return message, f"{written(route)} <answer> {written(route)} </answer> <end>"


def main(out: Path = ROOT / "agonlib" / "maze", steps: int = 1200, batch: int = 64, lr: float = 3e-3) -> None:
    """Pretrain the maze model on the training problems alone, and save it as a Hugging Face folder."""
    rng, problems = random.Random(0), maze.splits().train

    def demonstrations() -> list[tuple[str, str]]:
        return [demonstration(problem, rng) for problem in rng.choices(problems, k=batch)]

    pretrain(out, word_tokenizer(WORDS), (2, 256, 1), demonstrations, steps, lr)


if __name__ == "__main__":
    tyro.cli(main)
