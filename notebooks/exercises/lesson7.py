"""The checks of lesson 7."""

from notebooks.exercises import Answer, Words, call, differs, exercise


@exercise
def shuffled(answer: Answer) -> None:
    for problems, samples in ("xyz", 1), ("xyz", 2), ("xy", 3), ("wxyz", 4):
        drafts = [f"{problem}{i}" for problem in problems for i in range(samples)]  # "y0" is problem y's first draft
        tried, got = call(answer, list(drafts), samples)
        if got is None or sorted(got) != drafts:
            raise differs(tried, got, Words("the same drafts in another order"), "Hand out each draft once.")
        for own, handed in zip(drafts, got, strict=True):
            if own[0] == handed[0]:
                hint = f"In place of {own} the reader gets {handed}, a draft of the same problem, which helps as much."
                raise differs(tried, got, Words("another letter than before in every place"), hint)
