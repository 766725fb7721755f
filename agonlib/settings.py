"""One dataclass is the flags, their help and the saved config. Its defaults are the pocket preset."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from tyro.conf import Suppress

from agonlib.errors import UserError

Preset = Literal["pocket", "maze", "relay", "smol", "granite", "shapes", "gpu", "paper", "code"]
# The models in this package, each with the arena that is all it knows.
SHIPPED = {"pocket": "countdown", "maze": "maze", "relay": "relay"}
KEPT_BY_THE_RUN = ("round_attention", "problems_before", "judge")  # no flag sets these
MAY_BE_ZERO = {"seed", "escalation", "kl", "length_weight", "diversity_weight", "eval_every", "problems_before"}
MAY_BE_ZERO |= {"bonus", "format_reward", "step", "keep_duels"}


@dataclass(frozen=True)
class Settings:
    arm: Suppress[str] = "agon"  # the flags take several arms, seeds, rates and bonuses. A run has one of each.
    seed: Suppress[int] = 0
    preset: Preset = "pocket"
    """Gives every other default. Left out: gpu with CUDA, else pocket (smol for another model or other data)."""
    model: str = "pocket"
    """A hub id or a folder."""
    model_b: str | None = None
    """Another base for player B."""
    data: str = "countdown"
    """A file, a hub id, an arena (countdown, maze, relay, arithmetic, shapes), or svamp, gsm8k, math500, deepmath,
    deepmath-hard or codecontests."""
    columns: tuple[str, ...] = ()
    """Which column of a table is which: problem=NAME gold=NAME, and options=, system=, show=. See data/README.md."""
    steps: int = 50
    """Optimiser steps."""
    problems: int = 8
    """Problems a step."""
    group: int = 8
    """N: drafts a problem, and as many challenges. Plain GRPO gets one group of 2N."""
    lr: Suppress[float] = 1e-3
    bonus: Suppress[float | None] = None
    format_reward: float | None = None
    """For a well-formed response, in every arm. None: the arm's own, which in ours is the paper's 0.5."""
    temperature: float = 1.0
    """Of training samples. Scoring uses 0.6 and top-p 0.95."""
    max_tokens: int = 80
    """The cap on a response."""
    max_prompt_tokens: int = 1024
    """Problems with a longer prompt are left out and counted. A longer summary loses its beginning."""
    thinking: bool = True
    """Ask for private reasoning in think tags. Without it, the text before the answer is the summary."""
    examples: bool = False
    """Put worked examples in the prompt, as small chat models need."""
    rank: int = 16
    """Of each LoRA adapter. Alpha is twice the rank."""
    updates: int = 1
    """Updates on each batch. The clip acts from the second on."""
    clip: float = 0.2
    """The clip range of the probability ratio."""
    kl: float = 0.0
    """The weight of the KL penalty towards the starting policy."""
    length_weight: float = 0.5
    """The length tiebreak of agon-short, and the weight of brevity in diverse."""
    diversity_weight: float = 0.5
    """The weight of another route in diverse."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Of the arithmetic, and of the weights that are not in 4 bits. The adapters are in float32 whatever it is."""
    bits: Literal[4, 16] = 4
    """4 stores the base's MLPs in NF4 and leaves its attention, embeddings and head alone. 16 rounds nothing."""
    round_attention: Suppress[bool] = False  # true in runs of formats 1 and 2, which stored attention in NF4 too
    save_every: int = 10
    """Steps between checkpoints."""
    eval_problems: int = 500
    """At most this many test problems are scored when training ends."""
    eval_samples: int = 3
    """Responses to each of them."""
    escalation: int = 100
    """Test problems for cross-play and the reading probe; 0 skips them."""
    unsafe_code: bool = False
    """Run the model's programs even where there is no sandbox."""
    decoder: Literal["auto", "stock"] = "auto"
    """stock is the textbook player of agonlib/player.py. auto is its subclass: faster, and in less memory."""
    grader: Literal["auto", "math", "text", "choice"] = "auto"
    """How answers are judged. auto chooses from the data, and --dry-run says why."""
    instruction: str | None = None
    """Replaces the task's sentence in the prompt, which for math is: Solve the problem."""
    system_prompt: bool = True
    """Keep the data's own system prompts. Drop them where they ask for another answer format."""
    withhold: Literal["block", "value"] = "block"
    """What the challenger does not see of a draft: its answer block, or also the answer's value in the prose."""
    init: str | None = None
    """Start from the players of this run. Flags left out keep its values."""
    step: int | Literal["best"] | None = None
    """With --init: start from its snapshot of this step, or from its best on validation. Left out: its last."""
    judge: Suppress[str | None] = None  # whose task asks and judges a table: a kind, an arena or a Python file
    problems_before: Suppress[int] = 0  # drawn by the runs that this one starts from. It goes on with the next.
    eval_every: int = 0
    """Steps between scores on the validation problems; 0 skips them."""
    validation_problems: int | None = None
    """At most this many are scored each time, and to choose who drafts. Never more than --eval-problems."""
    keep_duels: int | Literal["all"] = 0
    """Write this many duels of each step to duels.jsonl."""
    log: Literal["tensorboard", "wandb"] | None = None
    """Mirror metrics.jsonl to a dashboard."""

    def __post_init__(self) -> None:
        least = {"group": 2} | dict.fromkeys(MAY_BE_ZERO, 0)
        for name, value in asdict(self).items():
            if type(value) not in (int, float):
                continue
            if not math.isfinite(value) or (value < least[name] if name in least else value <= 0):
                bound = f"at least {least[name]}" if name in least else "above 0"
                raise UserError(f"{flag(name)} is {value}: it must be {bound}.")


