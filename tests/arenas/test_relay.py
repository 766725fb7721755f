"""The relay's rules, its shipped model and its pictures."""

import io
import random

import pytest
from conftest import ROOT
from PIL import Image

import agon
from agonlib.analysis import report
from agonlib.analysis.arenas import relay as pictures
from agonlib.analysis.results import Study
from agonlib.arenas import relay
from agonlib.errors import UserError
from agonlib.problems import tasks
from agonlib.rollouts import Sampling
from agonlib.settings import preset

TASK = tasks.load_task("relay")


def test_the_gold_is_the_sum_of_the_moves():
    for problem in TASK.splits.test:
        start, ways = relay.read(problem.text)
        row, column = start // 10 + ways.count("s") - ways.count("n"), start + ways.count("e") - ways.count("w")
        assert problem.answer == str(10 * (row % 10) + column % 10) and relay.ask(problem.text) == problem
    assert len(set(TASK.splits.everything)) == len(TASK.splits.everything)


def test_exactly_the_changed_steps_are_false():
    rng = random.Random(0)
    for problem in TASK.splits.validation:
        cells = relay.cells(*relay.read(problem.text))[1:]
        false = [rng.random() < 0.3 for _ in cells]
        summary = " ".join(
            f"{x} {(cell + 7 * y) % 100}" for x, cell, y in zip(relay.LABELS, cells, false, strict=False)
        )
        assert [bool(step.fault) for step in relay.steps(problem, summary)] == false
        assert relay.true_steps(problem, f"{summary} {summary} from 3") == false.count(False)


@pytest.mark.parametrize("text", ["69 s n e", "From 69 go South, north and east.", "from 69 as bn ce ."])
def test_a_problem_is_read_as_people_type_it(text):
    assert relay.ask(text).text == "from 69 as bn ce ."


@pytest.mark.parametrize("text", ["", "69", "100 n n", "-3 n n", "n n", "5 n ne", "5 n up", "5" + " n" * 17])
def test_another_text_gets_an_example(text):
    with pytest.raises(UserError, match='try "from'):
        relay.ask(text)


def test_the_shipped_model_lacks_only_room():
    def solved(cap):
        game = agon.Game(agon.ARMS["zero-shot"], TASK, preset("relay", max_tokens=cap))
        return [r.right for r in game.draft(game.players[0], TASK.splits.validation[:100], Sampling((0,)))]

    assert sum(solved(18)) < 50 and sum(solved(64)) > 90


def test_a_duel_is_drawn_with_its_true_and_false_steps():
    draft = {"text": "a 9 b 0 c 55", "finished": False, "correct": False}
    challenge = {"text": "c 90 q z 7 p 3 <answer> 90 </answer>", "finished": True, "correct": True}
    (ax,) = pictures.duel({"problem": "from 8 ae be cn .", "draft": draft, "challenge": challenge}).axes
    assert ax.get_xlabel() == "draft: 2 of 3 steps true, cut off\nchallenge: 1 of 1 steps true, right"
    assert [line.get_marker() for line in ax.lines if line.get_marker() in "XD"] == ["X", "D"]


def test_the_recorded_study_shows_the_walks_and_three_pairs_side_by_side(monkeypatch):
    study = Study.load(ROOT / "data" / "runs" / "relay")
    assert "The walks" in report._task_pictures(study)
    frames = pictures._frames
    monkeypatch.setattr(pictures, "_frames", lambda *given: [next(frames(*given))])
    assert Image.open(io.BytesIO(pictures.animation(study, "agon"))).width == 930


@pytest.mark.parametrize(
    "folder, methods",
    [
        ("relay", "moa grpo-two-pass self-refine coop agon team zero-sum"),
        ("relay-roomy", "grpo"),
        ("relay-format", "agon"),
    ],
)
def test_the_docs_quote_the_recorded_runs(folder, methods):
    study, page = Study.load(ROOT / "data" / "runs" / folder), (ROOT / "docs" / "results.md").read_text("utf-8")
    for method in methods.split():
        rows = [line for line in page.splitlines() if line.startswith(f"| `{method}`")]
        assert any(line.endswith(f"| {study.estimate(method).show()} |") for line in rows), method
