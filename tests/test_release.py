"""What commit 6616356 promised: its arms, its run folders, and a program that was written against it."""

import json
import runpy
import shutil

import pytest
from conftest import ROOT

import agon
import eval as evaluate
import train
from agonlib.store.runs import Run

RELEASE = ROOT / "tests" / "release"
ARMS = """zero-shot moa grpo grpo-two-pass self-refine solo-agon compete coop margin fixed-roles agon-short agon
zero-sum diverse latent"""


def test_every_released_arm_is_there():
    assert all(isinstance(agon.ARMS[name], agon.Arm) and name in list(agon.ARMS) for name in ARMS.split())


def test_a_finished_run_of_format_1_scores_the_same(tmp_path, capsys):
    shutil.copytree(RELEASE / "finished", tmp_path, dirs_exist_ok=True)
    evaluate.main([str(tmp_path), "--json"])
    expected = (RELEASE / "finished.json").read_text()
    now, then = (json.loads(x, parse_float=lambda x: round(float(x), 6)) for x in (capsys.readouterr().out, expected))
    assert now == then and "(table) + 0.5 (format)" in (tmp_path / "report.html").read_text(encoding="utf-8")

    (tmp_path / "outcomes.json").unlink()  # now from its weights
    train.main(["--resume", "--out", str(tmp_path)])
    for name in ("outcomes.json", "escalation.json"):
        assert Run(tmp_path).read(name) == Run(RELEASE / "finished").read(name)


def test_a_cut_run_of_format_1_goes_on_as_it_would_have(tmp_path):
    shutil.copytree(RELEASE / "cut", tmp_path, dirs_exist_ok=True)
    train.main(["--resume", "--out", str(tmp_path)])
    uncut = Run(RELEASE).lines("uncut_metrics.jsonl")
    assert Run(tmp_path).finished and len(uncut) == 2
    for ours, theirs in zip(Run(tmp_path).lines("metrics.jsonl"), uncut, strict=True):
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, rel=0.01, abs=1e-6)


def test_a_program_written_against_the_release_runs(tmp_path, capsys):
    runpy.run_path(str(RELEASE / "program.py"))["main"](tmp_path)
    assert capsys.readouterr().out.endswith("ran to its end.\n")
