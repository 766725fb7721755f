"""An arm's rules, written down. What is data is saved whole, and what is code by its name alone."""

from dataclasses import fields, replace
from typing import Any

from agon import Arm, Game

CODE = ("extra", "game")


def _name(code: Any) -> str | None:
    return code and getattr(code, "__name__", type(code).__name__)


def overrides(arm: Arm) -> list[str]:
    """The methods of Game that the arm replaces."""
    methods = [name for name, value in vars(Game).items() if callable(value) and not name.startswith("_")]
    return sorted(name for name in methods if getattr(arm.game or Game, name) is not getattr(Game, name))


def of(arm: Arm) -> dict[str, Any]:
    table = [[*outcome, *paid] for outcome, paid in arm.rewards.items()]
    code = {part: _name(getattr(arm, part)) for part in CODE}
    return vars(arm) | {"rewards": table} | code | {"overrides": overrides(arm)}


def restore(saved: dict[str, Any], *known: Arm) -> tuple[Arm, list[str]]:
    """The saved arm, with the code that the `known` arms have under the same names, and the parts that none has."""
    data = {field.name: saved[field.name] for field in fields(Arm)}
    data["rewards"] = {(a, b): tuple(paid) for a, b, *paid in saved["rewards"]}
    for part in CODE:
        data[part] = next((getattr(arm, part) for arm in known if _name(getattr(arm, part)) == saved[part]), None)
    return replace(known[0], **data), [part for part in CODE if saved[part] and not data[part]]
