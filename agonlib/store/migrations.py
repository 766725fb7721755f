"""Bring what an earlier release wrote up to date as it is read. The files stay as they are."""

from dataclasses import asdict
from typing import Any

from agonlib.prompts import DRAFT_LAST
from agonlib.settings import SHIPPED

Record = dict[str, Any]

# Formats 1 and 2 named four hooks, each of which is now a method of a subclass of Game.
HOOKS = {"channel": "brief", "play": "duels", "pay": "pay", "coach": None}
GAMES = {
    (): None,
    ("Latent",): "Latent",
    ("HandedCache", "Prefill"): "HandedCache",
    ("answer_and_judge", "by_the_critic", "Critic"): "Critic",
    ("experts_answers", "Imitate"): "Imitate",
    ("only_b_is_paid",): "FrozenRival",
    ("by_confidence", "Confidence"): "Confidence",
    ("by_the_rivals_majority", "Labels"): "CrossLabel",
    ("by_its_own_majority", "Labels"): "SelfLabel",
    ("by_outcome_and_steps", "Tags"): "Process",
    ("by_outcome", "Tags"): "Tags",
    ("by_answer_and_voices", "Dialogue"): "Dialogue",
    ("by_answer_and_voices", "Monologue"): "Monologue",
    ("Council",): "Council",
    ("Disagree",): "Disagree",
}
OWN_HOOKS = "with the hooks "  # and their names. Whichever subclass the user has made of them stands for them.


def config(saved: Record) -> Record:
    """Format 3 lacks only settings, which take their defaults."""
    if saved["format_version"] > 2:
        return saved
    return _from_format_2(_from_format_1(saved) if saved["format_version"] == 1 else saved)


def _from_format_1(saved: Record) -> Record:
    """It named the latent channel by its module, and knew no pictures and no file of one's own."""
    rules = saved["arm"] | {"channel": "Latent"} if saved["arm"]["channel"] == "agonlib.latent" else saved["arm"]
    return {"files": {}, "pictures": False} | saved | {"arm": rules}


def _from_format_2(saved: Record) -> Record:
    """It had hooks and one set of prompts. It stored attention in NF4, as only the shipped models do now."""
    settings, rules, files = saved["settings"], saved["arm"], saved["files"]
    downloaded = any(settings.get(name) not in (None, *SHIPPED) for name in ("model", "model_b"))
    hooks = {hook: rules[hook] for hook in HOOKS if rules.get(hook)}
    game = GAMES.get(tuple(hooks.values()), OWN_HOOKS + ", ".join(hooks.values()))
    overrides = [method for hook, method in HOOKS.items() if method and hook in hooks]
    if hooks and "arm" in files:  # the user has to rewrite this file, so its digest can no longer match
        files = files | {"arm": files["arm"] | {"sha256": None}}
    return (
        {"pictures": False}
        | saved
        | {
            "settings": settings | {"round_attention": downloaded},
            "prompts": asdict(DRAFT_LAST),
            "arm": {name: x for name, x in rules.items() if name not in HOOKS} | {"game": game, "overrides": overrides},
            "files": files,
        }
    )


def transcript(duel: Record, rules: Record) -> Record:
    """The first release recorded a reward without its terms. They follow from the arm's rules."""
    if "terms" in duel["draft"]:
        return duel
    table, sides = {(a, b): paid for a, b, *paid in rules["rewards"]}, {}
    rivals = {"draft": duel["draft"]["correct"], "challenge": duel["rival_correct"]}
    for seat, (role, rival) in enumerate(rivals.items()):
        terms = {"table": table[bool(rival), bool(duel["challenge"]["correct"])][seat]}
        terms["format"] = rules["format_reward"] * duel[role]["well_formed"]
        if extra := round(duel[role]["reward"] - sum(terms.values()), 4):
            terms[rules["extra"] or "other"] = extra
        sides[role] = duel[role] | {"terms": terms}
    return duel | sides
