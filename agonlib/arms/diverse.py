"""The `diverse` arm: brevity and a different route, as weights beside the reward table."""

from agonlib.graders.routes import distance
from agonlib.rollouts import Rollout
from agonlib.settings import Settings


def brevity_and_diversity(duel: tuple[Rollout, Rollout], settings: Settings) -> float:
    """Paid to a right challenge only, and never negative, so that no wrong answer outranks a right one."""
    draft, challenge = duel
    brevity = 1 - len(challenge) / settings.max_tokens
    route = distance(draft.summary, challenge.summary)
    return challenge.correct * (settings.length_weight * brevity + settings.diversity_weight * route)


CHANGES = {"extra": brevity_and_diversity}
