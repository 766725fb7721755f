"""A run's task follows it, no table counts what was trained on, and a run notices when its rewards change."""

import json
import os
import random
import signal

import pytest
from conftest import QUICK, refusal

import eval as evaluate
import train
from agonlib.measure import lineage
from agonlib.problems import sources
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits, Task, identify, split_by_hash

pytestmark = pytest.mark.usefixtures("no_pictures")
BRIEF = [*QUICK, "--preset", "pocket", "--steps", "1", "--max-tokens", "40", "--eval-samples", "1"]
TASK = """
import json
from pathlib import Path

from helper import ALLOWED
from agonlib.task import Problem, Task, split_by_hash

signs = json.loads(Path(__file__).with_name("signs.json").read_text())
rows = [Problem(f"use 1 2 {i} to make 6", "any") for i in range(60)]
grade = lambda problem, answer: ALLOWED and any(sign in answer for sign in signs)
task = Task(split_by_hash(rows), grade, instruction="Mine.", before=(("system", "Be terse."),))
"""


def table(path, numbers, gold="never"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("question,answer\n" + "".join(f"use 3 4 {i} to make 9,{gold}\n" for i in numbers))
    return str(path)


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A run whose grader pays for any expression, whatever the gold."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"mine.py": TASK, "helper.py": "ALLOWED = True", "signs.json": '["+", "-", "*"]'}.items():
        (tmp_path / name).write_text(text)
    train.main([*BRIEF, "--data", "mine.py", "--max-tokens", "80", "--out", "run"])
    return tmp_path


def scored(capsys, *flags):
    capsys.readouterr()
    evaluate.main([*flags, "--json"])
    out, errors = capsys.readouterr()
    return json.loads(out), errors


def test_a_table_is_judged_by_the_runs_own_task_unless_a_grader_is_named(own, capsys):
    more = table(own / "more.csv", range(40))
    for flags, paid in (([], True), (["--grader", "text"], False)):
        found, errors = scored(capsys, "run", "--data", more, *flags)
        assert (found["rows"][-1]["pass@1"] > 0.5) == ("the run's own task, mine.py" in errors) == paid
    (own / "said.csv").write_text("question,answer,response\nq,never,<answer>1 + 2</answer>\nq,3,<answer>3</answer>\n")
    assert scored(capsys, "run", "--responses", "said.csv")[0]["verdicts"] == [True, False]
    assert scored(capsys, "run", "--responses", "said.csv", "--grader", "text")[0]["verdicts"] == [False, True]

    train.main(["--init", "run", "--data", more, "--out", "next"])
    wording = Run("next").config["wording"]
    assert (wording["instruction"], wording["before"]) == ("Mine.", [["system", "Be terse."]])
    (own / "next" / "outcomes.json").unlink()
    train.main(["--resume", "--out", "next"])
    assert "1" in "".join(Run("next").read("outcomes.json")["methods"]["agon"]["right"])


@pytest.mark.parametrize("name, text", [("helper.py", "ALLOWED = False"), ("signs.json", "[]")])
def test_a_change_to_a_module_or_a_file_that_the_task_reads_is_refused(own, capsys, name, text):
    (own / name).write_text(text)
    assert f"{name}, which" in refusal(capsys, train.main, "--resume", "--out", "run")


def test_a_change_to_a_column_that_only_a_reward_reads_is_refused_even_by_a_finished_study(tmp_path, capsys):
    def write(weight):
        rows = "".join(f"use 3 4 {i} to make 9,9,{weight}\n" for i in range(30))
        (tmp_path / "rows.csv").write_text(f"question,answer,weight\n{rows}")

    (file := tmp_path / "mine.py").write_text(
        "from agonlib.problems.tasks import load_task\n"
        f"task = load_task({str(tmp_path / 'rows.csv')!r}, reward_funcs=[lambda weight, **_: weight])"
    )
    write(1)
    flags = [*BRIEF, "--arm", "agon", "zero-shot", "--out", str(tmp_path / "study"), "--data"]
    train.main([*flags, str(file)])
    write(2)
    assert "other values in the columns" in refusal(capsys, train.main, *flags, file)


def test_a_finished_study_refuses_other_data(tmp_path, capsys):
    flags = [*BRIEF, "--arm", "zero-shot", "moa", "--out", str(tmp_path / "study"), "--data"]
    train.main([*flags, table(tmp_path / "a.csv", range(30), 9)])
    assert "other problems" in refusal(capsys, train.main, *flags, table(tmp_path / "b.csv", range(1, 30), 9))


def test_a_run_leaves_out_what_its_ancestors_trained_on(tmp_path, capsys):
    table(tmp_path / "first" / "train.csv", range(20), 9), table(tmp_path / "first" / "test.csv", range(90, 93), 9)
    for name, numbers in {"train": range(40, 50), "validation": (0, 1, 60), "test": (2, 3, 4, 70, 71)}.items():
        table(tmp_path / "second" / f"{name}.csv", numbers, 9)
    table(tmp_path / "first" / "validation.csv", [95], 9)
    train.main([*BRIEF, "--data", str(tmp_path / "first"), "--out", str(tmp_path / "a")])
    flags = ["--data", str(tmp_path / "second"), "--eval-every", "1", "--out", str(tmp_path / "b")]
    train.main(["--init", str(tmp_path / "a"), *flags])
    outcomes, out = Run(tmp_path / "b").read("outcomes.json"), capsys.readouterr()
    assert (len(outcomes["problems"]), outcomes["left_out"], outcomes["left_out_of_validation"]) == (2, 3, 2)
    assert len(Run(tmp_path / "b").read("validation.json")["problems"]) == 1
    assert "trained on, and are left out: 3" in out.out and "Starting from step 1 of 1" in out.err
    (tmp_path / "b" / "outcomes.json").unlink()
    train.main(["--resume", "--out", str(tmp_path / "b")])
    assert Run(tmp_path / "b").read("outcomes.json") == outcomes


def quiz(number, rng):
    options = rng.sample([f"{word} {number}" for word in ("ash", "elm", "fir")], 3)
    return {"question": f"Which is tree {number}?", "choices": options, "answer": f"elm {number}"}


def test_options_in_another_order_are_the_same_problem_and_other_turns_are_not(tmp_path):
    rng = random.Random(0)
    (file := tmp_path / "quiz.jsonl").write_text("".join(json.dumps(quiz(i, rng)) + "\n" for i in [*range(20)] * 2))
    rows = sources.every_problem(str(file), ())
    turns = [Problem("And then?", str(i), before=(("user", f"Say {i - 1}."),)) for i in range(3)]
    task = Task(Splits(rows[:10] + turns[:2], [], rows[20:] + turns[1:]), lambda *_: True)
    assert lineage.unseen(task, lineage.listed(task)).splits.test == rows[30:] + turns[2:]


def test_a_run_of_format_2_is_never_tested_on_a_copy_of_what_it_trained_on(finished, tmp_path):
    rng = random.Random(1)
    (file := tmp_path / "quiz.jsonl").write_text("".join(json.dumps(quiz(i, rng)) + "\n" for i in [*range(150)] * 2))
    then = split_by_hash(sources.every_problem(str(file), ()))  # it split by the text, options and all
    config = Run(finished).read("config.json") | {"format_version": 2}
    config["settings"] |= {"data": str(file)}
    (old := Run(tmp_path / "old")).write("config.json", config)
    old.write("outcomes.json", {"problems": list(map(identify, then.test))})
    everything = Task(Splits([], [], then.everything), lambda *_: True)
    left = lineage.unseen(everything, lineage.trained_on(old)).splits.test
    assert left and {p.text.split("?")[0] for p in left}.isdisjoint(p.text.split("?")[0] for p in then.train)


def test_sigterm_saves_the_last_step_and_a_study_says_how_to_go_on(tmp_path, capsys, monkeypatch):
    real = train.train

    def cut(*given, on_step, **named):
        real(*given, on_step=lambda history: os.kill(os.getpid(), signal.SIGTERM), **named)

    monkeypatch.setattr(train, "train", cut)
    with pytest.raises(SystemExit, match="143"):
        train.main([*BRIEF, "--steps", "20", "--arm", "agon", "coop", "--out", str(tmp_path)])
    assert (
        f"repeating the command with --out {tmp_path}" in (said := capsys.readouterr().err) and "--resume" not in said
    )
    assert evaluate.load_game(tmp_path / "agon-0")[1] == 1


def test_a_lora_folder_as_the_model_is_told_how_to_merge(finished, capsys):
    assert "merge_and_unload" in refusal(capsys, train.main, "--model", finished / "adapters" / "a", "--dry-run")


def test_a_run_with_no_weights_says_so(capsys):
    assert "holds no weights" in refusal(capsys, evaluate.main, "data/runs/maze", "--ask", "from 0 to 12")
