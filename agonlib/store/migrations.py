"""Bring what an earlier release wrote up to date as it is read. The files stay as they are."""

from dataclasses import asdict
from typing import Any

from agonlib.prompts import DRAFT_LAST
from agonlib.settings import SHIPPED

Record = dict[str, Any]


def config(saved: Record) -> Record:
    return _from_format_2(_from_format_1(saved)) if saved["format_version"] < 3 else saved


def _from_format_2(saved: Record) -> Record:
    """It had one set of prompts, and stored every model's attention in NF4, as only the shipped models' is now."""
    settings = saved["settings"]
    others = any(settings.get(name) not in (None, *SHIPPED) for name in ("model", "model_b"))
    return saved | {"settings": settings | {"round_attention": others}, "prompts": asdict(DRAFT_LAST)}


def _from_format_1(saved: Record) -> Record:
    """The first release named the latent channel by its module, and knew no play, pay, coach or file of one's own."""
    rules = {"play": None, "pay": None, "coach": None} | saved["arm"]
    rules |= {"channel": "Latent"} if rules["channel"] == "agonlib.latent" else {}
    return saved | {"arm": rules, "files": saved.get("files", {}), "pictures": saved.get("pictures", False)}


def transcript(duel: Record, rules: Record) -> Record:
    """The first release recorded a reward without its terms. They follow from the arm's rules."""
    if "terms" in duel["draft"]:
        return duel
    table, sides = {(a, b): paid for a, b, *paid in rules["rewards"]}, {}
    for seat, (role, rival) in enumerate(
        {"draft": duel["draft"]["correct"], "challenge": duel["rival_correct"]}.items()
    ):
        terms = {"table": table[bool(rival), bool(duel["challenge"]["correct"])][seat]}
        terms["format"] = rules["format_reward"] * duel[role]["well_formed"]
        if extra := round(duel[role]["reward"] - sum(terms.values()), 4):
            terms[rules["extra"] or "other"] = extra
        sides[role] = duel[role] | {"terms": terms}
    return duel | sides
