"""Snapshots, every duel, sweeps, the plan of a study, and a pair that answers line after line."""

import io
import json
import shutil
import sys
from dataclasses import replace

import pytest
import torch
from conftest import QUICK, ROOT, refusal, weights

import agon
import eval as evaluate
import train
from agonlib import hub
from agonlib.analysis import plots
from agonlib.analysis.results import Study
from agonlib.loop import sizes, validation
from agonlib.measure import saved
from agonlib.settings import preset
from agonlib.store import checkpoints
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")
TRAINED = ROOT / "data" / "runs" / "trained"
SETTINGS = preset("maze", steps=8, problems=2, group=4, eval_every=1, eval_problems=4, eval_samples=1, escalation=0)


@pytest.fixture(scope="module")
def peaked(tmp_path_factory):
    """A run whose validation is best after step 3, which is no snapshot's, and the weights after each step."""
    folder, real, history = tmp_path_factory.mktemp("peaked"), validation.validate, {}

    def rigged(run, game, done):
        history[done] = torch.cat(list(map(weights, game.players)))
        line, saved = real(run, game, done), run.read("validation.json")
        saved["steps"][str(done)]["pass@1"] = "1110" if done == 3 else "1000"
        run.write("validation.json", saved)
        return line

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "validate", rigged)
        settings = replace(SETTINGS, keep_duels="all")
        with pytest.raises(ZeroDivisionError):  # after a step that no checkpoint has
            train.train(settings, folder, on_step=lambda lines: 1 / (len(lines) - 5))
        train.train(settings, folder, resume=True)
    return Run(folder), history


@pytest.mark.parametrize("asked, step", [("best", 3), (3, 3), (0, 0), (6, 6), (None, 8)])
def test_a_step_gives_the_weights_of_that_step(peaked, asked, step):
    run, history = peaked
    loaded = saved.load(run, saved.task_for_new_problems(run), step=asked)
    assert loaded.step == step and torch.equal(torch.cat(list(map(weights, loaded.game.players))), history[step])


def test_every_job_takes_a_step(peaked, tmp_path, capsys):
    run, best = peaked[0], ["--step", "best"]
    evaluate.main([str(run.path), *best])
    assert "Scored at step 3 of 8." in capsys.readouterr().out and run.read("outcomes.json")["step"] == 8
    evaluate.main([str(run.path), *best, "--ask", "from 0 to 12"])
    assert "best on validation at step 3" in capsys.readouterr().err
    evaluate.main([str(run.path), *best, "--export", str(tmp_path / "out")])
    assert "--step 3" in (tmp_path / "out" / "README.md").read_text()
    train.main(["--init", str(run.path), *best, "--steps", "1", "--out", str(tmp_path / "next")])
    first, theirs = checkpoints.at(Run(tmp_path / "next"), 0), checkpoints.at(run, 3)
    assert all(torch.equal(first[name], theirs[name]) for name in first if name != "step")
    assert Run(tmp_path / "next").settings.problems_before == 6
    assert "one of 0, 2, 3, 4, 6, 8" in refusal(capsys, evaluate.main, run.path, "--step", 5, "--ask", "0 12")


def test_a_run_without_validation_has_no_best_step(finished, capsys):
    assert "--eval-every" in refusal(capsys, evaluate.main, finished, "--step", "best")
    assert "--init" in refusal(capsys, train.main, "--step", 4)


def test_resuming_neither_loses_nor_repeats_a_duel(peaked, tmp_path):
    everything = peaked[0].lines("duels.jsonl")
    assert [duel["step"] for duel in everything] == [step for step in range(8) for _ in range(8)]
    train.train(replace(SETTINGS, keep_duels=2, eval_every=0), tmp_path)
    assert Run(tmp_path).lines("duels.jsonl") == everything[::4]


def test_the_flags_of_the_table_change_only_what_they_name():
    def table(name, **flags):
        return list(agon.ARMS[name].under(preset(**flags)).under(preset(**flags)).rewards.values())

    assert table("agon", bonus=4) == [(2, 2), (2, 0), (0, 6), (0, 0)] and table("agon", bonus=0) == table("coop")
    assert table("zero-sum", bonus=4)[2] == (-4, 6) and table("margin", bonus=4)[1] == (2, -4)
    assert table("team", bonus=4)[2] == (2, 6) and table("coop", bonus=4) == table("coop")
    assert [agon.ARMS["grpo"].under(preset(name)).format_reward for name in ("maze", "relay")] == [0.5, 0]


