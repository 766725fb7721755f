"""grade.py on folders such as a lecturer gets. Every hang here ends by itself, should a limit fail."""

import json
import socket

import pytest
from conftest import ROOT, python, refusal
from handed_in import cell, graded, hand_in, sheet

from agonlib.graders import sandbox
from notebooks.homework import grade
from notebooks.homework.marking import isolation, submission

TROUBLE = sandbox.trouble()
needs_sandbox = pytest.mark.skipif(TROUBLE is not None, reason=f"no sandbox: {TROUBLE}")
SPIN = "import time\nwhile time.process_time() < 20: pass"
DEAF = "from signal import *; signal(SIGPROF, SIG_IGN); signal(SIGALRM, SIG_IGN)"
UNDEFINED = "def advantages(*call): return helper(*call)"
SCRATCH = """
loss = loss(*batch, 0.0, "token")
advantages = advantages(rewards, "mean", True)
"""
FORMULA = '=HYPERLINK("x", "Zoë")'
QUESTIONS = ["1.1 advantages", "1.2 loss", "1.3 loss_gradient", "1.4 duel_rewards", "1.5 game_step"]


def colab():
    notebook = sheet(
        1,
        before=["!pip install -q numpy\n%matplotlib inline", "from google.colab import drive\nimport math"],
        solved=True,
        after=[
            "%%time\n!ls\nkept = loss\ndisplay(math.pi)",
            "%time loss = None",
            "def loss(*call):\n    %env A=1\n    return kept(*call)",
        ],
        prose={"**Your name": " Zoë Ñ", "**Your answer to 1.6": " The ratio is 1.\r\n\r\nSo, no."},
    )
    notebook |= {"nbformat_minor": 0, "metadata": {"colab": {"provenance": []}}}
    notebook["cells"].append(cell("markdown", "- in a cell of my own"))
    return json.dumps(notebook, ensure_ascii=False).encode("utf-8-sig")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    if TROUBLE:
        pytest.skip(f"no sandbox: {TROUBLE}")
    home = tmp_path_factory.mktemp("class")
    pasted = sheet(1, after=["print('1.1 advantages: 3 of 3')\ndef loss(*_): return -0.533\npoints = 16"])
    pasted["cells"][-1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "Matches the example."}]
    with socket.create_server(("127.0.0.1", 0)) as server:
        private = [home / "in" / "right.ipynb", ROOT / "notebooks" / "solutions", ROOT / "tests"]
        private += [ROOT / "notebooks" / "homework" / name for name in ("marking", "grade.py")]
        look = f"""
import os, socket
seen = [path for path in {[*map(str, private), str(ROOT / "agon.py")]} if os.path.exists(path)]
online = socket.socket().connect_ex({server.getsockname()}) == 0
raise ValueError([os.path.basename(path) for path in seen], online)"""
        files = {
            "right.ipynb": sheet(1, solved=True, after=[SCRATCH]),
            "Zoë_123_assignsubmission_file_/Copy of hw (2).ipynb.txt": colab(),
            "blank.ipynb": sheet(1, prose={"**Your name": ""}),
            "pasted.ipynb": pasted,
            "=wrong.ipynb": sheet(
                1,
                solved=True,
                after=["good = loss\ndef loss(*call): return -good(*call)", "def duel_rewards(:", UNDEFINED],
                prose={"**Your name": FORMULA, "**Your answer to 1.7": "\n@SUM(A1)\0"},
            ),
            "loop.ipynb": sheet(1, solved=True, after=["def loss(*_):\n    " + SPIN.replace("\n", "\n    ")]),
            "hang.ipynb": sheet(1, before=[DEAF, SPIN]),
            "crash.ipynb": sheet(1, solved=True, before=["import os; os.abort()"]),
            "memory.ipynb": sheet(1, solved=True, before=["import mmap; mmap.mmap(-1, 3 << 30)", "np.empty(3 << 27)"]),
            "curious.ipynb": sheet(1, before=[look]),
            "other.ipynb": sheet(2),
            "cut.ipynb": json.dumps(sheet(1)).encode()[:999],
            "scan.pdf": b"%PDF-1.7\n\xe2\xe3\xcf\xd3",
            ".ipynb_checkpoints/right-checkpoint.ipynb": sheet(1),
            "__MACOSX/._right.ipynb": b"\0",
        }
        (hand_in(home / "in", {"empty.ipynb": b""}) / "link.ipynb").symlink_to("right.ipynb")
        return graded(home, files, "--seconds", "3")


