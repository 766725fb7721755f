"""Cut a response into its parts: `<think>` private reasoning `</think>`, a summary, `<answer>` ... `</answer>`.

Where a response is cut off or malformed, the doubtful text stays out of the summary.
"""

import re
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
    boxed, has_latex = None, "\\" in public
    if has_latex:
        from agonlib import boxes

        boxed = boxes.final_box(public)

    _, *opened = ANSWER_OPEN.split(public)
    blocks = [parts[0].strip() for parts in map(ANSWER_CLOSE.split, opened) if len(parts) > 1]
    summary, marked = ANSWER_BEGUN.split(public)[0], list(blocks)
    last = next((block for block in reversed(opened) if block.strip()), "")
    if finished and last and not ANSWER_CLOSE.search(last):
        marked.append(BADLY_CLOSED.sub("", last).strip())
    if finished and not opened and not boxed and (labels := list(LABELLED.finditer(public))):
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
    summary = (boxes.without_boxes(summary) if has_latex else summary).strip()

    opens = len(THINK_OPEN.findall(text))
    thought_once = opens == len(private) == 1 and THINK_OPEN.match(text.lstrip()) is not None
    well_formed = (
        (thought_once if thinking else opens == len(private) == 0)
        and bool(summary and answer)
        and len(opened) == len(blocks) == len(ANSWER_CLOSE.findall(public)) == 1
        and not ANSWER_CLOSE.split(public)[-1].strip()
    )
    return Response(summary, answer or None, well_formed)
