"""The lessons' solutions, one file a lesson. No notebook imports them, and the students' copy leaves them out."""

import pkgutil
from importlib import import_module
from typing import Any

LESSONS = [import_module(f"{__name__}.{lesson.name}") for lesson in pkgutil.iter_modules(__path__)]


def __getattr__(name: str) -> Any:
    for lesson in LESSONS:
        if hasattr(lesson, name):
            return getattr(lesson, name)
    raise AttributeError(f"No lesson has a solution named {name}.")
