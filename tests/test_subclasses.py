"""An arm or a task is one new file, and a saved run gives back the rules that it was trained by."""

import copy
import json
import math
import re
import shutil
import statistics
import warnings
from dataclasses import replace

import pytest
import torch
from conftest import COUNTDOWN, PROBLEMS, QUICK, ROOT, close, gradient, make_game, python, rules_of

import agon
import agonlib
import eval as evaluate
import train
from agonlib.analysis import report
from agonlib.arms._teaching import settled
from agonlib.engine import scoring
from agonlib.errors import UserError
from agonlib.loop import metrics
from agonlib.measure import export
from agonlib.measure.saved import restore_arm
from agonlib.problems import user_arms
from agonlib.rollouts import Duel
from agonlib.settings import preset
from agonlib.store import logs, migrations, rules
from agonlib.store.runs import Run

REPLY = '''
"""The drafter has the last word."""
import agon

class LastWord(agon.Game):
    def duels(self, drafter, challenger, problems, sampling):
        drafts, challenges = zip(*self.cascade(drafter, challenger, problems, sampling))
        return list(zip(drafts, challenges, self.challenge(drafter, challenges, sampling.then("reply"))))

    def pay(self, duels):
        for duel in duels:
            for seat, r in enumerate(duel):
                r.terms = {"right": 2 * r.correct, "seat": seat}

CHANGES = {"game": LastWord}
'''
SUMS = """
from matplotlib.figure import Figure
from agonlib.arenas import countdown
from agonlib.task import Task, split_by_hash

def splits():
    return split_by_hash(countdown.make_problem((a, b, 9), a + b + 9) for a in range(1, 13) for b in range(a, 13))

def picture(solve, problems):
    figure = Figure()
    figure.subplots().bar(["before", "after"], [sum(e[-1].correct for e in solve(problems, t)) for t in (False, True)])
    return figure

def probes(solve, problems):
    return {"adds <twice>": "".join(str(int(e[-1].text.count("+") > 1)) for e in solve(problems, True))}

def task(splits):
    return Task(splits, countdown.grade, "sums", probes=probes, picture=picture)
"""
BRIEF = {"steps": 1, "problems": 2, "group": 2, "eval_problems": 2, "eval_samples": 1, "escalation": 0}


def test_an_arm_with_its_own_play_and_a_task_with_its_own_picture_are_one_file_each(tmp_path):
    shutil.copytree(ROOT / "agonlib", tmp_path / "agonlib")
    for name in ("agon.py", "train.py"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "agonlib" / "arms" / "last_word.py").write_text(REPLY)
    (tmp_path / "agonlib" / "arenas" / "sums.py").write_text(SUMS)
    flags = ["--preset", "pocket", "--arm", "last-word", "--data", "sums", "--steps", 1, "--escalation", 3]
    result = python("train.py", *QUICK, *flags, "--out", "run", cwd=tmp_path)
    assert result.returncode == 0 and "last-word-b" in result.stdout, result.stderr

    run = Run(tmp_path / "run")
    last = run.lines("transcripts.jsonl")[0]["challenge"]
    assert last["player"] == "a" and last["terms"] == {"right": 2 * last["correct"], "seat": 2}
    assert (run.config["arm"]["game"], run.config["arm"]["overrides"]) == ("LastWord", ["duels", "pay"])
    assert run.config["versions"]["agon"] == agonlib.__version__
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "(right) + 2 (seat)" in page and "adds &lt;twice&gt;" in page
    assert report._embedded((run.path / "picture.png").read_bytes(), "sums") in page


@pytest.mark.parametrize("name", ["agon-short", "compete"])
def test_the_recorded_terms_add_up_and_equal_those_worked_out_for_the_first_format(name):
    game = make_game(name)
    duels = game.play(PROBLEMS, 0)
    game.score(duels)
    saved = json.loads(json.dumps(rules.of(game.arm)))
    for i, duel in enumerate(duels):
        record = logs.record(*duel) | {"rival_correct": duels[i if game.arm.exchange else i - i % 4].draft.correct}
        old = record | {role: {k: v for k, v in record[role].items() if k != "terms"} for role in logs.ROLES}
        for role, rollout in zip(logs.ROLES, duel, strict=True):
            worked_out = migrations.transcript(old, saved)[role]["terms"]
            assert {k: v for k, v in worked_out.items() if v} == {k: v for k, v in rollout.terms.items() if v}
            assert sum(record[role]["terms"].values()) == rollout.reward


def brevity(duel, settings):
    return -len(duel.challenge) / 100


def test_a_saved_run_gives_back_its_own_rules_and_names_the_code_that_it_lacks(tmp_path):
    harsh = agon.Arm({**agon.AGON, (True, False): (3, -1)}, format_reward=0.1, rotate=False, extra=brevity)
    train.train(preset(**BRIEF), tmp_path, arm=harsh, task=replace(COUNTDOWN, kind="own"))  # saved as `agon`
    with pytest.warns(UserWarning) as said:
        game, _ = evaluate.load_game(tmp_path)
    assert game.arm == replace(harsh, extra=None)
    assert "the extra brevity" in str(said[0].message) and "pass task=" in str(said[1].message)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert evaluate.load_game(tmp_path, replace(COUNTDOWN, kind="own"), harsh)[0].arm == harsh

    class Whisper(agon.Game):
        def brief(self, challenger, problems, drafts):
            return []

    run = Run(tmp_path)
    run.write("config.json", run.config | {"arm": rules.of(replace(harsh, game=Whisper))})
    with pytest.raises(UserError, match="the game Whisper"):
        evaluate.load_game(tmp_path)


