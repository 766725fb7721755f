"""The `monologue` arm, the control of `dialogue`: the same warm-up on the same duels, with the first voice left out."""

from agonlib.arms import dialogue


class Monologue(dialogue.Dialogue):
    speakers = 1


CHANGES = dialogue.CHANGES | {"game": Monologue}
