"""The table of try_rivalry.py's trials: `python data/rivalry_table.py`. It needs no model."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tyro

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from agonlib.analysis.climb import Curve, kept_and_repaired  # noqa: E402
from agonlib.analysis.report import text_table  # noqa: E402
from agonlib.analysis.results import marks  # noqa: E402
from agonlib.analysis.stats import interval  # noqa: E402
from agonlib.store.runs import Run  # noqa: E402

MEASURES = ("area", "1 pass", "2 passes", "3 passes", "keeps", "repairs")
LEADS = (("area", "grpo"), ("area", "coop"), ("keeps", "coop"), ("repairs", "coop"))


def measured(curves: list[Any]) -> dict[str, np.ndarray]:
    """From each seed's curve, [seeds, problems]. The area is that of two passes, for every arm."""
    drafts, answers = (marks([[point[i] for point in curve] for curve in curves]).swapaxes(0, 1) for i in (0, 1))
    shares = kept_and_repaired(drafts, answers)
    last = marks([curve[-1] for curve in curves]).swapaxes(0, 1)
    return dict(zip(MEASURES, [Curve(list(range(len(answers))), answers, "").area, *last, *shares], strict=True))


def table(lines: list[dict[str, Any]]) -> list[dict[str, str]]:
    """A row for each arm of each idea. A lead is over the idea's own control, else plain's, on the seeds of both."""
    trials: dict[tuple[Any, ...], dict[int, Any]] = {}
    for line in lines:
        key = tuple(line[name] for name in ("split", "steps", "lr", "idea", "arm"))
        trials.setdefault(key, {})[line["seed"]] = line["curve"]
    rows = []
    for key, own in sorted(trials.items()):
        *setting, idea, arm = key
        row = dict(zip(("problems", "steps", "lr", "idea", "arm", "seeds"), map(str, (*key, len(own))), strict=True))
        row |= {name: f"{100 * x.mean():.1f}" for name, x in measured(list(own.values())).items()}
        for name, control in LEADS:
            other = trials.get((*setting, idea, control)) or trials.get((*setting, "plain", control), {})
            seeds = sorted(own.keys() & other.keys()) if arm != control else []
            pair = [measured([side[seed] for seed in seeds])[name] for side in (own, other) if seeds]
            row[f"{name} minus {control}'s"] = interval(pair[0] - pair[1]).show("+") if pair else ""
        rows.append(row)
    return rows


def main(folder: Path = ROOT / "data" / "runs" / "maze") -> None:
    """Print every arm of every idea, in percent."""
    rows = table(Run(folder).lines("ideas.jsonl"))
    print(text_table([list(rows[0]), *(list(row.values()) for row in rows)]) if rows else f"{folder} has no trials.")


if __name__ == "__main__":
    tyro.cli(main)
