"""The checks of lesson 3's own Agon step, which run a student's code on the pocket model beside our game."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np

from agonlib.arenas.countdown import make_problem
from agonlib.rollouts import Completion, Sampling
from agonlib.task import Problem
from notebooks.exercises import Answer, R, W, Words, close, differs, exercise, script, shown
from notebooks.exercises.lesson3 import ADAPTERS, Turn, encode, read, stock_players

TOLERANCE = 1e-3  # of a gradient's relative difference
EASY = [make_problem(numbers, target) for numbers, target in (((2, 5, 7), 70), ((6, 8, 10), 24))]
ANSWERS = ({R: "2 * 5 * 7", W: "2 + 5 + 7"}, {R: "6 + 8 + 10", W: "6 * 8 + 10"})  # to the two of EASY
CAP = 80  # tokens
# Scripted duels: (is the draft right, is it well formed), and the same for its challenge. The first two are flat.
DUELS = [
    ((R, True), (R, True)),
    ((R, True), (R, True)),
    ((W, False), (R, True)),
    ((R, True), (W, False)),
    ((W, True), (W, True)),
    ((R, False), (R, True)),
    ((W, True), (R, False)),
    ((R, False), (W, False)),
]


@cache
def _stock() -> tuple[Any, Any]:
    """The checks' own model. No matrix is zero here, so that every matrix has a gradient to compare."""
    model, tokenizer = stock_players()
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            parameter.data.normal_(std=2e-3)
    return model, tokenizer


@cache
def _game() -> Any:
    """Our game, with the same weights as the checks' model."""
    import agon
    from agonlib import settings
    from agonlib.problems import tasks

    game = agon.Game(agon.ARMS["agon"], tasks.load_task("countdown"), settings.preset(dtype="float32"))
    for player in game.players:
        assert player.adapter
        for ours, theirs in zip(player.parameters, _matrices(player.adapter), strict=True):
            ours.data.copy_(theirs)
    return game


def _matrices(adapter: str) -> list[Any]:
    return [parameter for name, parameter in _stock()[0].named_parameters() if f".{adapter}." in name]


def _kind(value: Any) -> str:
    if isinstance(value, list | tuple) and value:
        return f"a {type(value).__name__} of {len(value)}, the first of type {type(value[0]).__name__}"
    return f"a value of type {type(value).__name__}"


def _gradient(parameters: list[Any]) -> Any:
    import torch

    return torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten().cpu() for p in parameters])


def _difference(player: Any, tried: str, advice: str) -> float:
    """Between the gradient in the checks' model and the one in our player, relative to ours."""
    yours, ours = _gradient(_matrices(player.adapter)), _gradient(player.parameters)
    name, difference = player.name.upper(), float((yours - ours).norm() / ours.norm())
    if difference < TOLERANCE:
        return difference
    ratio = float(yours @ ours / (ours @ ours))
    if not yours.any():
        hint = f"{name} got no gradient. Did a switch of adapter come before its backward pass, or zero_grad after?"
    elif (yours - ratio * ours).norm() < TOLERANCE * yours.norm():
        hint = f"{name}'s gradient is {ratio:.3g} times ours. Check the sign, and divide by this player's tokens."
    else:
        hint = f"{name}'s gradient is {difference:.1%} away from ours. {advice}"
    largest = ours.abs().topk(4).indices
    raise differs(f"{tried}; here are four entries of the gradient", yours[largest], ours[largest], hint)


@contextmanager
def _speakers() -> Iterator[list[str]]:
    """Collects the adapters that run, in order, each once for as long as it stays active."""
    model, heard = _stock()[0], list[str]()

    def listen(*_: Any) -> None:
        if heard[-1:] != [model.active_adapter]:
            heard.append(model.active_adapter)

    with model.get_output_embeddings().register_forward_hook(listen):
        yield heard


def _stayed_active(heard: list[str], adapter: str) -> None:
    if heard != [adapter]:
        tried = f"with {adapter} active; here are the adapters that ran"
        raise differs(tried, heard, [adapter], "Use whichever adapter is active, and choose none here.")


