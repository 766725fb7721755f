"""Make the pocket model: a Qwen3 network of a million parameters, pretrained on mediocre Countdown demonstrations.

    python data/make_pocket.py [--out agonlib/pocket]

RL only amplifies what a base sometimes does, so these demonstrations decide what it can find. See docs/pocket.md.
"""

import random
import sys
from functools import cache
from pathlib import Path

import torch
import tyro
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from tqdm import trange
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from agonlib.arenas import countdown  # noqa: E402
from agonlib.arenas.countdown import Attempt  # noqa: E402
from agonlib.arms.latent.muon import Muon  # noqa: E402
from agonlib.task import Problem  # noqa: E402

HIT = 0.3  # an attempt is aimed at the target this often; otherwise it is random
GIVE_UP = 0.5  # after each "no"
MOST_ATTEMPTS = 3
READS = 0.5  # the share of demonstrations that are shown a draft
HABITS = {"copy": 0.3, "ignore": 0.3, "check": 0.4}  # what those do with it

CONTROL = ["<pad>", "<unk>", "<user>", "<assistant>", "<end>"]
WORDS = "<think> </think> <answer> </answer> use to make draft : yes no + - * = , ( )"
# Only the last message is shown: the model knows one game and needs neither instructions nor examples.
CHAT_TEMPLATE = "<user> {{ messages[-1]['content'] }}{% if add_generation_prompt %} <assistant>{% endif %}"


@cache
def options(problem: Problem) -> tuple[list[Attempt], list[Attempt]]:
    numbers, target = countdown.read(problem)
    every = list(countdown.attempts(numbers))
    return [attempt for attempt in every if attempt.y == target], every


def search(problem: Problem, rng: random.Random, first: Attempt | None = None) -> list[Attempt]:
    """Attempts until a hit, or until the solver gives up. A checked draft that misses is always redone."""
    hits, every = options(problem)
    tried = [first] if first else []
    if first in hits:
        return tried
    for _ in range(MOST_ATTEMPTS):
        tried.append(rng.choice(hits if rng.random() < HIT else every))
        if tried[-1] in hits or rng.random() < GIVE_UP:
            break
    return tried


def demonstration(problem: Problem, rng: random.Random) -> tuple[str, str]:
    """A user's message and the response to it."""
    message, tried = problem.text, search(problem, rng)
    last = tried[-1]
    if rng.random() < READS:
        draft = last
        message += f" draft : {draft.steps()}"
        habit = rng.choices(list(HABITS), list(HABITS.values()))[0]
        tried = [] if habit == "copy" else search(problem, rng, draft if habit == "check" else None)
        last = tried[-1] if tried else draft
    thinking = " ".join(f"{a.steps()} {'yes' if a in options(problem)[0] else 'no'}" for a in tried)
    return message, f"<think> {thinking} </think> {last.steps()} <answer> {last.expression()} </answer> <end>"


def make_tokenizer() -> PreTrainedTokenizerFast:
    words = [*map(str, range(countdown.LIMIT + 1)), *WORDS.split(), *CONTROL]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"</?\w+>|\w+|\S"), behavior="removed", invert=True)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        unk_token="<unk>",
        eos_token="<end>",
        extra_special_tokens=["<user>", "<assistant>"],
        chat_template=CHAT_TEMPLATE,
    )


def main(out: Path = ROOT / "agonlib" / "pocket", steps: int = 1750, batch: int = 64, lr: float = 3e-3) -> None:
    """Pretrain the pocket model on the training problems alone, and save it as a Hugging Face folder."""
    torch.manual_seed(0)
    rng = random.Random(0)
    problems, tokenizer = countdown.splits().train, make_tokenizer()
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=512,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=4,
        head_dim=32,
        max_position_embeddings=2048,
        tie_word_embeddings=True,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = Qwen3ForCausalLM(config)
    muon = Muon([p for name, p in model.named_parameters() if "_proj" in name], momentum=0.95, decay=0.1)
    adam = torch.optim.AdamW([p for p in model.parameters() if p not in muon.averages], lr, weight_decay=0)

    for step in (bar := trange(steps, mininterval=5)):
        rows = []
        for problem in rng.choices(problems, k=batch):
            message, response = demonstration(problem, rng)
            prompt, reply = tokenizer([f"<user> {message} <assistant>", response])["input_ids"]
            rows.append((prompt + reply, [-100] * len(prompt) + reply))  # the loss is on the response only
        rows.sort(key=lambda row: len(row[0]))
        count, total = sum(label >= 0 for _, labels in rows for label in labels), 0.0
        for start in range(0, batch, 16):  # rows of like length need little padding
            part = rows[start : start + 16]
            width = len(part[-1][0])
            ids = torch.tensor([row + [tokenizer.pad_token_id] * (width - len(row)) for row, _ in part])
            labels = torch.tensor([row + [-100] * (width - len(row)) for _, row in part])
            loss = model(ids, labels=labels, num_items_in_batch=count, use_cache=False).loss
            loss.backward()
            total += loss.item()

        rate = lr * min(1, (step + 1) / 50, 2 * (1 - step / steps))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        muon.step(rate)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        model.zero_grad()
        bar.set_postfix(loss=f"{total:.3f}", refresh=False)

    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


if __name__ == "__main__":
    tyro.cli(main)
