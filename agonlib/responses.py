"""Cut a response into its parts: `<think>` private reasoning `</think>`, a summary, `<answer>` ... `</answer>`.

Where a response is cut off or malformed, the doubtful text stays out of the summary.
"""

import re
from dataclasses import dataclass

from agonlib.boxes import final_box, without_boxes

# Gemma 4 thinks in a "channel".
THINK_OPEN = re.compile(r"<\s*think(?:ing)?\s*>|<\|channel>", re.IGNORECASE)
THINK_CLOSE = re.compile(r"<\s*/\s*think(?:ing)?\s*>|<channel\|>", re.IGNORECASE)
ANSWER_OPEN = re.compile(r"<\s*answer\s*>", re.IGNORECASE)
ANSWER_CLOSE = re.compile(r"<\s*/\s*answer\s*>", re.IGNORECASE)
ANSWER_BEGUN = re.compile(r"<\s*answer\b", re.IGNORECASE)  # also a tag that lacks its ">"


@dataclass(frozen=True)
class Response:
    summary: str  # all that a rival may read
    answer: str | None  # None where there is no answer, or several that differ
    well_formed: bool


def parse(text: str, thinking: bool = False) -> Response:
    """`thinking` says whether the prompt asked for private reasoning."""
    *private, after = THINK_CLOSE.split(text)
    public = THINK_OPEN.split(after)[0]  # thinking that never closes is private to the end

    _, *opened = ANSWER_OPEN.split(public)
    blocks = [parts[0].strip() for parts in map(ANSWER_CLOSE.split, opened) if len(parts) > 1]
    # A block may be repeated, but two that differ are a hedge.
    answer = (blocks[0] if len(set(blocks)) == 1 else None) if blocks else final_box(public)

    summary = ANSWER_BEGUN.split(public)[0]
    # With a tag missing, there is no telling where the reasoning ends or the answer begins.
    before = text[: len(text) - len(after)]
    still_thinking = len(THINK_OPEN.findall(before)) > len(private) or (thinking and not private)
    answer_left_open = len(ANSWER_BEGUN.findall(THINK_OPEN.split(before)[0])) > len(ANSWER_CLOSE.findall(before))
    if still_thinking or answer_left_open or ANSWER_CLOSE.search(summary):
        summary = ""
    summary = without_boxes(summary).strip()

    opens = len(THINK_OPEN.findall(text))
    thought_once = opens == len(private) == 1 and THINK_OPEN.match(text.lstrip()) is not None
    well_formed = (
        (thought_once if thinking else opens == len(private) == 0)
        and bool(summary and answer)
        and len(opened) == len(blocks) == len(ANSWER_CLOSE.findall(public)) == 1
        and not ANSWER_CLOSE.split(public)[-1].strip()
    )
    return Response(summary, answer or None, well_formed)