@contextmanager
def _scripted(endless: bool = False) -> Iterator[None]:
    """The first problem's duels are DUELS, and the second's are all but the flat ones, backwards.

    With `endless`, the second's begin with one in which neither side stops.
    """
    (model, tokenizer), lines = _stock(), script.Script()

    def response(i: int, answer: str, formed: bool) -> list[int]:
        text = f"{'<think> no </think>' * formed} {i} + 1 = {i + 1} <answer> {answer} </answer>"
        return [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]

    for problem, answers, duels in zip(EASY, ANSWERS, (DUELS, DUELS[:1:-1]), strict=True):
        plain = tuple(encode(tokenizer, problem))
        for start, sides in zip((plain, plain[:-1]), zip(*duels, strict=True), strict=True):
            said = [response(i, answers[right], formed) for i, (right, formed) in enumerate(sides)]
            lines[start] = [[7], *said] if endless and problem is EASY[1] else said
    with script.following(model, lines):
        yield


@contextmanager
def _weights_kept() -> Iterator[None]:
    """Puts back what an optimiser moved, or every later check would compare two different models."""
    matrices = [matrix for adapter in ADAPTERS for matrix in _matrices(adapter)]
    copies = [matrix.detach().clone() for matrix in matrices]
    try:
        yield
        moved = not all(matrix.equal(copy) for matrix, copy in zip(matrices, copies, strict=True))
    finally:
        for matrix, copy in zip(matrices, copies, strict=True):
            matrix.data.copy_(copy)
    if moved:
        raise differs("the weights, afterwards", Words("new ones"), Words("the same"), "Take no optimiser step.")


def _replay(problems: list[Problem], drafts: list[Turn], challenges: list[Turn], drafter: str) -> list[Any]:
    """Our game's duels, where each player says the given tokens in place of sampling."""
    game = _game()
    (first, second), chat = game.roles(ADAPTERS.index(drafter)), game.players[0].base.chat
    if not len(drafts) == len(challenges) == len(problems):
        got, wanted = (len(drafts), len(challenges)), (len(problems), len(problems))
        raise differs(f"{len(problems)} duels", got, wanted, "Return a draft and a challenge for each duel.")

    def said(turns: list[Turn]) -> list[Completion]:
        return [
            Completion(tuple(t.tokens), [], t.tokens[-1] in chat.stops, chat.decode(tuple(t.tokens))) for t in turns
        ]

    with (
        patch.object(first, "sample", return_value=said(drafts)),
        patch.object(second, "sample", return_value=said(challenges)),
    ):
        duels = game.cascade(first, second, problems, Sampling((0,)))
    for i, (duel, draft, challenge) in enumerate(zip(duels, drafts, challenges, strict=True)):
        for turn, rollout, hint in (
            (draft, duel.draft, "Each draft answers its own problem, in the order given."),
            (challenge, duel.challenge, "A challenge's prompt has the summary of its own draft, even an empty one."),
        ):
            if tuple(turn.prompt) != rollout.prompt.ids:
                yours, ours = (chat.tokenizer.decode(list(ids)) for ids in (turn.prompt, rollout.prompt.ids))
                raise differs(f"{len(duels)} duels; here is a prompt of duel {i}", yours, ours, hint)
            due = read(_stock()[1], problems[i], turn.prompt, turn.tokens)
            if turn != due:
                tried = f"{len(duels)} duels; here are the summary and the verdicts of a turn of duel {i}"
                raise differs(tried, turn[2:], due[2:], "Give `read` each response with its own problem.")
    return duels


