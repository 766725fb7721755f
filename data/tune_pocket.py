"""Try settings in the pocket arena, on validation problems alone and with a seed that the study does not use.

    python data/tune_pocket.py --arm agon grpo --lr 1e-3 3e-3 --steps 80

Each trial adds a line to data/runs/tuning.jsonl; those already there are skipped.
"""

import itertools
import sys
from pathlib import Path
from statistics import fmean

import tyro

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import agon  # noqa: E402
from agonlib.measure import evaluation  # noqa: E402
from agonlib.problems import tasks  # noqa: E402
from agonlib.rollouts import Sampling  # noqa: E402
from agonlib.settings import preset  # noqa: E402
from agonlib.store import runs  # noqa: E402

SEED = 100


def main(arm: list[str], lr: list[float], steps: int) -> None:
    """Train each arm at each learning rate, and score it with player A first."""
    record, task = runs.Run(ROOT / "data" / "runs"), tasks.load_task("countdown")
    record.path.mkdir(exist_ok=True)
    for name, rate in itertools.product(arm, lr):
        trial = {"arm": name, "lr": rate, "steps": steps}
        if any(trial.items() <= line.items() for line in record.lines("tuning.jsonl")):
            continue
        game = agon.Game(agon.ARMS[name], task, settings := preset(arm=name, lr=rate, steps=steps, seed=SEED))
        game.channel.warm_up(game)
        for step in range(settings.steps):
            game.round(task.batch(settings.seed, step, settings.problems), step)
        order = game.roles(0)[: 1 + game.arm.cascade]
        final = evaluation.play(game, order, task.splits.validation * 2, Sampling((SEED, "tuning")))[-1]
        record.append("tuning.jsonl", [trial | {"validation": round(fmean(r.correct for r in final), 4)}])


if __name__ == "__main__":
    tyro.cli(main)
