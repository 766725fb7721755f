"""The first step of the preset `granite`, beside its floor: `python benchmarks/real_step.py [--data FILE]`"""

from collections.abc import Sequence
from dataclasses import dataclass

import tyro
from measure import matmul_rate, now, operations, peak_bytes

import agon
from agonlib.engine.models import FastBase
from agonlib.errors import command
from agonlib.problems import tasks
from agonlib.rollouts import Duel
from agonlib.settings import preset
from agonlib.task import Problem

GRANITE = preset("granite")


@dataclass(frozen=True)
class Flags:
    model: str = GRANITE.model
    data: str = GRANITE.data
    max_tokens: int = GRANITE.max_tokens


class Timed(agon.Game):
    def play(self, problems: Sequence[Problem], step: int) -> list[Duel]:
        duels = super().play(problems, step)
        self.sampled_at = now()
        return duels


def main(flags: Flags) -> None:
    settings = preset("granite", model=flags.model, data=flags.data, max_tokens=flags.max_tokens)
    game = Timed(agon.ARMS["agon"], tasks.task_of(settings), settings)
    start = now()
    duels = game.round(game.batch(0), 0).duels
    sampling, learning = game.sampled_at - start, now() - game.sampled_at

    assert isinstance(base := game.players[0].base, FastBase)
    rate = matmul_rate(base.device, base.dtype)
    by_player = [operations(base, own) for own in zip(*duels, strict=True)]
    to_sample, to_learn = (sum(part) / rate for part in zip(*by_player, strict=True))
    print("| Seconds | Sampling | Learning | The step |\n|---|---|---|---|")
    print(f"| Measured | {sampling:.0f} | {learning:.0f} | {sampling + learning:.0f} |")
    print(f"| The floor | {to_sample:.0f} | {to_learn:.0f} | {to_sample + to_learn:.0f} |")
    print(f"\nThe step takes {(sampling + learning) / (to_sample + to_learn):.2f} times its floor.")
    print(f"Products reach {rate / 1e9:.0f} GFLOPS in {base.dtype}. The peak memory is {peak_bytes() / 2**30:.1f} GB.")


if __name__ == "__main__":
    with command():
        main(tyro.cli(Flags))
