"""train.py and eval.py, as a user calls them."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import ENV, QUICK, ROOT, python, refusal, same_run

import agon
import eval as evaluate
import train
from agonlib import loading
from agonlib.measure import evaluation
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Problem, Task, split_by_hash

pytestmark = pytest.mark.usefixtures("no_pictures")

TINY = [*QUICK, "--steps", "1", "--problems", "1", "--group", "2", "--eval-problems", "2", "--max-tokens", "4"]


def printed(capsys, main, *flags):
    capsys.readouterr()
    main(list(map(str, flags)))
    return capsys.readouterr().out


def test_json_has_a_row_for_each_method(finished, capsys):
    rows = {row["method"]: row for row in json.loads(printed(capsys, evaluate.main, finished, "--json"))["rows"]}
    assert rows.keys() == {"zero-shot", "moa", "agon-a", "agon-b", "agon"}
    marks = "".join(Run(finished).read("outcomes.json")["methods"]["agon"]["right"])
    assert rows["agon"]["pass@1"] == pytest.approx(marks.count("1") / len(marks))
    assert all(0 <= row["low"] <= row["pass@1"] <= row["high"] <= 1 and row["seeds"] == 1 for row in rows.values())
    assert (finished / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_direction_is_picked_without_the_test_problems(finished):
    game, _ = evaluate.load_game(finished)
    game.task = replace(game.task, splits=replace(game.task.splits, test=[]))
    order, scores = evaluation.choose_order(game)
    saved = Run(finished).read("outcomes.json")
    assert [player.name for player in order] == saved["order"] and scores == saved["validation"]
    assert scores["".join(saved["order"])] == max(scores.values())


def test_with_no_argument_eval_takes_the_latest_run_and_needs_no_torch(finished, tmp_path):
    shutil.copytree(finished, tmp_path / "runs" / "mine")
    script = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import eval; eval.main([]); print('torch' in sys.modules)"
    out = python("-c", script, cwd=tmp_path).stdout
    assert "picked on validation" in out and str(Path("runs/mine/report.html")) in out and out.endswith("False\n")


def test_ask_shows_one_duel(finished, capsys):
    duel = json.loads(printed(capsys, evaluate.main, finished, "--ask", "7 3 5 22", "--json"))
    assert duel["problem"] == "use 3 5 7 to make 22" and duel["summary"] in duel["draft"]["text"]
    assert duel["challenge"]["text"].strip() in printed(capsys, evaluate.main, finished, "--ask", "7 3 5 22")


def test_a_dry_run_shows_everything_and_writes_nothing(tmp_path, capsys):
    out = printed(capsys, train.main, "--dry-run", "--out", tmp_path / "run")
    for part in ("pocket, since there is no CUDA", "--lr 0.001", "drafter's prompt", "Draft: (", "8 GB card"):
        assert part in out
    assert agon.show_table(agon.ARMS["agon"]) in out and not list(tmp_path.iterdir())


def test_cuda_or_other_data_choose_the_preset(monkeypatch):
    assert train.read_flags(["--data", "gsm8k"])[0].settings.preset == "smol"
    monkeypatch.setattr(loading, "device", lambda: torch.device("cuda"))
    settings = train.read_flags(["--steps", "3"])[0].settings
    assert (settings.model, settings.data, settings.steps, settings.thinking) == ("Qwen/Qwen3-0.6B", "gsm8k", 3, False)


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--arm duel", "no arm 'duel'"),
        ("--preset tiny", "--preset"),
        ("--group 1", "--group is 1"),
        ("--temperature 0", "--temperature is 0"),
        ("--lr nan", "--lr is nan"),
        ("--stepz 3", "--stepz"),
        ("--data absent.jsonl", "absent.jsonl"),
        ("--model absent/model/folder", "Cannot load the model"),
        ("--resume", "no run under"),
        ("--arm latent --kl 0.1", "leave out --kl"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert message in refusal(capsys, train.main, *flags.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name, family, data",
    [
        ("gpu", "qwen3", "sample_math.csv"),
        ("paper", "gemma4", "sample_math.csv"),
        ("code", "qwen3_5", "sample_code.jsonl"),
    ],
)
def test_the_large_presets_run_on_tiny_models(name, family, data, tiny, tmp_path, capsys):
    flags = ["--preset", name, "--model", tiny(family), "--data", ROOT / "data" / data, "--unsafe-code"]
    assert "agon-b" in printed(capsys, train.main, *TINY, *flags, "--out", tmp_path)
    assert Run(tmp_path).settings.thinking == (name != "gpu")
    assert "Challenge by" in printed(capsys, evaluate.main, tmp_path, "--ask", "What is 2 + 2?")


def test_transfer_scores_a_whole_other_file_and_keeps_the_run(finished, tmp_path, capsys):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    flags = ["--data", ROOT / "data" / "sample_math.csv", "--eval-problems", 7, "--json"]
    assert {row["problems"] for row in json.loads(printed(capsys, evaluate.main, tmp_path, *flags))["rows"]} == {7}
    assert Run(tmp_path).has("transfer/sample_math.csv.json") and same_run(tmp_path, finished)


def test_saved_responses_of_both_kinds_are_graded_in_file_order(tmp_path, capsys):
    tests = {"input": ["2 3\n"], "output": ["5\n"]}
    programs = ["print(sum(map(int, input().split())))", "print(6)"]
    files = {
        "math": [{"answer": "1/2", "response": x} for x in (r"\boxed{0.5}", "it is 0.5", "<answer>2/4</answer>")],
        "code": [{"tests": tests, "response": f"<answer>{x}</answer>"} for x in programs],
    }
    for name, verdicts in (("math", [True, False, True]), ("code", [True, False])):
        (path := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, files[name])))
        out = printed(capsys, evaluate.main, "--responses", path, "--json", "--unsafe-code")
        assert json.loads(out)["verdicts"] == verdicts


def test_a_task_and_an_arm_of_ones_own_need_no_edit(tmp_path, capsys):
    problems = [Problem(f"use {n} 2 3 to make 9") for n in range(40)]
    task = Task(split_by_hash(problems), lambda problem, answer: "*" in answer)
    arm = agon.Arm({**agon.AGON, (False, True): (0, 9)}, format_reward=0)
    train.train(preset(arm="mine", steps=2, problems=2, escalation=0), tmp_path, arm=arm, task=task)
    duels = Run(tmp_path).lines("transcripts.jsonl")
    assert {duel["challenge"]["reward"] for duel in duels if duel["outcome"] == "repaired"} == {9}
    assert "mine-a" in printed(capsys, evaluate.main, tmp_path)
    assert "Challenge by" in printed(capsys, evaluate.main, tmp_path, "--ask", "1 2 3 4")


def test_training_imports_nothing_that_only_posix_has():
    posix = ("resource", "fcntl", "pwd", "grp", "termios", "pty")
    lines = [
        line for path in (*ROOT.glob("*.py"), *ROOT.glob("agonlib/**/*.py")) for line in path.read_bytes().split(b"\n")
    ]
    imported = {line.split()[1].decode() for line in lines if line.startswith((b"import ", b"from "))}
    assert "torch" in imported and not imported & set(posix)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_installed_from_a_wheel_and_from_git_the_commands_do_the_same(finished, tmp_path):
    def run(*command):
        env = {name: value for name, value in ENV.items() if name != "PYTHONPATH"}
        result = subprocess.run(list(map(str, command)), cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    skipped = shutil.ignore_patterns(".*", "runs", "__pycache__")
    shutil.copytree(ROOT, source := tmp_path / "source", ignore=skipped)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        run("git", "-C", source, *words.split())
    wheels = []
    for name, origin in (("folder", source), ("git", f"git+{source.as_uri()}")):
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", name, origin)
        with zipfile.ZipFile(wheel := next((tmp_path / name).glob("*.whl"))) as archive:
            wheels.append({entry: archive.read(entry) for entry in archive.namelist()})
    assert wheels[0] == wheels[1]
    assert {entry.split("/")[0] for entry in wheels[0] if "dist-info" not in entry} == {"agon.py", "agonlib"}

    venv.create(home := tmp_path / "venv")  # it borrows our libraries, but not our checkout
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    scripts = Path(paths["scripts"])
    run(scripts / "python", "-m", "pip", "install", "--no-deps", "--no-index", "--ignore-installed", wheel)
    table = run(scripts / "agon-train", *QUICK)
    assert same_run(tmp_path / "runs" / "pocket-agon-0", finished)
    assert run(scripts / "agon-eval") in table
