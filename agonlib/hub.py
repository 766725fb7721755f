"""Ask the Hugging Face hub for files. Its library waits for ever on a stalled network, and gives up when it is busy."""

import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

from huggingface_hub import constants, get_session

from agonlib.errors import UserError

T = TypeVar("T")
PATIENCE = 8  # seconds for the hub's first answer
WAITS = (1, 2, 4, 8, 16)  # seconds before each further try, while it says "too many requests"


class Unavailable(UserError):
    """A model or a data set that cannot be fetched."""


@cache
def answers() -> bool:
    try:
        get_session().head(f"{constants.ENDPOINT}/api/models", timeout=PATIENCE, follow_redirects=False)
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        print(f"note: The hub does not answer ({type(error).__name__}), so only its cache is used.", file=sys.stderr)
        return False
    return True


def _busy(error: BaseException | None) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return error is not None and (status == 429 or _busy(error.__cause__))


def fetch(name: str, get: Callable[[], T]) -> T:
    """Call `get`, which reads `name`. That is a folder, or an id that is taken from the cache if the hub is silent."""
    if constants.HF_HUB_OFFLINE or Path(name).exists():
        return get()
    waits = list(WAITS)
    while True:
        try:
            with patch.object(constants, "HF_HUB_OFFLINE", not answers()):
                return get()
        except Exception as error:
            if not (waits and _busy(error)):
                answers.cache_clear()  # in a notebook, the network may be back for the next try
                raise
        time.sleep(waits.pop(0))
