"""Each line of each rubric is marked alone: a sheet with just that line wrong loses just its points."""

import re
import warnings
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
from handed_in import edited, graded, sheet, solution

from agonlib.graders import sandbox
from notebooks.homework.grade import HOMEWORK
from notebooks.homework.marking import silent_bugs
from notebooks.homework.marking.runner import plain

TABLE = "[[0, 4], [1, 1.7]]"
ROWS = "[[0, threshold * right, right] for right in (2 + bonus, 2)]"
FLAT = "len(set(graded)) > 1"
POLICY = "-np.minimum(ratio * a, ratio.clip(1 - clip[0], 1 + clip[1]) * a)"
KL = "beta * (np.exp(gap) - gap - 1)"
SUMS = "np.where(mask, per_token, 0)"
TOKEN = 'return sums.sum() / (mask.sum() if average == "token" else mask.size)'
PAID = "    return 2 * right + 0.5 * formed + np.stack([-bonus * b * (1 - a) / 2, rivalry])"
ROLES = "step % len(logits), (step + 1) % len(logits)"
REPLY = "(used * advantage * (b - p[challenger, skill])).mean()"
AT_LEAST = ">= (x - y).mean() - 1e-9"
COUNTED = f"((signs * (x - y)).mean(1) {AT_LEAST}).mean()"
BARS = "np.arange(len(order), 0, -1)"


def own_advantages(formula):
    return "    (a, b), p,", f"    advantages = lambda r, *_: {formula}\n    (a, b), p,"