def test_every_arm_survives_being_saved():
    for arm in agon.ARMS.values():
        assert restore_arm(json.loads(json.dumps(rules.of(arm))), *agon.ARMS.values()) == (arm, [])
    first = {"format_version": 1, "settings": {}, "arm": {"channel": "agonlib.latent"}}
    assert migrations.config(first)["arm"] == {"game": "Latent", "overrides": ["brief"]}


def example(name):
    """A file that docs/code.md asks the reader to save."""
    page = (ROOT / "docs" / "code.md").read_text(encoding="utf-8")
    return re.search(rf"`{name}`:\n\n```python\n(.*?)```", page, re.DOTALL)[1]


def test_the_docs_arms_change_the_advantages_and_the_loss_and_no_other_arm(tmp_path):
    (tmp_path / "variants.py").write_text(example("variants.py"))
    settings, logp = preset(group=4, dtype="float32"), torch.zeros(1, 1, requires_grad=True)
    dr_grpo, clip_higher = (user_arms.find(f"{tmp_path / 'variants.py'}:{x}") for x in ("dr_grpo", "clip_higher"))
    game, plain = agon.Game(dr_grpo, COUNTDOWN, settings), make_game("grpo")
    assert type(plain) is agon.Game and len(game.players) == 1
    duels = game.play(PROBLEMS[:1], 0)
    rollouts = [r for duel in duels for r in duel]
    for i, r in enumerate(rollouts):
        r.verdict = settled(i < 3)
    game.score(duels)
    mean = statistics.fmean(r.reward for r in rollouts)
    assert [r.advantage for r in rollouts] == pytest.approx([r.reward - mean for r in rollouts])
    game.backward(game.players[0], rollouts, {})
    plain.backward(plain.players[0], rollouts, {})
    share = sum(map(len, rollouts)) / (2 * settings.problems * settings.group * settings.max_tokens)
    assert close(gradient(game.players[0]), share * gradient(plain.players[0]))

    def slope(arm, ratio):
        inputs = logp - math.log(ratio), torch.ones(1, 1), torch.ones(1, 1), 1, None
        return torch.autograd.grad(rules_of(arm, settings).loss(logp, inputs[0].detach(), *inputs[1:]), logp)[0].item()

    assert slope(agon.ARMS["agon"], 1.25) == 0 == slope(clip_higher, 1.3) and slope(clip_higher, 1.25) < 0


def test_a_game_that_is_no_subclass_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text("import agon\narm = agon.Arm(agon.AGON, game=dict)")
    with pytest.raises(UserError, match="subclass of agon.Game"):
        user_arms.find(str(tmp_path / "mine.py"))


class Twice(agon.Game):
    def cascade(self, drafter, challenger, problems, sampling):
        drafts = self.draft(drafter, problems, sampling) * 2
        return list(map(Duel, drafts, self.challenge(challenger, drafts, sampling)))


def test_two_challenges_for_each_draft_make_whole_groups(tmp_path):
    arm, settings = replace(agon.ARMS["agon"], game=Twice), preset(problems=3, group=4, dtype="float32")
    game = agon.Game(arm, COUNTDOWN, settings)
    played, flat = game.round(problems := game.batch(0), 0), 0
    for problem in problems:
        for role, size in ((0, 4), (1, 8)):
            group = list({duel[role] for duel in played.duels if duel.draft.problem == problem})
            rewards = torch.tensor([rollout.reward for rollout in group])
            expected = ((rewards - rewards.mean()) / rewards.std()).nan_to_num()
            assert len(group) == size and [r.advantage for r in group] == pytest.approx(expected.tolist(), abs=1e-5)
            flat += not expected.any()
    assert flat < 6 and metrics.of_step(game, 0, played)[0]["frac_reward_zero_std"] == pytest.approx(flat / 6, abs=1e-3)
    twin = copy.copy(game)
    assert type(twin) is Twice and twin.players is game.players and type(copy.copy(make_game())) is agon.Game


@pytest.mark.parametrize("kind", [staticmethod, lambda check: lambda self, *given: check(*given)])
def test_check_is_a_static_or_an_ordinary_method(kind, tmp_path):
    def check(task, settings):
        raise UserError(f"not {task.kind} in {settings.steps} steps")

    arm = replace(agon.ARMS["agon"], game=type("Picky", (agon.Game,), {"check": kind(check)}))
    with pytest.raises(UserError, match="not countdown in 50 steps"):
        train.train(preset(), tmp_path, arm=arm)


@pytest.mark.parametrize("method", ["prompt", "draft", "challenge", "brief", "respond", "answer"])
def test_an_export_refuses_a_game_that_answers_in_its_own_way(method, finished, tmp_path):
    arm = replace(agon.ARMS["agon"], game=type("Own", (agon.Game,), {method: lambda *_: None}))
    (run := Run(tmp_path / "run")).write("config.json", Run(finished).config | {"arm": rules.of(arm)})
    with pytest.raises(UserError, match=f"the {method} of Own"):
        export.check(run, tmp_path / "out")


def test_after_running_out_of_memory_the_loss_meets_each_rollout_once(monkeypatch):
    game = make_game()
    player, real, calls = game.players[0], scoring.token_logprobs, iter(range(99))
    rollouts = [duel.draft for duel in game.play(game.batch(0)[:2], 0)]
    for i, rollout in enumerate(rollouts):
        rollout.advantage = i - 2.0
    loss, whole = game.backward(player, rollouts, {}), gradient(player)
    player.base.budget.room = player.base.budget.shape.training(170, checkpoint=False)
    monkeypatch.setattr(
        scoring, "token_logprobs", lambda *given: torch.empty(2**50) if next(calls) == 1 else real(*given)
    )
    assert game.backward(player, rollouts, {}) == pytest.approx(loss) and close(gradient(player), whole)
    assert player.base.budget.shortages == 1
