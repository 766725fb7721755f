"""Signs in a run's metrics that it is not working, each with its cure."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from agonlib.settings import Settings
from agonlib.store.logs import Record, score

STREAK = 5  # steps that a warning looks back on
FIRST = 2  # steps after which a run that pays almost nothing is told so
COLLAPSE_PROBLEMS = 40  # fewer may all be hard by chance


def unpaid_start(history: Sequence[Record], settings: Settings) -> str | None:
    """Where the first steps pay almost nothing, the likely cause."""
    if len(history) != min(FIRST, settings.steps):
        return None
    if fmean(score(line, "draft") for line in history) >= 0.05:
        return None
    if fmean(line["completions/clipped_ratio"] for line in history) > 0.5:
        cause = f"most are cut off at {settings.max_tokens} tokens: raise --max-tokens"
    elif fmean(line.get("no_answer", 0) for line in history) > 0.5:
        cause = f"most end with no answer block: try {'a stronger --model' if settings.examples else '--examples'}"
    else:
        cause = "the grader rejects their answers: compare a few with the gold in transcripts.jsonl"
        cause += ", then try easier problems or a stronger --model"
    return f"Almost no draft is paid, since {cause}."


def warnings(history: Sequence[Record], settings: Settings) -> list[str]:
    recent = history[-STREAK:]
    if len(recent) < min(STREAK, settings.steps):
        return []

    def mean(key: str) -> float:
        return fmean(line[key] for line in recent)

    found = []
    if mean("frac_reward_zero_std") >= 0.9:
        cause, cure = (
            ("all right", "harder problems (--data)")
            if mean("flat/right") > mean("flat/wrong")
            else ("all wrong", "easier problems (--data), a stronger --model or a larger --group")
        )
        found.append(f"Groups stay flat ({cause}), and flat groups teach nothing: try {cure}.")
    meant_to_bind = settings.data == "relay"  # its drafts are cut off by design
    if mean("completions/clipped_ratio") > 0.5 and not meant_to_bind:
        found.append(f"Most responses hit the cap of {settings.max_tokens} tokens before they end: raise --max-tokens.")
    elif mean("well_formed") < 0.5 and not meant_to_bind:
        cure = "a stronger --model" if settings.examples else "--examples"
        found.append(f"Most responses are not in the format, so a gain may be format alone: try {cure}.")
    if mean("skipped_updates") > 0.5:
        found.append("Gradients overflow, so updates are being skipped: start again with --dtype float32.")
    if mean("grader_failures") >= 1:
        found.append("The grader fails on some answers, which then earn nothing: look for `null` in transcripts.jsonl.")
    return found


def collapses(history: Sequence[Record], settings: Settings) -> list[str]:
    """A player that was right on 15% or more in a role, and is now right less than a tenth as often."""
    accuracies = defaultdict(list)
    for line in history:
        for key, value in line.items():
            if key.startswith("accuracy/"):
                accuracies[key].append(value)
    window, found = max(STREAK, math.ceil(COLLAPSE_PROBLEMS / settings.problems)), []
    for key, values in accuracies.items():
        earlier, recent = values[:-window], values[-window:]
        if len(earlier) >= STREAK and fmean(earlier) >= 0.15 and fmean(recent) < fmean(earlier) / 10:
            _, player, role = key.split("/")
            cause = f"Player {player.upper()} has collapsed, and its {role}s are now almost never right"
            found.append(f"{cause}: unless its rewards pay for that, start again with a lower --lr, or with --kl.")
    return found
