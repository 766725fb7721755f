"""Imports run one way, and what needs only files needs no torch."""

import ast
import graphlib
from collections import defaultdict

from conftest import ROOT, python

SOURCES = [*ROOT.glob("*.py"), *ROOT.glob("agonlib/**/*.py")]
FOLDERS = {path.parent.name for path in ROOT.glob("agonlib/*/__init__.py")}


def room(module):
    """agon, train, eval, a folder of agonlib, or its flat modules. None for other libraries."""
    top, second, *_ = [*module.split("."), ""]
    if top == "agonlib":
        return second if second in FOLDERS else "flat"
    return top if top in ("agon", "train", "eval") else None


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    uses = defaultdict(set)
    for path in SOURCES:
        own = room(".".join(path.relative_to(ROOT).with_suffix("").parts))
        uses[own] |= set(map(room, imported(path))) - {own, None}
    order = list(graphlib.TopologicalSorter(uses).static_order())  # it raises on a cycle
    assert order[0] == "flat" and set(order) > FOLDERS
    assert not any(used & {"train", "eval"} for used in uses.values())
    assert {own for own, used in uses.items() if "agon" in used} == {"train", "eval"}


def test_the_method_stays_short_and_the_library_in_its_folders():
    assert len((ROOT / "agon.py").read_bytes().splitlines()) <= 300
    assert len(list(ROOT.glob("agonlib/*.py"))) <= 14


def test_a_table_needs_no_torch_and_the_method_no_arm_beyond_the_paper(tmp_path):
    script = """
import sys
from agonlib.analysis import report, results
print(report.text_table(results.Study.load("data/runs/smol").table()), "torch" in sys.modules)
import agon, train
train.main("--steps 1 --problems 1 --group 2 --eval-problems 2 --escalation 2 --out".split() + sys.argv[1:])
asked_for = "agonlib.arms.", "agonlib.pictures", "agonlib.engine.vision", "agonlib.measure.argue"
asked_for += ("agonlib.analysis.arguments",)
print([name for name in sys.modules if name.startswith(asked_for)], "latent" in agon.ARMS)
"""
    out = python("-c", script, tmp_path).stdout
    assert "zero-shot" in out and "False\nPreset" in out and out.endswith("[] True\n")
