"""Each line of each rubric is marked alone: a sheet with just that line wrong loses just its points."""

import re

import numpy as np
import pytest
from handed_in import edited, graded, sheet, solution

from agonlib.graders import sandbox
from notebooks.homework.grade import HOMEWORK
from notebooks.homework.marking import silent_bugs
from notebooks.homework.marking.runner import plain

NAN_TIMES_ZERO = "np.where(mask, per_token, 0)", "(mask * per_token)"
TABLE = "[[0, 4], [1, 1.7]]"
ROWS = "[[0, threshold * right, right] for right in (2 + bonus, 2)]"

# For each function and each line of its rubric, some slips: (in the solution, this becomes this).
# The first of each is handed in on a real sheet.
SLIPS = {
    "advantages": [
        [("ddof=1", "ddof=0"), ("v = graded.mean() if", "v = np.median(graded) if")],
        [('if baseline == "mean"', "if True"), ("/ (len(graded) - 1)", "/ len(graded)")],
        [
            ("len(set(graded)) > 1", "len(graded) > 1"),
            ("len(set(graded)) > 1", "len(graded) > 1 and graded.std() > 0"),
            ("(len(graded) - 1)", "(len(row) - 1)"),
        ],
    ],
    "loss": [
        [("clip[1]", "clip[0]"), ("-np.minimum", "np.minimum"), ("-np.minimum", "-np.maximum")],
        [("+ beta *", "+ 0 *"), ("ref_logp - logp", "logp - ref_logp"), ("ref_logp - logp", "ref_logp - old_logp")],
        [
            ('average == "response"', "False"),
            ('mask.sum() if average == "token" else mask.size', "mask.sum()"),
            ("(sums / mask.sum(1)).mean()", "(sums / mask.sum(1)).sum()"),
        ],
        [NAN_TIMES_ZERO],
    ],
    "loss_gradient": [
        [("np.where(stopped, 0, -ratio * a)", "-ratio * a"), ("-ratio * a", "-a"), ("clip[1]", "clip[0]")],
        [("+ beta *", "+ 0 *"), ("+ beta *", "- beta *")],
        [(" / mask.sum()", ""), ("mask.sum()", "mask.size"), ("np.where(mask, slope, 0)", "slope")],
    ],
    "duel_rewards": [
        [("-bonus * b * (1 - a) / 2", "0 * a"), ("0.5 * formed", "formed")],
        [("length[1] < length[0]", "length[1] <= length[0]"), ("- penalty", "+ penalty")],
    ],
    "game_step": [
        [("(a - p[drafter, 0])).mean()", "(a - p[drafter, 0])).sum()"), ("gradient[drafter, 0] =", "unused =")],
        [
            (" + bonus * b * (1 - a)", ""),
            ("(1, a), (2, 1 - a)", "(2, a), (1, 1 - a)"),
            ("gradient[challenger, skill] =", "unused ="),
        ],
        [
            ("step % len(logits), (step + 1) % len(logits)", "step % 2, (step + 1) % 2"),
            ("drafter, challenger =", "challenger, drafter ="),
        ],
        [
            (
                "    (a, b), p,",
                "    advantages = lambda r, *_: (r - r.mean(1)[:, None]) / r.std(1, ddof=1)[:, None]\n    (a, b), p,",
            )
        ],
    ],
    "causes": [
        [(f"'{run}': '{cause}'", f"'{run}': '{'stale_gradient' if cause == 'healthy' else 'healthy'}'")]
        for run, cause in silent_bugs.causes().items()
    ],
    "diagnose": [[(f'"{bug}"', '"healthy"')] for bug in silent_bugs.BUGS],
    "careful_rewards": [
        [
            (ROWS, "[[0, threshold * (2 + bonus), 2 + bonus], [0, 1, 2]]"),
            (ROWS, "[[0, threshold * right, right] for right in (2 + bonus, 2 + bonus)]"),
        ],
        [("threshold * right", "threshold * 2"), ("(2 + bonus, 2)", "(2, 2)")],
    ],
    # The second target includes the first, so the first cannot be missed alone.
    "my_table": [[], [(TABLE, "[[0, 8], [0, 2]]")]],
    "p_value": [
        [(">= (x - y).mean() - 1e-9", "<= (x - y).mean() + 1e-9")],
        [(" - 1e-9", ""), ("(x - y).mean() - 1e-9", "x.mean() - y.mean()")],
    ],
    "holm": [
        [("np.arange(len(order), 0, -1)", "len(order)"), ("passed[order] =", "passed[:] =")],
        [("np.cumprod", "np.array")],
    ],
}
LINES = [
    (number, name, line)
    for number, homework in HOMEWORK.items()
    for name in homework.MISTAKES
    for line, slips in enumerate(SLIPS[name])
    if slips
]


def draw(number, seed):
    return {question.name: question for question in HOMEWORK[number].questions(np.random.default_rng(seed))}


def missed(feedback):
    return re.findall(r"Missed: (.*?)\.(?: |$)", feedback, re.MULTILINE)


@pytest.fixture(scope="module")
def questions():
    return {name: question for number in HOMEWORK for name, question in draw(number, 0).items()}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    if trouble := sandbox.trouble():
        pytest.skip(f"no sandbox: {trouble}")
    folders = {number: {} for number in HOMEWORK}
    for number, name, line in LINES:
        answer = edited(solution(HOMEWORK[number], name), *SLIPS[name][line][0])
        folders[number][f"{name} {line}"] = sheet(number, solved=True, answers={name: answer})
    rows = {}
    for files in folders.values():
        rows |= graded(tmp_path_factory.mktemp("class"), files, "--seed", "0")
    return rows


def test_every_line_has_its_slips(questions):
    assert {name: len(lines) for name, lines in SLIPS.items()} == {name: len(q.parts) for name, q in questions.items()}


@pytest.mark.parametrize("number, name, line", LINES)
def test_a_sheet_with_one_line_wrong_loses_only_its_points(rows, questions, number, name, line):
    row, part = rows[f"{name} {line}"], questions[name].parts[line]
    assert missed(row["feedback"]) == [part.what]
    assert (row["status"], int(row["points"])) == ("graded", int(row["out of"]) - part.points)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # some slips divide by 0
@pytest.mark.parametrize("number", [1, 3])
def test_each_slip_costs_its_own_line_whatever_inputs_are_drawn(number):
    homework = HOMEWORK[number]
    for seed in range(1, 4):
        for name, question in draw(number, seed).items():
            if name == "my_table":  # it has no inputs
                continue
            assert question.mark([plain(question.solution(*call)) for call in question.calls])[1] == ""
            for part, slips in zip(question.parts, SLIPS[name], strict=True):
                for slip in slips:
                    scope = dict(vars(homework))
                    exec(edited(solution(homework, name), *slip), scope)  # our own source
                    _, feedback = question.mark([plain(scope[name](*call)) for call in question.calls])
                    assert missed(feedback) == [part.what], (seed, slip, feedback)


def test_the_feedback_shows_an_input_what_came_back_and_what_was_wanted(rows):
    number = r"-?[\d.]+"
    call = rf"loss\(\[\[{number}\]\].*'token'\)"
    assert re.search(rf"its clip\. {call} gave {number}, and should give {number}\.", rows["loss 0"]["feedback"])
    assert re.search(r"reached keep of [\d.]+% and repair of [\d.]+%", rows["my_table 1"]["feedback"])
    assert "named in 0 of its 4 runs" in rows["diagnose 0"]["feedback"]
