"""Lesson 3: the parts that its exercises are given, and the checks that need no model."""

import itertools
from typing import Any, NamedTuple

from agonlib.arenas.countdown import grade
from agonlib.responses import parse
from agonlib.task import Problem
from notebooks.exercises import Answer, R, W, Words, call, differs, exercise, expect

ADAPTERS = ("player_a", "player_b")


class Turn(NamedTuple):
    prompt: list[int]
    tokens: list[int]  # the response, with its stop token if it has one
    summary: str
    correct: bool
    well_formed: bool


def encode(tokenizer: Any, problem: Problem, summary: str | None = None) -> list[int]:
    """The drafter's prompt or, with a summary, the challenger's."""
    content = problem.text if summary is None else f"{problem.text}\n\nDraft: {summary}"
    messages = [{"role": "user", "content": content}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


def read(tokenizer: Any, problem: Problem, prompt: list[int], tokens: list[int]) -> Turn:
    """Cut a response into its parts, and grade its answer."""
    finished = tokens[-1] == tokenizer.eos_token_id
    parts = parse(tokenizer.decode(tokens, skip_special_tokens=True), thinking=True, finished=finished)
    correct = parts.answer is not None and grade(problem, parts.answer)
    return Turn(prompt, tokens, parts.summary, correct, parts.well_formed and finished)


def stock_players() -> tuple[Any, Any]:
    """The pocket model in NF4 with two adapters, loaded as in lesson 2, and its tokeniser."""
    import peft
    import torch
    import transformers

    from agonlib.engine.models import POCKET

    nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    base = transformers.AutoModelForCausalLM.from_pretrained(POCKET, quantization_config=nf4, device_map="cpu")
    for module in base.modules():
        module.support_avx512bf16_for_cpu = False  # that kernel of bitsandbytes has no gradient
    lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(base, lora, adapter_name="player_a")
    model.add_adapter("player_b", model.peft_config["player_a"])
    for name, parameter in model.named_parameters():
        if "lora_B.player_b" in name:
            torch.nn.init.normal_(parameter, std=1e-3)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(POCKET)


@exercise
def duel_rewards(answer: Answer) -> None:
    table = {
        (W, W): ((0, 0), "Two wrong responses that are not well formed earn nothing."),
        (R, W): ((2, 0), "The drafter's reward comes first. A right draft earns 2, and spoiling it earns nothing."),
        (R, R): ((2, 2), "Where both are right, each earns 2 and there is no bonus."),
        (W, R): ((0, 3), "A repair earns the challenger its 2 and the bonus of 1. The drafter loses nothing."),
    }
    for outcome, (paid, hint) in table.items():
        expect(answer, (*outcome, False, False), paid, hint)
    hint = "A well-formed response earns 0.5 for its own side alone, whether it is right or wrong."
    for outcome, ((for_draft, for_challenge), _) in table.items():
        for formed in (True, False), (False, True), (True, True):
            expect(answer, (*outcome, *formed), (for_draft + formed[0] / 2, for_challenge + formed[1] / 2), hint)


@exercise
def careful_table(answer: Answer) -> None:
    tried, table = call(answer)
    if not isinstance(table, dict) or set(table) != set(itertools.product((R, W), repeat=2)):
        raise differs(tried, table, Words("a dictionary with four keys"), "A table has every (draft, challenge).")
    draft, paid = ({outcome: pair[side] for outcome, pair in table.items()} for side in (0, 1))
    for holds, wanted, hint in (
        (paid[R, W] < paid[W, W], "less for (True, False) than for (False, False)", "Spoiling must be the worst."),
        (paid[W, R] > paid[R, R], "more for (False, True) than for (True, True)", "A repair must still earn most."),
        (paid[R, R] > paid[W, W], "more for (True, True) than for (False, False)", "Right must outrank wrong."),
    ):
        if not holds:
            raise differs(tried, table, Words(f"for the challenger, the second of each pair: {wanted}"), hint)
    if not draft[R, R] == draft[R, W] > draft[W, R] == draft[W, W]:
        wanted = "for the drafter, the first of each pair: one reward if it is right, and a smaller one if not"
        raise differs(tried, table, Words(wanted), "Pay the drafter for its own answer alone.")


@exercise
def chance_of_mixed(answer: Answer) -> None:
    hint = "There are two ways for a group not to be mixed: all right, and all wrong."
    for arguments, wanted in (((0.5, 2), 0.5), ((0.1, 3), 0.27), ((1.0, 8), 0), ((0.9, 8), 0.56953), ((0.3, 1), 0)):
        expect(answer, arguments, wanted, hint)


@exercise
def duel_advantages(answer: Answer) -> None:
    import torch

    drafts, challenges = torch.tensor([2.0, 0, 1]), torch.tensor([1.0, 3, 5])
    pooled = torch.cat([drafts, challenges]) - 2  # less their mean
    centred, spread = ([1, -1, 0], [-2, 0, 2]), pooled.std()
    slips = {
        "A response should be compared with others that had the same job.": (pooled / spread).chunk(2),
        "Each role has its own mean, and its own spread too.": torch.tensor(centred) / spread,
        "The means are right. An advantage is also divided by its group's spread.": centred,
        "Return the drafts' advantages first.": ([-1, 0, 1], [1, -1, 0]),
    }
    hint = "Standardise the drafts, and then the challenges, as group_advantages does: its spread has N - 1 in it."
    expect(answer, (drafts, challenges), ([1, -1, 0], [-1, 0, 1]), hint, slips)
    wanted = [1.5, -0.5, -0.5, -0.5], [0.5, 0.5, -1.5, 0.5]
    expect(answer, (torch.tensor([2.0, 0, 0, 0]), torch.tensor([3.0, 3, 0, 3])), wanted, hint)
    hint = "One role's rewards are a flat group, which group_advantages already handles."
    expect(answer, (torch.zeros(3), torch.tensor([4.0, 0, 2])), ([0, 0, 0], [1, -1, 0]), hint)
    expect(answer, (torch.tensor([4.0, 0, 2]), torch.full((3,), 2.5)), ([1, -1, 0], [0, 0, 0]), hint)
