"""A user's arm."""

import agon


def brevity(duel, settings):
    return -0.01 * len(duel.challenge)


harsh = agon.Arm({**agon.AGON, (agon.RIGHT, agon.WRONG): (3, -1)}, format_reward=0.1, extra=brevity)