# Under these, the untrained Granite is paid for what it solves (docs/results.md). They are untried on Qwen3.
_REAL = Settings(temperature=0.6, thinking=False, save_every=5, eval_samples=1, escalation=0, eval_every=10)
_GPU = replace(
    _REAL,
    preset="gpu",
    model="Qwen/Qwen3-0.6B",
    data="gsm8k",
    steps=60,
    problems=8,
    group=4,
    lr=5e-5,
    max_tokens=512,
    eval_problems=1319,  # all of GSM8K's, which gives a gain to within 3 points
    eval_every=20,
    validation_problems=128,
)
_PAPER = replace(
    _GPU,
    preset="paper",
    data="deepmath-hard",
    steps=750,  # one pass over its 3,000 problems
    problems=4,
    group=8,
    max_tokens=8192,
    thinking=True,
    save_every=1,
    eval_problems=300,
    eval_every=125,
)
# These models keep the format only after worked examples.
_TINY = replace(_REAL, problems=4, lr=2e-4, temperature=1.0, examples=True, eval_every=20)
PRESETS: dict[str, Settings] = {
    "pocket": Settings(),
    "maze": Settings(
        preset="maze",
        model="maze",
        data="maze",
        steps=240,
        lr=2e-3,
        max_tokens=42,
        thinking=False,
        dtype="float32",  # products this small gain nothing from half precision
        save_every=60,
        eval_every=20,
    ),
    "relay": Settings(
        preset="relay",
        model="relay",
        data="relay",
        steps=160,
        format_reward=0.0,  # the paper's 0.5 teaches a drafter to give up and guess (docs/results.md)
        max_tokens=18,  # a walk of 16 moves takes 36
        thinking=False,
        dtype="float32",
        save_every=40,
        eval_problems=300,
        eval_every=20,
        validation_problems=200,
    ),
    "smol": replace(
        _TINY,
        preset="smol",
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        data="arithmetic",
        steps=40,
        max_tokens=40,
        eval_problems=100,
    ),
    "granite": replace(
        _REAL,
        preset="granite",
        model="ibm-granite/granite-4.0-350m",
        data="svamp",
        steps=40,
        problems=8,
        group=4,
        lr=5e-5,
        max_tokens=160,
        save_every=2,
        eval_problems=125,
        eval_samples=3,  # one sample of so few problems gives a gain only to within 9 points
        validation_problems=32,
    ),
    "shapes": replace(
        _TINY,
        preset="shapes",
        model="HuggingFaceTB/SmolVLM-256M-Instruct",
        data="shapes",
        steps=60,
        max_tokens=24,
        eval_problems=96,
    ),
    "gpu": _GPU,
    "paper": _PAPER,
    "code": replace(
        _PAPER, preset="code", model="Qwen/Qwen3-1.7B", data="codecontests", max_tokens=4096, max_prompt_tokens=1536
    ),
}


def preset(name: str = "pocket", **changes: Any) -> Settings:
    """A preset's settings, with changes: `preset("smol", steps=10)`."""
    if name not in PRESETS:
        raise UserError(f"There is no preset {name!r}: choose from {', '.join(PRESETS)}.")
    settings = PRESETS[name]
    if name in ("smol", "shapes") and changes.get("data", settings.data) != settings.data:
        # Other problems need longer answers than a sum or a count, and a CPU can score fewer of those.
        settings = replace(settings, max_tokens=160, eval_problems=24)
    return replace(settings, **changes)


def choose_preset(model: str | None, data: str | None, cuda: bool) -> tuple[str, str]:
    """The preset for the --model and --data that were typed, and why."""
    if (arena := model or data) in ("maze", "relay"):
        return str(arena), f"since only the {arena} model knows the {arena}"
    if data == "shapes":
        return "shapes", "since its model can see"
    if cuda and model != "pocket":
        return "gpu", "since CUDA is available"
    if (model or data) in (PRESETS["granite"].model, PRESETS["granite"].data):
        return "granite", "since there is no CUDA, and it is made for Granite and SVAMP"
    if data not in (None, "countdown") or model not in (None, "pocket"):
        return "smol", "since there is no CUDA, and the pocket preset is for the pocket model and Countdown"
    return "pocket", "since there is no CUDA"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
