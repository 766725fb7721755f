"""Imports point one way, and the core works without the rest."""

import ast
import json
import re
import shutil
from graphlib import TopologicalSorter

import pytest
from conftest import ROOT, python

import agon
from agonlib.store.runs import Run

BRIEF = "--steps 2 --problems 1 --group 4 --eval-problems 2 --eval-samples 1 --escalation 0 --eval-every 1"
LOADED = """
import json, sys

def loaded():
    print(json.dumps([{}, [name for name in ("torch", "matplotlib", "datasets") if name in sys.modules]]))
"""
SOURCES = [*ROOT.glob("*.py"), *ROOT.glob("agonlib/**/*.py")]
MODULES = {".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file for file in SOURCES}


def imported(module):
    """Wherever the import stands: at the top, in a function, or for the type checker."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            if node.module in MODULES:
                named = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in MODULES else node.module for name in named)


def folder(module):
    """A script counts as a folder, and so do the files directly in agonlib."""
    parts = MODULES[module].relative_to(ROOT).parts
    return parts[0] if len(parts) < 3 else parts[1]


@pytest.mark.parametrize("unit", [str, folder], ids=["files", "folders"])
def test_nothing_imports_what_imports_it_back(unit):
    graph = {unit(module): set() for module in MODULES}
    for module in MODULES:
        graph[unit(module)] |= set(map(unit, imported(module))) - {unit(module)}
    order = list(TopologicalSorter(graph).static_order())  # it raises CycleError, which names the cycle
    assert order.index(unit("agonlib.rollouts")) < order.index(unit("agon")) < order.index(unit("train"))


def test_only_arms_arenas_and_the_decoder_are_looked_up_by_name():
    users = {name for name, file in MODULES.items() if re.search("import_module|__import__", file.read_text("utf-8"))}
    workers = {"agonlib.graders.workers"}  # a child process is told what to run
    assert users == {"agonlib.plugins", "agonlib.problems.tasks", "agonlib.analysis.arenas"} | workers


def run_in_a_copy(home, without, script, *arguments):
    shutil.copytree(ROOT / "agonlib", home / "agonlib", ignore=shutil.ignore_patterns(*without))
    for name in ("agon.py", "train.py"):
        shutil.copy(ROOT / name, home)
    here = "import os, sys; sys.path[0] = os.getcwd(); import agonlib; assert agonlib.__file__.startswith(sys.path[0])"
    result = python("-c", here + script, *arguments, cwd=home)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_game_learns_with_none_of_the_folders(tmp_path):
    script = """
import agon
from agonlib.settings import preset
from agonlib.task import Problem, Splits, Task

task = Task(Splits([Problem("use 1 2 3 to make 6")], [], []), lambda problem, answer: "*" in answer)
game = agon.Game(agon.ARMS["agon"], task, preset(decoder="stock", problems=1))
print(game.round(game.batch(0), 0).updates["a"].grad_norm)
"""
    folders = [path.parent.name for path in ROOT.glob("agonlib/*/__init__.py")]
    assert float(run_in_a_copy(tmp_path, folders, script)) > 0


def test_a_run_trains_and_resumes_with_no_engine_arms_or_analysis(tmp_path):
    script = """
import train
flags, _ = train.read_flags(sys.argv[1:])
try:
    train.train(flags.settings, "run", on_step=lambda history: 1 / 0)
except ZeroDivisionError:
    train.train(flags.settings, "run", resume=True)
"""
    run_in_a_copy(tmp_path, ("engine", "arms", "analysis"), script, *BRIEF.split(), "--decoder", "stock")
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
