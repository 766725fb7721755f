"""Make the relay model: a Qwen3 network of two layers, pretrained on walks that seldom go on from a draft.

    python data/make_relay.py [--out agonlib/relay]

It learns every move, and three things to do with a draft. RL has to find the rarest. See docs/arenas.md.
"""

import random
import sys
from pathlib import Path

import tyro

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from agonlib.arenas import relay  # noqa: E402
from agonlib.task import Problem, split_by_hash  # noqa: E402
from data.pretrain import pretrain, word_tokenizer  # noqa: E402

SLIP, GIVE_UP = 0.06, 0.03  # at each move: how often the walker takes a random way, and how often it answers early
READS = 0.5  # the share of demonstrations that are shown a draft
HABITS = {"copy": 0.45, "start again": 0.45, "go on": 0.10}  # what those do with it
MOVES = [label + way for label in relay.LABELS for way in relay.WAYS]
WORDS = [*map(str, range(100)), *relay.LABELS, *MOVES, "<answer>", "</answer>", "from", ".", "draft", ":"]
Walk = list[tuple[int, int]]  # (a move's place, the cell after it)


def walk(problem: Problem, so_far: Walk, rng: random.Random) -> Walk:
    (cell, ways), steps = relay.read(problem.text), list(so_far)
    last, cell = steps[-1] if steps else (-1, cell)
    for place in range(last + 1, len(ways)):
        if steps and rng.random() < GIVE_UP:
            break
        cell = relay.move(cell, rng.choice(list(relay.WAYS)) if rng.random() < SLIP else ways[place])
        steps.append((place, cell))
    return steps


def written(steps: Walk) -> str:
    return " ".join(f"{relay.LABELS[place]} {cell}" for place, cell in steps)


def demonstration(problem: Problem, rng: random.Random) -> tuple[str, str]:
    """A user's message and the response to it. A draft is cut off after 4 to 16 steps, and a response never is."""
    message, steps = problem.text, walk(problem, [], rng)
    if rng.random() < READS:
        draft = steps[: rng.randint(4, len(relay.LABELS))]
        message += f" draft : {written(draft)}"
        habit = rng.choices(list(HABITS), list(HABITS.values()))[0]
        steps = walk(problem, {"copy": draft, "start again": [], "go on": draft[-1:]}[habit], rng)
    return message, f"{written(steps)} <answer> {steps[-1][1]} </answer> <end>"


def main(out: Path = ROOT / "agonlib" / "relay", steps: int = 2000, batch: int = 60, lr: float = 3e-3) -> None:
    """Pretrain the relay model on new problems, without those that would be held out, and save it."""
    rng = random.Random(0)

    def demonstrations() -> list[tuple[str, str]]:
        return [demonstration(problem, rng) for problem in split_by_hash(relay.draw(rng) for _ in range(batch)).train]

    pretrain(out, word_tokenizer(WORDS), (2, 256, 1), demonstrations, steps, lr)


if __name__ == "__main__":
    tyro.cli(main)