# For each function and each line of its rubric, some slips: (in the solution, this becomes this).
# The first of each is handed in on a real sheet.
SLIPS = {
    "advantages": [
        [
            ("if scale else 1", "if True else 1"),
            ("if scale else 1", "if False else 1"),
            ("if scale else 1", "if not scale else 1"),
            ("(graded.std(ddof=1) if scale else 1)", "graded.std()"),
            ("ddof=1", "ddof=0"),
            ("graded.std(", "graded.var("),
            ("graded.std(ddof=1)", "np.nanstd(rewards, ddof=1)"),
            ("v = graded.mean() if", "v = np.median(graded) if"),
            ("v = graded.mean() if", "v = np.nanmean(rewards) if"),
            ('if baseline == "mean"', "if False"),
            ("(graded - v)", "(v - graded)"),
        ],
        [
            ('if baseline == "mean"', "if True"),
            ("/ (len(graded) - 1)", "/ len(graded)"),
            ("(graded.sum() - graded)", "graded.sum()"),
            ("graded.std(ddof=1)", "(graded - v).std(ddof=1)"),
            ("(graded.sum() - graded) / (len(graded) - 1)", "None"),
        ],
        [
            (FLAT, "len(graded) > 1"),
            (FLAT, "len(graded) > 1 and graded.std() > 0"),
            (FLAT, "len(graded) > 1 and graded[0] != graded[1]"),
            (FLAT, "len(graded) > 1 and graded[0] != graded[-1]"),
            (FLAT, "graded.max() > graded.min()"),
            ("(len(graded) - 1)", "(len(row) - 1)"),
            ("~np.isnan(row)", "row > 0"),
            ("zip(result, rewards,", "zip(result, np.nan_to_num(rewards),"),
            ("np.zeros(rewards.shape)", "rewards"),
        ],
    ],
    "loss": [
        [
            ("clip[1]", "clip[0]"),
            ("-np.minimum", "np.minimum"),
            ("-np.minimum", "-np.maximum"),
            ("np.exp(logp - old_logp)", "logp / old_logp"),
            ("np.exp(logp - old_logp)", "np.exp(logp - ref_logp)"),
            ("np.exp(logp - old_logp)", "np.exp(old_logp - logp)"),
            (POLICY, "-ratio * a"),
            (POLICY, "-logp * a"),
            (POLICY, "-np.minimum(ratio, ratio.clip(1 - clip[0], 1 + clip[1]))"),
            (POLICY, "0"),
        ],
        [
            ("+ beta *", "+ 0 *"),
            ("+ beta *", "+"),
            ("+ beta *", "- beta *"),
            ("+ beta *", "+ a * beta *"),
            ("ref_logp - logp", "logp - ref_logp"),
            ("ref_logp - logp", "ref_logp - old_logp"),
            ("gap - 1", "gap"),
        ],
        [
            (TOKEN, 'return sums.sum() / mask.size if average == "fixed" else None'),
            (TOKEN, 'return sums.sum() / {"fixed": mask.size}[average]'),
            (TOKEN, 'return sums.sum() / {"token": mask.sum()}[average]'),
            (TOKEN, "return sums.sum()"),
            ('average == "response"', "False"),
            ('average == "response"', "True"),
            ('average == "token"', "True"),
            ('average == "token"', "False"),
            ('average == "token"', 'average != "token"'),
            ("(sums / mask.sum(1)).mean()", "(sums / mask.sum(1)).sum()"),
            ("(sums / mask.sum(1)).mean()", "sums / mask.sum(1)"),
            (SUMS, "np.nan_to_num(per_token)"),
        ],
        [(SUMS, "(mask * per_token)"), (SUMS, "per_token"), (SUMS, f"(np.where(mask, {POLICY}, 0) + {KL})")],
    ],
    "loss_gradient": [
        [
            ("np.where(stopped, 0, -ratio * a)", "-ratio * a"),
            ("np.where(stopped, 0, -ratio * a)", "0"),
            ("-ratio * a", "-a"),
            ("-ratio * a", "-ratio"),
            ("-ratio * a", "ratio * a"),
            ("clip[1]", "clip[0]"),
            ("a > 0", "a < 0"),
            ("np.where(a > 0, ratio > 1 + clip[1], ", "np.logical_or(ratio > 1 + clip[1], "),
        ],
        [
            ("+ beta *", "+ 0 *"),
            ("+ beta *", "- beta *"),
            ("+ beta *", "+"),
            ("+ beta *", "+ ~stopped * beta *"),
            ("ref_logp - logp", "logp - ref_logp"),
            ("(1 - np.exp", "(-np.exp"),
        ],
        [
            (" / mask.sum()", ""),
            ("mask.sum()", "mask.size"),
            ("mask.sum()", "mask.sum(1, keepdims=True)"),
            ("np.where(mask, slope, 0)", "slope"),
        ],
    ],
    "duel_rewards": [
        [
            ("2 * right", "right"),
            ("2 * right + ", ""),
            ("0.5 * formed", "formed"),
            ("0.5 * formed", "0.5"),
            ("0.5 * formed", "0.5 * formed * right"),
            ("-bonus * b * (1 - a) / 2", "0 * a"),
            ("-bonus * b * (1 - a) / 2", "-bonus * b * (1 - a)"),
            ("= bonus * b * (1 - a)", "= b * (1 - a)"),
            ("= bonus * b * (1 - a)", "= bonus * (b - a)"),
            ("= bonus * b * (1 - a)", "= bonus * b"),
            (PAID, PAID.replace("return ", "return (") + ").astype(int)"),
        ],
        [
            ("length[1] < length[0]", "length[1] <= length[0]"),
            ("length[1] < length[0]", "length[1] > length[0]"),
            ("- penalty", "+ penalty"),
            ("- penalty *", "-"),
            ("- penalty", "- bonus"),
            ("penalty * a * (1 - b)", "penalty * (1 - b)"),
            ("+ tiebreak *", "+"),
            ("tiebreak * a * b", "tiebreak * b"),
            ("tiebreak * a * b", "0"),
        ],
    ],
    "game_step": [
        [
            ("(a - p[drafter, 0])).mean()", "(a - p[drafter, 0])).sum()"),
            ("gradient[drafter, 0] =", "unused ="),
            ('2.0 * a, "mean", True', '2.0 * a, "mean", False'),
            ("2.0 * a,", "2.0 * b,"),
            ("(a - p[drafter, 0])", "(p[drafter, 0] - a)"),
        ],
        [
            (" + bonus * b * (1 - a)", ""),
            ("bonus * b * (1 - a)", "bonus * (1 - a)"),
            ("bonus * b * (1 - a)", "b * (1 - a)"),
            ("(1, a), (2, 1 - a)", "(2, a), (1, 1 - a)"),
            ("gradient[challenger, skill] =", "unused ="),
            ("used * advantage", "advantage"),
            ("np.exp(-logits)", "np.exp(logits)"),  # the drafter's advantages sum to 0, so its p cancels
            (REPLY, "(advantage * (b - p[challenger, skill]))[used == 1].mean()"),
        ],
        [
            (ROLES, "step % 2, (step + 1) % 2"),
            (ROLES, "0, 1"),
            (ROLES, "step % len(logits), (step - 1) % len(logits)"),
            (ROLES, "step % len(logits), step % len(logits) + 1"),
            (ROLES, "step % len(logits), step % len(logits)"),
            ("drafter, challenger =", "challenger, drafter ="),
            ("p[challenger, skill]", "p[drafter, skill]"),
        ],
        [
            own_advantages("(r - r.mean(1)[:, None]) / r.std(1, ddof=1)[:, None]"),
            own_advantages("np.nan_to_num((r - r.mean(1)[:, None]) / r.std(1, ddof=1)[:, None], nan=1)"),
        ],
    ],
    "causes": [
        [(f"'{run}': '{cause}'", f"'{run}': '{other}'") for other in [*silent_bugs.CAUSES, ""] if other != cause]
        for run, cause in silent_bugs.causes().items()
    ],
    "diagnose": [
        [(f'"{bug}"', f'"{other}"') for other in reversed(silent_bugs.CAUSES) if other != bug]
        for bug in silent_bugs.BUGS
    ],
    "careful_rewards": [
        [
            (ROWS, "[[0, threshold * (2 + bonus), 2 + bonus], [0, 1, 2]]"),
            (ROWS, "[[0, threshold * (2 + bonus), 2 + bonus], None]"),
            ("(2 + bonus, 2)", "(2 + bonus, 2 + bonus)"),
            ("threshold * right", "threshold * (2 + bonus)"),
        ],
        [("threshold * right", "threshold * 2"), ("(2 + bonus, 2)", "(2, 2)"), ("(2 + bonus, 2)", "(3, 2)")],
    ],
    # The second target includes the first, so the first cannot be missed alone.
    "my_table": [[], [(TABLE, "[[0, 8], [0, 2]]")]],
    "p_value": [
        [
            (COUNTED, "(abs((signs * (x - y)).mean(1)) >= abs((x - y).mean()) - 1e-9).mean()"),
            (AT_LEAST, "<= (x - y).mean() + 1e-9"),
            ("1e-9).mean()", "1e-9).sum()"),
            ("1e-9).mean()", "1e-9).sum() / (2 ** len(x) - 1)"),
        ],
        [
            (" - 1e-9", ""),
            ("(x - y).mean() - 1e-9", "x.mean() - y.mean()"),
            (AT_LEAST, "> (x - y).mean()"),
            ("- 1e-9", "+ 1e-9"),
            ("1e-9", "1e-2"),
        ],
    ],
    "holm": [
        [
            (BARS, "len(order)"),
            (BARS, "1"),
            (BARS, "np.arange(1, len(order) + 1)"),
            (BARS, "np.arange(len(order) + 1, 1, -1)"),
            (BARS, "np.arange(len(order) - 1, -1, -1)"),
            ("<=", "<"),
            ("passed[order] =", "passed[:] ="),
            ("np.argsort(p_values)", "np.argsort(-p_values)"),
            ("np.argsort(p_values)", "np.arange(len(p_values))"),
        ],
        [("np.cumprod", "np.array"), ("np.cumprod(", "(lambda x: np.cumsum(x[::-1])[::-1])(")],
    ],
}
# Slips in what two lines share: (this, becomes this, and these lines are missed).
SHARED = {
    "loss": [("per_token = -np", "per_token = -2 * beta * (np.exp(gap) - gap - 1) + np", [0, 1])],
    "loss_gradient": [("return np.where", "return -np.where", [0, 1])],
    "game_step": [
        ("logits + lr * gradient", "lr * gradient", [0, 1]),
        ("logits + lr * gradient", "logits - lr * gradient", [0, 1]),
        ("logits + lr * gradient", "logits + gradient", [0, 1]),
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


def lines_missed(number, question, *slip):
    """As the runner would call it: on copies, and with no result where it raises."""
    scope, values = dict(vars(HOMEWORK[number])), []
    exec(edited(solution(HOMEWORK[number], question.name), *slip), scope)  # our own source
    for call in deepcopy(question.calls):
        values.append(None)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # some slips divide by 0
            values[-1] = plain(scope[question.name](*call))
    return [line for line, part in enumerate(question.parts) if part.fault(values) is not None]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("number", HOMEWORK)
def test_each_slip_costs_its_own_line_whatever_inputs_are_drawn(number, seed):
    unfair = []
    for name, question in draw(number, seed).items():
        slips = [("def ", "def ", []), *SHARED.get(name, [])]
        slips += [(*slip, [line]) for line, own in enumerate(SLIPS[name]) for slip in own]
        for *slip, due in slips:
            if (lost := lines_missed(number, question, *slip)) != due:
                unfair.append((name, slip, due, lost))
    assert not unfair


@pytest.mark.parametrize("cause", silent_bugs.CAUSES)
def test_an_alarm_that_only_tells_healthy_from_sick_earns_nothing(questions, cause):
    question = questions["diagnose"]
    said = ["healthy" if question.solution(*call) == "healthy" else cause for call in question.calls]
    assert question.mark(said)[0] == 0


def test_the_feedback_shows_an_input_what_came_back_and_what_was_wanted(rows):
    number = r"-?[\d.]+"
    call = rf"loss\(\[\[{number}\]\].*'token'\)"
    assert re.search(rf"its clip\. {call} gave {number}, and should give {number}\.", rows["loss 0"]["feedback"])
    assert re.search(r"reached keep of [\d.]+% and repair of [\d.]+%", rows["my_table 1"]["feedback"])
    assert "named in 0 of its 4 runs" in rows["diagnose 0"]["feedback"]
