"""Make the pocket model: a Qwen3 network of a million parameters, pretrained on mediocre Countdown demonstrations.

    python data/make_pocket.py [--out agonlib/pocket]

RL only amplifies what a base sometimes does, so these demonstrations decide what it can find. See docs/arenas.md.
"""

import random
import sys
from functools import cache
from pathlib import Path

import tyro
from transformers import PreTrainedTokenizerFast

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from agonlib.arenas import countdown  # noqa: E402
from agonlib.arenas.countdown import Attempt  # noqa: E402
from agonlib.task import Problem  # noqa: E402
from data.pretrain import pretrain, word_tokenizer  # noqa: E402

HIT = 0.3  # an attempt is aimed at the target this often; otherwise it is random
GIVE_UP = 0.5  # after each "no"
MOST_ATTEMPTS = 3
READS = 0.5  # the share of demonstrations that are shown a draft
HABITS = {"copy": 0.3, "ignore": 0.3, "check": 0.4}  # what those do with it

WORDS = "<think> </think> <answer> </answer> use to make draft : yes no + - * = , ( )"


@cache
def options(problem: Problem) -> tuple[list[Attempt], list[Attempt]]:
    numbers, target = countdown.read(problem)
    every = list(countdown.attempts(numbers))
    return [attempt for attempt in every if attempt.y == target], every


def search(problem: Problem, rng: random.Random, first: Attempt | None = None) -> list[Attempt]:
    """Attempts until a hit, or until the solver gives up. A checked draft that misses is always redone."""
    hits, every = options(problem)
    tried = [first] if first else []
    if first in hits:
        return tried
    for _ in range(MOST_ATTEMPTS):
        tried.append(rng.choice(hits if rng.random() < HIT else every))
        if tried[-1] in hits or rng.random() < GIVE_UP:
            break
    return tried


def demonstration(problem: Problem, rng: random.Random) -> tuple[str, str]:
    """A user's message and the response to it."""
    message, tried = problem.text, search(problem, rng)
    last = tried[-1]
    if rng.random() < READS:
        draft = last
        message += f" draft : {draft.steps()}"
        habit = rng.choices(list(HABITS), list(HABITS.values()))[0]
        tried = [] if habit == "copy" else search(problem, rng, draft if habit == "check" else None)
        last = tried[-1] if tried else draft
    thinking = " ".join(f"{a.steps()} {'yes' if a in options(problem)[0] else 'no'}" for a in tried)
    return message, f"<think> {thinking} </think> {last.steps()} <answer> {last.expression()} </answer> <end>"


def make_tokenizer() -> PreTrainedTokenizerFast:
    return word_tokenizer([*map(str, range(countdown.LIMIT + 1)), *WORDS.split()])


def main(out: Path = ROOT / "agonlib" / "pocket", steps: int = 1750, batch: int = 64, lr: float = 3e-3) -> None:
    """Pretrain the pocket model on the training problems alone, and save it as a Hugging Face folder."""
    rng, problems = random.Random(0), countdown.splits().train

    def demonstrations() -> list[tuple[str, str]]:
        return [demonstration(problem, rng) for problem in rng.choices(problems, k=batch)]

    pretrain(out, make_tokenizer(), (4, 512, 4), demonstrations, steps, lr)


if __name__ == "__main__":
    tyro.cli(main)
