"""The solutions of lesson 7."""


def shuffled(drafts: list[str], samples: int) -> list[str]:
    """A control that leaks looks as good as the real thing, and you would conclude that the channel is unused."""
    return drafts[samples:] + drafts[:samples]
