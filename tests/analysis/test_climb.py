"""Held-out curves, smoothed training curves, and the sentences about them, on the recorded runs."""

import runpy
import shutil

import numpy as np
import pytest
from conftest import ROOT
from scipy.integrate import trapezoid

from agonlib.analysis import climb, findings, plots, summary
from agonlib.analysis.results import Study
from agonlib.store.runs import Run
from data.rivalry_table import table

RECORDED = ROOT / "data" / "runs"


@pytest.fixture(scope="module")
def maze():
    return Study.load(RECORDED / "maze")


def test_the_area_is_the_mean_height_over_uneven_steps():
    steps, scores = [0, 3, 4, 10], np.random.default_rng(0).random((4, 2, 5))
    assert np.allclose(climb.Curve(steps, scores, "").area, trapezoid(scores, steps, axis=0) / 10)


def test_the_curve_is_the_finest_that_was_recorded(maze):
    curve = climb.held_out(maze, "agon")
    logged = [[line["validation/pass@1"] for line in own if "validation/pass@1" in line] for own in maze.logs("agon")]
    assert curve.steps == list(range(0, 241, 20)) and np.allclose(curve.scores[1:].mean(2).T, logged, atol=1e-4)
    pocket = Study([Run(RECORDED / "study" / f"{arm}-0") for arm in ("agon", "grpo")])
    assert list(climb.comparable(pocket)) == ["agon"] and climb.held_out(pocket, "agon").steps == [0, 12, 25, 37, 50]
    ends = [pocket.scores(method).mean() for method in ("zero-shot", "grpo")]
    assert np.allclose(climb.held_out(pocket, "grpo").scores.mean((1, 2)), ends)


@pytest.mark.parametrize("missing", ["0", "240"])
def test_part_of_a_curve_does_not_pass_for_the_whole(tmp_path, missing):
    run = Run(shutil.copytree(RECORDED / "maze" / "agon-0", tmp_path / "run"))
    saved = run.read("validation.json")
    del saved["steps"][missing]
    run.write("validation.json", saved)
    assert "The climb" not in findings.of(Study([run]), "agon")
    assert climb.held_out(Study([run]), "agon").steps == [0, 60, 120, 180, 240]  # the snapshots stand in


def test_an_unfinished_run_is_drawn_as_far_as_it_is_scored(tmp_path):
    run = Run(shutil.copytree(RECORDED / "maze" / "agon-0", tmp_path / "run"))
    scored = run.read("outcomes.json") | {"step": 70}
    (run.path / "outcomes.json").unlink()
    assert climb.held_out(Study([run], [scored]), "agon").steps == [0, 20, 40, 60]


def test_a_dip_is_called_real_only_where_it_is():
    luck = np.random.default_rng(0).random((3, 1, 200))

    def said(*heights):
        return summary.dip(climb.Curve([0, 1, 2], (luck < np.array(heights)[:, None, None]) * 1.0, ""))

    assert said(0.2, 0.5, 0.8) == "" and "luck" in said(0.5, 0.5, 0.49)
    assert "from step 1 to 2" in said(0.3, 0.8, 0.5) and "real" in said(0.3, 0.8, 0.5)
    assert "luck" in summary.dip(climb.held_out(Study([Run(RECORDED / "study" / "agon-0")]), "agon"))  # the default run


def test_the_band_of_a_noisy_training_curve_covers_its_true_level():
    rng, covered = np.random.default_rng(0), []
    _, (ax,) = plots.panels()
    for _ in range(100):
        plots._draw_noise(ax, [[{"reward": x} for x in rng.normal(1, 0.3, 50)]], "reward", "k")
        band = ax.collections[-1].get_paths()[0]
        covered += [band.contains_point((step, 1)) for step in (1, 25, 48)]
    assert 0.9 < np.mean(covered) < 0.99


def test_smoothing_steps_over_a_missing_value():
    history = [{"grad_norm/a": None if step == 3 else 2.0} for step in range(20)]
    assert np.allclose(plots.series([history], "grad_norm/a"), 2)


def test_the_sentences_say_who_won_and_name_no_winner_in_a_draw(maze):
    first, second, third = summary.sentences(maze)
    assert f"{maze.scores('agon').mean():.1%}" in first and f"{maze.scores('moa').mean():.1%} untrained" in first
    assert "grpo" in second and "points ahead of agon" in second and "repaired" in third
    pocket = Study([Run(RECORDED / "study" / f"{arm}-{seed}") for arm in ("agon", "grpo") for seed in range(5)])
    assert "grpo-two-pass, solves 59.3%, which these runs cannot tell apart" in summary.sentences(pocket)[1]


def test_the_recorded_maze_study_climbs_and_the_docs_print_it(maze):
    arms = {"agon", "coop", "grpo", "self-refine", "zero-sum", "frozen-rival"}
    assert maze.arms.keys() == arms and all(sorted(seeds) == [0, 1, 2, 3, 4] for seeds in maze.arms.values())
    found = {arm: findings.of(maze, arm)["The climb"] for arm in arms}
    assert maze.difference("agon", "moa").mean > 0.4
    assert found["agon"]["challenger in training, last quarter minus second"].mean > 0.08
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    for cells in maze.table()[1:]:
        if cells[0] in arms:
            assert f"| `{cells[0]}` | {cells[2]} |" in page and found[cells[0]]["area under the curve"].show() in page
    assert (ROOT / "docs" / "escalation.gif").stat().st_size < 2e6


@pytest.fixture(scope="module")
def rivalry():
    return runpy.run_path(str(ROOT / "data" / "try_rivalry.py"))


def test_the_table_of_ideas_counts_as_one_would_by_hand():
    trial = {"split": "test", "steps": 4, "lr": 1, "seed": 0}
    ours = trial | {"idea": "new", "arm": "agon", "curve": [["0000", "0000"], ["1100", "1011", "1111"]]}
    theirs = trial | {"idea": "plain", "arm": "coop", "curve": [["0000", "0000"], ["1100", "1100", "1100"]]}
    row, _ = table([ours, theirs])
    assert [row[name] for name in ("area", "1 pass", "2 passes", "3 passes")] == ["37.5", "50.0", "75.0", "100.0"]
    assert (row["keeps"], row["repairs"], row["area minus grpo's"]) == ("50.0", "100.0", "")
    assert row["area minus coop's"].startswith("+12.5 ")


def test_every_idea_has_its_trials_recorded(rivalry):
    rows = table(Run(RECORDED / "maze").lines("ideas.jsonl"))
    tried = {(row["idea"], row["arm"]) for row in rows if row["problems"] == "validation" and row["seeds"] == "2"}
    assert tried == {(name, arm) for name, idea in rivalry["IDEAS"].items() for arm in idea.arms}


def test_the_ideas_play_the_same_rollouts_and_train_whom_they_say(rivalry):
    script = rivalry["trial"].__globals__
    task, script["LESSONS"] = script["maze"].task(script["maze"].splits()), 1
    for name, idea in rivalry["IDEAS"].items():
        if idea.game.__module__ != "agon":
            game = idea.game(idea.arms["agon"], task, script["preset"]("maze", group=4))
            for step in range(2):
                duels, updates = game.round(task.batch(0, step, 2), step)
                assert len(duels) == 8 and set(updates) == ({"b"} if name == "weak-drafter" else {"a", "b"})
