"""Find LaTeX boxes in a response."""

import re
from collections.abc import Callable

BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
CORRECTION = re.compile(
    r"\b(?:wait|actually|correction|corrected|mistake|error|wrong|incorrect|sorry|oops|rather|should be|i mean)\b"
    r"|\bno[,!]",
    re.IGNORECASE,
)
DOUBT = re.compile(r"^\W*or\b|\b(?:alternatively|maybe|perhaps|possibly|could|might|otherwise|also)\b", re.IGNORECASE)
SENTENCE_END = re.compile(r"[.!?]\s|\n\n")
OR_BEFORE = re.compile(r"[\s$(](-?\d[\d./]*)[\s$\\),]+or[\s$\\(]+$")
OR_AFTER = re.compile(r"[\s$\\)\],(]*(?:text\{\s*)?or\b\}?(.*?)(?:[.!?]\s|\n|$)")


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


def side_by_side(between: str) -> bool:
    """Whether the text between two boxes offers both, as opposed to moving on from the first or correcting it."""
    if CORRECTION.search(between):
        return False
    words = re.findall(r"[a-z]{2,}", re.sub(r"\\[a-z]+", " ", between.lower()))
    sentences = SENTENCE_END.split(between.rstrip())
    one_sentence_of_cases = len(sentences) == 1 and ("or" in words or "if" in words)
    return set(words) <= {"and", "or"} or one_sentence_of_cases or bool(DOUBT.search(sentences[-1]))


def final_box(text: str) -> str | None:
    """The last box. Candidates offered beside it come with it, as "5 or 7", which equals no single answer."""
    found = boxes(text)
    if not found or not found[-1][2]:
        return None
    first = len(found) - 1
    while first and side_by_side(text[found[first - 1][1] : found[first][0]]):
        first -= 1
    offered = [content for _, _, content in found[first:] if content]
    start, end = found[first][0], found[-1][1]
    if before := OR_BEFORE.search(" " + text[max(0, start - 40) : start]):
        offered.insert(0, before[1])
    if after := OR_AFTER.match(text[end : end + 100]):
        offered.append(after[1].strip())
    return " or ".join(dict.fromkeys(offered))


def replace_boxes(text: str, replacement: Callable[[str], str]) -> str:
    pieces, position = [], 0
    for start, end, content in boxes(text):
        pieces += [text[position:start], replacement(content or "")]
        position = end
    return "".join(pieces) + text[position:]


def without_boxes(text: str) -> str:
    return replace_boxes(text, lambda _: "[withheld]")
