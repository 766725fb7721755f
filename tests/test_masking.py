"""The answer's value is found in prose in the forms that the grader accepts, and nothing else is touched."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from conftest import COUNTDOWN

from agonlib.graders.masking import mask, states
from agonlib.graders.math.grader import grade
from agonlib.measure import escalation
from agonlib.problems import tasks
from agonlib.settings import preset
from agonlib.task import Problem, Task

SAME = [
    ["120000", "120,000", "$120,000", r"\$120{,}000", r"120\,000", "120 000", "120000.00", "120 thousand", "1.2e5"],
    ["120000", r"1.2 \times 10^{5}", r"1.2 \cdot 10^5", r"120,\!000 \text{ dollars}"],
    ["243", "$243", r"\$243.00", "243 dollars", "x = 243", "**243**", r"243 \text{ cm}^2", r"243^\circ"],
    ["0.5", ".5", "1/2", r"\frac{1}{2}", r"\dfrac12", r"$\frac{2}{4}$", "50%", r"50\%", "0.50"],
    ["2.5", "2 1/2", r"2\frac{1}{2}", "5/2"],
    ["-7", "−7", "-7.0", "-$7"],
    ["-3/4", r"-\frac{3}{4}", r"\frac{-3}{4}", "-0.75"],
    ["12", "twelve", "Twelve", "12th", "12kg"],
]


@pytest.mark.parametrize("forms", SAME, ids=lambda forms: forms[0])
def test_every_form_that_the_grader_accepts_is_found_and_masked(forms):
    for written in forms:
        assert grade(Problem("", forms[0]), written), written
        for answer in forms:
            masked = mask(f"From 31 and 64 we get {written}, at last.", answer)
            assert masked.startswith("From 31 and 64 we get ") and "[withheld]" in masked, (written, answer)
            assert not states(masked, answer) and not grade(Problem("", forms[0]), masked[22:-10]), (written, answer)


@pytest.mark.parametrize(
    "summary, answer, masked",
    [
        ("12 + 7 = 19. 19 - 4 = 15.", "15", "12 + 7 = 19. 19 - 4 = #."),
        ("150, 1.5, 15.5, 0.15 and 15,000", "15", None),
        ("12/4 = 3", "3", "12/4 = #"),
        ("19 - 4 = 15", "-4", None),
        ("1. Add.\n2. Halve: 2.\n**Step 2**", "2", "1. Add.\n2. Halve: #.\n**Step 2**"),
        ("答案是18。", "18", "答案是#。"),
        ("someone is twenty-one", "1", None),
        ("So 3 + 4 = 7", "3 + 4 = 7", "So 3 + 4 = #"),
        (r"It is 2\sqrt{3}, not 2 or 3", r"2 \sqrt{3}", "It is #, not 2 or 3"),
        (r"\dfrac{\pi}{2} here", r"\frac{\pi}{2}", "# here"),
        ("new  york, not New Yorker", "New York.", "#, not New Yorker"),
        ("B, since b is Paris. Bold.", "(B) Paris", "#, since b is #. Bold."),
        (r"at 4:30 \text{ p.m.}", r"4:30 \text{ p.m.}", "at #"),
        ("1/0 = 5", None, None),
        ("1/0 = 5", "$", None),
    ],
)
def test_what_is_masked_and_what_stays(summary, answer, masked):
    assert mask(summary, answer) == (masked or summary).replace("#", "[withheld]")
    assert states(summary, answer) == bool(masked)


def test_any_number_is_masked_among_others_and_any_text_is_safe():
    rng = random.Random(0)
    for _ in range(200):
        answer, *others = rng.sample(range(10 ** rng.randint(1, 9)), 4)
        said, rest = rng.choice(("{}", "{:,}", "{:,.2f}")).format(answer), "; ".join(f"{n:,}" for n in others)
        assert mask(f"{rest}; ${said}.", rng.choice(("{}", "${:,}")).format(answer)) == f"{rest}; $[withheld]."
    pieces = [*"0123456789/.,{}$%^e-= ()A\n", r"\frac", "ten", "9" * 5000, "ſix", "٣", r"\times 10^"]
    for _ in range(500):
        summary, answer = ("".join(rng.choices(pieces, k=rng.randint(0, most))) for most in (20, 4))
        assert (mask(summary, answer) != summary) == states(summary, answer)


def test_masking_adds_to_a_tasks_own_withholding_once_and_the_probe_sees_other_forms():
    task = replace(COUNTDOWN, withhold=lambda summary, answer: summary.upper())
    masked = tasks.withholding(task, by_value := preset(withhold="value"))
    assert tasks.withholding(task, preset()) is task and tasks.withholding(masked, by_value) is masked
    assert masked.withhold("it is 5", "5") == "IT IS [withheld]"
    draft = SimpleNamespace(problem=Problem(""), summary="It costs 120,000.", answer="$120000")
    assert escalation.gives_away(SimpleNamespace(task=Task(task.splits, grade)), draft)
