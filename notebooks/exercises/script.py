"""Puts words in the players' mouths, so that lesson 3's checks meet responses that the model seldom samples."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

# For the prompts that begin with some tokens, the responses in turn. One with no stop token repeats for ever.
Script = dict[tuple[int, ...], Sequence[list[int]]]


@contextmanager
def following(model: Any, script: Script) -> Iterator[None]:
    """`model.generate` runs as ever, with its cap and its padding, but each token that it can draw is the script's."""
    generate, pad = model.generate, model.generation_config.pad_token_id
    responses = {start: itertools.cycle(lines) for start, lines in script.items()}

    def response_to(row: list[int]) -> Iterator[int]:
        prompt = tuple(token for token in row if token != pad)
        start = max((start for start in responses if prompt[: len(start)] == start), key=len, default=None)
        return itertools.cycle(next(responses[start]) if start else [model.generation_config.eos_token_id])

    def scripted(*arguments: Any, **options: Any) -> Any:
        rows: list[Iterator[int]] = []

        def force(ids: Any, scores: Any) -> Any:
            rows[:] = rows or map(response_to, ids.tolist())
            forced = scores.new_full(scores.shape, -float("inf"))
            forced[range(len(rows)), [next(row) for row in rows]] = 0
            return forced

        return generate(*arguments, **options | {"logits_processor": [force]})

    with patch.object(model, "generate", scripted):
        yield
