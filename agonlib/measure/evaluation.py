"""Score a game's players on held-out problems. The result is outcomes.json (docs/runs.md)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from tqdm.auto import tqdm

from agonlib import plugins
from agonlib.engine.player import Player
from agonlib.engine.seams import Game
from agonlib.rollouts import Episode, Rollout, Sampling, Stages
from agonlib.task import Problem, Solve, Task, fingerprint, identify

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


def _partial(rollouts: Sequence[Rollout]) -> bool:
    return any(0 < r.correct < 1 for r in rollouts)


def outcome(stages: Stages, samples: int) -> dict[str, Any]:
    final = stages[-1]
    scores = [round(fmean(r.correct for r in final[i : i + samples]), 4) for i in range(0, len(final), samples)]
    return {
        "right": rows((r.right for r in final), samples),
        **({"scores": scores} if _partial(final) else {}),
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
            value = None if r.answer is None else "right" if r.right else (task.canonical(r.answer),)
            marks.append("-" if value is None else letters.setdefault(value, chr(ord("a") + len(letters))))
    return rows(marks, samples)


def play(game: Game, order: Sequence[Player], problems: Sequence[Problem], sampling: Sampling) -> Stages:
    """The first player drafts; the second, if there is one, answers. An arm may give trained players another way."""
    if order[0].adapter and (stages := game.coach.answer(game, problems, sampling)):
        return stages
    drafts = game.draft(order[0], problems, sampling.then(order[0].name))
    return (drafts, game.challenge(order[1], drafts, sampling)) if len(order) > 1 else (drafts,)


def untrained(game: Game, order: Sequence[Player]) -> list[Player]:
    return [Player("base", player.base, game.settings) for player in order]


def solver(game: Game, order: Sequence[Player], sampling: Sampling) -> Solve:
    """All that a task's probes and picture get of a game."""

    def solve(problems: Sequence[Problem], trained: bool) -> list[Episode]:
        return list(zip(*play(game, order if trained else untrained(game, order), problems, sampling), strict=True))

    return solve


def baseline(game: Game, order: Sequence[Player], problems: Sequence[Problem], sampling: Sampling) -> dict[str, Any]:
    """The untrained base and pair. They are the same for every arm, so a study scores them once a seed."""
    task, settings, pair = game.task, game.settings, untrained(game, [order[0], order[-1]])
    asked = tuple(
        (p, task.turns(p.text, summary, settings, settings.thinking)) for p in problems for summary in (None, "")
    )
    key = replace(settings, arm="", escalation=0), *(p.base.name for p in pair), asked, task.grade, task.withhold
    if key not in BASELINES:
        stages, samples = play(game, pair, problems, sampling), settings.eval_samples
        BASELINES[key] = {"zero-shot": outcome(stages[:1], samples), "moa": outcome(stages, samples)}
    return BASELINES[key]


def choose_order(game: Game) -> tuple[list[Player], dict[str, float]]:
    """Who drafts and who answers, or who answers alone. Validation problems decide, never the test."""
    if fixed := game.coach.order(game):
        return fixed, {}
    players, settings = game.players, game.settings
    orders = [order[: 1 + game.arm.cascade] for order in (game.roles(0), game.roles(0)[::-1])]
    problems = validation_problems(game)
    if len(players) == 1 or not problems:
        return list(orders[0]), {}
    sampling = Sampling((settings.seed, "validation"))
    trying = tqdm(orders, "choosing the order", leave=False, disable=None)
    scores = [fmean(r.correct for r in play(game, order, problems, sampling)[-1]) for order in trying]
    named = {"".join(p.name for p in order): round(score, 4) for order, score in zip(orders, scores, strict=True)}
    return list(orders[scores[1] > scores[0]]), named


def _blanked(problems: Sequence[Problem]) -> list[Problem]:
    """The control for pictures: what is still right with a white one was never read off the picture."""
    from agonlib.pictures import Picture

    white = Picture.blank()
    return [replace(problem, image=problem.image and white) for problem in problems]


def evaluate(game: Game, order: Sequence[Player], problems: Sequence[Problem]) -> dict[str, Any]:
    """The untrained base, the untrained pair, each player alone, and the arm itself with its players in `order`."""
    arm, name, samples = game.arm, plugins.label(game.settings.arm), game.settings.eval_samples
    problems = pick(problems, game.settings.eval_problems)
    repeated = [problem for problem in problems for _ in range(samples)]
    sampling = Sampling((game.settings.seed, "test"))
    methods: dict[str, Stages] = {}
    result: dict[str, Any] = {"order": [p.name for p in order], "problems": [identify(p) for p in problems]}

    with tqdm(total=2 + arm.trained * (len(game.players) + 1), desc="scoring", leave=False, disable=None) as bar:
        before = baseline(game, order, repeated, sampling)
        bar.update(2)
        alone: dict[Player, Stages] = {}
        for player in (game.coach.order(game) or game.players) if arm.trained else ():
            alone[player] = (game.draft(player, repeated, sampling.then(player.name)),)
            bar.update()

        def cascade(drafter: Player, challenger: Player) -> Stages:
            return (*alone[drafter], game.challenge(challenger, alone[drafter][0], sampling))

        if arm.plain_grpo and not arm.coach:
            one, two = (name.removesuffix("-two-pass"), name) if arm.cascade else (name, f"{name}-two-pass")
            methods[one], methods[two] = alone[order[0]], cascade(order[0], order[0])
            if game.task.canonical and samples > 1:
                result["votes"] = {"method": one, "ballots": ballots(game.task, methods[one][0], samples)}
        elif arm.trained:
            if arm.cascade or len(alone) > 1:
                methods |= {f"{name}-{player.name}": stages for player, stages in alone.items()}
            own = game.coach.answer(game, repeated, sampling)
            methods[name] = own or (cascade(*order) if arm.cascade else alone[order[0]])
            methods |= {f"{name}-{k}": v for k, v in game.coach.controls(game, repeated, sampling).items()}
            drafts = methods[name][0]
            for control, prompts in game.channel.controls(game, order[-1], drafts).items():
                methods[f"{name}-{control}"] = drafts, game.respond(order[-1], prompts, sampling.then("challenge"))
            if arm.cascade and len(game.players) == 2 and game.settings.escalation:
                result["other_order"] = rows((r.right for r in cascade(*order[::-1])[-1]), samples)
        if arm.trained and any(problem.image for problem in problems):
            methods[f"{name}-blank"] = play(game, order, _blanked(repeated), sampling)
    return result | {"methods": before | {method: outcome(stages, samples) for method, stages in methods.items()}}
