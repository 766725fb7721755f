"""The `latent` arm: a channel of hidden states. bridge.py carries them, and warm_up.py teaches their reading."""

from collections.abc import Sequence

from agon import Arm, Game
from agonlib.arms._hidden import rival_of
from agonlib.arms.latent import bridge, warm_up
from agonlib.player import Player
from agonlib.rollouts import Prompt, Rollout, Sampling, Stages
from agonlib.settings import Settings
from agonlib.task import Problem, Task


class Latent(Game):
    def __init__(self, arm: Arm, task: Task, settings: Settings) -> None:
        super().__init__(arm, task, settings)
        bridge.attach(self)

    def player_class(self) -> type[Player]:
        return bridge.Reader

    def warm_up(self) -> dict[str, int]:
        return warm_up.run(self)

    def brief(self, challenger: Player, problems: Sequence[Problem], drafts: Sequence[Rollout]) -> list[Prompt]:
        if not challenger.adapter:  # the untrained base has no bridge, and reads the text
            return super().brief(challenger, problems, drafts)
        states = bridge.summary_states(rival_of(self, challenger), drafts)
        return [bridge.with_states(self, challenger, *pair) for pair in zip(problems, states, strict=True)]

    def controls(self, lineup: Sequence[Player], drafts: list[Rollout], sampling: Sampling) -> dict[str, Stages]:
        return {
            name: (drafts, self.respond(lineup[-1], prompts, sampling.then("challenge")))
            for name, prompts in bridge.controls(self, lineup[-1], drafts).items()
        }


CHANGES = {"game": Latent}
