"""Which bridge lets the pocket challenger best imitate itself reading the text? `python benchmarks/arms/bridges.py`

Prints the loss on validation problems, in nats a response: lower is better, and the text reader sets the floor.
"""

import sys
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import agon
from agonlib.arms.latent import bridge as latent
from agonlib.arms.latent import warm_up
from agonlib.problems import tasks
from agonlib.settings import preset


class Pooled(nn.Module):
    """A chunk's states are averaged, with learned attention weights, before the same two layers."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        self.score = nn.Linear(source, 1, bias=False)
        up, down = nn.Linear(source, 2 * target, bias=False), nn.Linear(2 * target, target, bias=False)
        self.layers = nn.Sequential(up, nn.GELU(), down)

    def forward(self, states: Tensor) -> Tensor:
        return self.layers((self.score(states).softmax(1) * states).sum(1))


def linear(source: int, target: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(latent.CHUNK * source, target, bias=False))


TRIALS = {  # the bridge, and the depth of the states
    "two layers, middle states": (latent.Bridge, 0.5),
    "two layers, last states": (latent.Bridge, 1.0),
    "one layer, middle states": (linear, 0.5),
    "attention pooling, middle states": (Pooled, 0.5),
}


@torch.no_grad()
def loss(player: agon.Player, answers: list[agon.Rollout]) -> float:
    return -fmean(row.sum().item() for row in player.logprobs(answers).values())


def main() -> None:
    task, settings = tasks.load_task("countdown"), preset(seed=100)
    game = agon.Game(agon.ARMS["agon"], task, settings)
    taught, held = (
        warm_up.lessons(game, game.players[0], p) for p in (task.batch(0, 0, 800), task.splits.validation[:256])
    )
    print(f"{'the base, reading the text':40}{loss(game.players[0], [x.answer for x in held]):6.2f}")
    for name, (bridge, latent.DEPTH) in TRIALS.items():  # noqa: B020
        game = agon.Game(agon.ARMS["agon"], task, settings)
        latent.attach(game, bridge)
        reader = game.players[0]
        warm_up.teach(game, reader, reader, taught)
        print(f"{name:40}{loss(reader, warm_up.answers(game, reader, reader, held)):6.2f}", flush=True)


if __name__ == "__main__":
    main()
