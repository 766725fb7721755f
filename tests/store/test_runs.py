"""A run folder survives kills, full disks and second processes, and is never overwritten."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import ENV, PROBLEMS, QUICK, ROOT, python, refusal, same_run, weights
from filelock import FileLock
from peft import PeftModel

import agon
import eval as evaluate
import train
from agonlib.analysis.report import conclude
from agonlib.errors import command
from agonlib.loop import advice, study
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store import logs
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")

# Dies with no clean-up, half way through writing the file that it is told to.
DIES = """
import os, sys, train
from agonlib.store import checkpoints, runs
name, calls = sys.argv[1], iter(range(int(sys.argv[2]), -1, -1))
real_write, real_append = runs.write_atomically, runs.Run.append
def write(path, content):
    if path.name == name and not next(calls):
        path.with_name(f".{name}.partial").write_bytes(content[:100])
        os._exit(9)
    real_write(path, content)
def append(run, log, records):
    real_append(run, log, records)
    if log == name and not next(calls):
        os.truncate(run.path / log, (run.path / log).stat().st_size - 20)
        os._exit(9)
checkpoints.write_atomically, runs.Run.append = write, append
train.main(sys.argv[3:])
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_killed_twice_and_resumed_equals_one_that_was_not(finished, tmp_path):
    for name, after, flags in (("checkpoint.safetensors", 2, QUICK), ("metrics.jsonl", 1, ["--resume"])):
        result = python("-c", DIES, name, after, *flags, "--out", tmp_path)
        assert result.returncode == 9, result.stderr
    train.main(["--resume", "--out", str(tmp_path)])
    assert same_run(tmp_path, finished)
    assert [line["step"] for line in Run(tmp_path).lines("metrics.jsonl")] == [0, 1, 2, 3]


@pytest.mark.parametrize("fault, calls", [(OSError(errno.ENOSPC, "No space left"), 13), (KeyboardInterrupt(), 23)])
def test_a_full_disk_or_ctrl_c_loses_nothing(finished, tmp_path, monkeypatch, capsys, fault, calls):
    left = iter(range(calls, -1, -1))

    def fsync(_):
        if next(left, None) == 0:
            raise fault

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(os, "fsync", fsync)
        train.main([*QUICK, "--out", str(tmp_path)])
    assert stop.value.code in (2, 130) and "--resume" in capsys.readouterr().err
    evaluate.main([str(tmp_path)])
    assert "is unfinished" in capsys.readouterr().err
    train.main(["--resume", "--out", str(tmp_path)])
    assert same_run(tmp_path, finished)


def test_a_run_is_never_overwritten_and_other_settings_are_refused_by_name(finished, capsys):
    before = contents(finished)
    assert "--resume" in refusal(capsys, train.main, *QUICK, "--out", finished)
    assert "--lr 0.001 (not 0.5)" in refusal(capsys, train.main, "--resume", "--lr", 0.5, "--out", finished)
    assert "--arm agon (not coop)" in refusal(capsys, train.main, "--resume", "--arm", "coop", "--out", finished)
    assert "cannot hold a study" in refusal(capsys, train.main, "--seed", 0, 1, "--out", finished)
    assert "other files" in refusal(capsys, train.main, "--out", finished / "adapters")
    assert contents(finished) == before


def test_two_processes_cannot_share_a_folder(tmp_path, capsys):
    hold = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    command = [sys.executable, "-c", hold, tmp_path / ".lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENV) as other:
        other.stdout.readline()
        assert "Another process" in refusal(capsys, train.main, *QUICK, "--out", tmp_path)
        other.kill()
    with FileLock(tmp_path / ".lock", timeout=0):  # a dead process holds nothing
        assert not Run(tmp_path).has("config.json")


def test_changed_problems_are_refused_on_resuming(tmp_path, capsys):
    data = shutil.copy(ROOT / "data" / "sample_math.csv", tmp_path)
    flags = [*QUICK, "--steps", "1", "--preset", "pocket", "--data", data, "--out", str(tmp_path / "run")]
    train.main(flags)
    (tmp_path / "run" / "outcomes.json").unlink()
    with open(data, "a") as file:
        file.write("What is 1 + 90?,91\n")
    assert "other problems" in refusal(capsys, train.main, *flags, "--resume")


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("config.json", '{"format_version": 4}', "format version 4"),
        ("config.json", '{"format_version": 2}', "lacks parts"),
        ("config.json", "{", "Cannot read"),
        ("outcomes.json", "", "Cannot read"),
        ("metrics.jsonl", "{\n", "damaged line"),
    ],
)
def test_a_damaged_or_newer_folder_gets_one_line(finished, tmp_path, capsys, monkeypatch, name, content, message):
    monkeypatch.setattr("agonlib.analysis.report.conclude", conclude)  # only the pictures read the metrics
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text(content)
    assert message in refusal(capsys, evaluate.main, tmp_path)


def test_the_folder_has_its_format_and_each_step_its_line(finished):
    run = Run(finished)
    assert run.config["format_version"] == 4 and run.config["versions"]["torch"] == torch.__version__
    for line in run.lines("metrics.jsonl"):
        drafter, challenger = "ab" if line["step"] % 2 == 0 else "ba"
        assert sum(line[name] for name in logs.OUTCOMES.values()) == pytest.approx(1)
        assert line[f"accuracy/{drafter}/draft"] == line["both_right"] + line["spoiled"]
        assert line[f"accuracy/{challenger}/challenge"] == line["both_right"] + line["repaired"]
        assert {"length/draft", "frac_reward_zero_std", "grad_norm/a", "grad_norm/b"} < line.keys()


