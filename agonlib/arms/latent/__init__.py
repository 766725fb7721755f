"""The `latent` arm: a channel of hidden states. bridge.py carries them, and warm_up.py teaches their reading."""

from collections.abc import Sequence

from agonlib.arms.latent import bridge, warm_up
from agonlib.engine.player import Player
from agonlib.engine.seams import Channel, Game
from agonlib.rollouts import Prompt, Rollout


class Latent(Channel):
    def attach(self, game: Game) -> None:
        bridge.attach(game)

    def warm_up(self, game: Game) -> dict[str, int]:
        return warm_up.run(game)

    def brief(self, game: Game, challenger: Player, prompts: list[Prompt], drafts: Sequence[Rollout]) -> list[Prompt]:
        # The untrained base has no bridge, and reads the text.
        return bridge.brief(game, challenger, [p.problem for p in prompts], drafts) if challenger.reader else prompts

    def controls(self, game: Game, challenger: Player, drafts: Sequence[Rollout]) -> dict[str, list[Prompt]]:
        return bridge.controls(game, challenger, drafts)


CHANGES = {"channel": Latent()}
