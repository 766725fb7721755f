"""Plain words for the methods, and for the two sides of a duel."""

from typing import Any

from agonlib import plugins
from agonlib.analysis.results import Study
from agonlib.store import logs

METHODS = {
    "zero-shot": "The untrained model answers once.",
    "moa": "The untrained model reads its own draft, and answers again.",
    "grpo": "One player, trained by plain GRPO, answers once.",
    "grpo-two-pass": "The GRPO player reads its own draft, and answers again.",
    "grpo-vote": "A majority vote among samples of the GRPO player.",
    "agon": "Two rivals: one drafts, and the other earns a bonus for a repair.",
    "self-refine": "One player is trained to revise its own draft.",
    "solo-agon": "Agon with one player in both roles.",
    "compete": "Two rivals and the bonus, but nobody reads a draft.",
    "coop": "Agon without the bonus for a repair.",
    "margin": "Agon with a fine for spoiling a right draft.",
    "fixed-roles": "Agon in which A always drafts.",
    "agon-short": "Agon with a bonus for the shorter of two right answers.",
    "zero-sum": "Agon in which the drafter pays the bonus.",
    "team": "Agon in which the drafter shares in a repair.",
    "frozen-rival": "Agon against a rival that never learns.",
    "diverse": "Agon with rewards for brevity and for another route.",
    "disagree": "Agon, trained more on problems where the rivals differ.",
    "latent": "Agon with the draft handed over as hidden states.",
    "cache": "Agon with the draft handed over as keys and values.",
    "council": "Several rivals draft, revise and vote.",
    "critic": "No verifier: paid for passing as an expert before a critic.",
    "imitate": "No RL: fine-tuned on an expert's answers.",
    "confidence": "No verifier: paid for its own confidence.",
    "cross-label": "No verifier: paid for matching its rival's majority answer.",
    "self-label": "No verifier: paid for matching its own majority answer.",
    "process": "One player tags its steps, and each step is paid.",
    "tags-only": "One player tags its steps, and only the answer is paid.",
    "dialogue": "One player reasons in two voices.",
    "monologue": "The warm-up of dialogue, with one voice.",
}
# By what follows the arm's name.
CONTROLS = {
    "two-pass": "reading its own draft and answering again",
    "shuffled": "handed another problem's draft",
    "zeros": "handed zeros in place of a draft",
    "none": "handed no draft",
    "vote": "with a vote and no revision",
    "misled": "with one member who hands on a wrong draft",
    "blank": "shown a white picture",
}


def method(study: Study, name: str) -> str:
    """What a row of the table is."""
    name, run = name.split()[0], study.origins[name]
    arm, rules = plugins.label(run.settings.arm), run.config["arm"]
    if name in METHODS and not (name == arm and plugins.file_of(run.settings.arm)):
        return METHODS[name]
    if name == arm:
        players = "one player" if rules["players"] == 1 else f"{rules['players']} players"
        return f"Your own arm: {players}, answering in {'two passes' if rules['cascade'] else 'one pass'}."
    part = name.removeprefix(f"{arm}-")
    if len(part) == 1:
        return f"Player {part.upper()} of {arm} answers alone."
    return f"A control: {arm}, {CONTROLS[part]}." if part in CONTROLS else f"A control of {arm}."


def sides(rules: dict[str, Any]) -> tuple[str, str]:
    """What the logs call the draft and the challenge is that only where one reads the other."""
    if rules["game"] == "Critic":
        return "answer", "critic's pick"
    if "duels" in rules["overrides"]:
        return "first turn", "last turn"
    return logs.ROLES if rules["exchange"] else ("first response", "second response")


def outcome(duel: logs.Record, rules: dict[str, Any]) -> str:
    if any("score" in duel[role] for role in logs.ROLES):
        return "partly right"
    if sides(rules) != logs.ROLES and duel["outcome"] in ("spoiled", "repaired"):
        first, second = sides(rules)
        return f"only the {first if duel['outcome'] == 'spoiled' else second} is right"
    return duel["outcome"].replace("_", " ")
