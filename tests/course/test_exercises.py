"""Each exercise's check passes its solution, and answers a plausible slip with a hint about that slip."""

import inspect
import re
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT
from handed_in import edited

import agon
from agonlib.task import fingerprint
from notebooks import exercises, solutions
from notebooks.homework.marking.submission import read

CELLS = [cell for path in sorted((ROOT / "notebooks").glob("*.ipynb")) for cell in read(path).code]
SPREAD = "rewards.std(1, keepdim=True)"

# (in the solution, this becomes this, and the hint says this)
SLIPS = {
    "reinforce_loss": [
        ("-(rewards", "(rewards", "downhill"),
        ("logp.sum(1)", "logp.mean(1)", "sum of its tokens"),
        (".mean()", ".sum()", "their mean"),
    ],
    "leave_one_out": [
        ("(sum(rewards) - r) / (len(rewards) - 1)", "sum(rewards) / len(rewards)", "other N - 1"),
        ("(sum(rewards) - r)", "sum(x for x in rewards if x != r)", "same reward"),
    ],
    "standardise": [
        (SPREAD, "rewards.std(1, keepdim=True, correction=0)", "N - 1"),
        (SPREAD, "rewards.std()", "Each row"),
        ("torch.where(flat,", "torch.where(flat & False,", "flat group gives zeros"),
        ("torch.where(flat,", f"torch.where({SPREAD} == 0,", "is rounded"),
        (SPREAD, f"({SPREAD} + 1e-4)", "add nothing to the spread"),
    ],
    "clipped_gain": [
        ("1 + clip", "1.2", "upper end"),
        ("1 - clip", "0.8", "lower end"),
        ("torch.minimum(ratio * advantages, ", "(", "wrong direction"),
        ("(logp - old_logp).exp()", "logp / old_logp", "Inside the clip"),
    ],
    "kl_estimate": [(" - 1", "", "0 where the policies agree"), ("ref_logp - logp", "logp - ref_logp", "The gap")],
    "response_mask": [("tokens[:i]", "tokens[: i + 1]", "choice too"), ("[stop not in", "[0 not in", "an argument")],
    "step_loss": [
        ("sum(sum(batch) / n_tokens for batch in batches)", "2", "one micro-batch"),
        ("/ n_tokens", "/ 4", "one micro-batch"),
        ("/ n_tokens", "/ len(batch)", "are cut"),
    ],
    "nf4_round": [
        ("blocks.abs().amax", "blocks.amax", "magnitude"),
        ("weights.reshape(-1, 64)", "weights", "Each block"),
        ("scales * levels[nearest]", "levels[nearest]", "back in"),
    ],
    "lora_forward": [
        ("alpha / len(down)", "alpha", "alpha / r"),
        ("alpha / len(down)", "alpha / len(up)", "goes down"),
        ("(h @ down.T) @ up.T", "h @ (up @ down).T", "as large as the weight"),
    ],
    "lora_parameters": [("(inputs + outputs)", "inputs", "two matrices"), ("in shapes", "in shapes[:1]", "Add up")],
    "backward_for_a": [
        ("(-(rival", "((rival", "nearer to B"),
        ('"player_b"', '"player_a"', "nearer to B"),
        ('"player_a"', '"player_b"', "A must be active"),
    ],
    "summary_of": [
        ('text.partition("</think>")[2]', 'text.split("</think>")[-1]', "while thinking"),
        ('"</answer>" in summary', "False", "lost its <answer> tag"),
        ('"</answer>" in summary', '"<answer>" not in text', "still public"),
    ],
    "duel_rewards": [
        ("challenge_right and not draft_right", "challenge_right", "there is no bonus"),
        ("challenge_right and not draft_right", "challenge_right - draft_right", "spoiling it"),
        (" + bonus", "", "A repair"),
        ("0.5 * challenge_formed", "0.5 * draft_formed", "its own side"),
        ("0.5 * draft_formed", "0.5 * draft_formed * draft_right", "right or wrong"),
    ],
    "careful_table": [
        ("(RIGHT, WRONG): (2, -1)", "(WRONG, RIGHT): (-1, 3)", "Spoiling"),
        ("(2, -1)", "(3, -1)", "own answer alone"),
        ("**AGON, ", "", "every (draft, challenge)"),
    ],
    "chance_of_mixed": [(" - p**n", "", "two ways"), ("(1 - p) ** n", "p**n", "two ways")],
    "duel_advantages": [
        ("group_advantages(drafts)", "group_advantages(challenges)", "same job"),
        ("group_advantages(drafts)", "(drafts - drafts.mean()) / drafts.std()", "flat group"),
    ],
    "sample_responses": [
        ("top_k=0", "top_k=50", "own distribution"),
        ("row.index(stop) + 1", "row.index(stop)", "keep that token"),
        ('batch["input_ids"].shape[1] :', ":", "Leave the prompt out"),
        ('"left"', '"right"', "Pad on the left"),
    ],
    "play_duels": [
        ("speak(challenger,", "speak(drafter,", "then the challenger"),
        ("speak(drafter,", 'speak("player_b",', "then the challenger"),
        ("encode(tokenizer, x, a.summary)", "encode(tokenizer, x)", "summary of its own draft"),
    ],
    "response_logprobs": [
        (".log_softmax(-1)", "", "log_softmax"),
        ("logits[:, :-1]", "logits[:, 1:]", "shift by one"),
        ("[: len(y)]", "", "each of its own tokens"),
    ],
    "adapter_backward": [
        ("torch.cat(gains).mean()", "torch.stack([gain.mean() for gain in gains]).mean()", "count equally"),
        ("(-torch", "(torch", "-1 times ours"),
        ("set_adapter(adapter)", 'set_adapter("player_b")', "Choose the named adapter"),
    ],
    "agon_step": [
        ("ADAPTERS[step % 2], ADAPTERS[1 - step % 2]", "ADAPTERS[1], ADAPTERS[0]", "even steps"),
        ("rewards.reshape(-1, n)", "rewards", "a group is one problem"),
    ],
    "repair_rate": [
        (' / (line["repaired"] + line["both_wrong"])', "", "wrong draft"),
        ("both_wrong", "spoiled", "wrong draft"),
    ],
    "has_cycle": [
        ("> 0.5", ">= 0.5", "draw"),
        ("permutations", "combinations", "either way"),
        ("len(scores)", "3", "Any three"),
    ],
    "chained_score": [("odds / (1 + odds)", "first + second - 0.5", "multiply"), (" / (1 + odds)", "", "is a score")],
    "error_overlap": [
        ("sum(not x or not y for x, y in pairs)", "len(pairs)", "either gets wrong"),
        ("not x or not y", "not x", "either gets wrong"),
    ],
    "paired_error": [
        ("(x - y).std(ddof=1)", "np.sqrt(x.var(ddof=1) + y.var(ddof=1))", "subtract first"),
        ("ddof=1", "", "ddof=1"),
    ],
    "seeds_needed": [
        (" ** 2", "", "its root"),
        ("math.ceil", "round", "round up"),
        (" / target", "", "an argument too"),
    ],
    "reported_score": [("test[max", "validation[max", "the other measures"), ("max(", "min(", "One split chooses")],
    "interaction": [
        (') - (score["compete"]', ') + (score["compete"]', "minus"),
        ('score["compete"] - score["grpo"]', "0", "minus"),
    ],
    "grade_number": [
        (".strip()", "", "Space"),
        (".strip() == gold", ".strip().endswith(gold)", "only contains"),
        ("answer.strip() == gold", "gold in answer.split()", "lists every number"),
    ],
    "is_held_out": [("% 10", "% 2", "a tenth"), ("sorted(numbers)", "[min(numbers), numbers[1]]", "another")],
    "make_zero_sum": [
        ("drafter - bonus", "drafter", "drafter loses it"),
        ("challenger + bonus", "2 + bonus", "read both"),
        ("drafter - bonus", "-bonus", "out of what it had"),
    ],
    "shuffled": [
        ("drafts[samples:] + drafts[:samples]", "drafts[::-1]", "same problem"),
        ("drafts[samples:] + drafts[:samples]", "drafts[2:] + drafts[:2]", "same problem"),
        (" + drafts[:samples]", "", "each draft once"),
    ],
    "majority_rewards": [
        ("max(labellers, key=labellers.count)", "max(answers, key=answers.count)", "`labellers` alone"),
        ("max(labellers, key=labellers.count)", "labellers[0]", "come first"),
    ],
    "calibration_error": [
        ("np.abs(gaps).sum()", "abs(gaps.sum())", "each bin's gap"),
        ("sure - correct", "abs(sure - correct)", "Within a bin"),
    ],
    "best_verdict": [("[tie, q", "[0, q", "A tie pays"), ("[tie, q", "[0.55, q", "A tie pays")],
    "vote": [
        ("cast, key", "sorted(cast), key", "earliest"),
        ("cast, key", "cast[::-1], key", "earliest"),
    ],
    "chance_of_majority": [
        ("voters // 2 + 1", "voters // 2", "above half"),
        ("math.comb(voters, k) * ", "", "binomial"),
    ],
    "standing": [("for _ in range(count)", "for _ in range(2)", "Go on"), ("if all(", "if any(", "nothing attacks")],
}


