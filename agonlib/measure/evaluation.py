"""Score a game's players on held-out problems. The result is outcomes.json (docs/reference.md)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from tqdm.auto import tqdm

from agon import Game
from agonlib import plugins
from agonlib.pictures import Picture
from agonlib.player import Player
from agonlib.rollouts import Episode, Rollout, Sampling, Stages
from agonlib.task import Problem, Solve, Task, fingerprint, identify, ungraded

BASELINES: dict[object, dict[str, Any]] = {}


def pick(problems: Sequence[Problem], most: int) -> list[Problem]:
    """The same ones for every run, whatever the order of the rows."""
    return sorted(problems, key=lambda problem: fingerprint(f"pick {problem.key}"))[:most]


def validation_problems(game: Game) -> list[Problem]:
    settings = game.settings
    return pick(game.task.splits.validation, settings.eval_problems)[: settings.validation_problems]


def rows(marks: Iterable[object], samples: int) -> list[str]:
    """One string a problem, one character a sample."""
    text = "".join(str(int(mark)) if isinstance(mark, int) else str(mark) for mark in marks)
    return [text[i : i + samples] for i in range(0, len(text), samples)]


def bits(marks: Iterable[bool]) -> str:
    return "".join("1" if mark else "0" for mark in marks)


def right(rollouts: Sequence[Rollout]) -> list[bool]:
    return [rollout.right for rollout in rollouts]


def has_partial_scores(rollouts: Sequence[Rollout]) -> bool:
    return any(0 < r.correct < 1 for r in rollouts)


def means(values: Sequence[float | None], samples: int) -> list[float | None]:
    """One for each problem. A None is left out."""
    given = ([x for x in values[i : i + samples] if x is not None] for i in range(0, len(values), samples))
    return [round(fmean(own), 4) if own else None for own in given]


def merit(task: Task, answers: Sequence[Rollout]) -> float:
    """How often they are right or, for problems with no gold answer, what the reward functions give them."""
    if task.grade is ungraded:
        return fmean(sum(terms.values()) for terms in task.further_terms(answers))
    return fmean(rollout.correct for rollout in answers)


def outcome(task: Task, stages: Stages, samples: int) -> dict[str, Any]:
    final, further = stages[-1], task.further_terms(stages[-1])
    names = dict.fromkeys(name for terms in further for name in terms)
    rewards = {name: means([terms.get(name) for terms in further], samples) for name in names}
    return {
        "right": rows((r.right for r in final), samples),
        **({"scores": means([r.correct for r in final], samples)} if has_partial_scores(final) else {}),
        **({"rewards": rewards} if rewards else {}),
        "well_formed": rows((r.well_formed for r in final), samples),
        "final_tokens": round(fmean(map(len, final)), 2),
        "total_tokens": round(sum(len(r.prompt.ids) + len(r) for r in set().union(*stages)) / len(final), 2),
        "grader_failures": sum(r.verdict.result() is None for r in final),
    }


def ballots(task: Task, rollouts: Sequence[Rollout], samples: int) -> list[str]:
    """For a majority vote: samples with the same answer share a letter, and "-" gave none."""
    assert task.canonical
    marks = []
    for start in range(0, len(rollouts), samples):
        letters: dict[object, str] = {}
        for r in rollouts[start : start + samples]:
            if r.answer is None:
                marks.append("-")
            else:
                value = "right" if r.right else (task.canonical(r.answer),)
                marks.append(letters.setdefault(value, chr(ord("a") + len(letters))))
    return rows(marks, samples)


def named(game: Game, names: list[str]) -> list[Player]:
    return [player for name in names for player in game.players if player.name == name]


def solvers(game: Game) -> list[Player]:
    """The players that are also scored alone: all of them, unless the arm fixes who answers."""
    lineups = game.lineups()
    return list(dict.fromkeys(lineups[0])) if len(lineups) == 1 else game.players


def solver(game: Game, order: Sequence[Player], sampling: Sampling) -> Solve:
    """All that a task's probes and picture get of a game."""

    def solve(problems: Sequence[Problem], trained: bool) -> list[Episode]:
        lineup = order if trained else [game.untrained(player) for player in order]
        return list(zip(*game.answer(lineup, problems, sampling), strict=True))

    return solve


