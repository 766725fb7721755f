"""Find LaTeX boxes in a response."""

import re

BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")


def boxes(text: str) -> list[tuple[int, int, str | None]]:
    """(start, end, content) of each outermost box. One that never closes runs to the end and has no content."""
    found: list[tuple[int, int, str | None]] = []
    end = 0
    while match := BOX.search(text, end):
        depth, end = 1, match.end()
        while depth and end < len(text):
            depth += {"{": 1, "}": -1}.get(text[end], 0)
            end += 2 if text[end] == "\\" else 1
        found.append((match.start(), end, None if depth else text[match.end() : end - 1].strip()))
    return found


def final_box(text: str) -> str | None:
    found = boxes(text)
    return found[-1][2] if found else None


def without_boxes(text: str) -> str:
    for start, end, _ in reversed(boxes(text)):
        text = text[:start] + "[withheld]" + text[end:]
    return text