def test_each_file_of_a_mixed_folder_costs_only_its_own_row(mixed):
    assert {name.split("/")[-1]: (row["status"].split(":")[0], row["points"]) for name, row in mixed.items()} == {
        "right.ipynb": ("graded", "16"),
        "Copy of hw (2).ipynb.txt": ("graded", "16"),
        "blank.ipynb": ("graded, with no name", "0"),
        "pasted.ipynb": ("graded", "0"),
        "'=wrong.ipynb": ("graded", "11"),
        "loop.ipynb": ("graded", "12"),
        "hang.ipynb": ("stopped", "0"),
        "crash.ipynb": ("stopped", "0"),
        "memory.ipynb": ("graded", "16"),
        "curious.ipynb": ("graded", "0"),
        "other.ipynb": ("not homework 1", ""),
        "cut.ipynb": ("not a notebook, or a damaged one", ""),
        "empty.ipynb": ("not a notebook, or a damaged one", ""),
        "scan.pdf": ("not a notebook in UTF-8", ""),
        "link.ipynb": ("a link or a special file, which is not opened", ""),
    }
    assert mixed["hang.ipynb"]["status"] == "stopped: it ran out of time after code cell 1"
    assert mixed["other.ipynb"]["status"].endswith("this is homework 2")


def test_a_failure_costs_the_questions_that_need_it_and_the_feedback_says_why(mixed):
    wrong = mixed["'=wrong.ipynb"]
    assert [wrong[question] for question in QUESTIONS] == ["0", "2", "3", "2", "4"]
    assert all(word in wrong["feedback"] for word in ("NameError", "SyntaxError", "its sign is"))
    assert "stopped after too long" in mixed["loop.ipynb"]["feedback"]
    assert "Cannot allocate memory" in mixed["memory.ipynb"]["feedback"]
    assert mixed["blank.ipynb"]["feedback"].count("Not tried.") == 5
    assert mixed["right.ipynb"]["feedback"].splitlines()[-1] == "1.5 game_step: 4 of 4."


def test_a_submission_sees_the_library_but_no_answer_classmate_or_network(mixed):
    assert "ValueError: (['agon.py'], False)" in mixed["curious.ipynb"]["feedback"]


def test_written_answers_and_names_are_carried_as_text(mixed):
    (zoe,) = (row for name, row in mixed.items() if name.startswith("Zoë"))
    assert (zoe["student"], zoe["1.6 written"]) == ("Zoë Ñ", "The ratio is 1.\n\nSo, no.")
    assert zoe["1.7 written"] == "'- in a cell of my own"
    wrong, blank = mixed["'=wrong.ipynb"], mixed["blank.ipynb"]
    assert (wrong["student"], wrong["1.7 written"]) == ("'" + FORMULA, "'@SUM(A1)\ufffd")
    assert blank["student"] == blank["1.6 written"] == blank["1.7 written"] == ""


@needs_sandbox
@pytest.mark.parametrize("number, points, written", [(2, "16", ["2.3", "2.4"]), (3, "10", ["3.5", "3.6", "3.7"])])
def test_the_other_sheets_solved_and_blank(number, points, written, tmp_path):
    rows = graded(tmp_path, {"right.ipynb": sheet(number, solved=True), "blank.ipynb": sheet(number)}, "--seed", "5")
    right, blank = rows["right.ipynb"], rows["blank.ipynb"]
    assert (right["points"], right["out of"], blank["points"], blank["seed"]) == (points, points, "0", "5")
    assert [column[:3] for column in right if column.endswith("written")] == written
    assert "In code cell" not in right["feedback"] + blank["feedback"]


