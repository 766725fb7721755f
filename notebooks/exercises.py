"""`check(your_function)` tries an exercise's answer on a few cases, and gives a hint where it goes wrong.

There are no solutions here. They are in solutions.py.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Answer = Callable[..., Any]
CHECKS: dict[str, Callable[[Answer], None]] = {}
R, W = True, False


class Hint(Exception):
    pass


def check(answer: Answer) -> None:
    print(verdict(answer))


def verdict(answer: Answer) -> str:
    name = getattr(answer, "__name__", None)
    if name not in CHECKS:
        return "Give check the function itself, under the name that the exercise gave it."
    try:
        CHECKS[name](answer)
    except NotImplementedError:
        return "Not tried yet."
    except Hint as hint:
        return f"Not yet. {hint}"
    except Exception as error:  # a student's slip should not stop "Run all"
        return f"Not yet. Trying it raised {type(error).__name__}: {error}"
    return "Right."


def exercise(test: Callable[[Answer], None]) -> Callable[[Answer], None]:
    CHECKS[test.__name__] = test
    return test


def need(condition: Any, hint: str) -> None:
    if not condition:
        raise Hint(hint)


def expect(answer: Answer, arguments: tuple[Any, ...], wanted: Any, hint: str) -> None:
    call = f"{answer.__name__}({', '.join(map(repr, arguments))})"
    try:
        got = answer(*arguments)
    except NotImplementedError:
        raise
    except Exception as error:
        raise Hint(f"{call} raised {type(error).__name__}: {error}. {hint}") from error
    got = bool(got) if isinstance(wanted, bool) else got  # a match or None will do
    need(got is not None, f"{call} returned nothing. {hint}")
    shown: Any = got.tolist() if hasattr(got, "tolist") else got
    if isinstance(wanted, str):
        same = shown.strip() == wanted
    else:
        same = np.shape(shown) == np.shape(wanted) and np.allclose(shown, wanted, atol=1e-4)
    need(same, f"{call} gave {shown!r}. {hint}")


# Lesson 1


@exercise
def leave_one_out(answer: Answer) -> None:
    hint = "A response's baseline is the mean of the other N - 1, and nothing is divided by the spread."
    expect(answer, ([3.0, 0.0, 0.0, 0.0],), [3, -1, -1, -1], hint)
    expect(answer, ([2.5, 0.5, 0.0],), [2.25, -0.75, -1.5], hint)


@exercise
def response_mask(answer: Answer) -> None:
    expect(answer, ([7, 8, 0, 0], 0), [1, 1, 1, 0], "Stopping was a choice too. Which token was that choice?")
    expect(answer, ([7, 8, 9], 0), [1, 1, 1], "A response that hit the cap has no stop token, and all of it counts.")
    expect(answer, ([5, 5, 5], 5), [1, 0, 0], "Only the first stop token was sampled; the others are padding.")


@exercise
def step_loss(answer: Answer) -> None:
    hint = "These are the same four tokens however they are cut. What should every batch be divided by?"
    for batches in ([[1.0, 1.0, 1.0, 5.0]], [[1.0, 1.0, 1.0], [5.0]], [[1.0], [1.0], [1.0, 5.0]]):
        expect(answer, (batches,), 2, hint)


# Lesson 2


@exercise
def lora_parameters(answer: Answer) -> None:
    hint = "Each layer gets two matrices: rank x inputs, and outputs x rank."
    expect(answer, ([(128, 512)], 16), 10240, hint)
    expect(answer, ([(10, 30), (30, 10), (5, 5)], 2), 180, hint)


@exercise
def backward_for_a(answer: Answer) -> None:
    import torch

    import agon
    from agonlib import settings
    from agonlib.problems import tasks

    game = agon.Game(agon.ARMS["agon"], tasks.load_task("countdown"), settings.preset(dtype="float32"))
    (a, b), model = game.players, game.players[0].base.peft
    ids = torch.tensor([game.prompt(a, game.task.splits.train[0]).ids], device=a.base.device)
    with torch.no_grad():  # a rival that differs clearly, so that there is something to be pulled towards
        for parameter in b.parameters:
            noise = torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))
            parameter.add_(0.02 * noise.to(ids.device))

    def gap() -> float:
        with torch.no_grad():
            logp = [model.set_adapter(player.adapter) or model(ids).logits.log_softmax(-1) for player in (a, b)]
        return (logp[1].exp() * (logp[1] - logp[0])).sum().item()

    answer(model, ids)
    need(all(p.grad is None for p in b.parameters), "B got a gradient. Its pass belongs under torch.no_grad().")
    hint = "A got no gradient, and nothing complained. What does set_adapter do to the adapter that it leaves?"
    need(any(p.grad is not None and p.grad.any() for p in a.parameters), hint)

    before, moving = gap(), [(p, p.grad) for p in a.parameters if p.grad is not None]
    norm = sum(grad.square().sum().item() for _, grad in moving) ** 0.5
    for parameter, grad in moving:
        parameter.data -= 0.003 * grad / norm
    hint = "A got a gradient, but a step along it does not bring A nearer to B. Whose predictions are the target?"
    need(norm > 1e-3 and gap() < before, hint)  # a smaller one is rounding error


@exercise
def summary_of(answer: Answer) -> None:
    hint = "The summary is what stands between the thinking and the answer."
    expect(answer, ("<think> try 9 </think> 2 + 3 = 5 <answer> 5 </answer>",), "2 + 3 = 5", hint)
    expect(answer, ("<think> try 9 </think> 2 + 3",), "2 + 3", "A summary that was cut short is still public.")
    expect(answer, ("<think> try 9 and",), "", "This draft hit the token cap while thinking. What may the rival read?")
    hint = "This draft lost its <answer> tag. Can you tell where the summary ends?"
    expect(answer, ("<think> try 9 </think> 2 + 3 = 5 5 </answer>",), "", hint)


# Lesson 3


@exercise
def careful_table(answer: Answer) -> None:
    table = answer()
    need(set(table) == set(itertools.product((R, W), repeat=2)), "A table has all four (draft, challenge) outcomes.")
    draft, paid = ({outcome: pair[side] for outcome, pair in table.items()} for side in (0, 1))
    need(paid[R, W] < paid[W, W], "Spoiling is (RIGHT, WRONG). The challenger's reward is the second of the pair.")
    need(paid[W, R] > paid[R, R], "A repair, (WRONG, RIGHT), must still earn more than a confirmation.")
    need(paid[R, R] > paid[W, W], "Every right challenge must outrank every wrong one.")
    need(draft[R, R] == draft[R, W] > draft[W, R] == draft[W, W], "Pay the drafter for its own answer alone.")


@exercise
def chance_of_mixed(answer: Answer) -> None:
    hint = "There are two ways for a group not to be mixed."
    for arguments, wanted in (((0.5, 2), 0.5), ((0.1, 3), 0.27), ((1.0, 8), 0), ((0.9, 8), 0.56953)):
        expect(answer, arguments, wanted, hint)


@exercise
def duel_advantages(answer: Answer) -> None:
    import torch

    hint = "A response should be compared with others that had the same job."
    hint += " The lesson's group_advantages does the rest, flat groups included."
    for drafts, challenges, signs in (([0, 0], [3, 0], [[0, 0], [1, -1]]), ([2, 0], [2, 3], [[1, -1], [-1, 1]])):
        rewards = tuple(torch.tensor(side, dtype=torch.float64) for side in (drafts, challenges))
        got = [side.tolist() for side in answer(*rewards)]
        need(
            np.allclose(got, np.array(signs) / math.sqrt(2), atol=0.01),
            f"{drafts}, {challenges} gave {np.round(got, 2).tolist()}. {hint}",
        )


# Lesson 4


@exercise
def repair_rate(answer: Answer) -> None:
    hint = "Only a wrong draft can be repaired. Which two outcomes begin with one?"
    for shares, wanted in (((0.5, 0.1, 0.1, 0.3), 0.25), ((0.1, 0.3, 0.4, 0.2), 0.6)):
        line = dict(zip(("both_right", "repaired", "spoiled", "both_wrong"), shares, strict=True))
        expect(answer, (line,), wanted, hint)


@exercise
def has_cycle(answer: Answer) -> None:
    def scores(*wins: tuple[int, int]) -> list[list[float]]:
        return [[0.5 + 0.25 * ((i, j) in wins) - 0.25 * ((j, i) in wins) for j in range(4)] for i in range(4)]

    expect(answer, (scores((1, 0), (2, 1), (0, 2)),), True, "1 beats 0, 2 beats 1, and 0 beats 2.")
    expect(answer, (scores((0, 1), (1, 3), (3, 0)),), True, "A cycle can run either way, and skip a player.")
    expect(answer, (scores((1, 0), (1, 2), (0, 2)),), False, "An upset is no cycle, and a draw is no win.")


@exercise
def error_overlap(answer: Answer) -> None:
    hint = "Problems that both get right play no part."
    expect(answer, ([R, R, R, W, W, R], [R, R, R, W, R, W]), 1 / 3, hint)
    expect(answer, ([W, W, R], [W, W, R]), 1, hint)


# Lesson 5


@exercise
def paired_error(answer: Answer) -> None:
    expect(
        answer, (np.array([0.2, 0.5, 0.9]), np.array([0.1, 0.4, 0.8])), 0, "x leads by 0.1 everywhere: subtract first."
    )
    hint = "Use the sample standard deviation (ddof=1) of the differences, over the root of their number."
    expect(answer, (np.array([1.0, 1, 1, 0]), np.array([0.0, 1, 0, 1])), 0.478714, hint)


@exercise
def reported_score(answer: Answer) -> None:
    hint = "One split chooses the direction, and the other measures it."
    expect(answer, ({"ab": 0.6, "ba": 0.5}, {"ab": 0.52, "ba": 0.58}), 0.52, hint)
    expect(answer, ({"ab": 0.4, "ba": 0.5}, {"ab": 0.41, "ba": 0.47}), 0.47, hint)


@exercise
def interaction(answer: Answer) -> None:
    hint = "What competition adds with exchange, minus what it adds without."
    expect(answer, ({"grpo": 30, "compete": 32, "coop": 46, "agon": 61},), 13, hint)
    expect(answer, ({"grpo": 10, "compete": 15, "coop": 30, "agon": 32},), -3, hint)


# Lesson 6


@exercise
def grade_number(answer: Answer) -> None:
    expect(answer, ("12", " 12 "), True, "Space around a right answer does no harm.")
    expect(answer, ("12", "112"), False, "This number only contains the right one.")
    expect(answer, ("12", "11 12 13"), False, "A policy that lists every number would always be paid.")
    for hedge in ("12 13", "11 12"):
        expect(answer, ("12", hedge), False, "Two answers are not an answer.")
    for part in ("", "1"):
        expect(answer, ("12", part), False, "Saying less must not be a way to be right.")
    expect(answer, ("12", "-12"), False, "The sign matters.")
    expect(answer, ("-3", "-3"), True, "An answer can be negative.")


@exercise
def is_held_out(answer: Answer) -> None:
    triples = list(itertools.combinations(range(1, 13), 3))
    for triple in triples:
        sides = {bool(answer(list(order), 20)) for order in itertools.permutations(triple)}
        need(len(sides) == 1, f"{list(triple)} is trained on in one order and tested in another.")
    share = np.mean([bool(answer(list(triple), target)) for triple in triples for target in range(5)])
    need(0.05 < share < 0.15, f"{share:.0%} of the problems are held out, and it should be about a tenth.")


# Lesson 7


@exercise
def make_zero_sum(answer: Answer) -> None:
    for paid, bonus in ((2, 1), (5, 0.5)):
        plain = {(R, R): (paid, paid), (R, W): (paid, 0), (W, R): (0, paid), (W, W): (0, 0)}
        table = answer(given := dict(plain), bonus)
        need(given == plain, "The table that you were given has changed: make a new one.")
        need(table[W, R][1] == paid + bonus, "In (WRONG, RIGHT) the challenger should get its old reward plus `bonus`.")
        need(all(sum(table[o]) == sum(plain[o]) for o in plain), "What one side wins, the other must lose.")


@exercise
def shuffled(answer: Answer) -> None:
    for samples in (1, 2, 3):
        drafts = [f"problem {problem}, sample {i}" for problem in "xyz" for i in range(samples)]
        got = list(answer(list(drafts), samples))
        need(sorted(got) == drafts, "Hand out the same drafts, each of them once.")
        for own, handed in zip(drafts, got, strict=True):
            need(own[:9] != handed[:9], f"In place of {own!r} the reader gets {handed!r}, which helps just as much.")
