"""What a run would do, without loading any weights."""

from collections import defaultdict
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path

import torch

import agon
from agonlib import cards, families, hub, loading
from agonlib.engine import memory
from agonlib.errors import printable
from agonlib.loop import sizes, starts
from agonlib.loop.study import Plan, say
from agonlib.problems import screening, sources, tasks
from agonlib.settings import KEPT_BY_THE_RUN, SHIPPED, Settings, flag
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits, Task


def memory_lines(settings: Settings, prompt_tokens: int, players: int = 2) -> list[str]:
    device, lines = loading.device(), []
    length = prompt_tokens + min(settings.max_prompt_tokens, settings.max_tokens) + settings.max_tokens
    rows = settings.problems * settings.group
    names = [name for name in (settings.model, settings.model_b) if name]
    for name in names:
        config = sizes.config_of(name)
        dtype = loading.pick_dtype(settings.dtype, device, config.model_type)
        rounded = families.rounding(settings, name)
        here = memory.Shape.of(config.get_text_config(), dtype, rounded)
        card = memory.Shape.of(config.get_text_config(), torch.bfloat16, rounded)
        lines.append(f"  Linear layers of {name} in 4 bits: {rounded}")
        adapters = settings.rank * (players + 1 - len(names))
        for label, shape, where, free in (
            (f"here ({device.type}, {str(dtype).removeprefix('torch.')})", here, device, memory.free_bytes(device)),
            ("on an 8 GB card (bfloat16)", card, torch.device("cuda"), memory.CARD),
        ):
            budget = memory.Budget.measure(shape, where, free - shape.stored)
            peak = budget.peak(rows, length, adapters)
            at_once = min(rows, budget.sampling_rows(length))
            verdict = f"{at_once} of {rows} responses sampled at once" if peak <= free else "it does not fit"
            lines.append(f"  {name} {label}: about {peak / memory.GB:.1f} GB, {verdict}")
    return [f"Estimated peak memory of the tensors, if every response runs to the cap ({length} tokens in all)", *lines]


def _place(where: str) -> tuple[str, int]:
    """("a.csv, line", 7) for "a.csv, line 7"."""
    start, _, number = where.rpartition(" ")
    return (start, int(number)) if number.isdecimal() else (where, 0)


def _first(splits: Splits) -> Problem:
    """The earliest row that is kept, of the file or sheet that training starts in."""
    file = _place(splits.train[0].where)[0]
    problems = (p for p in splits.everything if _place(p.where)[0] == file)
    return min(problems, key=lambda problem: _place(problem.where)[1])


def _ranges(places: list[str]) -> str:
    """ "a.csv, line 2-4, 9"."""
    numbers = defaultdict(list)
    for start, number in sorted(set(map(_place, places))):
        numbers[start].append(number)
    found = []
    for start, all_here in numbers.items():
        runs = [[n for _, n in run] for _, run in groupby(enumerate(all_here), lambda pair: pair[1] - pair[0])]
        spans = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        found.append(start if all_here == [0] else f"{start} {spans}")
    return "; ".join(found)


def _data_lines(splits: Splits, problem: Problem, data: str) -> list[str]:
    gold = " or ".join((problem.answer, *problem.accepted)) or "none"
    if problem.options and problem.answer:
        gold += "".join(f") {text}" for i, text in enumerate(problem.options) if chr(65 + i) == problem.answer)
    if problem.tests:
        given, expected = problem.tests[0]
        gold = f"{len(problem.tests)} tests, the first from {given[:200]!r} to {expected[:200]!r}"
    lines = [
        f"Problems: {len(splits.train)} to train, {len(splits.validation)} to validate, {len(splits.test)} to test",
        *([] if splits.test else ["  Training would stop here: it needs a problem to test on, so add some."]),
        f"Grader: {splits.why or 'the one that the task brings'}",
        f"\nThe first problem{f' ({problem.where})' if problem.where else ''}\n{problem.text}\nGold: {gold}",
        "\nNotes" if splits.notes else "\nEvery row and column is used.",
        *(f"  {note}" for note in splits.notes),
    ]
    # A named data set's selection drops rows by the ten thousand, and the user cannot mend them.
    if splits.places and tasks.is_path(data):
        lines += ["\nThe rows concerned", *(f"  {what}: {_ranges(places)}" for what, places in splits.places.items())]
    return lines


