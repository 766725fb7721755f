"""What the drafter and the challenger are told. A task may bring its own: `Task(..., prompts=Prompts(challenger=...))`.

A name in braces is filled in: {problem} and {summary}, the task's {instruction} and {answer_is}, and {how}.
All other text stays as it is, braces included.
"""

import re
from dataclasses import asdict, dataclass, replace

from agonlib.errors import UserError

SYSTEM = "{instruction} {how}, and end with {answer_is} between <answer> and </answer>."
REQUEST = "End with {answer_is} between <answer> and </answer>."


@dataclass(frozen=True)
class Prompts:
    drafter_system: str = SYSTEM
    drafter: str = "{problem}"

    challenger_system: str = SYSTEM
    # The problem comes last. A small model that reads the draft last copies it.
    challenger: str = (
        "Another student wrote this draft, and is often wrong:\n{summary}\n\nNow solve the problem yourself.\n{problem}"
    )
    challenger_example: str = "{problem}"  # how a worked example is put to the challenger

    how: str = "Reason step by step"
    how_thinking: str = "Think privately first. Then explain your solution step by step"  # {how} under --thinking

    def __post_init__(self) -> None:
        needed = {"drafter": ["{problem}"], "challenger": ["{problem}", "{summary}"]}
        for name, text in asdict(self).items():
            if not isinstance(text, str):
                raise UserError(f"The prompt `{name}` is {text!r:.60}: write it as one string.")
            for slot in needed.get(name, []):
                if slot not in text:
                    raise UserError(f"The prompt `{name}` lacks {slot}: put it where the model should read it.")
            if name.startswith("drafter") and "{summary}" in text:
                raise UserError(f"The prompt `{name}` has {{summary}}, and a drafter reads no draft: take it out.")

    def asking(self, elsewhere: str) -> "Prompts":
        """A player that is never told how to mark its answer cannot be graded. `elsewhere` is what else it is told."""
        prompts = self
        for role in ("drafter", "challenger"):
            system, asked = getattr(self, f"{role}_system"), getattr(self, role)
            if not re.search(r"<answer>|\\boxed", system + asked + elsewhere):
                change = {f"{role}_system": f"{system}\n\n{REQUEST}"} if system else {role: f"{asked}\n\n{REQUEST}"}
                prompts = replace(prompts, **change)
        return prompts


# The shipped models were pretrained on this form. Runs of formats 1 and 2 used it for every model.
DRAFT_LAST = Prompts(
    challenger_system=(
        "{instruction} A rival's draft follows the problem. It may be wrong: check it, then give your own solution. "
        "{how}, and end with {answer_is} between <answer> and </answer>."
    ),
    challenger="{problem}\n\nDraft: {summary}",
    challenger_example="{problem}\n\nDraft: {summary}",
    how="Write a short worked solution",
    how_thinking="Think privately first. Then write a short worked solution",
)


def fill(template: str, **values: str) -> str:
    """In one pass, so that braces in a problem or a draft stay text."""
    return re.sub(r"\{(\w+)\}", lambda slot: values.get(slot[1], slot[0]), template)
