"""The `zero-sum` arm: the drafter pays the bonus that the challenger earns."""

from agon import AGON, RIGHT, WRONG

CHANGES = {"rewards": {**AGON, (WRONG, RIGHT): (-1, 3)}}