def test_both_adapters_load_with_plain_peft(finished):
    game, _ = evaluate.load_game(finished)
    for player in game.players:
        folder = finished / "adapters" / player.name
        name = json.loads((folder / "adapter_config.json").read_text())["base_model_name_or_path"]
        nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        base = transformers.AutoModelForCausalLM.from_pretrained(name, quantization_config=nf4, device_map="cpu")
        for module in base.modules():  # else such a processor rounds to bfloat16, whatever the dtype
            module.support_avx512bf16_for_cpu = False
        model = PeftModel.from_pretrained(base, folder)
        (r,) = game.draft(player, PROBLEMS[:1], Sampling((0,), 1.0, 1.0))
        logits = model(torch.tensor([r.prompt.ids + r.completion.tokens])).logits[0, len(r.prompt.ids) - 1 : -1]
        theirs = logits.log_softmax(-1)[range(len(r)), r.completion.tokens]
        assert torch.allclose(theirs, torch.tensor(r.completion.logprobs), atol=1e-3)
        assert any(p.any() for n, p in model.named_parameters() if "lora_B" in n)


def test_warnings_name_the_cure_and_wait_for_a_streak(finished):
    calm = Run(finished).lines("metrics.jsonl")[0] | {"frac_reward_zero_std": 0.2}
    flat = calm | {"frac_reward_zero_std": 1, "flat/right": 0, "flat/wrong": 1}
    capped = calm | {"completions/clipped_ratio": 0.9}
    assert not advice.warnings([calm] * 5, preset()) and not advice.warnings([calm] * 3 + [flat] * 2, preset())
    assert "easier problems" in advice.warnings([flat] * 5, preset())[0]
    assert "harder problems" in advice.warnings([flat | {"flat/right": 1, "flat/wrong": 0}] * 5, preset())[0]
    assert "raise --max-tokens" in advice.warnings([capped] * 5, preset())[0]


def test_a_low_format_rate_is_warned_of(finished):
    sloppy = Run(finished).lines("metrics.jsonl")[0] | {"frac_reward_zero_std": 0.2, "well_formed": 0.3}
    assert "format alone: try --examples" in advice.warnings([sloppy] * 5, preset())[0]
    assert "format alone: try a stronger --model" in advice.warnings([sloppy] * 5, preset("smol"))[0]


def test_a_run_in_which_every_response_is_cut_off_stays_finite_and_warns(tmp_path, capsys):
    train.main([*QUICK, "--max-tokens", "3", "--out", str(tmp_path)])
    warned = capsys.readouterr().err
    assert "hit the cap of 3" in warned and "Groups stay flat" in warned
    assert {line["grad_norm/a"] for line in Run(tmp_path).lines("metrics.jsonl")} == {0}


def test_ctrl_c_between_two_players_updates_saves_the_last_finished_step(tmp_path, monkeypatch):
    settings = preset(steps=40, problems=2, group=4, dtype="float32")  # no checkpoint is due before step 10
    real, after = agon.Game.learn, []

    def learn(game, player, rollouts, step):
        if (step, player.name) == (3, "a"):
            after.extend(map(weights, game.players))
        if (step, player.name) == (3, "b"):
            assert not weights(game.players[0]).equal(after[0])
            raise KeyboardInterrupt
        return real(game, player, rollouts, step)

    monkeypatch.setattr(agon.Game, "learn", learn)
    with pytest.raises(KeyboardInterrupt):
        train.train(settings, tmp_path)
    game, step = evaluate.load_game(tmp_path)
    assert step == 3 and all(map(torch.equal, map(weights, game.players), after))


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("config.json", None, "holds no run to resume"),
        ("checkpoint.safetensors", None, "checkpoint.safetensors is missing"),
        ("metrics.jsonl", '{"step": 0}\n', "lacks some of the 4 steps"),
        ("metrics.jsonl", "{}\n", "damaged line"),
    ],
)
def test_resuming_refuses_a_folder_that_lacks_a_part(finished, tmp_path, capsys, name, content, cause):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    (tmp_path / "outcomes.json").unlink()
    (tmp_path / name).write_text(content) if content else (tmp_path / name).unlink()
    before = contents(tmp_path / "adapters")
    assert cause in refusal(capsys, train.main, "--resume", "--out", tmp_path)
    assert contents(tmp_path / "adapters") == before


def test_only_a_full_disk_is_called_one(capsys):
    for number, full in ((errno.ENOSPC, True), (errno.EACCES, False)):
        with pytest.raises(SystemExit), command():
            raise OSError(number, os.strerror(number))
        assert ("Free some space" in capsys.readouterr().err) == full


def test_a_step_logs_its_time_and_entropy_and_the_curves_are_drawn_while_it_trains(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "REDRAW_SECONDS", 0)
    played, real = [], agon.Game.round
    monkeypatch.setattr(agon.Game, "round", lambda *given: played.append(real(*given)) or played[-1])
    train.main([*QUICK, "--steps", "1", "--eval-problems", "1", "--out", str(tmp_path)])
    (line,) = Run(tmp_path).lines("metrics.jsonl")
    logprobs = torch.tensor([x for duel in played[0].duels for r in duel for x in r.completion.logprobs])
    assert line["entropy"] == pytest.approx(-logprobs.mean().item(), abs=1e-4) and "seconds" in line
    assert (tmp_path / "curves.png").is_file()  # this module draws no closing report