def says_it_all(verdict):
    return re.fullmatch(r"Not yet\. .+\n  tried   .+\n  got     .+\n  wanted  .+", verdict) and "tensor(" not in verdict


@pytest.mark.parametrize("name", exercises.CHECKS)
def test_the_solution_passes_and_the_cell_as_printed_does_not(name):
    torch.manual_seed(0)
    (cell,) = (cell for cell in CELLS if f"check({name})" in cell)
    scope = {"check": lambda _: None, "torch": torch, "np": np, "fingerprint": fingerprint, **vars(agon)}
    exec(cell, scope)  # our own notebook
    solution = getattr(solutions, name)
    assert list(inspect.signature(scope[name]).parameters) == list(inspect.signature(solution).parameters)
    assert exercises.verdict(solution) == "Right."
    printed = exercises.verdict(scope[name])
    assert printed == "Not tried yet." if "NotImplementedError" in cell else says_it_all(printed)


@pytest.mark.parametrize("name", exercises.CHECKS)
def test_a_slip_gets_its_own_hint_with_the_input_the_result_and_what_was_wanted(name):
    solution = getattr(solutions, name)
    assert len(SLIPS[name]) >= 2
    for right, wrong, words in SLIPS[name]:
        torch.manual_seed(0)
        scope = dict(vars(sys.modules[solution.__module__]))
        exec(edited(inspect.getsource(solution), right, wrong), scope)  # our own source
        verdict = exercises.verdict(scope[name])
        assert says_it_all(verdict) and words in verdict.split("\n")[0], (wrong, verdict)


@pytest.mark.parametrize("constant", [None, 0, 2, True, "", []])
def test_no_check_passes_a_constant_or_stops_the_notebook(constant):
    for name in exercises.CHECKS:

        def answer(*_):
            return constant

        answer.__name__ = name
        assert exercises.verdict(answer).startswith("Not yet."), name
