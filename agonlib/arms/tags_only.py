"""The `tags-only` arm, the control of `process`: the same warm-up and the same tags, and only the outcome is paid."""

from agonlib.arms import process

CHANGES = process.CHANGES | {"game": process.Tags}