@exercise
def sample_responses(answer: Answer) -> None:
    import torch

    model, tokenizer = _stock()
    head, stop = model.get_output_embeddings(), tokenizer.eos_token_id
    prompts = [encode(tokenizer, *x) for x in ((EASY[0],), (EASY[1], "6 + 8 = 14 , 14 + 10 = 24"), (EASY[0], "7"))]

    # With these chances in place of the model's own, the samples show a temperature, a top-k or a top-p.
    chances = torch.zeros(model.config.vocab_size)
    chances[:101] = torch.cat([torch.tensor([0.5]), torch.linspace(0.0055, 0.0045, 100)])
    model.set_adapter("player_a")
    with (
        head.register_forward_hook(lambda _, __, logits: chances.log().expand_as(logits)),
        patch.object(model, "generate", wraps=model.generate) as generate,
        _speakers() as heard,
    ):
        got = answer(model, tokenizer, prompts[:1] * 256, 12)
    tried = "256 copies of a prompt and max_tokens=12, on a model that never stops"
    if not (isinstance(got, list) and len(got) == 256 and all(type(row) is list for row in got)):
        raise differs(tried, Words(_kind(got)), Words("256 lists"), "Return a list of token ids for each prompt.")
    _stayed_active(heard, "player_a")
    if generate.call_count != 1:
        raise differs(tried, Words(f"{generate.call_count} calls"), 1, "Sample them all in one call of model.generate.")
    if lengths := {len(row) for row in got} - {12}:
        hint = "Leave the prompt out. A response that never stops has max_tokens tokens."
        raise differs(tried, Words(f"a response of {min(lengths)} tokens"), Words("12 tokens"), hint)
    share, kinds = (np.array(got) == 0).mean(), len(np.unique(got))
    if abs(share - 0.5) > 0.05 or np.max(got) < 100:
        hint = "These are not samples of the model's own distribution. Set do_sample, temperature, top_k and top_p."
        seen = Words(f"the likeliest token {share:.0%} of the time, and {kinds} different tokens")
        raise differs(tried, seen, Words("about 50%, and about 101"), hint)

    with _scripted(endless=True):
        early, _ = answer(model, tokenizer, [encode(tokenizer, problem) for problem in EASY], 24)
    if early[-1:] != [stop] or early.count(stop) != 1:
        tried = "two prompts, of which the first gets the shorter response"
        hint = "A response ends with its first stop token: keep that token, and drop the padding after it."
        raise differs(tried, Words(f"the ending {early[-4:]}"), Words(f"an ending with one {stop}, last"), hint)

    # Sharpened this much, the model always takes its likeliest token.
    model.set_adapter("player_b")
    with head.register_forward_hook(lambda _, __, logits: 1e4 * logits), _speakers() as heard:
        got = answer(model, tokenizer, prompts, 30)
    _stayed_active(heard, "player_b")
    for prompt, tokens in zip(prompts, got, strict=True):
        tried = f"three prompts of unequal length, of which one is {tokenizer.decode(prompt)!r}"
        with torch.no_grad():
            logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        gaps = logits.amax(1) - logits[range(len(tokens)), tokens]
        if gaps.max() >= 0.01:
            end = int((gaps >= 0.01).nonzero()[0]) + 1
            alone = [*tokens[: end - 1], int(logits[end - 1].argmax())]
            hint = "A prompt is answered differently beside others. Pad on the left, pass the mask, and keep the order."
            raise differs(tried, tokenizer.decode(tokens[:end]), tokenizer.decode(alone), hint)


@exercise
def play_duels(answer: Answer) -> None:
    def play(problems: list[Problem], *roles: str) -> tuple[list[Turn], list[Turn]]:
        with _speakers() as heard:
            drafts, challenges = answer(*_stock(), problems, *roles)
        if tuple(heard) != roles:
            tried = f"{len(problems)} problems, with {roles[0]} to draft; here are the adapters that ran"
            raise differs(tried, heard, list(roles), "The drafter samples first, and then the challenger.")
        _replay(problems, drafts, challenges, roles[0])
        return drafts, challenges

    with _scripted():
        play(EASY * 4, "player_b", "player_a")
    with _scripted(endless=True):
        drafts, challenges = play(EASY[::-1], "player_a", "player_b")
    if (lengths := (len(drafts[0].tokens), len(challenges[0].tokens))) != (CAP, CAP):
        tried = "a draft and a challenge that never stop; here are their lengths"
        raise differs(tried, lengths, (CAP, CAP), f"Cap each response at {CAP} tokens.")


@exercise
def response_logprobs(answer: Answer) -> None:
    import torch

    model, tokenizer = _stock()
    shift = "The logits at one position predict the token at the next. Did you shift by one, and take log_softmax?"
    padding = "One response alone is right. Does padding move the others, or get scored?"
    special = "Every token of a response is scored, whatever its id: 0 and the stop token too."
    for adapter, prompts, responses, hint in (
        ("player_a", [[5, 17, 40]], [[8, 23, 61, 9]], shift),
        ("player_b", [[5, 17, 40], [3, 30, 12, 77, 6, 41]], [[8, 23, 61, 9], [52, 14]], padding),
        ("player_b", [[5, 0, 40], [3, 30]], [[0, tokenizer.eos_token_id], [tokenizer.eos_token_id]], special),
    ):
        model.set_adapter(adapter)
        with _speakers() as heard:
            tried, got = f"response_logprobs(model, {prompts}, {responses})", answer(model, prompts, responses)
        if not (isinstance(got, list | tuple) and len(got) == len(prompts) and all(map(torch.is_tensor, got))):
            raise differs(tried, Words(_kind(got)), Words("a list of tensors"), "Return a tensor for each response.")
        _stayed_active(heard, adapter)
        for prompt, tokens, row in zip(prompts, responses, got, strict=True):
            with torch.no_grad():
                before = [torch.tensor([prompt + tokens[:t]]) for t in range(len(tokens))]
                wanted = [model(x).logits[0, -1].log_softmax(0)[y] for x, y in zip(before, tokens, strict=True)]
            if row.shape != (len(tokens),):
                raise differs(tried, row, wanted, "Each response gets one value for each of its own tokens.")
            if not close(row, wanted):
                raise differs(tried, row, wanted, hint)
            if not row.requires_grad:
                hint = "The values are right, but they need a gradient, so do not detach them."
                raise differs(tried, Words("a tensor with no gradient"), Words("one with a gradient"), hint)