def plan_lines(plan: Plan) -> list[str]:
    first, rows = plan.runs[0], list[tuple[str, int, int, int]]()
    for settings in plan.runs:
        arm = plan.arms[settings.arm]
        rows.append((plan.name(settings), *sizes.tokens(settings, arm), sizes.folder(settings, arm)))
    if len(rows) > 1:
        _, training, scoring, disk = zip(*rows, strict=True)
        rows.append((f"all {len(rows)} runs", sum(training), sum(scoring), sum(disk)))
    width = max(len(row[0]) for row in rows)
    models = [name for name in (first.model, first.model_b) if name and name not in SHIPPED and not Path(name).exists()]
    fetched = [f"{name}, at most {sizes.download(name) / 1e9:.1f} GB" for name in models]
    if not (tasks.brings_a_grader(first.data) or tasks.is_path(first.data)):
        fetched.append(f"the data set {first.data}")
    return [
        "\nThe plan, if every response runs to the cap",
        f"  {'run':{width}}  tokens in training  tokens in scoring  disk, GB",
        *(f"  {name:{width}}  {train:18,}  {score:17,}  {disk / 1e9:8.2f}" for name, train, score, disk in rows),
        *([f"  To download, unless cached: {'; '.join(fetched)}."] if fetched else []),
        "  For the hours, start the study: it forecasts them after one step, and goes on later where it is cut.",
        "  Or run `python benchmarks/gpu_check.py`, which gives each preset's hours for a run on your card.",
    ]


def describe(settings: Settings, task: Task) -> tuple[list[str], int]:
    """The data and the two prompts, and the tokens of the longer one."""
    task, _ = starts.held_out(None, settings, screening.screened(task, settings, training=True))
    problem = _first(task.splits)
    parts, lengths = ["\n".join(_data_lines(task.splits, problem, settings.data))], []
    for role, name, summary in (
        ("drafter", settings.model, None),
        ("challenger", settings.model_b or settings.model, "(the draft's summary)"),
    ):
        chat = loading.load_chat(name, settings.thinking)
        lengths.append(len(chat.prompt(task, problem, summary, settings).ids))
        parts.append(f"The {role}'s prompt\n{chat.text(chat.turns(task, problem, summary, settings))}")
    return parts, max(lengths)


def _checked(plan: Plan, run: Run | None) -> tuple[list[str], int]:
    """Without a network, what a preset would fetch goes unchecked. Any other name that fails may be mistyped."""
    first, task = plan.runs[0], None
    try:
        plan.check(task := tasks.task_of(first))
        return describe(*starts.as_begun(run, first, task))
    except hub.Unavailable as error:
        if (first.model if task else first.data) not in (*sizes.SHAPES, *sources.NAMES):
            raise
        data = "" if task else "the problems, their grader, "
        return [
            f"Not checked: {data}the model's files, the prompts and their lengths.\n  {error}"
        ], first.max_prompt_tokens


def show(plan: Plan, out: Path | None) -> None:
    cards.report_unused_gpu()
    run, first = Run(out) if out else None, plan.runs[0]
    starts.check(run, first, plan.arms[first.arm])
    for name in filter(None, (first.model, first.model_b)):
        loading.check(name, sizes.config_of(name), families.rounding(first, name))
    say(printable("\n".join(plan_lines(plan))))
    flags = [f"  {flag(name)} {value}" for name, value in asdict(first).items() if name not in KEPT_BY_THE_RUN]
    parts, prompt_tokens = _checked(plan, run)
    for name, settings in {plan.name(run).rpartition("-")[0]: run for run in plan.runs}.items():
        parts.append(f"Rewards of {name}\n{agon.show_table(plan.arms[settings.arm].under(settings))}")
    stretch = max((arm.game or agon.Game).stretch for arm in plan.arms.values())
    longest = replace(first, max_tokens=round(stretch * first.max_tokens))
    needs = memory_lines(longest, prompt_tokens, max([2, *(arm.players for arm in plan.arms.values())]))
    say(printable("\n" + "\n\n".join(["\n".join(["Settings", *flags]), *parts, "\n".join(needs)])))
