"""Pretrain a tiny Qwen3 network on demonstrations, for the scripts that make the shipped models."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from tqdm import trange
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from agonlib.engine.muon import Muon

CONTROL = ["<pad>", "<unk>", "<user>", "<assistant>", "<end>"]
# Only the last message is shown: the model knows one game and needs neither instructions nor examples.
CHAT_TEMPLATE = "<user> {{ messages[-1]['content'] }}{% if add_generation_prompt %} <assistant>{% endif %}"


def word_tokenizer(words: Sequence[str]) -> PreTrainedTokenizerFast:
    vocabulary = {word: i for i, word in enumerate([*words, *CONTROL])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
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


def pretrain(
    out: Path,
    tokenizer: PreTrainedTokenizerFast,
    shape: tuple[int, int, int],
    demonstrations: Callable[[], list[tuple[str, str]]],
    steps: int,
    lr: float,
) -> None:
    """`shape` is (layers, MLP width, key heads). `demonstrations` gives a batch of (message, response)."""
    torch.manual_seed(0)
    layers, inner, key_heads = shape
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=key_heads,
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
        for message, response in demonstrations():
            prompt, reply = tokenizer([f"<user> {message} <assistant>", response])["input_ids"]
            rows.append((prompt + reply, [-100] * len(prompt) + reply))  # the loss is on the response only
        rows.sort(key=lambda row: len(row[0]))
        count, total = sum(label >= 0 for _, labels in rows for label in labels), 0.0
        for start in range(0, len(rows), 16):  # rows of like length need little padding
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
