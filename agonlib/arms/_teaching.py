"""Show a player a format before RL. RL amplifies what a model sometimes does, and a small one never does these."""

import sys
from bisect import bisect_right
from collections.abc import Sequence

import torch
from tqdm.auto import trange

from agon import Game
from agonlib.engine.muon import Muon
from agonlib.player import Player
from agonlib.responses import THINK_CLOSE
from agonlib.rollouts import Completion, Prompt, Rollout, Sampling, settled
from agonlib.team import team

# The shipped models know a hundred words, so they spell tags and speakers with those of their prompts.
SPARE_WORDS = {"maze": ("draft", "to", "from"), "relay": ("draft", ".", "from"), "pocket": ("use", "to", "make")}


def spelled(player: Player, *names: str) -> tuple[str, ...]:
    return SPARE_WORDS.get(player.base.name, names)[: len(names)]


def written(player: Player, prompt: Prompt, text: str) -> Rollout:
    """A rollout as if the player had answered the prompt with this text. Nobody has graded it."""
    chat = player.base.chat
    said = text.removeprefix(chat.opening)
    tokens = (*chat.tokenizer.encode(said, add_special_tokens=False), chat.stop)
    return Rollout(player.name, prompt, Completion(tokens, [], True, text), "", None, True, settled(False))


def public(rollout: Rollout) -> int:
    """Where the private reasoning ends, in the text."""
    return max((close.end() for close in THINK_CLOSE.finditer(rollout.text)), default=0)


def reworded(rollout: Rollout, summary: str) -> str:
    """Its reasoning and its answer, around another summary."""
    return f"{rollout.text[: public(rollout)]}\n{summary}\n<answer>{rollout.answer}</answer>".lstrip()


def token_at(player: Player, rollout: Rollout, place: int) -> int:
    """The token that holds this character of the text."""
    chat, tokens = player.base.chat, rollout.completion.tokens
    return bisect_right(range(len(tokens)), place, key=lambda i: len(chat.decode(tokens[: i + 1])))


def first_attempts(game: Game, player: Player) -> tuple[list[Rollout], Sampling]:
    """One response of the untrained player for each problem that the run will draw, right or wrong."""
    settings = game.settings
    sampling = Sampling((settings.seed, "warm-up"), settings.temperature, top_p=1.0)
    problems = game.task.batch(settings.seed + 1, 0, max(settings.steps, settings.group) * settings.problems)
    return game.draft(player, problems, sampling), sampling


def imitate(reader: Player, rollouts: Sequence[Rollout]) -> bool:
    """Leave the gradient of the mean cross-entropy in the reader, and say whether it can be used."""
    count = sum(map(len, rollouts))
    reader.backward(rollouts, lambda _, logp, mask: -(logp * mask).sum() / count)
    team().average_gradients(reader.parameters, 1)  # against drift
    return bool(torch.nn.utils.clip_grad_norm_(reader.parameters, 1.0).isfinite())


def teach(player: Player, lessons: Sequence[Rollout], sampled: int, rate: float = 2) -> dict[str, int]:
    """As many updates as RL has steps, at `rate` times its learning rate. Returns the warm-up's cost."""
    if not lessons:
        cause = f"{player.base.name} wrote no well-formed response to make a lesson of, so the warm-up is skipped"
        print(f"warning: {cause}: raise --max-tokens, or try --examples or a stronger --model.", file=sys.stderr)
        return {"rollouts": sampled, "tokens_trained": 0}
    settings, optimiser, tokens = player.settings, Muon(player.parameters, momentum=0.9), 0
    size = min(len(lessons), settings.problems * settings.group // 2)
    for step in trange(settings.steps, desc="warming up", leave=False, disable=None):
        batch = [lessons[(step * size + i) % len(lessons)] for i in range(size)]
        if imitate(player, batch):
            optimiser.step(rate * settings.lr * min(1, (step + 1) / 5, 2 * (1 - step / settings.steps)))
        tokens += sum(map(len, batch))
    player.optimizer.zero_grad()
    return {"rollouts": sampled, "tokens_trained": tokens}
