"""Teach a challenger to read soft tokens before RL starts: a random bridge gives RL nothing to amplify.

First the reader learns to echo a summary from its states. Then it learns to answer from them as the untrained base
answers from the text. No reward and no gold answer is involved.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from tqdm.auto import trange

from agonlib import distributed, latent
from agonlib.latent import Game
from agonlib.muon import Muon
from agonlib.player import Player
from agonlib.rollouts import Rollout, Sampling
from agonlib.task import Problem

Lesson = tuple[Rollout, Rollout]  # a draft, and what the base answers when it is given that draft's text
UPDATES = 5  # for each step of RL, on a quarter of a step's problems x group
ECHO_SHARE = 0.6  # of those updates
ADAPTER_RATE, BRIDGE_RATE = 3, 10  # times the learning rate of RL


def lessons(game: Game, reader: Player, problems: Sequence[Problem]) -> list[Lesson]:
    sampling = Sampling((game.settings.seed, "warm-up", reader.name), game.settings.temperature, top_p=1.0)
    drafts = game.draft(latent.rival_of(game, reader), problems, sampling)
    answers = game.respond(reader, [game.prompt(reader, d.problem, d.summary) for d in drafts], sampling)
    return list(zip(drafts, answers, strict=True))


def targets(game: Game, reader: Player, source: Player, batch: Sequence[Lesson], echo: bool) -> list[Rollout]:
    """What the reader should write, after a prompt that holds `source`'s states as they are now."""
    chat, found = reader.base.chat, []
    for (draft, answer), states in zip(batch, latent.summary_states(source, [d for d, _ in batch]), strict=True):
        completion = answer.completion
        if echo and draft.summary:
            text = "<think> " * (chat.thinking and not chat.opens_thinking) + draft.summary
            completion = replace(completion, tokens=tuple(chat.tokenizer.encode(text, add_special_tokens=False)))
        prompt = latent.with_states(game, reader, answer.problem, states)
        found.append(replace(answer, prompt=prompt, completion=completion))
    return found


def imitate(reader: Player, rollouts: Sequence[Rollout]) -> bool:
    """Leave the gradient of the mean cross-entropy in the reader, and say whether it can be used."""
    count = sum(map(len, rollouts))
    reader.backward(rollouts, lambda _, logp, mask: -(logp * mask).sum() / count)
    distributed.average([p.grad for p in reader.parameters if p.grad is not None], weight=1)  # against drift
    return bool(torch.nn.utils.clip_grad_norm_(reader.parameters, 1.0).isfinite())


def teach(game: Game, reader: Player, source: Player, taught: Sequence[Lesson]) -> int:
    """Returns the number of tokens trained on."""
    settings, tokens = game.settings, 0
    updates, size = UPDATES * settings.steps, math.ceil(settings.problems * settings.group / 4)
    bridge, adapter = (
        Muon([p for name, p in reader.named_parameters.items() if name.startswith("bridge") == side], momentum=0.9)
        for side in (True, False)
    )
    for step in trange(updates, desc="warming up the bridge", leave=False, disable=None):
        batch, echo = [taught[(step * size + i) % len(taught)] for i in range(size)], step < ECHO_SHARE * updates
        rollouts = targets(game, reader, source, batch, echo)
        if source is reader and not echo:  # rehearse some drafts, which echoing has made it forget
            rollouts += [draft for draft, _ in batch[::3]]
        if imitate(reader, rollouts):
            lr = settings.lr * min(1, (step + 1) / 5, 2 * (1 - step / updates))
            bridge.step(BRIDGE_RATE * lr)
            adapter.step(ADAPTER_RATE * lr)
        tokens += sum(map(len, rollouts))
    reader.optimizer.zero_grad()
    return tokens


def run(game: Game) -> dict[str, int]:
    """Warm both players up, and return what that cost."""
    settings, (a, b) = game.settings, game.players
    count = math.ceil(settings.steps * settings.problems * settings.group / 4)
    # On one base, A learns to read its own states and B takes over what it learned.
    sources = {a: a} if a.base is b.base else {a: b, b: a}
    taught = {reader: lessons(game, reader, game.task.batch(settings.seed + 1, 0, count)) for reader in sources}
    tokens = sum(teach(game, reader, source, taught[reader]) for reader, source in sources.items())
    if b not in sources:
        for name, parameter in b.named_parameters.items():  # B keeps the noise that it started with
            parameter.data = a.named_parameters[name].data + parameter.data * name.endswith(".up")
    return {"rollouts": 2 * count * len(sources), "tokens_trained": tokens}
