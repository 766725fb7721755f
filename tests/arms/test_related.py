"""The neighbouring methods: each one's rule against an independent one, and all of them through the scripts."""

import json
import random
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from conftest import ROOT, close, gradient, metrics, refusal, slow_logprobs
from transformers import DynamicCache

import agon
import eval as evaluate
import train
from agonlib.analysis.arenas import maze as drawn
from agonlib.analysis.results import Study
from agonlib.arenas import maze
from agonlib.arms import _teaching, _voting, confidence, critic, dialogue, process
from agonlib.errors import UserError
from agonlib.graders.steps import sentences
from agonlib.problems import tasks
from agonlib.responses import parse
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits, fingerprint

ARMS = ("critic", "confidence", "cross-label", "process", "dialogue", "council", "disagree", "cache")
CONTROLS = ("imitate", "self-label", "tags-only", "monologue")
MAZE = replace(tasks.load_task("maze"), followed=())
NEAR = [problem for problem in MAZE.splits.train if maze.distance(problem) < 6]  # so that some responses are right
SMALL = replace(MAZE, splits=Splits(NEAR, MAZE.splits.validation[:2], MAZE.splits.test[:2]))
BRIEF = {"steps": 3, "problems": 3, "group": 3, "eval_samples": 1, "eval_every": 0, "escalation": 0, "save_every": 1}
PROBLEM = maze.make_problem(0, 2)


def game_of(arm, task=SMALL, **changes):
    return agon.Game(agon.ARMS[arm], task, preset("maze", arm=arm, **BRIEF | changes))


def said(game, text, player=0, problem=PROBLEM):
    """A graded rollout with this text."""
    own = game.players[player]
    parts = parse(text, own.base.chat.thinking, finished=True)
    rollout = _teaching.written(own, game.prompt(own, problem), text)
    verdict = game.task.submit(problem, parts.answer)
    return replace(rollout, summary=parts.summary, answer=parts.answer, well_formed=parts.well_formed, verdict=verdict)


def route(game, cells, player=0):
    return said(game, f"{cells} <answer> {cells} </answer>", player)


def settings_of(arm):
    own = {"process": {"kl": 0.1}, "critic": {"steps": 12, "lr": 0.01}}  # a reference to resume; time to learn to judge
    return preset("maze", arm=arm, **BRIEF | own.get(arm, {}))


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    @cache
    def run(arm):
        train.train(settings_of(arm), folder := tmp_path_factory.mktemp(arm), task=SMALL)
        return folder

    return run


def learned(folder):
    return (folder / "checkpoint.safetensors").read_bytes()


