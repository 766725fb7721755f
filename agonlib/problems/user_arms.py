"""Turn `--arm` into an arm: one of ours, or one from a user's Python file."""

import math
from collections.abc import Sequence

import agon
from agonlib import plugins
from agonlib.errors import UserError
from agonlib.problems.user_files import load


def find(name: str) -> agon.Arm:
    if plugins.file_of(name):
        return load_arm(name)
    if name not in agon.ARMS:
        raise UserError(f"There is no arm {name!r}: choose from {', '.join(agon.ARMS)}.")
    return agon.ARMS[name]


def find_all(names: Sequence[str]) -> dict[str, agon.Arm]:
    """By their full names. An arm from a file needs a label of its own for its folders and rows."""
    arms = {name: find(name) for name in dict.fromkeys(map(plugins.full_path, names))}
    taken = set(agon.ARMS)
    for name in filter(plugins.file_of, arms):
        if plugins.label(name) in taken:
            raise UserError(f"{name} would share the name {plugins.label(name)!r} with another arm: rename it.")
        taken.add(plugins.label(name))
    return arms


def load_arm(spec: str) -> agon.Arm:
    """A user's arm, if its table is whole and its game is one."""
    arm = load(spec, "arm", agon.Arm)
    if arm.game and not (isinstance(arm.game, type) and issubclass(arm.game, agon.Game)):
        raise UserError(f"The game of {spec} is {arm.game!r:.60}: give a subclass of agon.Game, and do not call it.")
    if arm.game and arm.game.pay is not agon.Game.pay:
        return arm  # it may have no use for a table
    for cell in agon.AGON:
        paid = arm.rewards.get(cell) if isinstance(arm.rewards, dict) else None
        numbers = isinstance(paid, tuple | list) and [isinstance(x, int | float) and math.isfinite(x) for x in paid]
        if numbers != [True, True]:
            raise UserError(f"The table of {spec} pays {paid} for {cell}: give each of its four cells two numbers.")
    return arm