def test_a_sweep_keeps_its_order_and_goes_on_with_more_values(tmp_path, capsys):
    flags = [*QUICK, "--preset", "maze", "--steps", "1", "--arm", "agon", "coop", "--out", str(tmp_path), "--bonus"]
    train.main([*flags, "4"])
    assert capsys.readouterr().err.count("A duel of step") == 1
    train.main([*flags, "9", "0", "4", "--against", "bonus=0.0"])
    out = capsys.readouterr().out
    assert out.count("is finished") == 2 and "agon (bonus=0) minus this" in out
    study = Study.load(tmp_path)
    assert study.headline()[2:] == ["agon (bonus=9)", "agon (bonus=0)", "agon (bonus=4)", "coop"]
    assert [text.get_text() for text in plots.all_curves(study).legends[0].texts] == study.headline()[2:]
    assert Run(tmp_path / "agon-bonus9-0").config["arm"]["rewards"][2] == [False, True, 0, 11]
    assert Study(study.runs("coop"), against="moa").row("coop")["lead"]["of"] == "moa"
    assert "does not name one row" in refusal(capsys, evaluate.main, tmp_path, "--against", "agon")
    assert "names no row" in refusal(capsys, train.main, "--bonus", 1, 2, "--against", "bonus=3")
    assert "No bonus" in refusal(capsys, train.main, "--arm", "coop", "--bonus", 2)


def test_a_file_may_gain_an_arm_but_not_change_one(tmp_path, capsys):
    source = "from agon import AGON, Arm\nFINE = -1\nold = Arm({**AGON, (True, False): (2, FINE)})\n"
    (file := tmp_path / "mine.py").write_text(source)
    flags = [*QUICK, "--preset", "maze", "--steps", "1", "--out", str(tmp_path / "study"), "--arm", f"{file}:old"]
    train.main([*flags, "zero-shot"])
    file.write_text(source.replace("AGON, Arm", "AGON, MARGIN, Arm") + "new = Arm(MARGIN)  # added\n")
    train.main([*flags, f"{file}:new", "--seed", "0", "1"])
    assert len(Study.load(tmp_path / "study").arms["old"]) == 2
    file.write_text(source.replace("-1", "-2") + "new = Arm(AGON)\n")
    assert "has changed" in refusal(capsys, train.main, *flags, f"{file}:new")


def test_the_plan_of_the_papers_study_needs_no_network(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    train.main(["--preset", "paper", "--arm", "grpo", "coop", "agon", "--seed", "0", "1", "--dry-run"])
    out = capsys.readouterr().out
    assert out.count(f"{750 * 4 * 16 * 8192:,}") == 6 and "Not checked: the problems" in out and "gpu_check.py" in out


def test_the_plans_disk_is_that_of_a_real_run(peaked):
    real = sum(file.stat().st_size for file in peaked[0].path.rglob("*.safetensors"))
    assert sizes.folder(SETTINGS, agon.ARMS["agon"]) == pytest.approx(real, rel=0.03)


def test_the_papers_figures_stand_beside_any_study_of_its_arms(tmp_path):
    for arm in ("agon", "grpo"):
        shutil.copytree(ROOT / "data" / "runs" / "maze" / f"{arm}-0", tmp_path / arm)
    study = Study.load(tmp_path)
    assert "paper" in study.table()[0] and any("another model and task" in note for note in study.notes())
    study.settings, study.data = preset("paper"), "deepmath-hard"
    assert study.papers_setting == "this model and these problems"


@pytest.mark.parametrize(
    "source, line",
    [
        ([TRAINED / "countdown"], "use 1 2 3 to make 6"),
        ([TRAINED / "maze"], "from 9 to 54"),
        ([TRAINED / "relay" / "sabotaging"], "69 s n e"),
        (["--model", "relay"], "from 69 go south, north"),
    ],
)
def test_a_pair_answers_line_after_line(source, line, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{line}\n\nWhat is love?\n{line}\n"))
    evaluate.main([*map(str, source), "--ask", "--json"])
    first, unread, again = map(json.loads, capsys.readouterr().out.splitlines())
    assert 'try "' in unread["error"] and first["problem"] == again["problem"]
    assert (first["challenge"]["reward"] >= 2) == first["challenge"]["correct"]
    evaluate.main([*map(str, source), "--ask", line])
    assert f"paid {first['draft']['reward']:g} = " in capsys.readouterr().out


def test_the_shipped_pairs_are_small():
    assert sum(file.stat().st_size for file in TRAINED.rglob("*") if file.suffix not in (".html", ".png")) < 6e6