def baseline(game: Game, order: Sequence[Player], problems: Sequence[Problem], sampling: Sampling) -> dict[str, Any]:
    """The untrained base and pair. They are the same for every arm, so a study scores them once a seed."""
    task, settings = game.task, game.settings
    pair = [game.untrained(order[0]), game.untrained(order[-1])]
    asked = tuple(
        (p, task.turns(p.text, summary, settings, settings.thinking)) for p in problems for summary in (None, "")
    )
    code = task.grade, task.withhold, *task.reward_funcs, task.progress.done if task.reward_funcs else 0
    key = replace(settings, arm="", escalation=0, lr=1.0, bonus=None), *(p.base.name for p in pair), asked, code
    if key not in BASELINES:
        stages, samples = game.answer(pair, problems, sampling), settings.eval_samples
        BASELINES[key] = {"zero-shot": outcome(task, stages[:1], samples), "moa": outcome(task, stages, samples)}
    return BASELINES[key]


def choose_order(game: Game) -> tuple[list[Player], dict[str, float]]:
    """Who drafts and who answers, or who answers alone. Validation problems decide, never the test."""
    lineups, problems = game.lineups(), validation_problems(game)
    if len(lineups) == 1 or not problems:
        return lineups[0], {}
    sampling, scores = Sampling((game.settings.seed, "validation")), []
    for lineup in tqdm(lineups, "choosing the order", leave=False, disable=None):
        scores.append(merit(game.task, game.answer(lineup, problems, sampling)[-1]))
    names = ["".join(player.name for player in lineup) for lineup in lineups]
    best = lineups[scores.index(max(scores))]
    return best, {name: round(score, 4) for name, score in zip(names, scores, strict=True)}


def _blanked(problems: Sequence[Problem]) -> list[Problem]:
    """The control for pictures: what is still right with a white one was never read off the picture."""
    white = Picture.blank()
    return [replace(problem, image=problem.image and white) for problem in problems]


def evaluate(game: Game, order: Sequence[Player]) -> dict[str, Any]:
    """The untrained base, the untrained pair, each player alone, and the arm itself with its players in `order`."""
    arm, name, samples = game.arm, plugins.label(game.settings.arm), game.settings.eval_samples
    splits = game.task.splits
    problems = pick(splits.test, game.settings.eval_problems)
    repeated = [problem for problem in problems for _ in range(samples)]
    sampling = Sampling((game.settings.seed, "test"))
    result: dict[str, Any] = {"order": [p.name for p in order], "problems": [identify(p) for p in problems]}
    for part, key in (("test", "left_out"), ("validation", "left_out_of_validation")):
        if trained_on := len(getattr(splits.as_read or splits, part)) - len(getattr(splits, part)):
            result[key] = trained_on
    before = baseline(game, order, repeated, sampling)
    if not arm.trained:
        return result | {"methods": before}

    alone = {
        player: game.draft(player, repeated, sampling.then(player.name))
        for player in tqdm(solvers(game), "scoring", leave=False, disable=None)
    }

    def answer(lineup: Sequence[Player]) -> Stages:
        """What `game.answer` gives, without sampling the drafts a second time."""
        if type(game).answer is not Game.answer:
            return game.answer(lineup, repeated, sampling)
        drafts = alone[lineup[0]]
        return (drafts,) if len(lineup) == 1 else (drafts, game.challenge(lineup[1], drafts, sampling))

    methods: dict[str, Stages] = {}
    if arm.plain_grpo and not arm.game:  # one run gives the rows of both `grpo` and `grpo-two-pass`
        one, two = (name.removesuffix("-two-pass"), name) if arm.cascade else (name, f"{name}-two-pass")
        methods[one], methods[two] = answer([order[0]]), answer([order[0], order[0]])
        if game.task.canonical and samples > 1:
            result["votes"] = {"method": one, "ballots": ballots(game.task, methods[one][0], samples)}
    else:
        if arm.cascade or len(alone) > 1:
            methods = {f"{name}-{player.name}": (drafts,) for player, drafts in alone.items()}
        methods[name] = answer(order)
        for control, stages in game.controls(order, methods[name][0], sampling).items():
            methods[f"{name}-{control}"] = stages
        if arm.cascade and len(game.players) == 2 and game.settings.escalation:
            result["other_order"] = rows((r.right for r in answer(order[::-1])[-1]), samples)
    if any(problem.image for problem in problems):
        methods[f"{name}-blank"] = game.answer(order, _blanked(repeated), sampling)
    return result | {
        "methods": before | {method: outcome(game.task, stages, samples) for method, stages in methods.items()}
    }


def outcomes(game: Game, step: int) -> dict[str, Any]:
    order, validation = choose_order(game)
    return {"step": step, "validation": validation, **evaluate(game, order)}
