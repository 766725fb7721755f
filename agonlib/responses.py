"""Cut a response into its parts: `<think>` private reasoning `</think>`, a summary, `<answer>` ... `</answer>`.

Where a response is cut off or malformed, the doubtful text stays out of the summary.
An export copies this file whole, so it needs only the standard library.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

# Gemma 4 thinks in a "channel".
THINK_OPEN = re.compile(r"<\s*think(?:ing)?\s*>|<\|channel>", re.IGNORECASE)
THINK_CLOSE = re.compile(r"<\s*/\s*think(?:ing)?\s*>|<channel\|>", re.IGNORECASE)
ANSWER_OPEN = re.compile(r"<\s*answer\s*>", re.IGNORECASE)
ANSWER_CLOSE = re.compile(r"<\s*/\s*answer\s*>", re.IGNORECASE)
ANSWER_BEGUN = re.compile(r"<\s*answer\b", re.IGNORECASE)  # also a tag that lacks its ">"
BADLY_CLOSED = re.compile(r"(?:[<\[][/\\][a-z ]*[>\]]?|/answer>|<\s*answer\s*/?>?|<)[\s.]*\Z", re.IGNORECASE)
# The tags spoken of, as in "between <answer> and </answer>" or "in <answer> tags", and not used.
_MENTIONED = re.compile(
    r"<answer>(?:[`'\"]? (?:and|&) [`'\"]?"
    r"| ?(?:\.\.\.|…|\[answer\]|\[?(?:your |my |(?:the )?final )+answer(?: here)?\]?|answer here) ?)</answer>"
    r"|<answer> ?</answer>(?=[`'\"]? (?:tags?|block)\b)|(?<=[a-z,] )<answer> ?</answer>"
    r"|</?answer>(?= (?:tags?|block)\b(?! ?<))|`</?answer>`",
    re.IGNORECASE,
)
_SECOND_OFFER = re.compile(
    r"[\s,.;(*]*(?:or|alternatively|(?:but )?(?:maybe|perhaps|possibly|it (?:could|might)))\b", re.I
)
# "**Final Answer:** 72", "Answer: 72", a heading with the answer under it, or GSM8K's "#### 72" on the last line.
LABELLED = re.compile(
    r"(?:(?:^[ #*_]*|[*_]*\b(?:the )?final |(?<=[.!] )[*_]*)answer(?: is)?[*_ ]*:|^[ #*_]*final answer[*_ ]*$"
    r"|\bthe final answer is\b|^####(?= .*\s*\Z))(?:\*\*|__)?\s*(.+)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Response:
    summary: str  # all that a rival may read
    answer: str | None  # None where there is no answer, or several that differ
    well_formed: bool


def parse(text: str, thinking: bool = False, finished: bool = False) -> Response:
    """`thinking` says whether the prompt asked for private reasoning.

    `finished` says that the model ended the text itself. An answer that is plainly marked but badly closed then counts,
    and loses only the format reward. In a text that was cut off, "<answer>7" may be the start of 72.
    """
    *private, after = THINK_CLOSE.split(text)
    public = THINK_OPEN.split(after)[0]  # thinking that never closes is private to the end
    public = _MENTIONED.sub("answer tags", public)
    boxed = final_box(public)

    _, *opened = ANSWER_OPEN.split(public)
    blocks = [parts[0].strip() for parts in map(ANSWER_CLOSE.split, opened) if len(parts) > 1]
    summary, marked = ANSWER_BEGUN.split(public)[0], list(blocks)
    last = next((block for block in reversed(opened) if block.strip()), "")
    if finished and last and not ANSWER_CLOSE.search(last):
        marked.append(BADLY_CLOSED.sub("", last).strip())
    labels = list(LABELLED.finditer(public)) if finished and not opened else []
    if boxed:  # a box in the working gives way to an answer that is stated after it
        labels = [label for label in labels if label.start() >= boxes(public)[-1][1]]
    if labels:
        marked = [label[1].strip().removesuffix(".").removeprefix("**").removesuffix("**") for label in labels]
        summary = summary[: labels[0].start()]
    # An answer may be repeated, but two that differ are a hedge.
    answer = (marked[0] if len(set(marked)) == 1 else None) if marked else boxed
    if blocks and _SECOND_OFFER.match(rest := ANSWER_CLOSE.split(public)[-1]) and not ANSWER_BEGUN.search(rest):
        answer = None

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


# ---------------------------------------------------------------------------------------------------------------------
# LaTeX boxes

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
