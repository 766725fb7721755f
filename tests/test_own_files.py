"""A task and an arm in the user's files, beginning with those that docs/guide.md prints."""

import json
import math
import re
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import QUICK, ROOT, refusal

import agon
import eval as evaluate
import train
from agonlib.analysis import report
from agonlib.analysis.results import Study
from agonlib.errors import UserError
from agonlib.problems import tasks, user_files
from agonlib.reward_funcs import Progress, terms_of
from agonlib.settings import preset
from agonlib.store import resuming
from agonlib.store.runs import Run
from agonlib.task import Problem

PAGE = (ROOT / "docs" / "guide.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"ave this as\s`(\w+\.py)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL))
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
    assert EXAMPLES.keys() == {"chats.py", "sort.py", "gym.py", "mine.py"} and all(
        x.count("\n") <= 20 for x in EXAMPLES.values()
    )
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
    assert "score [95%]" in study.table()[0] and ": scores 0." in report.duel_browser(study)


def test_the_files_are_found_again_after_a_move(home, tmp_path, capsys, monkeypatch):
    run = shutil.copytree(home / "study" / "harsh-0", tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    shutil.copy(home / "sort.py", tmp_path)
    shutil.copy(home / "mine.py", tmp_path)
    assert evaluate.load_game(run)[0].arm.extra.__name__ == "own_words"
    assert printed(capsys, run, "--ask", "Sort 3 1 2")["problem"] == "Sort 3 1 2"
    assert printed(capsys, run, "--data", home / "sort.py:task", "--eval-problems", 2)["rows"][0]["problems"] == 2
    outcomes = (run / "outcomes.json").read_bytes()
    (run / "outcomes.json").unlink()
    moved = f"{tmp_path / 'mine.py'}:harsh"
    train.main(["--resume", "--out", str(run)])
    assert (run / "outcomes.json").read_bytes() == outcomes and Run(run).settings.arm == moved


@pytest.mark.parametrize("name, copy", [("sort.py", "data.py"), ("mine.py", "arm.py")])
def test_a_changed_file_is_never_run_and_stops_only_resuming(home, name, copy, capsys, tmp_path, monkeypatch):
    run, file = home / "study" / "harsh-0", home / name
    monkeypatch.chdir(home)
    try:
        file.write_text(file.read_text() + "print()\n")
        assert f"{file} has changed" in refusal(capsys, train.main, "--resume", "--out", run)
        Path(f"{file}.ran").unlink()
        assert printed(capsys, run, "--ask", "Sort 1 2 3")["draft"] and printed(capsys, run, "--export", tmp_path)
        assert printed(capsys, run)["rows"] and not Path(f"{file}.ran").exists()
        assert "Sort the digits" in (tmp_path / "prompts.json").read_text()
    finally:
        shutil.copy(run / copy, file)
    resuming.check(Run(run), Run(run).settings)


def test_someone_elses_run_runs_none_of_the_files_that_it_names(home, tmp_path, monkeypatch, capsys):
    run = shutil.copytree(home / "study" / "harsh-0", tmp_path / "run")
    for mark in home.glob("*.ran"):
        mark.unlink()
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text("question\nSort 5 2 8\n")
    assert len(printed(capsys, run, "--predict", "new.csv")["predictions"]) == 1
    assert "only from the working folder" in refusal(capsys, evaluate.main, run, "--escalation", 1)
    for flags in (["--resume", "--out", run], ["--init", run]):
        assert "only from the working folder" in refusal(capsys, train.main, *flags)

    # Nor its own copy, even for someone who works inside its folder.
    config = Run(run).config
    Run(run).write("config.json", config | {"settings": config["settings"] | {"data": str(run / "data.py")}})
    monkeypatch.chdir(run)
    assert "lies in a run folder" in refusal(capsys, evaluate.main, ".", "--escalation", 1)
    assert not [*home.glob("*.ran"), *tmp_path.rglob("*.ran")]


def test_the_recipe_for_reasoning_gym_splits_and_grades(home):
    pytest.importorskip("reasoning_gym")
    task = user_files.load_task(str(home / "gym.py"))
    problem = task.splits.test[0]
    assert task.verdict(problem, problem.answer) is True and 0 < task.verdict(problem, problem.answer[:-1]) < 1
    assert len(task.splits.test) > 100 and not set(task.splits.test) & set(task.splits.train)


def test_a_trl_data_set_trains_is_stopped_resumes_trains_longer_predicts_and_exports(
    tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    system = {"role": "system", "content": "You are terse. Water boils at 100."}
    rows = [{"prompt": [system, {"role": "user", "content": f"Say {n}."}], "topic": "e"} for n in range(60)]
    Path("chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("chats.py").write_text(EXAMPLES["chats.py"])
    flags = [*QUICK, "--model", tiny("qwen3"), "--data", "chats.py", "--max-tokens", "32", "--no-examples"]
    flags += ["--steps", "2", "--group", "2", "--eval-problems", "2", "--eval-samples", "1"]
    asked, real = [], agon.Game.round

    def play(game, problems, step):
        asked.append(problems)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return real(game, problems, step)

    monkeypatch.setattr(agon.Game, "round", play)
    with pytest.raises(SystemExit, match="130"):
        train.main([*flags, "--out", "run"])
    train.main(["--resume", "--out", "run"])
    assert "--init run --steps" in refusal(capsys, train.main, "--resume", "--steps", 4, "--out", "run")
    train.main(["--init", "run", "--steps", "1", "--out", "longer"])
    assert asked[1] == asked[2] and len({problem for step in asked for problem in step}) == 6

    for duel in Run("run").lines("transcripts.jsonl"):
        for side in (duel["draft"], duel["challenge"]):
            assert side["terms"]["short"] == pytest.approx(-len(side["text"]) / 1000)
            assert side["terms"]["on_topic"] == ("e" in side["text"])
    line = Run("longer").lines("metrics.jsonl")[0]
    assert line["grad_norm/a"] + line["grad_norm/b"] > 0
    assert {"rewards/short", "rewards/on_topic", "validation/reward"} < line.keys()
    assert Run("longer").read("outcomes.json")["methods"]["agon"]["rewards"].keys() == {"short", "on_topic"}

    Path("chats.py").unlink()
    Path("new.csv").write_text("question\nSay 99.\n")
    assert len(printed(capsys, "longer", "--predict", "new.csv")["predictions"]) == 1
    printed(capsys, "longer", "--export", "out")
    for role in ("drafter", "challenger"):
        first = json.loads(Path("out/prompts.json").read_text())[role]["messages"][0]
        assert first["role"] == "system" and first["content"].startswith(system["content"])


@pytest.mark.parametrize(
    "function, cause",
    [(lambda **_: [1.0], "for 2 completions"), (lambda **_: [0, math.inf], "finite"), (lambda gold, **_: [], "gold")],
)
def test_a_reward_function_that_cannot_work_gets_one_line(function, cause):
    rollout = SimpleNamespace(problem=Problem("?"), text="!", completion=SimpleNamespace(tokens=(1,)))
    twins = [lambda prompts, completions, **_: [len(p + c) for p, c in zip(prompts, completions, strict=True)]] * 2
    assert terms_of([*twins, lambda **_: [None]], [rollout], Progress(), 1) == [{"<lambda>": 2, "<lambda> 2": 2}]
    with pytest.raises(UserError, match=cause):
        terms_of([function], [rollout] * 2, Progress(), 1)


def test_other_data_is_scored_without_the_training_rows_and_with_a_grader_that_fits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, numbers in {"all.csv": range(40), "copy.csv": range(45)}.items():
        Path(name).write_text("question,answer\n" + "".join(f"Double {n}.,{2 * n}\n" for n in numbers))
    Path("words.csv").write_text("question,answer\nWhich city is in Peru?,Lima\nWhich is in Chad?,Moundou\n")
    flags = ["--preset", "pocket", "--data", "all.csv", "--grader", "math", "--instruction", "Double it."]
    train.main([*QUICK, *flags, "--steps", "1", "--max-tokens", "2", "--eval-problems", "50", "--out", "run"])
    trained = Run("run").config["problems"]["train"]
    for _ in ("with the run's list", "from its data, as for format 2"):
        assert printed(capsys, "run", "--data", "copy.csv")["rows"][0]["problems"] == 45 - trained
        assert Run("run").read("transfer/copy.csv.json")["left_out"] == trained
        Path("run/trained_on.json").unlink(missing_ok=True)
    evaluate.main(["run", "--data", "words.csv"])
    assert "the run's own task, math" in capsys.readouterr().err
    evaluate.main(["run", "--data", "words.csv", "--grader", "auto"])
    assert "Dropping the run's --instruction" in (said := capsys.readouterr().err)
    assert "Graded as text" in said
    evaluate.main(["run", "--data", "copy.csv", "--grader", "auto"])
    assert "Keeping the run's --instruction" in capsys.readouterr().err


def test_shuffled_options_and_the_rows_of_an_earlier_run_count_as_trained_on(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {
        "first.csv": [f"Double {n}?,{2 * n},odd,A" for n in range(20)],
        "shuffled.csv": [f"Double {n}?,odd,{2 * n},B" for n in range(20)],
        "second.csv": [f"Triple {n}?,{3 * n},none,A" for n in range(20)],
    }
    for name, rows in files.items():
        Path(name).write_text("\n".join(["question,A,B,answer", *rows]))
    brief = [*QUICK, "--preset", "pocket", "--steps", "1", "--max-tokens", "2", "--eval-problems", "50"]
    train.main([*brief, "--data", "first.csv", "--out", "first"])
    Path("first/trained_on.json").unlink()  # as in format 2
    train.main([*brief, "--data", "second.csv", "--init", "first", "--out", "second"])
    unseen = 20 - Run("first").config["problems"]["train"]
    assert printed(capsys, "second", "--data", "shuffled.csv")["rows"][0]["problems"] == unseen < 10


def test_a_system_prompt_that_asks_for_another_format_stays_until_the_flag_drops_it(tmp_path, capsys):
    system = {"role": "system", "content": "Be kind, and reply in <reasoning>...</reasoning>."}
    rows = [{"prompt": [system, {"role": "user", "content": f"Add 1 to {n}."}], "answer": n + 1} for n in range(30)]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for flags, prompts in (([], 2), (["--no-system-prompt"], 0)):
        train.main(["--preset", "pocket", "--data", str(path), "--dry-run", *flags])
        assert "--no-system-prompt" in capsys.readouterr().err
        problem = (task := tasks.task_of(preset(data=str(path), system_prompt=not flags))).splits.train[0]
        chats = [task.turns(problem.text, summary, preset(), False, problem.before) for summary in (None, "2")]
        assert str(chats).count(system["content"]) == prompts


def test_escape_codes_in_a_problem_are_shown_as_text(tmp_path, capsys):
    rows = [{"question": f"\x1b[2JWhat is {n} + 1?", "answer": n + 1} for n in range(30)]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    train.main(["--preset", "pocket", "--data", str(path), "--dry-run"])
    assert "\\x1b[2J" in (out := capsys.readouterr().out) and "\x1b" not in out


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
    task = user_files.load_task(str(tmp_path / "odd.py"))
    assert [task.verdict(Problem(""), answer) for answer in "xyz"] == [True, None, None]
    assert capsys.readouterr().err.count("odd.py at line 4") == 1
