"""What a user sees of a run."""

from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import pytest
from conftest import COUNTDOWN, PROBLEMS, ROOT, make_game

import agon
import train
from agonlib.analysis import findings, results, summary
from agonlib.engine import meter
from agonlib.loop import advice, metrics, screen
from agonlib.measure import evaluation
from agonlib.rollouts import Sampling
from agonlib.settings import PRESETS, SHIPPED, preset
from agonlib.store import runs
from agonlib.store.runs import Run

SMALL = {"steps": 2, "problems": 2, "group": 4, "eval_problems": 6, "escalation": 0, "dtype": "float32"}


def test_a_run_shows_a_duel_its_time_and_how_often_the_challenger_copies(tmp_path, capsys, monkeypatch):
    respond, play, sampled, duels = agon.Game.respond, agon.Game.play, [], []
    monkeypatch.setattr(agon.Game, "respond", lambda *given: sampled.extend(given[2]) or respond(*given))
    monkeypatch.setattr(agon.Game, "play", lambda *given: duels.append(play(*given)) or duels[-1])
    evaluation.BASELINES.clear()
    game = train.train(preset(**SMALL | {"problems": 8}, eval_every=1, validation_problems=4), tmp_path)
    shown = capsys.readouterr().err
    assert shown.count("Challenge by") == 1 and duels[0][0].challenge.text.strip() in shown
    for part in ("Before training: ", "% on 4 validation problems", "to train and", "repairs ", "same answer "):
        assert part in shown
    assert (
        screen.Screen(game, (), screen.Place()).to_score(2) == len(sampled) - 2 * 64 - 2 * 4
    )  # less training and the start

    for line, own in zip(Run(tmp_path).lines("metrics.jsonl"), duels, strict=True):
        same = [a.answer is not None and a.answer == b.answer for a, b in own]
        assert line["same_answer"] == pytest.approx(sum(same) / 32, abs=1e-4) and any(same)
    assert "gave the draft's answer in" in summary.sentences(results.Study.load(tmp_path))[-1]


def test_repairs_of_cut_off_drafts_are_counted_apart_from_those_of_finished_ones(tmp_path, monkeypatch):
    play, duels = agon.Game.play, []
    monkeypatch.setattr(agon.Game, "play", lambda *given: duels.append(play(*given)) or duels[-1])
    train.train(preset(**SMALL | {"problems": 16}, max_tokens=50), tmp_path)
    found = findings.challenges(results.Study.load(tmp_path), "agon")
    played = [duel for step in duels for duel in step]
    for finished, name in ((False, "repairs one that was cut off"), (True, "repairs one that was finished")):
        after = [b.right for a, b in played if not a.right and a.completion.finished == finished]
        assert any(after) and found[name].mean == pytest.approx(fmean(after), abs=1e-3)
    spoiled = fmean(not b.right for a, b in played if a.right)
    assert found["spoils a right draft"].mean == pytest.approx(spoiled, abs=1e-3)


def test_no_answer_is_not_the_same_answer_and_an_unread_draft_has_none():
    silent, seven = SimpleNamespace(answer=None), SimpleNamespace(answer="7")
    assert metrics.answers((silent, silent), True) == {"no_answer": True, "same_answer": False}
    assert metrics.answers((seven, SimpleNamespace(answer=" 7")), True)["same_answer"]
    assert "same_answer" not in metrics.answers((seven, seven), False)


@pytest.mark.parametrize(
    "right, cut, unanswered, cause",
    [(0.0, 0.9, 0.9, "--max-tokens"), (0.0, 0.0, 0.9, "--examples"), (0.02, 0.0, 0.0, "the grader"), (0.3, 1, 1, None)],
)
def test_a_start_that_pays_almost_nothing_names_the_likely_cause(right, cut, unanswered, cause):
    line = {"accuracy/a/draft": right, "completions/clipped_ratio": cut, "no_answer": unanswered}
    said = advice.unpaid_start([line] * advice.FIRST, preset())
    assert cause in said if cause else said is None


@pytest.mark.parametrize("decoder", ["auto", "stock"])
def test_slow_work_counts_its_tokens_on_the_screen(monkeypatch, decoder):
    counted = {}

    def bar(desc, initial, **_):
        counted[desc] = [initial]
        return SimpleNamespace(update=counted[desc].append, close=lambda: None)

    monkeypatch.setattr(meter, "tqdm", bar)
    monkeypatch.setattr(meter, "QUIET", 0)
    game = make_game(max_tokens=12)
    for player in game.players:  # stock: as for a family that the fast decoder does not cover
        player.settings = replace(player.settings, decoder=decoder)
    drafts = game.draft(game.players[0], PROBLEMS[:2], Sampling((0,)))
    game.players[0].logprobs(drafts)
    assert len(counted["sampling"]) > 1 and sum(counted["sampling"]) == sum(counted["learning"]) == 24


def test_real_models_validate_by_default_unless_there_is_nothing_to_validate_on(tmp_path):
    assert all(settings.eval_every for settings in PRESETS.values() if settings.model not in SHIPPED)
    task = replace(COUNTDOWN, splits=replace(COUNTDOWN.splits, validation=[]))
    train.train(preset("granite", model="pocket", max_tokens=2, **SMALL), tmp_path, task=task)
    assert Run(tmp_path).finished and not Run(tmp_path).has("validation.json")


def test_with_partial_scores_the_bar_shows_their_mean():
    line = {"accuracy/a/draft": 0, "accuracy/b/challenge": 0, "score/draft": 0.4, "score/challenge": 0.6}
    shown = screen.progress([line | {"validation/pass@1": 0, "validation/score": 0.5}])
    assert shown == "draft score 40%, challenge score 60%, validation score 50%"


def first_collapse(history, settings):
    return next((said for n in range(len(history)) if (said := advice.collapses(history[: n + 1], settings))), [])


def test_a_collapse_is_warned_of_in_the_recorded_runs_that_had_one_and_in_no_other():
    for folder in ("study", "maze", "smol", "shapes", "real", "related"):
        for run in runs.find(ROOT / "data" / "runs" / folder):
            if run.settings.arm == "confidence":
                assert "Player A has collapsed" in first_collapse(run.lines("metrics.jsonl"), run.settings)[0]
            elif run.settings.arm in ("agon", "grpo", "coop"):
                assert not first_collapse(run.lines("metrics.jsonl"), run.settings), run.path


def test_one_players_collapse_is_seen_while_its_rival_thrives_and_a_weak_start_is_none():
    def history(early):
        lines = [{"accuracy/a/draft": early * (step < 20), "accuracy/b/challenge": 0.6} for step in range(0, 40, 2)]
        return [line for own in lines for line in (own, {"accuracy/b/draft": 0.6, "accuracy/a/challenge": 0.6})]

    (said,) = first_collapse(history(0.4), preset())
    assert "Player A" in said and "drafts" in said and "--lr" in said
    assert not first_collapse(history(0.1), preset())


def test_a_study_forecasts_the_runs_that_follow():
    game = make_game(steps=11, eval_problems=10, eval_samples=1, escalation=0, validation_problems=5)
    # A response takes 60 s. 20 choose the order and 50 are the test; a step is 16 responses, sampled in half its time.
    said = screen.Screen(game, (), screen.Place(after=3)).forecast(1, 1920, 16)
    assert f"the run needs about {(10 * 1920 + 70 * 60) / 3600:.1f} h more" in said
    assert f"The study needs about {(43 * 1920 + 4 * 70 * 60) / 3600:.1f} h more, for this run and 3 after it." in said
