"""The recorded runs keep each test duel as one digit. This gives the lessons its two verdicts, by name."""

from typing import NamedTuple

import numpy as np

from agonlib.analysis import plots
from agonlib.analysis.results import Study


class Verdicts(NamedTuple):
    """Whether each is right, [seeds, problems]."""

    draft: np.ndarray
    challenge: np.ndarray


def cross_play(study: Study, arm: str, drafter: tuple[str, int], challenger: tuple[str, int]) -> Verdicts:
    """The duels between two snapshots, each given as ("A" or "B", its step)."""
    steps, digits = plots.cross_played(study, arm)
    own = digits["AB".index(drafter[0]), steps.index(drafter[1]), steps.index(challenger[1])]
    draft, challenge = np.divmod(own, 2)
    return Verdicts(draft == 1, challenge == 1)


def trained_pair(study: Study, arm: str) -> Verdicts:
    """The duels of the last snapshots, with each player drafting in turn."""
    a, b = (("A", study.settings.steps), ("B", study.settings.steps))
    first, second = cross_play(study, arm, a, b), cross_play(study, arm, b, a)
    return Verdicts(np.hstack([first.draft, second.draft]), np.hstack([first.challenge, second.challenge]))
