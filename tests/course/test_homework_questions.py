"""The solutions are right, wrong answers lose points, and the sheets' rubrics are the grader's."""

import inspect
import json
import re
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT
from handed_in import sheet

import agon
from notebooks.homework import lab
from notebooks.homework.grade import HOMEWORK
from notebooks.homework.marking import loss_and_game, reward_and_claim, silent_bugs
from notebooks.homework.marking.runner import plain
from notebooks.homework.marking.submission import read

NAMES = [name for homework in HOMEWORK.values() for name in homework.MISTAKES]


@pytest.fixture(scope="module")
def questions():
    return {q.name: q for homework in HOMEWORK.values() for q in homework.questions(np.random.default_rng(0))}


def mark(question, function):
    return question.mark([plain(function(*call)) for call in question.calls])


@pytest.mark.parametrize("name", NAMES)
def test_the_solution_has_full_marks_and_each_mistake_its_hint(questions, name):
    question = questions[name]
    assert mark(question, question.solution) == (question.points, "")
    (mistakes,) = (homework.MISTAKES[name] for homework in HOMEWORK.values() if name in homework.MISTAKES)
    for hint, mistake in mistakes.items():
        points, remark = mark(question, mistake)
        assert points < question.points and hint in remark


@pytest.mark.parametrize("value", [None, "2", {"run 1": []}, [[1], [1, 2]], 10**400, float("nan"), [[1e308] * 2] * 2])
def test_nonsense_earns_nothing(questions, value):
    assert [q.mark([value] * len(q.calls))[0] for q in questions.values()] == [0] * len(NAMES)


def test_the_outputs_for_one_draw_fail_on_the_next(questions):
    for homework in loss_and_game, reward_and_claim:
        for fresh in homework.questions(np.random.default_rng(1)):
            old = questions[fresh.name]
            assert fresh.calls == [()] or fresh.mark([plain(old.solution(*call)) for call in old.calls])[0] == 0


def test_other_right_designs_pass_and_a_table_that_pays_for_spoiling_does_not(questions):
    def passing_is_free(t, bonus):
        return [[-t * right / (1 - t), 0, right] for right in (2 + bonus, 2)]

    assert mark(questions["careful_rewards"], passing_is_free)[0] == 3
    assert mark(questions["my_table"], lambda: [[-8, 0], [-6, -4.4]])[0] == 3
    assert [mark(questions["my_table"], lambda t=t: t)[0] for t in (lab.AGON, [[0, 4], [2, 1]])] == [0, 0]


def test_the_loss_and_its_gradient_agree_with_agon_where_the_variants_meet(questions):
    *logps, _, mask, _, beta = next(call for call in questions["loss_gradient"].calls if len(call[0]) == 3 and call[6])
    advantage = np.array([1.0, -0.5, 2.0])
    call = *logps, advantage, mask, np.array([0.2, 0.2]), beta
    logp, old, ref = (torch.tensor(x, requires_grad=True) for x in logps)
    theirs = agon.grpo_loss(logp, old, torch.tensor(advantage), torch.tensor(mask), mask.sum(), 0.2, beta, ref)
    theirs.backward()
    assert loss_and_game.loss(*call, "token") == pytest.approx(theirs.item())
    assert np.allclose(loss_and_game.loss_gradient(*call), logp.grad)


def test_copying_agon_is_not_enough(questions):
    def advantages(rewards, *_):
        return agon.group_advantages(torch.tensor(rewards).nan_to_num())

    def loss(logp, old, ref, advantage, mask, clip, beta, _):
        logp, old, ref, advantage, mask = map(torch.tensor, (logp, old, ref, advantage, mask))
        return agon.grpo_loss(logp, old, advantage, mask, mask.sum(), clip[0], beta, ref)

    assert mark(questions["advantages"], advantages)[0] == 0
    assert mark(questions["loss"], loss)[0] == 1  # the KL term is the same in both


def test_the_recorded_curves_are_real_runs_and_name_no_cause():
    key, runs = json.loads(silent_bugs.KEY.read_bytes()), lab.recorded()
    assert list(key) == list(runs) == [f"run {i}" for i in range(1, 9)]
    for run, how in key.items():
        again = silent_bugs.trainer(how["cause"])(how["seed"])
        assert all(np.allclose(runs[run][name], curve, atol=6e-4) for name, curve in again.items())
        assert silent_bugs.diagnose(runs[run]) == how["cause"]
    assert not re.search("|".join(silent_bugs.CAUSES), lab.RUNS.read_text())


@pytest.mark.parametrize("number", HOMEWORK)
def test_a_sheet_states_the_points_and_arguments_that_the_grader_uses(questions, number):
    blank = read(ROOT / "notebooks" / "homework" / HOMEWORK[number].SHEET)
    assert sum(map(int, re.findall(r"^## .*\((\d+) points", "\n".join(blank.prose), re.MULTILINE))) == 20
    for question in map(questions.get, HOMEWORK[number].MISTAKES):
        (text,) = (cell for cell in blank.prose if cell.startswith(f"## {question.number} "))
        assert f"({question.points} points)" in text
        assert number == 2 or all(f"| {part.points} | {part.what} |" in text for part in question.parts)
        stub = f"def {question.name}({', '.join(inspect.signature(question.solution).parameters)}):"
        assert any(cell.startswith(stub) for cell in blank.code)


@pytest.mark.parametrize("solved", [False, True])
@pytest.mark.parametrize("number", HOMEWORK)
def test_a_sheet_runs_to_its_end_and_its_examples_match_the_solutions(number, solved, capsys, monkeypatch):
    monkeypatch.setenv("AGON_GRADING", "" if number == 3 and not solved else "1")  # one drawing is enough
    monkeypatch.setattr(sys, "path", list(sys.path))  # the set-up cell adds to it
    scope = {}
    for cell in sheet(number, solved)["cells"]:
        if cell["cell_type"] == "code":
            exec(cell["source"], scope)  # our own notebook
    said = set(re.findall("^(Not tried yet|Not yet|Matches the example)", capsys.readouterr().out, re.MULTILINE))
    assert said == {"Matches the example" if solved else "Not tried yet"}
