"""How far a challenge's route is from the draft's, judged by their words."""

import re


def phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+|[^\w\s]", text.casefold())
    return set(zip(words, words[1:], words[2:], strict=False))


def distance(draft: str, challenge: str) -> float:
    """From 0 to 1: the share of the draft's three-word phrases that the challenge does not reuse.

    Only the draft's phrases count, so padding a copy earns nothing. Nor does cutting one short, or saying nothing:
    a challenge made of the draft's phrases alone is at distance 0.
    """
    theirs, ours = phrases(draft), phrases(challenge)
    return 1 - len(theirs & ours) / len(theirs) if theirs and ours - theirs else 0.0
