"""An arm's rules, written down. What is data is saved whole, and what is code by its name alone."""

from typing import Any

from agon import Arm, Game

CODE = ("extra", "game")
# The methods of Game that answering a problem never calls.
NOT_ANSWERING = {"batch", "round", "play", "duels", "score", "pay", "groups", "advantages", "learn", "backward", "loss"}
NOT_ANSWERING |= {"check", "warm_up", "review", "controls", "probes"}


def name_of(code: Any) -> str | None:
    return code and getattr(code, "__name__", type(code).__name__)


def overrides(arm: Arm) -> list[str]:
    """The methods of Game that the arm replaces."""
    methods = [name for name, value in vars(Game).items() if callable(value) and not name.startswith("_")]
    return sorted(name for name in methods if getattr(arm.game or Game, name) is not getattr(Game, name))


def of(arm: Arm) -> dict[str, Any]:
    table = [[*outcome, *paid] for outcome, paid in arm.rewards.items()]
    code = {part: name_of(getattr(arm, part)) for part in CODE}
    return vars(arm) | {"rewards": table} | code | {"overrides": overrides(arm)}
