"""Prompts are data: a task file replaces them, a run saves them, and an export sends them."""

import json
import random
import runpy
import sys
from dataclasses import asdict, replace

import pytest
from conftest import COUNTDOWN, PROBLEMS, QUICK

import eval as evaluate
import train
from agonlib.errors import UserError
from agonlib.prompts import DRAFT_LAST, Prompts
from agonlib.settings import preset
from agonlib.store.runs import Run

OWN = """
from dataclasses import replace
from agonlib.problems import tasks
from agonlib.prompts import Prompts
task = replace(tasks.load_task("countdown"), prompts=Prompts(challenger="draft : {summary} so {problem} {problem}"))
"""


def test_a_real_model_reads_the_problem_after_the_draft_and_a_shipped_one_as_it_was_pretrained():
    *examples, (_, asked) = COUNTDOWN.turns("PROBLEM", "DRAFT", preset("gpu", examples=True), thinking=False)
    assert asked.endswith("PROBLEM") and "DRAFT" in asked
    assert examples[1] == ("user", COUNTDOWN.examples[0].problem)
    assert COUNTDOWN.turns("PROBLEM", "DRAFT", preset(), thinking=True)[-1] == ("user", "PROBLEM\n\nDraft: DRAFT")


def test_braces_in_a_template_a_problem_or_a_draft_stay_text():
    task = replace(COUNTDOWN, prompts=Prompts(challenger_system="", challenger=r"{summary}|\boxed{x}|{problem}"))
    rng, bits = random.Random(0), ["{", "}", "{problem}", "{summary}", "{how}", "\\1", "a"]
    for _ in range(200):
        problem, summary = ("".join(rng.choices(bits, k=4)) for _ in range(2))
        assert task.turns(problem, summary, preset(), False) == (("user", summary + r"|\boxed{x}|" + problem),)


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"challenger": "{problem} {draft}"}, "lacks {summary}"),
        ({"drafter": "Solve."}, "lacks {problem}"),
        ({"drafter": "{problem} {summary}"}, "reads no draft"),
        ({"drafter": ("{problem}", "Go.")}, "one string"),
    ],
)
def test_a_template_that_cannot_work_is_refused(changes, cause):
    with pytest.raises(UserError, match=cause):
        Prompts(**changes)


def test_a_task_files_prompts_are_trained_on_saved_and_exported(tmp_path, monkeypatch, no_pictures):
    (tmp_path / "own.py").write_text(OWN)
    run, out = tmp_path / "run", tmp_path / "out"
    train.main([*QUICK, "--preset", "pocket", "--data", str(tmp_path / "own.py"), "--steps", "1", "--out", str(run)])
    (tmp_path / "own.py").unlink()  # the run has all that an export needs
    assert Run(run).config["prompts"]["challenger"].startswith("draft : {summary} so")
    game, _ = evaluate.load_game(run, COUNTDOWN)  # a task with no prompts of its own gets the run's
    ours = game.prompt(game.players[1], PROBLEMS[0], "1 + 2 = 3").ids
    assert game.players[1].base.chat.tokenizer.decode(ours).startswith("<user> draft : 1 + 2 = 3")

    evaluate.main([str(run), "--export", str(out)])
    monkeypatch.syspath_prepend(out)
    program = runpy.run_path(str(out / "cascade.py"))
    model, _ = program["load"]("challenger")
    sent = []
    monkeypatch.setattr(model, "generate", lambda ids, **_: sent.append(tuple(ids[0].tolist())) or ids.repeat(1, 2))
    program["respond"](json.loads((out / "prompts.json").read_text())["challenger"], PROBLEMS[0].text, "1 + 2 = 3")
    assert sent == [ours]
    for name in [name for name in sys.modules if name.startswith("agon_text")]:
        del sys.modules[name]  # other tests import their own export's


def test_resuming_with_other_prompts_is_refused(finished):
    assert Run(finished).config["prompts"] == asdict(DRAFT_LAST)
    with pytest.raises(UserError, match="other prompts"):
        train.train(Run(finished).settings, finished, resume=True, task=replace(COUNTDOWN, prompts=Prompts()))