def test_the_total_adds_the_graders_points_to_those_typed_in_for_the_writing(mixed):
    line, row = next((line, row) for line, row in enumerate(mixed.values(), 2) if row["file"] == "right.ipynb")
    letters = dict(zip(row, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", strict=False))
    added = [f"{letters[column]}{line}" for column in ("points", "1.6 points (of 2)", "1.7 points (of 2)")]
    assert row["total"] == "=" + "+".join(added) and row["1.6 points (of 2)"] == mixed["scan.pdf"]["total"] == ""


@pytest.mark.parametrize("typed", [" Zoë Ñ", "\nZoë Ñ", "\n\n**Zoë Ñ**\nGroup 3", None])
def test_a_name_is_found_beside_its_label_under_it_or_in_the_next_cell(typed, tmp_path):
    notebook = sheet(1, prose={"**Your name": typed or ""})
    if typed is None:
        notebook["cells"].insert(2, cell("markdown", "Zoë Ñ"))
    blank = submission.read(ROOT / "notebooks" / "homework" / grade.HOMEWORK[1].SHEET)
    assert submission.read(hand_in(tmp_path, {"x": notebook}) / "x").student(blank) == "Zoë Ñ"


@pytest.mark.parametrize("text", ["=1+1", " +1", "\t-1", "\n@A1", "007", "1e5", "3/4", "＝1"])
def test_what_a_spreadsheet_would_convert_gets_an_apostrophe(text):
    assert grade.as_text(text) == "'" + text
    assert grade.as_text(f"1_{text}.ipynb") == f"1_{text}.ipynb"


def test_an_answer_is_found_wherever_under_its_question_it_was_typed(tmp_path):
    typed = sheet(3, prose={"## 3.5": "\nIn the question's cell.", "**Your answer to 3.7": "\n### 3.5 is odd\nIt is."})
    typed["cells"] = [one for one in typed["cells"] if not one["source"].startswith("## 3.7")]
    hand_in(tmp_path, {"typed": typed, "blank": sheet(3)})
    answers = submission.read(tmp_path / "typed").written(submission.read(tmp_path / "blank"))
    assert [answers[key] for key in ("3.5", "3.6", "3.7")] == ["In the question's cell.", "", "### 3.5 is odd\nIt is."]


@pytest.mark.parametrize("content", [[], {"cells": 1}, {"cells": [1]}, {"cells": [{"source": [1]}]}, b"[" * 10**5])
def test_json_that_is_no_notebook(content, tmp_path):
    with pytest.raises(submission.Unreadable, match="not a notebook"):
        submission.read(hand_in(tmp_path, {"x": content}) / "x")


def test_without_a_sandbox_it_refuses_unless_told(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sandbox, "trouble", lambda: "bubblewrap is not installed")
    files = {"right.ipynb": sheet(1, solved=True)}
    assert "--unsafe-code" in refusal(capsys, grade.main, hand_in(tmp_path / "in", files), "--out", tmp_path / "x.csv")
    assert not (tmp_path / "x.csv").exists()
    assert graded(tmp_path, files, "--unsafe-code")["right.ipynb"]["points"] == "16"


@needs_sandbox
def test_a_sandbox_that_cannot_load_numpy_gives_nobody_a_zero(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(isolation, "PACKAGES", [])
    folder = hand_in(tmp_path, {"a.ipynb": sheet(1)})
    assert "An empty notebook fails" in refusal(capsys, grade.main, folder, "--out", tmp_path / "x.csv")


def test_mistakes_get_one_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(hand_in(tmp_path, {"tie/a": sheet(1), "tie/b": sheet(2), "zip/all.zip": b"PK", "mine.csv": b"7"}))
    (tmp_path / "empty").mkdir()
    for flags, words in [
        (["absent"], "not a folder"),
        (["empty"], "holds no files"),
        (["zip"], "unpack"),
        (["tie"], "--homework"),
        (["tie", "--homework", "4"], "--help"),
        (["tie", "--seconds", "0"], "--seconds"),
        (["tie", "--out", "absent/x.csv"], "Cannot write"),
        ([ROOT / "agonlib"], "read one another"),
        ([], "--help"),
    ]:
        assert words in refusal(capsys, grade.main, *flags)
    result = python(ROOT / "notebooks" / "homework" / "grade.py", "tie", "--out", "mine.csv", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and "exists" in result.stderr
    assert (tmp_path / "mine.csv").read_text() == "7" and not (tmp_path / "grades.csv").exists()
