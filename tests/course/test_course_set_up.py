"""The set-up cell, the students' copy, and the kit for a room with no network."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import ROOT, python, refusal
from handed_in import hand_in
from nbformat import v4

from agonlib.errors import UserError
from notebooks import handout, offline, refresh
from notebooks.homework.marking import silent_bugs

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
CELL = (ROOT / "notebooks" / "setup_cell.py").read_text(encoding="utf-8").strip()
PIP = "import sys; print('pip', *sys.argv[1:])"


def git(folder, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def cells(path, kind):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == kind]


def set_up(folder, address, colab, **options):
    """Runs the cell twice, as students do. `python -m pip` finds the stand-in in the folder first."""
    hand_in(folder, {"pip.py": PIP.encode()})
    cell = re.sub(r'ADDRESS = ".*?"', f"ADDRESS = {address!r}", CELL)
    start = "import sys; sys.modules['google.colab'] = sys" if colab else ""
    result = python("-uc", "\n".join([start, cell, cell, "print(sys.path[0])"]), cwd=folder, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@needs_git
@pytest.mark.parametrize("asked", [False, True])
def test_in_colab_the_cell_clones_once_installs_and_finds_the_course(asked, tmp_path):
    remote = hand_in(tmp_path / "a fork", {"agon.py": b"# the fork's", "requirements.txt": b""})
    git(remote, "init"), git(remote, "add", "."), git(remote, "commit", "-m", "Start")
    address, typed = ("", remote.as_uri()) if asked else (remote.as_uri(), "")
    out = set_up(tmp_path / "content", address, colab=True, input=typed)
    clone = tmp_path / "content" / "agon"
    assert (clone / "agon.py").read_text() == "# the fork's" and out.count("The git address") == asked
    assert out.count(f"pip install -q -r {clone / 'requirements.txt'}\n") == 2 and out.endswith(f"\n{clone}\n")


def test_elsewhere_the_cell_only_finds_the_course(tmp_path):
    hand_in(tmp_path / "course", {"agon.py": b""})
    for folder, found in (tmp_path / "course" / "notebooks" / "homework", tmp_path / "course"), (tmp_path / "lost", ""):
        assert set_up(folder, (tmp_path / "absent").as_uri(), colab=False) == f"{found}\n"
        assert [path.name for path in folder.iterdir()] == ["pip.py"]


@pytest.mark.parametrize("path", refresh.numbered(), ids=lambda path: path.stem)
def test_every_numbered_notebook_begins_with_the_cell(path):
    assert cells(path, "code")[0] == CELL


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs a git checkout")
    handout.main([str(folder := tmp_path_factory.mktemp("students"))])
    return folder


def test_the_students_copy_holds_the_course_and_no_answer(copy):
    names = {path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file()}
    assert {"agon.py", "agonlib/maze/model.safetensors", "notebooks/homework/runs.json", ".gitignore"} < names
    assert [path.name for path in refresh.numbered(copy / "notebooks")] == [path.name for path in refresh.numbered()]
    assert not [name for name in names if re.search(r"solutions|marking|grade\.py|TEACHING|tests/course|^\.git/", name)]
    seeds = [str(how["seed"]) for how in json.loads(silent_bugs.KEY.read_bytes()).values()]
    texts = [(copy / name).read_bytes() for name in names if name.endswith((".py", ".md", ".ipynb", "runs.json"))]
    for secret in "MISTAKES", "a full written answer", "notebooks.solutions", *seeds:
        assert not any(secret.encode() in text for text in texts), secret


def test_the_students_copy_has_no_broken_link(copy):
    pages = {path: path.read_text(encoding="utf-8") for path in copy.rglob("*.md")}
    pages |= {path: "\n".join(cells(path, "markdown")) for path in copy.rglob("*.ipynb")}
    prose = {path: re.sub(r"(?s)```.*?```|`[^`]*`|\$\$.*?\$\$", "", text) for path, text in pages.items()}
    links = [(path, to) for path, text in prose.items() for to in re.findall(r"\]\(([\w./-]+)[#)]", text)]
    assert len(links) > 50 and not [(path.name, to) for path, to in links if not (path.parent / to).exists()]


@needs_git
def test_a_lecturers_own_changes(tmp_path, monkeypatch):
    def notebook(*sources):
        new = zip((v4.new_markdown_cell, v4.new_code_cell), sources, strict=True)
        return v4.new_notebook(cells=[make(source) for make, source in new])

    files = {
        "README.md": b"[The answers](notebooks/solutions/one.py#L1), [a lesson](notebooks/1_a.ipynb)",
        "notebooks/1_a.ipynb": notebook("See [these](solutions/).", "old"),
        "notebooks/homework/1_b.ipynb": notebook("", "old"),
        "notebooks/setup_cell.py": b"ADDRESS = 'theirs'\n",
        "notebooks/solutions/one.py": b"",
        "tests/test_mine.py": b"from notebooks import (\n    course,\n    solutions,\n)",
    }
    root, out = hand_in(tmp_path / "fork", files), tmp_path / "out"
    (root / "shortcut.py").symlink_to("notebooks/solutions/one.py")
    git(root, "init")
    with pytest.raises(UserError, match="tracks no file"):
        handout.build(root, out)
    git(root, "add", ".")
    hand_in(root, {"grades.csv": b"private"})
    monkeypatch.setattr(refresh, "HERE", root / "notebooks")
    assert handout.build(root, out) == 4
    assert sorted(path.name for path in out.iterdir()) == ["README.md", "notebooks"]
    assert (out / "README.md").read_text() == "The answers, [a lesson](notebooks/1_a.ipynb)"
    assert cells(out / "notebooks" / "1_a.ipynb", "markdown") == ["See these."]
    assert [cells(path, "code") for path in refresh.numbered(out / "notebooks")] == [["ADDRESS = 'theirs'"]] * 2


def test_a_folder_in_use_is_left_alone(tmp_path, capsys):
    hand_in(tmp_path, {"README.md": b"mine"})
    assert "not an empty folder" in refusal(capsys, handout.main, tmp_path)
    assert "did not finish" in refusal(capsys, offline.main, tmp_path / "README.md")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_kit_pins_torch_by_its_file_and_a_failure_gets_one_line(tmp_path, capsys, monkeypatch):
    commands, models, status = [], [], 0

    def pip(words, check):
        commands.append(list(map(str, words)))
        (tmp_path / "wheels" / "torch-2.13.0+cpu.whl").touch()
        return SimpleNamespace(returncode=status)

    hub = SimpleNamespace(snapshot_download=lambda name, cache_dir, **_: models.append((name, cache_dir)))
    monkeypatch.setattr(offline, "subprocess", SimpleNamespace(run=pip))
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", "0")  # so that it is put back
    offline.main([str(tmp_path)])
    first, second = commands
    assert "--no-deps" in first and first[-2].endswith("/cpu") and first[-1] in (ROOT / "README.md").read_text("utf-8")
    assert Path(second[-3]).name == "torch-2.13.0+cpu.whl"
    assert {"peft", "jupyterlab", "ipywidgets"} < set(re.findall(r"(?m)^\w+", Path(second[-1]).read_text()))
    assert models == [("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path / "models")]
    status = 1
    assert "pip could not" in refusal(capsys, offline.main, tmp_path)
