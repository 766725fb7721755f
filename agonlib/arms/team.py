"""The `team` arm: the drafter shares in a repair, since its draft may be what made the repair possible."""

from agon import AGON, RIGHT, WRONG

CHANGES = {"rewards": {**AGON, (WRONG, RIGHT): (2, 3)}}
