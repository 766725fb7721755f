"""The maze: its map, grader and demonstrations, a run in it, and that run's pictures."""

import json
import random
import runpy

import numpy as np
import pytest
from conftest import QUICK, ROOT, make_game, refusal, weights
from PIL import Image
from scipy.sparse.csgraph import floyd_warshall
from selenium.webdriver.support.ui import Select

import eval as evaluate
import train
from agonlib.analysis import report, summary
from agonlib.analysis.arenas import maze as pictures
from agonlib.analysis.results import Study
from agonlib.arenas import maze
from agonlib.errors import UserError
from agonlib.loading import load_chat
from agonlib.responses import parse
from agonlib.rollouts import Sampling
from agonlib.store.runs import Run

TASK = maze.task(maze.splits())
OPEN = np.array([[there in maze.EXITS[here] for there in maze.CELLS] for here in maze.CELLS])
STEPS = floyd_warshall(OPEN)


@pytest.fixture(scope="module")
def run(tmp_path_factory, no_pictures):
    folder = tmp_path_factory.mktemp("maze")
    train.main([*QUICK, "--data", "maze", "--steps", "2", "--eval-problems", "40", "--out", str(folder)])
    return Run(folder)


def test_the_map_is_a_tree_with_24_more_openings_and_its_distances_are_right():
    assert (OPEN == OPEN.T).all() and OPEN.sum() == 2 * (99 + 24) and len(maze.GOALS) == 24
    assert all(maze.distances(goal) == dict(enumerate(STEPS[goal])) for goal in maze.GOALS)
    parts = [TASK.splits.train, TASK.splits.validation, TASK.splits.test]
    asked = ((STEPS[maze.GOALS] >= 2) & (STEPS[maze.GOALS] <= 16)).sum()
    assert len(set().union(*parts)) == sum(map(len, parts)) == asked


def test_the_grader_agrees_with_the_matrix_on_walks_that_wander_jump_and_stop_short():
    rng, verdicts = random.Random(0), []
    for problem in TASK.splits.train[::3]:
        start, goal = maze.cells(problem.text)
        via = rng.choice([start, *maze.EXITS[start], rng.randrange(100)])
        route = maze.shortest(start, via) + maze.shortest(via, goal)[1:]
        if rng.random() < 0.3:
            del route[rng.randrange(len(route))]
        real = OPEN[route[:-1], route[1:]].all() and (route[0], route[-1]) == (start, goal)
        verdicts.append(maze.grade(problem, " ".join(map(str, route))))
        assert verdicts[-1] == (real and len(route) <= STEPS[start, goal] + 3)
    assert 0.3 < np.mean(verdicts) < 0.7
    for answer in ("", "2", "0 1 100 2", "0 1 2 " + "9" * 5000, "zero one two"):
        assert not maze.grade(maze.make_problem(0, 2), answer)
    assert maze.grade(maze.make_problem(0, 2), "0 -> 1, 2") and maze.grade(maze.ask("0 2"), maze.EXAMPLE.answer)


def test_a_problem_can_be_typed_in_several_ways():
    for text in ("9 54", "From 9 to 54.", "reach 54 from 9", "9 -> 54", "9,54", "09-54"):
        assert maze.ask(text) == maze.make_problem(9, 54)
    for text in ("54", "9 54 2", "9.5 54", "from -9 to 54", "9 to -54", "100 54", "54 54", "9 55"):
        with pytest.raises(UserError, match="The maze"):
            maze.ask(text)


def test_demonstrations_keep_to_the_corridors_fit_the_cap_and_seldom_arrive():
    script, rng, right = runpy.run_path(str(ROOT / "data" / "make_maze.py")), random.Random(0), []
    tokenizer = load_chat("maze", False).tokenizer
    for problem in TASK.splits.train[::4]:
        message, response = script["demonstration"](problem, rng)
        parsed = parse(response.removesuffix("<end>"))
        route = maze.cells(parsed.answer)
        assert parsed.well_formed and parsed.summary == parsed.answer and OPEN[route[:-1], route[1:]].all()
        assert tokenizer.unk_token_id not in tokenizer.encode(message) and len(tokenizer.encode(response)) <= 42
        right.append(maze.grade(problem, parsed.answer))
    assert 0.15 < np.mean(right) < 0.45


