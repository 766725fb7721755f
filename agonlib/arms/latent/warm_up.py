"""Teach a challenger to read soft tokens before RL starts: a random bridge gives RL nothing to amplify.

The reader learns to restate a summary from its states, and then to go on as the untrained base does when it has
restated the text. No reward and no gold answer is involved.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tqdm.auto import trange

from agon import Game
from agonlib.arms._hidden import rival_of
from agonlib.arms._teaching import imitate
from agonlib.arms.latent import bridge as latent
from agonlib.engine.muon import Muon
from agonlib.player import Player
from agonlib.rollouts import Rollout, Sampling
from agonlib.task import Problem

# Updates for each step of RL, each on a quarter of a step's problems x group. Echoing alone is cheap, but a reader
# that has learned nothing else repeats the draft whenever it should try something new.
ECHO_UPDATES, ANSWER_UPDATES = 3, 5
ADAPTER_RATE, BRIDGE_RATE = 2, 10  # times the learning rate of RL


class Lesson(NamedTuple):
    draft: Rollout
    answer: Rollout  # the restated summary, and how the base goes on from there
    restated: int  # tokens


def lessons(game: Game, reader: Player, problems: Sequence[Problem]) -> list[Lesson]:
    chat, settings = reader.base.chat, game.settings
    sampling = Sampling((settings.seed, "warm-up", reader.name), settings.temperature, top_p=1.0)
    drafts = game.draft(rival_of(game, reader), problems, sampling)
    prompts = [game.prompt(reader, draft.problem, draft.summary) for draft in drafts]
    opening = "<think> " if chat.thinking and not chat.opening else ""
    echoes = [tuple(chat.tokenizer.encode(opening + d.summary, add_special_tokens=False)) for d in drafts]
    begun = [replace(prompt, ids=prompt.ids + echo) for prompt, echo in zip(prompts, echoes, strict=True)]
    rests = game.respond(reader, begun, sampling)
    return [
        Lesson(draft, writing(replace(rest, prompt=prompt), echo + rest.completion.tokens), len(echo))
        for draft, prompt, echo, rest in zip(drafts, prompts, echoes, rests, strict=True)
    ]


def writing(rollout: Rollout, tokens: tuple[int, ...]) -> Rollout:
    return replace(rollout, completion=replace(rollout.completion, tokens=tokens))


def answers(game: Game, reader: Player, source: Player, batch: Sequence[Lesson]) -> list[Rollout]:
    """The lessons' answers, after prompts that hold `source`'s states as they are now."""
    states = latent.summary_states(source, [lesson.draft for lesson in batch])
    return [
        replace(answer, prompt=latent.with_states(game, reader, answer.problem, own))
        for (_, answer, _), own in zip(batch, states, strict=True)
    ]


def teach(game: Game, reader: Player, source: Player, taught: Sequence[Lesson]) -> int:
    """Returns the number of tokens trained on."""
    settings, tokens = game.settings, 0
    updates, size = (ECHO_UPDATES + ANSWER_UPDATES) * settings.steps, math.ceil(settings.problems * settings.group / 4)
    whole = zip(answers(game, reader, source, taught), taught, strict=True)
    echoes = [writing(r, r.completion.tokens[: lesson.restated + 1]) for r, lesson in whole]
    bridge, adapter = (
        Muon([p for name, p in reader.named_parameters.items() if name.startswith("bridge") == side], momentum=0.9)
        for side in (True, False)
    )
    for step in trange(updates, desc="warming up the bridge", leave=False, disable=None):
        places = [(step * size + i) % len(taught) for i in range(size)]
        if step < ECHO_UPDATES * settings.steps:
            rollouts = [echoes[i] for i in places]
        else:  # a few plain drafts keep it from forgetting its other role
            batch, few = [taught[i] for i in places], size // 4 if source is reader else 0
            rollouts = answers(game, reader, source, batch[few:]) + [lesson.draft for lesson in batch[:few]]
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
    count = math.ceil(settings.steps * settings.problems * settings.group / 2)
    # On one base, A learns to read its own states and B takes over what it learned.
    sources = {a: a} if a.base is b.base else {a: b, b: a}
    taught = {reader: lessons(game, reader, game.task.batch(settings.seed + 1, 0, count)) for reader in sources}
    tokens = sum(teach(game, reader, source, taught[reader]) for reader, source in sources.items())
    if b not in sources:
        for name, parameter in b.named_parameters.items():  # B keeps the noise that it started with
            noise = parameter.data if name.endswith(".up") else 0
            parameter.data = a.named_parameters[name].data + noise
    return {"rollouts": 2 * count * len(sources), "tokens_trained": tokens}
