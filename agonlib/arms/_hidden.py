"""For the arms that read a model's hidden states, or hand them over. Only the engine's player gives those."""

import hashlib

from torch import Tensor

from agon import Game
from agonlib.arms._teaching import public
from agonlib.engine.attention import common
from agonlib.engine.player import FastPlayer
from agonlib.player import Player
from agonlib.rollouts import Rollout
from agonlib.task import Problem

Ids = tuple[int, ...]


def fast(player: Player) -> FastPlayer:
    assert isinstance(player, FastPlayer)
    return player


def rival_of(game: Game, player: Player) -> Player:
    return game.players[0] if player is game.players[-1] else game.players[-1]


def to_read_again(drafter: Player, draft: Rollout) -> tuple[Ids, int]:
    """The prompt, the private reasoning and the summary, and where the part that is handed over begins."""
    chat = drafter.base.chat
    private = draft.text[: public(draft)].removeprefix(chat.opening)
    thought, summary = (chat.tokenizer.encode(x, add_special_tokens=False) for x in (private, draft.summary))
    ids = (*draft.prompt.ids, *thought, *summary)
    return ids, len(ids) - min(len(summary), drafter.settings.max_prompt_tokens)


def around_the_summary(game: Game, reader: Player, problem: Problem) -> tuple[Ids, Ids]:
    """The challenger's prompt before the summary, and after it."""
    ids = game.prompt(reader, problem, "").ids
    at = common(ids, game.prompt(reader, problem, "0").ids)
    return ids[:at], ids[at:]


def negative_ids(rows: Tensor) -> list[int]:
    """Equal rows get equal ids and others do not, so prefix trees share exactly what they may."""
    return [-1 - int.from_bytes(hashlib.sha256(row.float().numpy().tobytes()).digest()[:7]) for row in rows]