@pytest.mark.parametrize("arm", ARMS)
def test_an_arm_resumes_exactly_and_can_be_asked(arm, run_of, tmp_path, capsys):
    def cut(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train.train(settings_of(arm), tmp_path, task=SMALL, on_step=cut)
    train.train(settings_of(arm), tmp_path, resume=True, task=SMALL)
    for name in ("checkpoint.safetensors", "transcripts.jsonl", "outcomes.json"):
        assert (tmp_path / name).read_bytes() == (run_of(arm) / name).read_bytes()
    assert metrics(tmp_path) == metrics(run_of(arm))
    assert Run(tmp_path).has("warm_up.json") == (arm in ("critic", "process", "dialogue"))

    capsys.readouterr()
    evaluate.main([str(tmp_path), "--ask", "0 to 2", "--json"])
    shown = json.loads(capsys.readouterr().out)
    turns = len(shown["turns"]) if "turns" in shown else len(shown.keys() & {"draft", "challenge"})
    assert shown["problem"] == "from 0 to 2" and turns == {"council": 6, "disagree": 2, "cache": 2}.get(arm, 1)


@pytest.mark.parametrize("arm", ["critic", "confidence", "cross-label", "process"])
def test_with_no_verifier_scrambled_verdicts_change_no_byte(arm, run_of, tmp_path):
    scrambled = replace(SMALL, grade=lambda problem, answer: fingerprint(problem.text + answer) % 2 == 0)
    train.train(settings_of(arm), tmp_path, task=scrambled)
    assert metrics(tmp_path) != metrics(run_of(arm))
    assert any(line["grad_norm/a"] for line in Run(tmp_path).lines("metrics.jsonl"))
    assert (learned(tmp_path) == learned(run_of(arm))) == (arm != "process")  # which does have a verifier


@pytest.mark.parametrize("arm", ARMS + CONTROLS)
def test_an_arm_spends_the_matched_budget(arm):
    duels, _ = game_of(arm).round(NEAR[:2], 0)
    sampled = [r for duel in duels for r in duel if r.completion.logprobs]
    assert len(sampled) == 2 * 2 * BRIEF["group"] * (arm != "imitate")


def test_an_arm_says_what_a_file_lacks_before_a_study_begins(run_of, tmp_path, capsys):
    flags = ["--data", ROOT / "data" / "sample_code.jsonl", "--unsafe-code", "--decoder", "stock", "--out", tmp_path]
    needs = {"critic": "line", "imitate": "expert", "council": "votes", "self-label": "votes", "cache": "fast decoder"}
    for arm, named in needs.items():
        assert named in refusal(capsys, train.main, *flags, "--arm", "grpo", arm) and not any(tmp_path.iterdir())
    game_of("process", max_tokens=1).warm_up()
    assert "no well-formed response" in capsys.readouterr().err
    with pytest.raises(UserError, match="warm-up"):
        train.train(replace(settings_of("dialogue"), init=str(run_of("confidence"))), tmp_path)


def test_the_critic_sees_both_orders_and_is_paid_by_the_table(monkeypatch):
    game, expert = game_of("critic", group=8), maze.expert(PROBLEM)
    b = game.players[1]
    decode = b.base.chat.tokenizer.decode
    for reply in "120x":
        monkeypatch.setattr(b, "sample", lambda prompts, _, x=reply: [said(game, x).completion] * len(prompts))
        episodes = game.duels(*game.players, [PROBLEM] * 8, Sampling((0,), 2.0))
        game.score(episodes)
        for answer, fresh in (e for e in episodes if e[0].answer != expert):
            place = "12"[not decode(fresh.prompt.ids).startswith(f"<user> draft : {expert} from")]
            wanted = {"0": (0.6, 0.55), "x": (0.6, 0), place: (0, 1)}.get(reply, (1, 0))
            assert (answer.reward - 0.5 * answer.well_formed, fresh.reward) == pytest.approx(wanted)
    monkeypatch.setattr(b, "sample", lambda prompts, _: [said(game, "1").completion] * len(prompts))
    first = [r.right for r in critic.judge(b, [("from 0 to 2", expert, "0")] * 200, Sampling((0,)))]
    assert 0.35 < np.mean(first) < 0.65

    game.review(episodes)
    later = game.duels(*game.players, [NEAR[0]] * 8, Sampling((1,)))
    assert {old.problem.text for old in game.replayed} == {PROBLEM.text} and len(game.replayed) == 8
    assert {fresh.problem.text for _, fresh in later} == {NEAR[0].text}


def test_imitation_takes_the_gradient_of_the_experts_log_probability():
    game = game_of("imitate")
    (player,), duels = game.players, game.play(NEAR[:2], 0)
    game.score(duels)
    shown = [r for duel in duels for r in duel]
    assert all(maze.grade(r.problem, parse(r.text).answer) for r in shown)
    game.backward(player, shown, {})
    ours = gradient(player)
    player.optimizer.zero_grad()
    (-torch.cat([slow_logprobs(player, r, 1.0) for r in shown]).mean()).backward()
    assert close(ours, gradient(player))


def test_confidence_is_the_top_two_margin_over_the_answers_tokens():
    game = game_of("confidence")
    (player,), rollout = game.players, said(game, "0 1 <answer> 0 1 11 </answer>")
    player.base.peft.set_adapter(player.adapter)
    probs = player.base.peft(torch.tensor([rollout.prompt.ids + rollout.completion.tokens])).logits[0].softmax(-1)
    ranked = probs[-6:-3].sort(descending=True).values  # from <answer> on, up to the last cell
    found = confidence.confidences(player, [rollout, said(game, "0 1")])
    assert found == pytest.approx([(ranked[:, 0] - ranked[:, 1]).mean().item(), 0], abs=1e-4)

    rng = np.random.default_rng(0)
    sure, right = rng.random(200), rng.random(200) < 0.5
    bins = [(k / 10 <= sure) & (sure < (k + 1) / 10) for k in range(10)]
    textbook = sum(own.mean() * abs(sure[own].mean() - right[own].mean()) for own in bins)
    assert confidence.calibration_errors(sure, right).mean() == pytest.approx(textbook)


@pytest.mark.parametrize("arm, paid", [("cross-label", [[0, 0, 2], [2, 0, 0]]), ("self-label", [[2, 2, 0], [0, 2, 2]])])
def test_a_label_is_a_majority_whether_or_not_it_is_right(arm, paid):
    game, x, y = game_of(arm), "0 1 2", "0 1"
    duels = [(route(game, a), route(game, b, 1)) for a, b in ((x, x), (x, y), (y, y))]
    game.score(duels)
    assert [[r.reward - 0.5 for r in side] for side in zip(*duels, strict=True)] == paid
    assert game.review(duels)["the label is right"] == 0.5
    silent = said(game, "0")
    assert _voting.majority(game.task, [silent, silent, duels[0][0]]) is duels[0][0]


def test_a_step_earns_by_its_tag_and_only_its_own_tokens_get_the_credit():
    game = game_of("process", group=2)
    texts = [  # draft plans, to explores, from reflects
        "draft 2 to 0 1 to 2 <answer> 0 1 2 </answer>",
        "draft 2 to 0 1 to 0 from 1 <answer> 0 1 </answer>",  # two cells again
        "draft 2 to 0 to 55 from 54 <answer> 0 55 54 </answer>",  # through a wall, then on
        "0 1 <answer> 0 1 </answer>",
    ]
    rollouts = [said(game, text) for text in texts]
    rewards = [[step.reward for step in process.tagged_steps(game, r)] for r in rollouts]
    assert rewards == [[1, 1, 1], [0, 1, 0, 0], [0, 1, 0, 1], []]
    game.score([rollouts[:2], rollouts[2:]])
    plan, explore, reflect = (
        agon.group_advantages(torch.tensor(r)) for r in ([1.0, 0, 0], [1.0, 1, 1, 0, 1, 0], [0, 1.0])
    )
    wanted = torch.stack([plan[1]] * 2 + [explore[2]] * 3 + [explore[3]] * 2 + [reflect[0]] * 2).tolist() + [0] * 5
    assert rollouts[1].credit == pytest.approx(wanted) and not any(rollouts[3].credit)

    (player,), n = game.players, sum(map(len, rollouts))
    game.backward(player, rollouts, {})
    ours = gradient(player)
    player.optimizer.zero_grad()
    sum(
        -(slow_logprobs(player, r, 1.0) * (r.advantage + torch.tensor(r.credit))).sum() / n for r in rollouts
    ).backward()
    assert close(ours, gradient(player))


def test_arithmetic_is_checked_only_where_it_is_plainly_an_equation():
    rng = random.Random(0)
    for _ in range(300):
        (a, b, c), slip = rng.choices(range(1, 50), k=3), rng.choice([0, 0, 1, -2])
        sign, value = rng.choice([("+", a + b * c), ("-", a - b * c)])
        faults = [step.fault for step in sentences(f"So we have {a} {sign} {b} * {c} = {value + slip} pens. Done.")]
        assert [bool(fault) for fault in faults] == [slip != 0, False]
    for true in (
        "x + 2 + 3 = 9",
        "2 * 3 = 5 + 1",
        "10 / 3 = 3.33",
        "1 / 2 = 50%",
        "half of 4 + 2 = 3",
        "1,000 + 5 = 1,005",
    ):
        assert not any(step.fault for step in sentences(true))
    assert sentences("1 / 0 = 1")[0].fault


def test_a_dialogue_needs_both_voices_and_a_compound_both_parts():
    game = game_of("dialogue", group=2, problems=8)
    one, other = "draft 0 1 to 0 1 2 <answer> 0 1 2 </answer>", "draft 1 to 1 2 <answer> 1 2 </answer>"
    both = dialogue.compound(PROBLEM, maze.make_problem(1, 2))
    rollouts = [said(game, one), route(game, "0 1 2")]
    rollouts += [said(game, text, problem=both) for text in (f"{one} {other}", f"{one} {one}")]
    game.score([rollouts[:2], rollouts[2:]])
    assert [r.reward for r in rollouts] == [2.5, 2, 2.5, 0.5]
    drawable = [drawn.can_draw({"problem": p.text}, {"overrides": []}) for p in (PROBLEM, both)]
    assert drawable == [True, False]
    assert [isinstance(p, dialogue.Compound) for p in game.batch(0)] == [False] * 7 + [True]


@pytest.mark.parametrize("arm, control", [("dialogue", "monologue"), ("process", "tags-only")])
def test_a_control_gets_as_much_warm_up_and_its_lessons_earn_the_format_reward(arm, control, monkeypatch):
    taught = {}
    for name in (arm, control):
        for module in (dialogue, process):
            monkeypatch.setattr(module, "teach", lambda _, lessons, sampled: (lessons, sampled))
        game = game_of(name)
        lessons, sampled = game.warm_up()
        taught[name] = [lesson.prompt for lesson in lessons], sampled
        duels = [[said(game, lesson.text, problem=lesson.problem)] * 2 for lesson in lessons]
        game.pay(duels)
        assert all(r.terms["format"] for duel in duels for r in duel)
    assert taught[arm] == taught[control] and taught[arm][0]


def test_a_council_goes_round_its_ring_and_votes_on_revisions():
    game = agon.Game(replace(agon.ARMS["council"], players=4), SMALL, preset("maze", **BRIEF))
    assert ["".join(p.name for p in game.roles(step)) for step in range(5)] == ["ab", "bc", "cd", "da", "ab"]
    problems, sampling = NEAR[:6], Sampling((0,))
    *turns, voted = game.answer(game.players, problems, sampling)
    for i, member in enumerate(game.players):
        for heard, revision in zip(turns[(i - 1) % 4], turns[4 + i], strict=True):
            assert revision.prompt == game.prompt(member, heard.problem, heard.summary)
    for winner, *cast in zip(voted, *turns[4:], strict=True):
        answers = [r.answer for r in cast if r.answer]
        assert answers.count(winner.answer) == max(map(answers.count, answers))
    controls = game.controls(game.players, turns[0], sampling)
    assert len(controls["vote"]) == len(turns) + 1 and {r.player for r in controls["misled"][3]} == {"base"}


def test_disputed_problems_come_back_in_proportion_and_settled_ones_do_not():
    game = game_of("disagree", group=4, problems=2)
    right, wrong = route(game, "0 1 2"), route(game, "0")

    def duels(problem, differing):
        draft = replace(right, prompt=game.prompt(game.players[0], problem))
        return [agon.Duel(draft, wrong)] * differing + [agon.Duel(draft, right)] * (4 - differing)

    game.review(duels(NEAR[0], 3) + duels(NEAR[1], 1) + duels(NEAR[2], 4))
    game.review(duels(NEAR[2], 0))
    drawn = [game.batch(step)[0] for step in range(400)]
    assert set(drawn) == set(NEAR[:2]) and drawn.count(NEAR[0]) / 400 == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize("family", ["qwen3", "llama"])
def test_a_handed_cache_equals_one_that_transformers_builds_in_place(family, tiny):
    task = replace(tasks.load_task("arithmetic"), instruction="Add.")
    game = game_of("cache", task, model=tiny(family), max_tokens=5)
    (a, b), problem = game.players, Problem("1 + 1?")
    for parameter in (*a.parameters, *b.parameters):
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))
    for parameter in a.parameters:
        parameter.data *= 0.5
    draft = said(game, "it is two<answer>2</answer>", problem=problem)
    read = []
    with a.base.decoder.embed_tokens.register_forward_hook(lambda _, ids, __: read.append(ids[0])):
        (challenge,) = game.challenge(b, [draft], Sampling((0,), 1.0, 1.0))
    challenge.advantage = 1.0
    game.backward(b, [challenge], {})
    ours, ids = gradient(b), challenge.prompt.ids + challenge.completion.tokens
    assert all(p.grad is None for p in a.parameters) and all((seen >= 0).all() for seen in read)
    b.optimizer.zero_grad()

    # The slow way. The drafter reads its draft at shifted positions, so no key needs turning.
    handed = [i for i, token in enumerate(ids) if token < 0]
    own = draft.prompt.ids + draft.completion.tokens[: len(handed)]
    model, theirs, kept = b.base.peft, DynamicCache(), DynamicCache()
    model.set_adapter(a.adapter)
    with torch.no_grad():
        model(torch.tensor([own]), position_ids=torch.arange(len(own))[None] + handed[-1] + 1 - len(own), cache=theirs)
    model.set_adapter(b.adapter)
    model(torch.tensor([ids[: handed[0]]]), cache=kept)
    for i, layer in enumerate(theirs.layers):
        kept.update(layer.keys[:, :, -len(handed) :], layer.values[:, :, -len(handed) :], i)
    logits = model(torch.tensor([ids[handed[-1] + 1 :]]), cache=kept).logits[0, -len(challenge) - 1 : -1]
    slow = logits.log_softmax(-1)[range(len(challenge)), challenge.completion.tokens]
    (-slow.mean()).backward()
    assert len(handed) == len("it is two") and challenge.completion.logprobs == pytest.approx(slow.tolist(), abs=1e-3)
    assert close(ours, gradient(b), 1e-3)


