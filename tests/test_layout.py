"""The core stands alone, and a command loads what it uses. Each test has a process of its own."""

import json
import re
import shutil
from pathlib import Path

from conftest import ROOT, python

import agon
from agonlib.store.runs import Run

METHOD = "agon agonlib errors plugins prompts responses rollouts settings task"
PLAYER = "chat families loading player team"
LOOP = "train store store.checkpoints store.digests store.recorder store.rules store.runs"
ARENA = "arenas arenas.countdown problems problems.screening problems.tasks"
ENGINE = "attention cpu memory meter models player prefill sampling scoring step unpack"
BRIEF = "--steps 1 --problems 1 --group 2 --eval-problems 2 --eval-samples 1 --escalation 0 --max-tokens 20"
LOADED = """
import json, sys

def loaded():
    ours = {n: m.__file__ for n, m in sys.modules.items() if n.partition(".")[0] in ("agon", "agonlib", "train")}
    others = [name for name in ("torch", "transformers", "matplotlib", "datasets", "openpyxl") if name in sys.modules]
    print(json.dumps([ours, others]))
"""


def stages(script, *arguments, **options):
    """For each call of `loaded()`: our modules, their lines, and the large libraries."""
    result = python("-c", LOADED + script, *arguments, **options)
    assert result.returncode == 0, result.stderr
    for line in result.stdout.splitlines():
        if line.startswith("[{"):
            ours, others = json.loads(line)
            lines = sum(len(Path(file).read_bytes().splitlines()) for file in ours.values())
            yield {name.removeprefix("agonlib.") for name in ours}, lines, others


def test_the_method_and_the_default_run_import_these_modules_and_no_others(tmp_path):
    script = """
import agon
loaded()
agon.Game.round = lambda *_: (loaded(), sys.exit())
import train
train.main(["--out", sys.argv[1]])
"""
    (method, few, libraries), (run, more, all_libraries) = stages(script, tmp_path)
    assert method == set(METHOD.split()) and few <= 1500 and libraries == ["torch"]
    engine = {"engine", *(f"engine.{name}" for name in ENGINE.split())}
    assert run == set(f"{METHOD} {PLAYER} {LOOP} {ARENA}".split()) | engine
    assert more <= 4000 and all_libraries == ["torch", "transformers"]


def test_the_core_trains_and_resumes_with_nothing_else(tmp_path):
    files = [*ROOT.glob("agonlib/*.py"), *ROOT.glob("agonlib/store/*.py"), *ROOT.glob("agonlib/pocket/*.*")]
    files += [ROOT / "agon.py", ROOT / "train.py"]
    for name in ARENA.split():
        files.append(ROOT / "agonlib" / (f"{name.replace('.', '/')}.py" if "." in name else f"{name}/__init__.py"))
    for file in files:
        (copy := tmp_path / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    script = """
import train
flags, _ = train.read_flags(sys.argv[1:])
try:
    train.train(flags.settings, "run", on_step=lambda history: 1 / 0)
except ZeroDivisionError:
    train.train(flags.settings, "run", resume=True)
assert sys.modules["agonlib"].__file__.startswith(sys.path[0])
"""
    flags = [*BRIEF.split(), "--steps", 2, "--group", 4, "--max-tokens", 80, "--eval-every", 1, "--decoder", "stock"]
    result = python("-c", "import os, sys; sys.path[0] = os.getcwd()" + script, *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    run = Run(tmp_path / "run")
    assert run.finished and any(line["grad_norm/a"] or line["grad_norm/b"] for line in run.lines("metrics.jsonl"))


def test_the_core_names_no_arm_beyond_the_paper():
    core = [ROOT / "agon.py", *(ROOT / "agonlib" / f"{name}.py" for name in ("player", "task", "rollouts"))]
    beyond = [name for name in agon.ARMS if agon.ARMS[name].game and name not in ("cache", "process")]
    assert not [name for name in beyond for file in core if re.search(rf"\b{name}\b", file.read_text("utf-8"))]


def test_help_lists_every_arm_and_a_table_prints_with_no_torch():
    script = """
import contextlib, eval, train
with contextlib.suppress(SystemExit):
    train.main(["--help"])
loaded()
from agonlib.analysis import report, results
print(report.text_table(results.Study.load("data/runs/maze").table()))
loaded()
"""
    out = python("-c", LOADED + script).stdout
    (_, after_help), (_, after_table) = (json.loads(line) for line in out.splitlines() if line.startswith("[{"))
    assert after_help == [] and after_table == ["matplotlib"] and "zero-shot" in out.rpartition("pass@1")[2]
    words = re.findall(r"[\w-]+", re.sub(r"-[\s│]*\n[\s│]*", "-", out.partition("[{")[0]))
    assert set(agon.ARMS) <= set(words)


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md"), *ROOT.glob("notebooks/*.md")]:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], page.name
