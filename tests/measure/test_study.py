"""Studies, their probes, the recorded runs, and the report in a real browser."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import QUICK, ROOT, same_run
from selenium.webdriver.support.ui import Select

import agon
import eval as evaluate
import train
from agonlib.analysis import findings, report
from agonlib.analysis.results import PAPER, Study
from agonlib.measure import escalation, evaluation
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store import checkpoints
from agonlib.store.runs import Run

pytestmark = pytest.mark.usefixtures("no_pictures")

RECORDED = ROOT / "data" / "runs"
HOSTILE = "</pre></article><script>document.title='owned'</script><img src=x onerror=\"document.title=1\">$x&lt;"


@pytest.fixture(scope="module")
def study(tmp_path_factory, no_pictures):
    folder = tmp_path_factory.mktemp("study")
    train.main([*QUICK, "--eval-samples", "3", "--escalation", "6", "--arm", "agon", "grpo", "--out", str(folder)])
    return folder


def test_a_study_skips_finished_runs_and_resumes_a_cut_one(finished, tmp_path, monkeypatch, capsys):
    flags, played, real = (
        [*QUICK, "--arm", "moa", "agon", "--seed", "1", "0", "--out", str(tmp_path)],
        [],
        agon.Game.round,
    )

    def play(game, problems, step):
        played.append((game.settings.seed, step))
        if len(played) == 7:
            raise KeyboardInterrupt
        return real(game, problems, step)

    monkeypatch.setattr(agon.Game, "round", play)
    with pytest.raises(SystemExit):
        train.main(flags)
    evaluation.BASELINES.clear()
    assert "for this run and 2 after it" in capsys.readouterr().err
    train.main(flags)
    assert "The study needs" not in capsys.readouterr().err  # only its last run was left
    assert played == [(1, 0), (1, 1), (1, 2), (1, 3), (0, 0), (0, 1), (0, 2), (0, 2), (0, 3)]
    assert same_run(tmp_path / "agon-0", finished)
    fresh, remembered = (Run(tmp_path / name).read("outcomes.json")["methods"] for name in ("agon-0", "moa-0"))
    assert fresh["moa"] == remembered["moa"] != Run(tmp_path / "agon-1").read("outcomes.json")["methods"]["moa"]
    assert Study.load(tmp_path).row("agon")["seeds"] == 2


def test_the_vote_spends_at_least_the_tokens_of_the_cascade(study):
    rows = {name: Study.load(study).row(name) for name in ("grpo-vote", "grpo", "agon")}
    assert 0 <= rows["grpo-vote"]["total_tokens"] - rows["agon"]["total_tokens"] < rows["grpo"]["total_tokens"]
    assert rows["grpo"]["lead"]["mean"] == pytest.approx(rows["agon"]["pass@1"] - rows["grpo"]["pass@1"])


def test_cross_play_uses_each_snapshot_and_puts_the_players_back(study):
    run = Run(study / "agon-0")
    game, _ = evaluate.load_game(run.path)
    final = {name: tensor.clone() for name, tensor in checkpoints.weights(game.players).items()}
    snapshots = {step: path for step, path in checkpoints.snapshots(run).items() if step in (0, 4)}
    problems, sampling, (a, b) = game.task.splits.test[:24], Sampling((0,)), game.players
    table = escalation.cross_play(game, snapshots, problems, sampling)["ab"]
    assert all(tensor.equal(final[name]) for name, tensor in checkpoints.weights(game.players).items())
    checkpoints.set_weights([a], checkpoints.read(snapshots[0]))
    drafts = game.draft(a, problems, sampling.then("a"))
    answers = game.respond(b, game.brief(b, problems, drafts), sampling.then("b", 4))
    assert table[0][1] == "".join(str(2 * d.correct + c.correct) for d, c in zip(drafts, answers, strict=True))
    assert table[0][1] != table[1][0]


def test_blind_spots_tell_twins_from_complements(study):
    loaded = Study.load(study)
    loaded.settings = replace(loaded.settings, eval_samples=2)
    a = ["00", "11"] * 20
    for b, overlap in ((a, 1), (a[::-1], 0)):
        loaded.methods |= {"agon-a": {0: {"right": a}}, "agon-b": {0: {"right": b}}}
        found = findings.blind_spots(loaded, "agon")
        assert (found["overlap of A and B"].mean, found["overlap of one player with itself"].mean) == (overlap, 1)


def test_the_recorded_studies_are_whole():
    study = Study.load(RECORDED / "study")
    ours = ("solo-agon", "zero-sum", "diverse", "latent")  # the other arms have studies of their own
    for method in (*PAPER, *ours, "grpo-vote", "latent-shuffled", "latent-zeros"):
        assert sorted(study.methods[method]) == [0, 1, 2, 3, 4]
    assert np.all(study.scores("agon").mean(1) > study.scores("moa").mean(1))
    assert all({"agon", "grpo"} == Study.load(RECORDED / name).arms.keys() for name in ("smol", "shapes"))


def test_the_docs_quote_the_square_on_the_real_model_as_it_was_recorded():
    study, text = Study.load(RECORDED / "real"), (ROOT / "docs" / "results.md").read_text("utf-8")
    assert study.arms.keys() == {"grpo", "self-refine", "coop", "agon"}
    for method in study.headline():
        lead = study.lead(method, "pass@1")
        quoted = f"| {study.estimate(method).show()} | {lead.show('+') if lead else '|'}"
        assert any(line.startswith(f"| `{method}`") and quoted in line for line in text.splitlines()), method


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_docs_quote_the_gain_of_the_preset_for_the_real_model_as_it_was_recorded(page):
    study = Study.load(RECORDED / "real" / "longer")
    assert study.settings == preset("granite", data="svamp.jsonl")
    assert study.difference("agon", "moa").show("+") in (ROOT / page).read_text("utf-8")


def test_the_report_in_a_browser_filters_duels_and_keeps_model_text_as_text(study, browser, tmp_path):
    shutil.copytree(study, tmp_path / "study")
    run = Run(tmp_path / "study" / "agon-0")
    duels = run.lines("transcripts.jsonl")
    duels[0] |= {"problem": HOSTILE, "summary": HOSTILE, "draft": duels[0]["draft"] | {"text": HOSTILE}}
    (run.path / "transcripts.jsonl").write_text("".join(json.dumps(duel) + "\n" for duel in duels))
    (page := tmp_path / "report.html").write_text(report.page(Study.load(tmp_path / "study")), encoding="utf-8")

    browser.get(page.as_uri())

    def shown():
        return browser.find_elements("css selector", "article:not([hidden])")

    assert len(shown()) == sum(duel["step"] == duels[-1]["step"] for duel in duels)
    Select(browser.find_element("id", "step")).select_by_visible_text("all")
    assert browser.title == "Agon: pocket on countdown" and len(shown()) == len(duels)
    draft, summary, _ = shown()[0].find_elements("tag name", "pre")
    assert draft.text == summary.text == HOSTILE and f"reward {duels[0]['draft']['reward']:g} =" in shown()[0].text
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 12 and all(widths)
    assert not browser.execute_script("return performance.getEntriesByType('resource')")
    browser.execute_script("arguments[0].scrollIntoView()", shown()[-1])
    browser.execute_script("step.value = 1; step.dispatchEvent(new Event('change', {bubbles: true}))")
    assert 0 < browser.execute_script("return arguments[0].getBoundingClientRect().top / innerHeight", shown()[0]) < 1
    assert len(shown()) == sum(duel["step"] == 0 for duel in duels)
    Select(browser.find_element("id", "outcome")).select_by_visible_text(duels[0]["outcome"].replace("_", " "))
    assert len(shown()) == 1 and browser.find_element("id", "count").text == "1 shown"
    assert not browser.find_elements("id", "untrusted")

    # JupyterLab shows a page in a frame that runs no script, until the reader trusts it.
    (tmp_path / "frame.html").write_text('<iframe sandbox src="report.html" width=900 height=700></iframe>')
    browser.get((tmp_path / "frame.html").as_uri())
    browser.switch_to.frame(0)
    text = browser.find_element("tag name", "section").get_property("innerText")
    assert "Trust HTML" in text and "Step 1 of agon" in text and "Step 1 of grpo" in text
    assert browser.find_element("id", "menus").value_of_css_property("display") == "none"