def test_the_recorded_study_has_three_seeds_of_each_arm_and_the_docs_print_it():
    study, page = Study.load(ROOT / "data" / "runs" / "related"), (ROOT / "docs" / "variants.md").read_text("utf-8")
    table = {cells[0]: cells[2] for cells in study.table()}
    for arm in (*ARMS, *CONTROLS, "zero-shot", "grpo", "agon"):
        assert sorted(study.arms[arm]) == [0, 1, 2] and table[arm] in page


def test_tags_voices_and_answers_are_found_under_a_real_template_that_thinks(tiny, monkeypatch):
    task = tasks.withholding(tasks.load_task("arithmetic"), preset(withhold="value"))
    text, problem = "<think>é</think>\nWe add 1 + 2 = 4 first. So it is 3.\n<answer>3</answer>", Problem("1 + 2?", "3")
    lessons = {}
    for module in (process, dialogue):
        game = game_of(module.__name__.split(".")[-1], task, model=tiny("qwen3_5"), thinking=True)
        (player,), attempt = game.players, said(game, text, problem=problem)
        attempt.summary = task.withhold(attempt.summary, "3")
        monkeypatch.setattr(module, "first_attempts", lambda *_, attempt=attempt: ([attempt], None))
        monkeypatch.setattr(game, "challenge", lambda *_, attempt=attempt: [attempt])
        monkeypatch.setattr(module, "teach", lambda _, taught, sampled: taught)
        (lesson,) = game.warm_up()
        assert player.base.chat.decode(lesson.completion.tokens) == lesson.text
        lessons[module] = game, said(game, lesson.text, problem=problem)
    game, rollout = lessons[process]
    steps = [(rollout.text[step.start : step.end].strip(), step.reward) for step in process.tagged_steps(game, rollout)]
    assert steps == [
        ("<planning> 1 + 2?", 1),
        ("<explore> We add 1 + 2 = 4 first.", 0),
        ("<reflection> So it is 3.", 1),
    ]
    game, rollout = lessons[dialogue]
    assert game.voices(game.players[0], rollout.working) == ("We add 1 + 2 = 4 first. So it is 3.",) * 2
    (place,) = confidence.answer_tokens(game.players[0], rollout)
    assert game.players[0].base.chat.tokenizer.decode(rollout.completion.tokens[place - 1 : place + 2]) == ">3<"


def test_a_dry_run_counts_the_longer_cap_of_a_dialogue(capsys):
    def tokens_in_all(*flags):
        train.main(["--preset", "maze", "--dry-run", *flags])
        return int(re.search(r"\((\d+) tokens in all", capsys.readouterr().out)[1])

    cap = game_of("dialogue").players[0].settings.max_tokens
    assert tokens_in_all("--arm", "agon", "dialogue") == tokens_in_all("--max-tokens", str(cap)) > tokens_in_all()
