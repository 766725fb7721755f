"""Worked examples for a file with pictures, by grader. After the usual ones, SmolVLM hardly ever keeps the format."""

from agonlib.arenas import shapes
from agonlib.task import Example

# The question, its options, what the draft saw, what is there, the answer, its letter. Half of the drafts are wrong.
_SEEN = (
    ("Which animal is this?", "A) cat\nB) dog", "a dog", "a dog", "dog", "B"),
    ("What is on the table?", "A) cup\nB) bowl", "a bowl", "a cup", "cup", "A"),
    ("Which colour is the car?", "A) black\nB) white\nC) grey", "a grey car", "a grey car", "grey", "C"),
    (
        "Where is the cat?",
        "A) on a bed\nB) in a box\nC) on a wall\nD) on a sofa",
        "it on a bed",
        "it on a sofa",
        "sofa",
        "D",
    ),
)
EXAMPLES = {
    "math": shapes.EXAMPLES,
    "text": tuple(Example(ask, f"I see {draft}.", f"I see {seen}.", word) for ask, _, draft, seen, word, _ in _SEEN),
    "choice": tuple(
        Example(f"{ask}\n{options}", f"I see {draft}.", f"I see {seen}.", letter)
        for ask, options, draft, seen, _, letter in _SEEN
    ),
}
