"""A task and an arm in the user's files, beginning with those that docs/own-task.md prints."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from conftest import QUICK, ROOT, refusal

import eval as evaluate
import train
from agonlib import plugins
from agonlib.analysis import report
from agonlib.analysis.results import Study
from agonlib.store.runs import Run
from agonlib.task import Problem

PAGE = (ROOT / "docs" / "own-task.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"Save this as `(\w+\.py)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL))
TELLS = "open(__file__ + '.ran', 'w').close()\nprint('loaded')\n"
HEAD = "from agonlib.task import *\nproblems = [Problem(str(n), 'x') for n in range(50)]\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory, no_pictures):
    """A study of the page's arm on the page's task, in a folder with a space."""
    folder = tmp_path_factory.mktemp("my files")
    for name, source in EXAMPLES.items():
        (folder / name).write_text(source + TELLS)
    flags = ["--preset", "pocket", "--data", "sort.py", "--arm", "mine.py:harsh", "moa", "--eval-every", "1"]
    with chdir(folder):
        train.main([*QUICK, *flags, "--steps", "2", "--eval-samples", "1", "--out", "study"])
    return folder


def printed(capsys, *flags):
    capsys.readouterr()
    evaluate.main([*map(str, flags), "--json"])
    return json.loads(capsys.readouterr().out)


def test_the_examples_are_short_and_train_with_partial_scores(home, capsys):
    assert EXAMPLES.keys() == {"sort.py", "mine.py"} and all(x.count("\n") <= 20 for x in EXAMPLES.values())
    run = Run(home / "study" / "harsh-0")
    assert (run.settings.arm, run.settings.data) == (f"{home / 'mine.py'}:harsh", str(home / "sort.py"))
    duels = run.lines("transcripts.jsonl")
    for duel in duels:
        a, b = (duel[role].get("score", duel[role]["correct"]) for role in ("draft", "challenge"))
        assert duel["challenge"]["terms"]["table"] == pytest.approx(3 * b - a * b - 2 * a * (1 - b), abs=1e-3)
        assert "own_words" in duel["challenge"]["terms"]
    assert any("score/draft" in line and "validation/score" in line for line in run.lines("metrics.jsonl"))

    rows = {row["method"]: row for row in printed(capsys, home / "study")["rows"]}
    assert rows.keys() == {"zero-shot", "moa", "harsh-a", "harsh-b", "harsh"}
    scores = run.read("outcomes.json")["methods"]["harsh"]["scores"]
    assert rows["harsh"]["pass@1"] < rows["harsh"]["score"] == pytest.approx(sum(scores) / len(scores))
    study = Study.load(home / "study")
    assert "score" in study.table()[0] and ": scores 0." in report.duel_browser(study)


def test_the_files_are_found_again_from_another_folder_and_after_a_move(home, tmp_path, capsys):
    run = shutil.copytree(home / "study" / "harsh-0", tmp_path / "run")
    assert evaluate.load_game(run)[0].arm.extra.__name__ == "own_words"
    assert printed(capsys, run, "--ask", "Sort 3 1 2")["problem"] == "Sort 3 1 2"
    assert printed(capsys, run, "--data", home / "sort.py:task", "--eval-problems", 2)["rows"][0]["problems"] == 2
    outcomes = (run / "outcomes.json").read_bytes()
    (run / "outcomes.json").unlink()
    moved = f"{shutil.copy(home / 'mine.py', tmp_path)}:harsh"
    train.main(["--resume", "--arm", moved, "--out", str(run)])
    assert (run / "outcomes.json").read_bytes() == outcomes and Run(run).settings.arm == moved


@pytest.mark.parametrize("name, copy", [("sort.py", "data.py"), ("mine.py", "arm.py")])
def test_a_changed_file_is_refused_by_name_and_a_table_never_runs_it(home, name, copy, capsys):
    run, file = home / "study" / "harsh-0", home / name
    try:
        file.write_text(file.read_text() + "# edited\n")
        assert f"{file} has changed" in refusal(capsys, train.main, "--resume", "--out", run)
        Path(f"{file}.ran").unlink()
        for flags in (["--ask", "Sort 1 2 3"], ["--escalation", 1], ["--export", home / "out"]):
            assert f"{file} has changed" in refusal(capsys, evaluate.main, run, *flags)
        assert printed(capsys, run)["rows"] and not Path(f"{file}.ran").exists()
        file.unlink()
        assert printed(capsys, run)["rows"] and f"no file {file}" in refusal(capsys, evaluate.main, run, "--ask", "1")
    finally:
        shutil.copy(run / copy, file)
    Run(run).check(Run(run).settings, resume=True)


def test_two_versions_of_an_arm_get_a_row_each(home, tmp_path):
    first = Run(home / "study" / "harsh-0")
    second = Run(shutil.copytree(first.path, tmp_path / "run"))
    files = first.config["files"] | {"arm": {"name": "harsh", "sha256": "abcdef0"}}
    second.write("config.json", first.config | {"files": files})
    study = Study([first, second])
    assert len(study.arms) == 2 and "harsh (file=harsh@abcdef)" in study.arms and "moa" in study.methods


@pytest.mark.parametrize(
    "source, flags, message",
    [
        ("x = 1\n1 / 0", "--data", "failed at line 2 (ZeroDivisionError"),
        ("def (", "--arm", "SyntaxError"),
        ("raise SystemExit(1)", "--arm", "failed at line 1"),
        (EXAMPLES["mine.py"], "--arm", "with one of harsh"),
        ("from agon import *\narm = Arm(AGON)", "--arm", "share the name 'coop'"),
        ("from agon import *\narm = Arm({(RIGHT, RIGHT): (1, 1)})", "--arm", "pays None for (True, False)"),
        (HEAD + "task = Task(problems, max)", "--data", "split_by_hash"),
        (HEAD + "task = Task(Splits([Problem('1', 1)], [], []), max)", "--data", "two strings"),
        (HEAD + "task = Task(split_by_hash(problems), lambda p, a: int(a))", "--data", "line 3 (ValueError"),
        (HEAD + "task = Task(split_by_hash(problems), lambda p, a: 100.0)", "--data", "from 0 to 1"),
        (
            HEAD + "task = Task(Splits(problems, [], problems), lambda p, a: 1)",
            "--eval-every 1 --data",
            "no validation",
        ),
    ],
)
def test_a_mistake_in_a_file_gets_one_line(source, flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("coop.py").write_text(source)
    assert message in refusal(capsys, train.main, "--preset", "pocket", *flags.split(), "coop.py")
    assert not Path("runs").exists()


def test_a_grader_that_raises_on_an_odd_answer_fails_it_and_says_where_once(tmp_path, capsys):
    (tmp_path / "my_neighbour.py").write_text("VALUES = {'x': 1}")
    grader = "import my_neighbour\ntask = Task(split_by_hash(problems), lambda p, a: my_neighbour.VALUES[a])"
    (tmp_path / "odd.py").write_text(HEAD + grader)
    task = plugins.load_task(str(tmp_path / "odd.py"))
    assert [task.verdict(Problem(""), answer) for answer in "xyz"] == [True, None, None]
    assert capsys.readouterr().err.count("odd.py failed at line 4") == 1