@exercise
def adapter_backward(answer: Answer) -> None:
    import torch

    model, tokenizer = _stock()
    for own, lengths, advantages, advice in (
        (1, [3, 9], [1.0, -1.5], "Does each token get its response's advantage, and do all tokens count equally?"),
        (0, [6, 2, 5], [-0.5, 2.0, 0.0], "Do all tokens count equally, those with an advantage of 0 too?"),
    ):
        tried = f"{ADAPTERS[own]}, on responses of {lengths} tokens with the advantages {shown(advantages)}"
        problems = (EASY * 2)[: len(lengths)]
        responses = [[*torch.randint(100, (n - 1,)).tolist(), tokenizer.eos_token_id] for n in lengths]
        turns = [read(tokenizer, x, encode(tokenizer, x), y) for x, y in zip(problems, responses, strict=True)]
        model.zero_grad()
        model.set_adapter(ADAPTERS[1 - own])
        with _weights_kept():
            answer(model, ADAPTERS[own], turns, torch.tensor(advantages))
        if _gradient(_matrices(ADAPTERS[1 - own])).any():
            wrong, wanted = (Words(f"a gradient in {ADAPTERS[i]}") for i in (1 - own, own))
            raise differs(tried, wrong, wanted, "Choose the named adapter before the forward pass.")

        briefs = [encode(tokenizer, x, turn.summary) for x, turn in zip(problems, turns, strict=True)]
        replies = [turn._replace(prompt=brief) for turn, brief in zip(turns, briefs, strict=True)]
        rollouts = [duel.draft for duel in _replay(problems, turns, replies, ADAPTERS[own])]
        for rollout, advantage in zip(rollouts, advantages, strict=True):
            rollout.advantage = advantage
        _game().backward(_game().players[own], rollouts, {})
        _difference(_game().players[own], tried, advice)

        matrices = _matrices(ADAPTERS[own]) + _matrices(ADAPTERS[1 - own])
        once = _gradient(matrices)
        for matrix in matrices:
            matrix.grad = torch.ones_like(matrix)
        answer(model, ADAPTERS[own], turns, torch.tensor(advantages))
        if (off := ~torch.isclose(got := _gradient(matrices), once + 1, atol=1e-3)).any():
            tried += ", where every gradient starts at 1; here are four entries"
            hint = (
                "Add to the gradients that are there, and clear none: the other player's may be waiting for its step."
            )
            raise differs(tried, got[off][:4], (once + 1)[off][:4], hint)


@exercise
def agon_step(answer: Answer) -> None:
    (model, tokenizer), game, worst = _stock(), _game(), 0.0
    for step, n, advice in (
        (2, 8, "Check the bonus, each side's own format reward, and that a group is one problem and one role."),
        (5, 2, "The first problem's groups are flat. Their advantages are 0, and their tokens still count."),
    ):
        roles = [ADAPTERS[step % 2], ADAPTERS[1 - step % 2]]
        model.zero_grad()
        with _scripted(), _speakers() as heard, _weights_kept():
            drafts, challenges = answer(model, tokenizer, EASY, step, n)
        if heard[:2] != roles:
            hint = "A drafts on even steps, and B on odd ones."
            raise differs(f"step {step}; here are the first adapters that ran", heard[:2], roles, hint)
        duels = _replay([problem for problem in EASY for _ in range(n)], drafts, challenges, roles[0])
        game.settings = replace(game.settings, group=n)
        game.score(duels)
        for player in game.players:
            own = [rollout for duel in duels for rollout in duel if rollout.player == player.name]
            game.backward(player, own, {})
            worst = max(worst, _difference(player, f"step {step}, with 2 problems and n={n}", advice))
    print(f"The largest relative difference from agon.Game's gradients: {worst:.1e}")
