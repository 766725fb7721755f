"""The table, the opening and the page, on copies of the recorded runs with one thing changed."""

import json
import re
import shutil
import tracemalloc

import numpy as np
import pytest
from conftest import ROOT
from scipy import stats as scipy_stats
from selenium.webdriver.support.ui import Select

import agon
from agonlib.analysis import climb, findings, plots, report, summary, words
from agonlib.analysis.results import Study
from agonlib.store.runs import Run

RECORDED = ROOT / "data" / "runs"
HOSTILE = "<script>$\\frac{</script>"


def copy(name, folder):
    return Run(shutil.copytree(RECORDED / name, folder))


def rewrite(run, name, lines):
    (run.path / name).unlink()
    run.append(name, lines)


def change_config(run, settings=None, **changes):
    config = run.read("config.json")
    run.write("config.json", config | changes | {"settings": config["settings"] | (settings or {})})


def change_methods(run, change):
    saved = run.read("outcomes.json")
    methods = {name: outcome | change(name, outcome) for name, outcome in saved["methods"].items()}
    run.write("outcomes.json", saved | {"methods": methods})


def text(study):
    return "\n".join([report.text_table(study.table()), *study.notes()])


@pytest.fixture(scope="module")
def pocket():
    return Study.load(RECORDED / "study")


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built, and not turned into pixels."""
    monkeypatch.setattr(plots, "png", lambda figure: b"")


def test_runs_on_other_data_get_rows_of_their_own_and_moved_data_does_not(tmp_path):
    first, second = copy("study/agon-0", tmp_path / "a"), copy("study/agon-1", tmp_path / "b")
    change_config(second, {"data": "moved/countdown.jsonl"})
    assert list(Study([first, second]).arms) == ["agon"]
    for name in ("more (1).jsonl", "elsewhere/countdown"):
        change_config(second, {"data": name, "seed": 0}, problems={"digest": "abcdef0123456789"})
        study = Study([first, second])
        assert list(study.arms) == ["agon (data=countdown@0ef949)", f"agon (data={name.split('/')[-1]}@abcdef)"]
        assert all(arm in text(study) and "Format and skill" in findings.of(study, arm) for arm in study.arms)


def test_a_run_that_repeats_another_and_rows_that_were_trained_on_are_named(tmp_path):
    first, second = copy("study/agon-0", tmp_path / "a"), copy("study/agon-0", tmp_path / "b")
    assert f"{second.path} is left out" in text(Study([first, second]))
    assert "left out: 28" in text(Study([first], [first.read("outcomes.json") | {"left_out": 28}]))
    assert "left out" not in text(Study([first]))


def test_an_old_run_with_a_hook_in_a_users_file_has_a_table(tmp_path):
    run = copy("study/agon-0", tmp_path / "run")
    rules = run.read("config.json")["arm"] | {"pay": "mine"}
    change_config(run, {"arm": "agon.py"}, arm=rules, files={"arm": {"name": "", "sha256": "0" * 64}})
    assert words.method(Study([run]), "agon").startswith("Your own arm")


def test_the_papers_figures_stand_only_where_two_of_its_arms_are_compared():
    for arms, ours in ((["agon", "coop"], True), (["agon", "latent"], False)):
        study = Study([Run(RECORDED / "study" / f"{arm}-0") for arm in arms])
        labels = [label.get_text() for label in plots.methods(study).legends[0].texts]
        assert ("paper" in text(study)) == ("DeepMath" in text(study)) == ("paper" in " ".join(labels)) == ours


def test_partial_scores_lead_the_table_the_opening_and_the_curves(tmp_path, undrawn):
    run, rng = copy("maze/agon-0", tmp_path / "run"), np.random.default_rng(0)
    levels = {"zero-shot": 0.2, "moa": 0.3, "agon-a": 0.6, "agon-b": 0.5, "agon": 0.7}
    scores = {name: level + rng.uniform(-0.1, 0.1, 214) for name, level in levels.items()}
    change_methods(run, lambda name, _: {"right": ["000"] * 214, "scores": list(scores[name])})
    nothing_right = {"both_right": 0, "repaired": 0, "spoiled": 0, "both_wrong": 1}
    logged = nothing_right | {"score/draft": 0.4, "score/challenge": 0.6, "validation/score": 0.5}
    rewrite(run, "metrics.jsonl", [line | logged for line in run.lines("metrics.jsonl")])
    rewrite(run, "transcripts.jsonl", [])
    assert climb.held_out(Study([run]), "agon").steps == [0, 240]  # validation.json has only the marks so far
    validation = run.read("validation.json")
    run.write("validation.json", validation | {"scores": {str(t): [0.5] * 230 for t in range(20, 241, 20)}})

    study = Study([run])
    header, *rows = study.table()
    row, opening = study.row("agon"), " ".join(summary.sentences(study))
    assert header[2:4] == ["score [95%]", "pass@1 [95%]"] and [cells[0] for cells in rows][2:] == [
        "agon-b",
        "agon-a",
        "agon",
    ]
    assert (row["score_low"], row["score_high"]) == pytest.approx(
        scipy_stats.ttest_1samp(scores["agon"], 0).confidence_interval(), abs=1e-3
    )
    assert float(rows[1][-1].split()[0]) == pytest.approx(40, abs=2) and study.row("moa")["lead"]["mean"] == 0
    assert f"mean score of {scores['agon'].mean():.1%}" in opening and not re.search(r"\b0\.0%", opening)
    start = validation["steps"]["0"]["pass@1"].count("1") / 230
    assert plots.held_out(study).axes[0].lines[0].get_ydata() == pytest.approx([start] + [0.5] * 12)
    first, *others = plots.curves(study.logs("agon"), run.config).axes
    assert [line.get_ydata()[-1] for line in first.lines] == pytest.approx([0.4, 0.6, 0.5])
    assert "The four outcomes" not in [ax.get_title() for ax in others]
    assert "The mean score, on 214" in report.methods_chart(study)


@pytest.mark.parametrize("graded", [True, False])
def test_reward_functions_have_columns_and_lead_where_there_is_no_gold(tmp_path, undrawn, capsys, graded):
    run, rng = copy("study/agon-0", tmp_path / "run"), np.random.default_rng(0)
    paid = {name: rng.normal(-300 + 100 * (name == "agon"), 50, 392) for name in run.read("outcomes.json")["methods"]}
    change_methods(run, lambda name, _: {"rewards": {"brevity": list(paid[name]), HOSTILE: [1.0] * 392}})
    change_config(run, graded=graded)
    logged = {"rewards/brevity": -250.0, f"rewards/{HOSTILE}": 1.0, "validation/reward": -240.0}
    rewrite(run, "metrics.jsonl", [line | logged for line in run.lines("metrics.jsonl")])

    study = Study([run])
    low, high = scipy_stats.ttest_1samp(paid["agon"], 0).confidence_interval()
    table = {cells[0]: dict(zip(study.table()[0], cells, strict=True)) for cells in study.table()}
    assert table["agon"]["reward brevity [95%]"] == f"{paid['agon'].mean():.0f} [{low:.0f}, {high:.0f}]"
    report.conclude(study, None, as_json=True)
    row = json.loads(capsys.readouterr().out)["rows"][-1]
    assert row["rewards"]["brevity"]["low"] == pytest.approx(low) and ("pass@1" in row) == graded
    assert ("pass@1 [95%]" in table["agon"]) == graded
    if not graded:
        page = report.page(study).partition("</style>")[2]
        assert f"mean sum of rewards of {paid['agon'].mean() + 1:.0f}" in page and HOSTILE not in page
        assert page.count("pass@") == 1 and "so there is no pass@1" in page
        assert not re.search("four outcomes|spoiled|: wrong|: right", page)
        assert page.index("Rewards on validation") < page.index("Reward: brevity") < page.index("id=duels")


def test_the_opening_has_the_figures_of_the_tables(pocket):
    result, comparison, duels = summary.sentences(pocket)
    assert "58.3% of 392 test problems (95% interval 54.6 to 61.9)" in result and "58.3 [54.6, 61.9]" in text(pocket)
    assert "1.4 points ahead of agon (0.3 to 2.6)" in comparison and "-1.4 [-2.6, -0.3]" in text(pocket)
    assert f"spoiled {findings.rivalry(pocket, 'agon')['right drafts spoiled, after'].mean:.1%}" in duels


@pytest.mark.parametrize("problems", [1, 4])
def test_a_tiny_test_does_not_say_that_nothing_was_learned(tmp_path, problems):
    run = copy("maze/agon-0", tmp_path / "run")
    change_methods(run, lambda *_: dict.fromkeys(("right", "well_formed"), ["111", "000", "000", "000"][:problems]))
    saved = run.read("outcomes.json")
    said = summary.sentences(Study([run], [saved | {"problems": saved["problems"][:problems]}]))[0]
    assert "cannot tell whether it learned" in said and re.search(r"from 3\d% in the first quarter to 7\d%", said)


def test_every_method_of_ours_has_a_phrase_of_its_own(pocket):
    assert set(agon.ARMS) <= words.METHODS.keys()
    assert len({words.method(pocket, name) for name in pocket.methods}) == len(pocket.methods)


def test_the_curve_shows_grpo_and_gives_no_colour_to_two_arms(pocket):
    related = Study([Run(path) for path in sorted(RECORDED.glob("related/*-0"))])
    for study in (pocket, related):
        lines, labels = plots.held_out(study).axes[0].get_legend_handles_labels()
        assert labels[1].startswith("grpo") and len({line.get_color() for line in lines}) == len(lines)


@pytest.mark.parametrize("arm, title", [("grpo", "Second response by A"), ("critic", "Critic&#x27;s pick by B")])
def test_a_card_speaks_of_a_challenge_only_where_there_is_one(arm, title):
    run = Run(RECORDED / "related" / f"{arm}-0")
    cards = "".join(report.duel_card(duel, arm, run.config) for duel in run.lines("transcripts.jsonl"))
    assert title in cards and not re.search("Challenge|Summary|spoiled|repaired", cards)


def test_curves_are_drawn_while_a_run_trains(tmp_path):
    run = copy("maze/agon-0", tmp_path / "run")
    (run.path / "outcomes.json").unlink()
    first, second = run.lines("metrics.jsonl")[:2]
    rewrite(run, "metrics.jsonl", [])
    report.redraw_curves(run)
    assert not run.has("curves.png")
    lines = [first, second | {"entropy": 0.5, "seconds": 2.0, "rewards/x": None}]  # as resumed by a newer release
    run.append("metrics.jsonl", lines)
    report.redraw_curves(run)
    assert (run.path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert {"Entropy", "Seconds a step"} <= plots.training([lines], run.config).keys()


def test_smoothing_and_the_dip_take_memory_linear_in_the_steps():
    steps = 10_000
    history = [{"reward": step / steps} for step in range(steps)]
    scores = np.ones((steps, 1, 4))
    scores[7000] = 0
    tracemalloc.start()
    smooth, said = plots.series([history], "reward")[0], summary.dip(climb.Curve(list(range(steps)), scores, ""))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * steps and "to 7000" in said
    assert np.allclose(smooth[2000:8000], np.arange(2000, 8000) / steps, atol=1e-4)


def test_the_page_leads_with_the_answer_fits_each_screen_and_theme_and_survives_back(pocket, browser, tmp_path):
    (page := tmp_path / "report.html").write_text(report.page(pocket), encoding="utf-8")
    (other := tmp_path / "other.html").write_text("<p>Another page.")

    def find(selector):
        return browser.find_elements("css selector", selector)

    def resize(width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width

    browser.get(page.as_uri())
    resize(1280)
    assert (
        [link.text for link in find("nav a")]
        == [h.text for h in find("h2")]
        == ["Methods", "Curve", "Duels", "Details"]
    )
    best = find(".methods li")[0]
    assert best.text.split("\n") == ["coop highest", words.METHODS["coop"], "59.8 [56.6, 62.8]"]
    assert best.location["y"] < 600 and find("#duels")[0].location["y"] < 2000 and not find("details[open]")
    names = [image.get_attribute("alt") for image in find("img")]
    assert len(set(names)) == len(names) and "The four outcomes" in names

    browser.execute_script("for (const part of document.querySelectorAll('details')) part.open = true")
    overflowing = "return [...document.querySelectorAll('.wide')].filter(box => box.scrollWidth > box.clientWidth)"
    resize(1280)
    assert not browser.execute_script(overflowing)
    resize(390)
    assert browser.execute_script(overflowing) == find(".cut") != []
    browser.execute_script("document.querySelector('.wide').scrollLeft = 300")
    assert find("td")[0].text == "zero-shot" and find("td")[0].location["x"] >= 0
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")
    assert browser.execute_script("return document.getElementById('menus').getBoundingClientRect().bottom") < 0

    for theme, paper in (("light", "255, 255, 255"), ("dark", "20, 20, 20")):
        media = {"features": [{"name": "prefers-color-scheme", "value": theme}]}
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        assert paper in find("body")[0].value_of_css_property("background-color")
        assert ("invert" in find("img")[0].value_of_css_property("filter")) == (theme == "dark")

    Select(find("#arm")[0]).select_by_visible_text("grpo")
    assert "spoiled" not in find("#outcome")[0].text
    Select(find("#arm")[0]).select_by_visible_text("coop")
    browser.get(other.as_uri())
    browser.back()
    arms = {card.get_attribute("data-arm") for card in find("article:not([hidden])")}
    assert arms == {find("#arm")[0].get_attribute("value")}


def test_a_study_ends_with_a_table_and_a_picture_to_paste(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report, "page", lambda study: "")
    monkeypatch.setattr(report, "_write_curves", lambda *_: None)
    study = Study([copy(f"smol/{name}", tmp_path / name) for name in ("agon-0", "grpo-0")])
    study.data = f"a\n```\n{HOSTILE}"
    report.conclude(study, tmp_path)
    lines = (tmp_path / "result.md").read_text("utf-8").splitlines()
    assert all(line.startswith("    ") for line in lines if line) and "SmolLM2-135M-Instruct on " in lines[0]
    assert {f"    {row}" for row in report.text_table(study.table()).splitlines()} <= set(lines)
    assert (tmp_path / "result.png").read_bytes().startswith(b"\x89PNG") and "result.md" in capsys.readouterr().out


def test_a_report_says_at_once_that_it_has_one_seed_and_why_it_has_no_duels():
    study = Study.load(RECORDED / "real")
    assert "one seed" in " ".join(summary.sentences(study)) and "granite-duels" in report.duel_browser(study)
