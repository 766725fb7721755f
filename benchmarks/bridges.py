"""Which bridge lets the pocket challenger best imitate itself reading the text? `python benchmarks/bridges.py`

Prints the loss on validation problems, in nats a response: lower is better, and the text reader sets the floor.
"""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import agon
from agonlib import latent, tasks
from agonlib.settings import preset


class Pooled(nn.Module):
    """A chunk's states are averaged, with learned attention weights, before the same two layers."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        self.score = nn.Linear(source, 1)
        self.layers = nn.Sequential(nn.Linear(source, 2 * target), nn.GELU(), nn.Linear(2 * target, target))

    def forward(self, states: Tensor) -> Tensor:
        return self.layers((self.score(states).softmax(1) * states).sum(1))


def linear(source: int, target: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(latent.CHUNK * source, target))


TRIALS = {  # the bridge, the depth of the states, and whether the adapter is warmed up too
    "two layers, middle states, with the adapter": (latent.Bridge, 0.5, True),
    "two layers, middle states, bridge alone": (latent.Bridge, 0.5, False),
    "two layers, last states, with the adapter": (latent.Bridge, 1.0, True),
    "two layers, first layer's states, with the adapter": (latent.Bridge, 0.25, True),
    "one layer, middle states, with the adapter": (linear, 0.5, True),
    "attention pooling, middle states, with the adapter": (Pooled, 0.5, True),
}


@torch.no_grad()
def loss(player: agon.Player, answers: list[agon.Rollout]) -> float:
    return -fmean(row.sum().item() for row in player.logprobs(answers).values())


def main() -> None:
    task, settings = tasks.load_task("countdown"), preset(seed=100)
    game = agon.Game(agon.ARMS["agon"], task, settings)
    sets = [latent.lessons(game, game.players[1], p) for p in (task.batch(0, 0, 640), task.splits.validation[:256])]
    print(f"{'reading the text':52}{loss(game.players[1], sets[1][1]):6.2f}")
    for name, (bridge, depth, adapter_too) in TRIALS.items():
        game = agon.Game(agon.ARMS["agon"], task, settings)
        latent.attach(game, bridge)
        drafter, reader = game.players
        train, held = (
            [
                replace(answer, prompt=latent.with_states(game, reader, answer.problem, states))
                for answer, states in zip(answers, latent.summary_states(drafter, drafts, depth), strict=True)
            ]
            for drafts, answers in sets
        )
        before = loss(reader, held)
        latent.distil(reader, train, adapter_too)
        print(f"{name:52}{loss(reader, held):6.2f}  (from {before:.2f})", flush=True)


if __name__ == "__main__":
    main()
