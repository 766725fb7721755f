"""Each exercise's check passes its solution, and answers a plausible slip with a hint about that slip."""

import inspect
import re
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT
from handed_in import edited
from slips import FLAT, SLIPS

import agon
from agonlib.task import fingerprint
from notebooks import exercises, solutions
from notebooks.homework.marking.submission import read

CELLS = [cell for path in sorted((ROOT / "notebooks").glob("*.ipynb")) for cell in read(path).code]

# Other right answers, as edits of the solution: (this, becomes this).
OTHER_WAYS = {
    "reinforce_loss": ("logp.sum(1)", "(logp - logp.detach()).exp().sum(1)"),
    "standardise": (FLAT, "(rewards == rewards[:, :1]).all(1, keepdim=True)"),
    "backward_for_a": ("(-(rival * logp).sum())", "(rival * (rival.log() - logp)).mean()"),
    "summary_of": ('text.partition("</think>")[2]', '(text.split("</think>")[-1] if "</think>" in text else "")'),
    "sample_responses": ("top_k=0", "top_k=0, pad_token_id=tokenizer.eos_token_id"),
    "adapter_backward": ("(logp - logp.detach()).exp()", "logp"),
    "agon_step": ("    roles =", "    model.zero_grad()\n    roles ="),
    "is_held_out": ('fingerprint(f"{sorted(numbers)} {target}")', "hash((*sorted(numbers), target))"),
    "shuffled": ("drafts[samples:] + drafts[:samples]", "drafts[-samples:] + drafts[:-samples]"),
}


def says_it_all(verdict, words=""):
    parts = re.fullmatch(r"Not yet\. (.+)\n  tried   .+\n  got     .+\n  wanted  .+", verdict)
    return parts and words in parts[1] and "tensor(" not in verdict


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


def verdict_on(name, right, other):
    solution = getattr(solutions, name)
    torch.manual_seed(0)
    scope = dict(vars(sys.modules[solution.__module__]))
    exec(edited(inspect.getsource(solution), right, other), scope)  # our own source
    return exercises.verdict(scope[name])


@pytest.mark.parametrize("name", exercises.CHECKS)
def test_each_slip_is_refused_with_its_own_hint_the_input_the_result_and_what_was_wanted(name):
    assert len(SLIPS[name]) >= 3
    verdicts = [(wrong, words, verdict_on(name, right, wrong)) for right, wrong, words in SLIPS[name]]
    assert not [(wrong, said) for wrong, words, said in verdicts if not says_it_all(said, words)]


@pytest.mark.parametrize("name", OTHER_WAYS)
def test_another_right_answer_passes(name):
    assert verdict_on(name, *OTHER_WAYS[name]) == "Right."


@pytest.mark.parametrize("constant", [None, 0, 2, True, "", []])
def test_no_check_passes_a_constant_or_stops_the_notebook(constant):
    for name in exercises.CHECKS:

        def answer(*_):
            return constant

        answer.__name__ = name
        assert exercises.verdict(answer).startswith("Not yet."), name
