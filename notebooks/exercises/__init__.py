"""`check(your_function)` tries an exercise's answer on several inputs, and shows the first that goes wrong.

There are no solutions here. Each lesson's checks are a file in this folder. Their cases go from the plainest to the
hardest, each adding one thing, so that a hint is about the thing that the failing case added. Where one case can fail
in several ways, what came back chooses the hint.
"""

import pkgutil
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

Answer = Callable[..., Any]
CHECKS: dict[str, Callable[[Answer], None]] = {}
R, W = True, False


class Hint(Exception):
    pass


def check(answer: Answer) -> None:
    print(verdict(answer))


def verdict(answer: Answer) -> str:
    name = getattr(answer, "__name__", None)
    if name not in CHECKS:
        return "Give check the function itself, under the name that the exercise gave it."
    try:
        CHECKS[name](answer)
    except NotImplementedError:
        return "Not tried yet."
    except Hint as hint:
        return f"Not yet. {hint}"
    except Exception as error:  # a student's slip should not stop "Run all"
        return f"Not yet. Trying it raised {type(error).__name__}: {error}"
    return "Right."


def exercise(test: Callable[[Answer], None]) -> Callable[[Answer], None]:
    CHECKS[test.__name__] = test
    return test


def plain(value: Any) -> Any:
    """Tensors and arrays as lists, wherever they lie."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def shown(value: Any) -> str:
    """As a student would type it, to four digits."""
    if isinstance(value, tuple):
        return "(" + ", ".join(map(shown, value)) + ")"
    value = plain(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(shown, value[:16])) + (", ...]" if len(value) > 16 else "]")
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float):
        return f"{value + 0:.4g}"
    return repr(value)


class Words(str):
    """Shown as it is, with no quotation marks."""

    __repr__ = str.__str__


def differs(tried: str, got: Any, wanted: Any, hint: str) -> Hint:
    return Hint(f"{hint}\n  tried   {tried}\n  got     {shown(got)}\n  wanted  {shown(wanted)}")


def close(got: Any, wanted: Any, tolerance: float = 1e-3) -> bool:
    """A wanted 0 must be 0 but for rounding."""
    try:
        ours, theirs = np.array(plain(got)), np.array(plain(wanted))
    except ValueError:  # rows of unequal length
        return False
    if ours.dtype.kind not in "biuf" or ours.shape != theirs.shape:
        return False
    return np.allclose(ours.astype(float), theirs.astype(float), rtol=tolerance, atol=1e-6)


def call(answer: Answer, *arguments: Any) -> tuple[str, Any]:
    """The call as text, and what it returned."""
    tried = f"{answer.__name__}({', '.join(map(shown, arguments))})"
    try:
        return tried, answer(*arguments)
    except NotImplementedError:
        raise
    except Exception as error:
        raise Hint(f"It raised {type(error).__name__}: {error}\n  tried   {tried}") from error


def hint_for(got: Any, slips: Mapping[str, Any] | None, otherwise: str) -> str:
    """`slips` has the hints for some known slips, each with what that slip returns."""
    return next((hint for hint, result in (slips or {}).items() if close(got, result)), otherwise)


def expect(
    answer: Answer,
    arguments: tuple[Any, ...],
    wanted: Any,
    hint: str,
    slips: Mapping[str, Any] | None = None,
    may_be_none: bool = False,
) -> None:
    tried, got = call(answer, *arguments)
    if isinstance(wanted, bool):
        same = bool(got) == wanted  # a match or None will do
    elif got is None and not may_be_none:
        same, hint = False, "It returned nothing."
    elif isinstance(wanted, str):
        same = isinstance(got, str) and got.strip() == wanted
    elif wanted is None or isinstance(wanted, dict):
        same = got == wanted
    elif isinstance(wanted, set):
        same = isinstance(got, set | frozenset | list | tuple) and set(got) == wanted
    else:
        same = close(got, wanted)
    if not same:
        raise differs(tried, got, wanted, hint_for(got, slips, hint))


for _lesson in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_lesson.name}")
