"""Run folders of formats 2 and 3, as commits 0a0c78f and e704fce wrote them. test_release.py has format 1.

Each is `train(preset("maze", steps=2, problems=3, group=4, rank=1, ...))`, once finished and once cut after a step.
`latent` and `other_model` play on `narrow`, a maze model of width 32 that does not ship with Agon.
"""

import json
import shutil
from dataclasses import asdict

import pytest
from conftest import ROOT

import agon
import eval as evaluate
import train
from agonlib.analysis import report
from agonlib.measure.saved import restore_arm
from agonlib.problems import tasks
from agonlib.prompts import DRAFT_LAST
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Splits

STORED = ROOT / "tests" / "release" / "format2"


@pytest.fixture(params=["agon", "latent", "critic", "council", "file", "other_model", "../format3"])
def stored(request, tmp_path, monkeypatch):
    """A copy, beside the model and the arm's file that its runs name."""
    shutil.copy(STORED / "mine.py", tmp_path)
    shutil.copytree(STORED / request.param, tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "narrow", tmp_path / "narrow")
    monkeypatch.chdir(tmp_path)
    return STORED / request.param


def rounded(text):
    return json.loads(text, parse_float=lambda x: round(float(x), 6))


def test_a_finished_run_opens_and_its_weights_score_the_same(stored, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(report, "page", lambda study: "")  # drawing it takes longer than all the rest
    evaluate.main(["finished", "--json"])
    assert rounded(capsys.readouterr().out) == rounded((stored / "finished.json").read_text())

    (tmp_path / "finished" / "outcomes.json").unlink()
    game, step = evaluate.load_game("finished")
    train.train(game.settings, "finished", resume=True)
    assert step == 2 and Run("finished").read("outcomes.json") == Run(stored / "finished").read("outcomes.json")


def test_a_cut_run_goes_on_as_it_would_have(stored):
    train.train(Run("cut").settings, "cut", resume=True)
    uncut = Run(stored / "finished").lines("metrics.jsonl")
    assert Run("cut").finished and len(uncut) == 2
    for ours, theirs in zip(Run("cut").lines("metrics.jsonl"), uncut, strict=True):
        theirs.pop("seconds", None)
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, rel=0.01, abs=1e-6)


HOOKED = """
import agon

class Brief(agon.Game):
    def pay(self, duels):
        super().pay(duels)
        for draft, challenge in duels:
            challenge.terms["brevity"] = -0.01 * len(challenge)

harsh = agon.Arm({**agon.AGON, (agon.RIGHT, agon.WRONG): (3, -1)}, format_reward=0.1, game=Brief)
"""


def test_a_run_with_a_users_own_hook_goes_on_once_its_file_is_upgraded(tmp_path, monkeypatch):
    shutil.copytree(STORED / "file", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    config = json.loads((path := tmp_path / "cut" / "config.json").read_text())
    config["arm"] |= {"extra": None, "pay": "by_table_and_brevity"}
    path.write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text(HOOKED)
    train.train(Run("cut").settings, "cut", resume=True)
    assert Run("cut").lines("metrics.jsonl")[1]["reward"] == Run("finished").lines("metrics.jsonl")[1]["reward"]


def test_every_recorded_run_names_the_game_that_its_arm_has_today():
    runs = [Run(config.parent) for config in ROOT.glob("data/runs/*/*/config.json")]
    for run in runs:
        assert restore_arm(run.config["arm"], *agon.ARMS.values()) == (
            agon.ARMS[run.settings.arm].under(run.settings),
            [],
        )
    assert len({run.config["arm"]["game"] for run in runs}) == 15


def test_the_command_resumes_an_old_run_and_init_keeps_its_prompts_and_rounding(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "conclude", lambda *_: None)
    shutil.copytree(STORED / "other_model", tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "narrow", tmp_path / "narrow")
    monkeypatch.chdir(tmp_path)
    config = json.loads((path := tmp_path / "cut" / "config.json").read_text())
    config["settings"]["model"] = str(tmp_path / "narrow")  # as train.py records it
    path.write_text(json.dumps(config))
    train.main(["--resume", "--out", "cut"])
    assert Run("cut").read("outcomes.json") == Run("finished").read("outcomes.json")

    train.main(["--init", "cut", "--data", "countdown", "--steps", "1", "--max-tokens", "2", "--out", "next"])
    assert Run("next").settings.round_attention and Run("next").config["prompts"] == asdict(DRAFT_LAST)


@pytest.mark.parametrize("kind", ["math", "choice", "countdown"])
def test_an_old_run_is_prompted_word_for_word_as_it_was(kind):
    task = Run(STORED / "other_model" / "cut").prompted(tasks.make_task(kind, Splits([], [], [])))
    settings = preset("gpu", examples=True)
    now = [task.turns("P {x}", summary, settings, thinking) for summary in (None, "S") for thinking in (False, True)]
    assert json.loads(json.dumps(now)) == json.loads((STORED / "prompts.json").read_text())[kind]
