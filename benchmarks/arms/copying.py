"""What does `--withhold value` hide, and does the challenger copy less? `python benchmarks/arms/copying.py`

The untrained SmolLM2 drafts once for each of some arithmetic problems. It then challenges the very same drafts, with
the same random numbers, after each kind of withholding and with no draft at all. `--responses FILE` instead counts the
summaries that give the answer away among saved responses (JSON lines with `response`), with no model.
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from agonlib import masking
from agonlib.analysis import stats
from agonlib.responses import parse
from agonlib.rollouts import Sampling
from agonlib.settings import preset


def show(name: str, marks: Sequence[bool]) -> None:
    share = stats.proportion(np.array([marks], dtype=float)).show()
    print(f"{name:50}{sum(marks):4} of {len(marks):<4}{share}", flush=True)


def leaks(drafts: Sequence[tuple[str, str]]) -> None:
    """Of (summary, answer) pairs."""
    show("stated letter for letter", [bool(re.search(rf"(?<![\w.]){re.escape(a)}(?!\w|\.\d)", s)) for s, a in drafts])
    show("stated in any form", [masking.states(s, a) for s, a in drafts])
    show("stated after masking", [masking.states(masking.mask(s, a), a) for s, a in drafts])
    far = [drafts[i - len(drafts) // 2][1] for i in range(len(drafts))]  # neighbours in a file may share a problem
    show("another draft's answer stated", [masking.states(s, a) for (s, _), a in zip(drafts, far, strict=True)])


def copying(count: int) -> None:
    import agon
    from agonlib.measure import evaluation
    from agonlib.problems import tasks

    game = agon.Game(agon.ARMS["moa"], tasks.load_task("arithmetic"), preset("smol"))
    (player,), sampling = game.players, Sampling((0, "copying"))
    drafts = game.draft(player, evaluation.pick(game.task.splits.test, count), sampling)
    drafts = [draft for draft in drafts if draft.answer is not None]
    leaks([(draft.summary, draft.answer or "") for draft in drafts])
    show("drafts right", [draft.right for draft in drafts])
    for name in ("block", "value", "no draft"):
        withhold = game.task.withholding(name).withhold
        summaries = [None if name == "no draft" else withhold(draft.summary, draft.answer) for draft in drafts]
        prompts = [game.prompt(player, d.problem, summary) for d, summary in zip(drafts, summaries, strict=True)]
        duels = list(zip(drafts, game.respond(player, prompts, sampling.then("challenge")), strict=True))
        show(f"{name}: repeats a wrong draft's answer", [c.answer == d.answer for d, c in duels if not d.right])
        show(f"{name}: right after a wrong draft", [c.right for d, c in duels if not d.right])
        show(f"{name}: right after a right draft", [c.right for d, c in duels if d.right])
        show(f"{name}: right", [c.right for _, c in duels])
        show(f"{name}: well formed", [c.well_formed for _, c in duels])
        show(f"{name}: writes the mask itself", ["withheld" in c.text for _, c in duels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=100)
    parser.add_argument("--responses", type=Path)
    flags = parser.parse_args()
    if not flags.responses:
        return copying(flags.problems)
    parsed = [parse(json.loads(line)["response"], finished=True) for line in flags.responses.read_bytes().splitlines()]
    leaks([(response.summary, response.answer) for response in parsed if response.answer])


if __name__ == "__main__":
    main()
