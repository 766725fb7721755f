"""Probe a trained game: cross-play between snapshots, whether the challenger reads, and what its task asks.

The result is escalation.json (docs/reference.md). Each probe is a string with one digit a problem.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from agon import Game
from agonlib.graders import masking, routes
from agonlib.measure.evaluation import bits, named, pick, right, solver
from agonlib.player import Player
from agonlib.rollouts import Rollout, Sampling
from agonlib.store import checkpoints, logs
from agonlib.store.runs import Run
from agonlib.task import Problem

FOLLOWED = 3  # problems whose duels are kept from every snapshot


def digits(high: Sequence[bool], low: Sequence[bool]) -> str:
    return "".join(str(2 * a + b) for a, b in zip(high, low, strict=True))


@contextmanager
def _restored(players: Sequence[Player]) -> Iterator[None]:
    final = {name: tensor.detach().clone() for name, tensor in checkpoints.weights(players).items()}
    try:
        yield
    finally:
        checkpoints.set_weights(players, final)


def cross_play(game: Game, snapshots: dict[int, Path], problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
    """Every snapshot of each player drafts for every snapshot of the other. A digit is 2 c(draft) + c(challenge)."""
    result: dict[str, Any] = {"steps": list(snapshots), "summary_words": {}, "duels": []}
    with _restored(game.players):
        for drafter, challenger in (game.players, game.players[::-1]):
            drafts, briefs = [], []
            for path in snapshots.values():
                checkpoints.set_weights([drafter], checkpoints.read(path))
                drafts.append(game.draft(drafter, problems, sampling.then(drafter.name)))
                briefs += game.brief(challenger, problems, drafts[-1])
            table: list[list[str]] = [[] for _ in snapshots]  # [the drafter's snapshot][the challenger's]
            for j, (step, path) in enumerate(snapshots.items()):
                checkpoints.set_weights([challenger], checkpoints.read(path))
                answers = game.respond(challenger, briefs, sampling.then(challenger.name, step))
                for i, row in enumerate(table):
                    challenges = answers[i * len(problems) : (i + 1) * len(problems)]
                    row.append(digits(right(drafts[i]), right(challenges)))
                    if i == j and drafter.name == "a":
                        pairs = zip(drafts[i][:FOLLOWED], challenges, strict=False)
                        result["duels"] += [{"step": step, **logs.unpaid(logs.record(*pair), True)} for pair in pairs]
            result[drafter.name + challenger.name] = table
            words = [round(fmean(len(draft.summary.split()) for draft in batch), 2) for batch in drafts]
            result["summary_words"][drafter.name] = words
    return result


def _arms_own(game: Game, first: Path | None, problems: list[Problem], sampling: Sampling) -> dict[str, Any]:
    """The arm's probes, after training and at the first snapshot, which follows any warm-up."""
    found = {"after": game.probes(problems, sampling)}
    if first and found["after"]:
        with _restored(game.players):
            checkpoints.set_weights(game.players, checkpoints.read(first))
            found = {"before": game.probes(problems, sampling)} | found
    return {
        f"{name}, {when} RL": [round(float(x), 4) for x in own[name]]
        for name in found["after"]
        for when, own in found.items()
    }


def gives_away(game: Game, draft: Rollout) -> bool:
    """Does the summary hold the answer that was withheld?"""
    if draft.answer is None:
        return False
    if game.task.gives_away:
        return game.task.gives_away(draft.problem, draft.summary, draft.answer)
    return masking.states(draft.summary, draft.answer)


def reading(game: Game, order: Sequence[Player], problems: list[Problem], sampling: Sampling) -> dict[str, str]:
    """The challenger is handed its rival's draft, another problem's, a wrong one by the untrained base, or none."""
    drafter, challenger = order[:2]
    wrong: dict[Problem, Rollout] = {}
    for attempt in range(4):
        todo = [problem for problem in problems if problem not in wrong]
        drafts = game.draft(game.untrained(drafter), todo, sampling.then("planted", attempt))
        wrong |= {draft.problem: draft for draft in drafts if draft.summary and not draft.right}
    # Each condition is scored on the same problems: those for which the base did go wrong. "-" marks the others.
    kept = [problem for problem in problems if problem in wrong]
    drafts = game.draft(drafter, kept, sampling)
    handed = {"rival": drafts, "other": drafts[1:] + drafts[:1], "planted": [wrong[problem] for problem in kept]}
    prompts = {name: game.brief(challenger, kept, given) for name, given in handed.items()}
    prompts["none"] = [game.prompt(challenger, problem) for problem in kept]
    answers = {name: game.respond(challenger, given, sampling.then("read")) for name, given in prompts.items()}
    marks = {name: right(rollouts) for name, rollouts in answers.items()}
    pairs = [(draft.summary, answer.summary) for draft, answer in zip(drafts, answers["rival"], strict=True)]
    marks["other_route"] = [routes.distance(*pair) > 0.5 for pair in pairs]
    marks["padded"] = [len(ours.split()) > 1.25 * len(theirs.split()) for theirs, ours in pairs]
    marks["gives_away"] = [gives_away(game, draft) for draft in drafts]
    by_problem = {name: dict(zip(kept, bits(values), strict=True)) for name, values in marks.items()}
    return {name: "".join(found.get(problem, "-") for problem in problems) for name, found in by_problem.items()}


def measure(game: Game, order: Sequence[Player], snapshots: dict[int, Path], most: int) -> dict[str, Any]:
    problems, sampling = pick(game.task.splits.test, most), Sampling((game.settings.seed, "escalation"))
    result: dict[str, Any] = {}
    if game.arm.exchange and len(game.players) == 2 and len(snapshots) > 1:
        result["cross_play"] = cross_play(game, snapshots, problems, sampling)
    if game.arm.cascade:
        result["reading"] = reading(game, order, problems, sampling)
    if own := _arms_own(game, snapshots.get(0), problems, sampling):
        result["arm"] = own
    return result | game.task.probes(solver(game, order, sampling), problems)


def write(run: Run, game: Game, names: list[str], problems: int) -> None:
    """`names` are the players in the order that validation chose."""
    run.write("escalation.json", measure(game, named(game, names), checkpoints.snapshots(run), problems))
