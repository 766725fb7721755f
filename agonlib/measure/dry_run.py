"""What a run would do, without loading any weights."""

from dataclasses import asdict

import torch

from agonlib.engine import distributed, memory, models
from agonlib.problems import tasks
from agonlib.settings import Settings, flag


def memory_lines(settings: Settings, prompt_tokens: int) -> list[str]:
    device, lines = distributed.device(), []
    length = prompt_tokens + min(settings.max_prompt_tokens, settings.max_tokens) + settings.max_tokens
    rows = settings.problems * settings.group
    names = [name for name in (settings.model, settings.model_b) if name]
    for name in names:
        config = models.load_config(name)
        dtype = models.pick_dtype(device, config.model_type) if settings.dtype == "auto" else settings.dtype
        here = memory.Shape.of(config.get_text_config(), getattr(torch, dtype))
        card = memory.Shape.of(config.get_text_config(), torch.bfloat16)
        adapters = settings.rank * (3 - len(names))
        for label, shape, where, free in (
            (f"here ({device.type}, {dtype})", here, device, memory.free_bytes(device)),
            ("on an 8 GB card (bfloat16)", card, torch.device("cuda"), memory.CARD),
        ):
            budget = memory.Budget.measure(shape, where, free - shape.stored)
            peak = budget.peak(rows, length, adapters)
            at_once = min(rows, budget.sampling_rows(length))
            verdict = f"{at_once} of {rows} responses sampled at once" if peak <= free else "it does not fit"
            lines.append(f"  {name} {label}: about {peak / memory.GB:.1f} GB, {verdict}")
    return [f"Estimated peak memory of the tensors, if every response runs to the cap ({length} tokens in all)", *lines]


def describe(settings: Settings, reward_tables: dict[str, str]) -> str:
    task = tasks.prepare(tasks.task_of(settings), settings, training=True)
    splits, problem = task.splits, task.batch(settings.seed, 0, 1)[0]
    parts = [
        "\n".join(["Settings", *(f"  {flag(name)} {value}" for name, value in asdict(settings).items())]),
        f"Problems: {len(splits.train)} to train, {len(splits.validation)} to validate, {len(splits.test)} to test",
    ]
    lengths = []
    for role, name, summary in (
        ("drafter", settings.model, None),
        ("challenger", settings.model_b or settings.model, "(the draft's summary)"),
    ):
        chat = models.load_chat(name, settings.thinking)
        lengths.append(len(chat.prompt(task, problem, summary, settings).ids))
        parts.append(
            f"The {role}'s prompt\n{chat.text(task.turns(problem.text, summary, chat.thinking, settings.examples))}"
        )
    parts += [f"Rewards of {name}\n{table}" for name, table in reward_tables.items()]
    return "\n\n".join(["", *parts, "\n".join(memory_lines(settings, max(lengths)))]).removeprefix("\n")
