"""An arm's rules, written down. What is data is saved whole, and what is code by its name alone."""

import itertools
import math
from dataclasses import replace
from typing import Any, TypeVar

from agonlib.errors import UserError

Arm = TypeVar("Arm", bound=Any)
CODE = ("extra", "channel", "play", "pay", "coach")


def _name(part: Any) -> str | None:
    part = getattr(part, "sample", part)  # a play goes by its function
    return part and getattr(part, "__name__", type(part).__name__)


def checked(arm: Arm, name: str) -> Arm:
    """A user's arm, if its table is whole."""
    for cell in itertools.product((True, False), repeat=2) if not arm.pay else ():
        paid = arm.rewards.get(cell) if isinstance(arm.rewards, dict) else None
        numbers = isinstance(paid, tuple | list) and [isinstance(x, int | float) and math.isfinite(x) for x in paid]
        if numbers != [True, True]:
            raise UserError(f"The table of {name} pays {paid} for {cell}: give each of its four cells two numbers.")
    return arm


def of(arm: Any) -> dict[str, Any]:
    table = [[*outcome, *paid] for outcome, paid in arm.rewards.items()]
    return vars(arm) | {"rewards": table} | {part: _name(getattr(arm, part)) for part in CODE}


def restore(saved: dict[str, Any], *known: Arm) -> tuple[Arm, list[str]]:
    """The saved arm, with the code that the `known` arms have under the same names, and the parts that none has."""
    data = {name: value for name, value in saved.items() if name in vars(known[0])}
    data["rewards"] = {(a, b): tuple(paid) for a, b, *paid in saved["rewards"]}
    for part in CODE:
        data[part] = next((getattr(arm, part) for arm in known if _name(getattr(arm, part)) == saved.get(part)), None)
    return replace(known[0], **data), [part for part in CODE if saved.get(part) and not data[part]]


def show_table(arm: Any) -> str:
    if arm.pay:
        return f"The function {_name(arm.pay)} pays, in place of a table."
    word = {True: "right", False: "wrong"}
    lines = ["draft  challenge  drafter gets  challenger gets"]
    lines += [f"{word[a]:7}{word[b]:11}{paid[0]:12g}{paid[1]:17g}" for (a, b), paid in arm.rewards.items()]
    lines += [f"Each gets {arm.format_reward:g} more for a well-formed response."]
    lines += [f"The challenger also gets {_name(arm.extra)}."] if arm.extra else []
    return "\n".join(lines)
