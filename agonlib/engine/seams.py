"""The parts that an arm may bring, and what they may ask of a game. agon.py has the paper's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from agonlib.engine.player import Player
from agonlib.rollouts import Duel, Episode, Prompt, Rollout, Sampling, Stages, Terms
from agonlib.settings import Settings
from agonlib.task import Problem, Task


class Play(NamedTuple):
    """Who speaks in training, and after reading what."""

    # (game, drafter, challenger, problems, sampling) -> an episode for each entry of `problems`
    sample: Callable[["Game", Player, Player, list[Problem], Sampling], list[Any]]
    roles: tuple[str, ...] = ("draft", "challenge")  # of an episode's rollouts. A group is a problem and a role.


# (game, one problem's episodes) -> for each episode, the terms of each of its rollouts
Pay = Callable[["Game", Sequence[Episode]], Sequence[Sequence[Terms]]]


class Channel:
    """What passes from a draft to the challenger. This one is the paper's: the summary, as text."""

    def attach(self, game: "Game") -> None:
        """Give the players what they need to read it."""

    def warm_up(self, game: "Game") -> dict[str, int]:
        """Teach them to read it before the first step, and return the cost."""
        return {}

    def brief(self, game: "Game", challenger: Player, prompts: list[Prompt], drafts: Sequence[Rollout]) -> list[Prompt]:
        """`prompts` hold the summaries as text."""
        return prompts

    def controls(self, game: "Game", challenger: Player, drafts: Sequence[Rollout]) -> dict[str, list[Prompt]]:
        """Briefings, by name, whose scores show whether the channel is used."""
        return {}


class Coach:
    """What an arm does around its rounds. This one adds nothing.

    One coach serves every game of its arm, so it holds no state. What must last goes into a player's `memory`.
    """

    argues = False  # draw the argument graphs when a run ends, as `eval.py --argue` would
    stretch = 1.0  # the token cap, in units of --max-tokens: some formats spend more tokens on one solution

    def check(self, task: Task, settings: Settings) -> None:
        """Refuse what the arm cannot work with. No model is loaded yet."""

    def attach(self, game: "Game") -> None:
        """Fit the players to the arm."""
        for player in game.players:
            player.settings = self.stretched(player.settings)

    def stretched(self, settings: Settings) -> Settings:
        return replace(settings, max_tokens=round(self.stretch * settings.max_tokens))

    def warm_up(self, game: "Game") -> dict[str, int]:
        """Show the players a format before the first step, and return the cost."""
        return {}

    def problems(self, game: "Game", step: int) -> list[Problem]:
        return game.task.batch(game.settings.seed, step, game.settings.problems)

    def review(self, game: "Game", episodes: Sequence[Episode]) -> dict[str, float]:
        """Look back on a round. Returns shares from 0 to 1, which are logged and drawn beside the true accuracy."""
        return {}

    def order(self, game: "Game") -> list[Player]:
        """Who answers at inference. Empty: validation picks."""
        return []

    def answer(self, game: "Game", problems: Sequence[Problem], sampling: Sampling) -> Stages:
        """How they answer. Empty: in one pass or as a cascade, as the arm says."""
        return ()

    def controls(self, game: "Game", problems: Sequence[Problem], sampling: Sampling) -> dict[str, Stages]:
        """Other ways to answer, by name. Each is a row of the table."""
        return {}

    def probes(self, game: "Game", problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
        """A number for each problem, by name. They are measured before the first step and after the last."""
        return {}


class Arm(Protocol):
    @property
    def coach(self) -> Coach | None: ...
    @property
    def players(self) -> int: ...
    @property
    def format_reward(self) -> float: ...
    @property
    def exchange(self) -> bool: ...
    @property
    def cascade(self) -> bool: ...
    @property
    def trained(self) -> bool: ...
    @property
    def plain_grpo(self) -> bool: ...
    def terms(self, duel: Episode, settings: Settings) -> tuple[Terms, Terms]: ...


class Game(Protocol):
    """An agon.Game, as this package sees it."""

    task: Task
    settings: Settings
    players: list[Player]
    channel: Channel
    coach: Coach

    @property
    def arm(self) -> Arm: ...
    def roles(self, step: int) -> tuple[Player, Player]: ...
    def prompt(self, player: Player, problem: Problem, summary: str | None = None) -> Prompt: ...
    def respond(self, player: Player, prompts: Sequence[Prompt], sampling: Sampling) -> list[Rollout]: ...
    def draft(self, drafter: Player, problems: Sequence[Problem], sampling: Sampling) -> list[Rollout]: ...
    def brief(self, challenger: Player, problems: Sequence[Problem], drafts: Sequence[Rollout]) -> list[Prompt]: ...
    def challenge(self, challenger: Player, drafts: Sequence[Rollout], sampling: Sampling) -> list[Rollout]: ...
    def cascade(
        self, drafter: Player, challenger: Player, problems: Sequence[Problem], sampling: Sampling
    ) -> list[Duel]: ...
