"""The `self-label` arm, the control of `cross-label`: each player is labelled by its own majority, as in TTRL."""

from agonlib.arms import cross_label


class SelfLabel(cross_label.CrossLabel):
    labellers = 0, 1


CHANGES = cross_label.CHANGES | {"game": SelfLabel}