def test_a_frozen_rival_stays_as_it_was_and_the_other_learns_as_in_agon():
    frozen, usual = (make_game(arm, TASK, model="maze", thinking=False, group=8) for arm in ("frozen-rival", "agon"))
    before, problems = [weights(player) for player in frozen.players], TASK.splits.train[:4]
    for game in (frozen, usual):
        game.round(problems, 1)
    assert weights(frozen.players[1]).equal(weights(usual.players[1])) and not weights(usual.players[0]).equal(
        before[0]
    )
    frozen.round(problems, 2)
    assert weights(frozen.players[0]).equal(before[0]) and not weights(frozen.players[1]).equal(before[1])


def test_the_frontier_shows_the_cells_from_which_each_trained_player_arrives(run):
    game, _ = evaluate.load_game(run.path)
    shown = [ax.images[0].get_array().flatten() for ax in pictures.frontier(Study([run]), "agon").axes[1::2]]
    assert run.settings.preset == "maze" and list(run.read("validation.json")["steps"]) == ["0", "2"]
    for bit, player in zip((1, 2), game.players, strict=True):
        walks = game.draft(player, TASK.followed, Sampling((0, "validation")))
        arrived = [maze.cells(walk.problem.text)[0] for walk in walks if walk.right]
        assert arrived and arrived == list(np.flatnonzero(shown[bit - 1]))
        assert arrived == list(np.flatnonzero(shown[2].astype(int) & bit))


@pytest.mark.parametrize(
    "draft, challenge, parting",
    [
        ("0 1 2 3", "0 1 2 12", 2),
        ("0 1", "0 1 2", 1),
        ("0 1 2", "0 1 2", None),
        ("1 2", "0 1", None),
        ("", "700", None),
    ],
)
def test_a_duel_is_drawn_with_its_routes_their_parting_and_their_pay(run, draft, challenge, parting):
    record = run.lines("transcripts.jsonl")[0]
    for role, route in (("draft", draft), ("challenge", challenge)):
        record[role] |= {"text": f"5 <answer> {route} </answer>" if route else "", "reward": 3.5}
    assert pictures.routes(record)[::2] == (maze.cells(draft), parting)
    labels = [text.get_text() for text in pictures.duel(record).axes[0].get_legend().texts]
    assert all(label.endswith("paid 3.5") for label in labels[:2]) and len(labels) == 2 + (parting is not None)


def test_a_run_can_be_asked_and_animated(run, finished, tmp_path, capsys):
    evaluate.main([str(run.path), "--ask", "from 44 to 54", "--json"])
    duel = json.loads(capsys.readouterr().out)
    assert duel["problem"] == "from 44 to 54" and duel["summary"].startswith("44 ")
    evaluate.main([str(run.path), "--animate", str(gif := tmp_path / "duel.gif")])
    with Image.open(gif) as film:
        assert film.n_frames > 4
    assert "new .gif" in refusal(capsys, evaluate.main, run.path, "--animate", gif)
    assert "--preset maze" in refusal(capsys, evaluate.main, finished, "--animate", tmp_path / "other.gif")


def test_the_report_opens_with_words_curve_and_maps_and_fits_wide_and_narrow_screens(run, browser, tmp_path):
    (page := tmp_path / "report.html").write_text(report.page(Study([run])), encoding="utf-8")
    browser.get(page.as_uri())
    assert browser.find_element("css selector", "h1 + p").text == " ".join(summary.sentences(Study([run])))
    names = [image.get_attribute("alt") for image in browser.find_elements("tag name", "img")]
    assert names[0] == "the held-out curve" and {"The frontier", "Success by distance"} <= set(names)
    for width in (1280, 360):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert min(browser.execute_script("return [...document.images].map(image => image.width)")) > 240
    Select(browser.find_element("id", "step")).select_by_visible_text("1")
    drawn = browser.find_elements("css selector", "article:not([hidden]) img")
    assert len(drawn) == sum(duel["step"] == 1 for duel in run.lines("transcripts.jsonl")) > 0
