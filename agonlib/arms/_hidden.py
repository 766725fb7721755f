"""For the arms that read a model's hidden states. Only the engine gives those, so they keep its player."""

from agonlib.engine.player import FastPlayer
from agonlib.player import Player


def fast(player: Player) -> FastPlayer:
    assert isinstance(player, FastPlayer)
    return player
