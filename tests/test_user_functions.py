"""Users' graders and reward functions are called as TRL calls them, and cannot spoil a result in silence."""

import json
import math
import os
import random
import signal
import sys
import threading
from dataclasses import replace

import math_verify
import pytest
import torch
from conftest import COUNTDOWN, refusal
from trl import rewards as trl

import agon
import eval as evaluate
import train
from agonlib import calls
from agonlib.analysis.results import Study
from agonlib.errors import UserError
from agonlib.problems import tasks
from agonlib.prompts import REQUEST, Prompts
from agonlib.responses import parse
from agonlib.rollouts import Completion, Duel, Prompt, Rollout, settled
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Problem, Splits

pytestmark = pytest.mark.usefixtures("no_pictures")
SMALL = preset(steps=2, problems=2, group=3, eval_problems=8, eval_samples=2, escalation=0, dtype="float32")
CHAT = [{"role": "user", "content": "What is 6 times 9?"}]
SUM = Problem("What is 6 times 9?", "54", columns={"prompt": CHAT, "solution": "$54$"})


def said(text, problem=SUM, verdict=False, tokens=(5, 5, 5, 5, 6)):
    return Rollout("a", Prompt(problem, ()), Completion(tokens, [], True, text), "", None, True, settled(verdict))


def paid(functions, rollouts):
    return replace(COUNTDOWN, reward_funcs=functions).further_terms(rollouts)


def test_trls_own_functions_give_what_they_give_in_trl():
    texts = ["<think>a</think>So <answer>\\boxed{54}</answer>", "<answer>\\boxed{45}</answer>"]
    functions = [trl.accuracy_reward, trl.think_format_reward, trl.get_soft_overlong_punishment(6, 2)]
    functions += [trl.get_repetition_penalty_reward(2), trl.get_cosine_scaled_reward(10)]
    theirs = {"completions": [[{"role": "assistant", "content": text}] for text in texts], "solution": ["$54$"] * 2}
    theirs |= {"prompts": [CHAT] * 2, "completion_ids": [[5, 5, 5, 5, 6]] * 2}
    ours = paid(functions, rollouts := list(map(said, texts)))
    assert [list(own.values()) for own in ours] == list(map(list, zip(*(f(**theirs) for f in functions), strict=True)))
    assert [own["accuracy_reward"] for own in ours] == [1, 0] and rollouts[1].notes["solution"] == "$54$"
    assert parse(texts[0], thinking=True).well_formed


def test_a_grader_on_math_verify_grades_in_training_and_for_saved_responses():
    task = replace(COUNTDOWN, grade=lambda p, answer: math_verify.verify(*map(math_verify.parse, (p.answer, answer))))
    assert [task.submit(SUM, answer).result() for answer in ("54", "45", "108/2")] == [True, False, True]


def test_a_call_has_one_problem_its_own_copies_and_the_trainers_state(tmp_path):
    seen = []

    async def watch(prompts, completions, seed, trainer_state, log_metric, log_extra, **_):
        for prompt in prompts:
            prompt.append("more")
        seen.append((len(set(seed)), {len(prompt) for prompt in prompts}, trainer_state.global_step))
        log_metric("quarter", 0.25)
        log_extra("size", [len(completion[0]["content"]) for completion in completions])
        return [trainer_state.max_steps if number % 2 else None if number % 4 else math.nan for number in seed]

    problems = [replace(p, columns={"prompt": [], "seed": i}) for i, p in enumerate(COUNTDOWN.splits.train[:26])]
    task = replace(COUNTDOWN, splits=Splits(problems[:16], problems[16:18], problems[18:]), reward_funcs=[watch])
    train.train(replace(SMALL, problems=4), tmp_path, task=task)
    assert {(groups, *lengths) for groups, lengths, _ in seen} == {(1, 1)} and {x for *_, x in seen} == {0, 1, 2}
    run = Run(tmp_path)
    assert {line.get("rewards/watch", 2) for line in run.lines("metrics.jsonl")} == {2}
    assert run.lines("metrics.jsonl")[0]["logged/quarter"] == 0.25
    draft = run.lines("transcripts.jsonl")[0]["draft"]
    assert draft["notes"] == {"size": str(len(draft["text"]))}
    assert sorted(map(str, run.read("outcomes.json")["methods"]["agon"]["rewards"]["watch"])) == 4 * ["2.0"] + 4 * [
        "None"
    ]
    assert Study([run]).estimate("agon", "reward watch").mean == 2


def test_sums_that_differ_only_by_rounding_are_a_flat_group():
    rng = random.Random(0)
    for _ in range(200):
        parts = [rng.randint(-9, 9) / 10 for _ in range(4)]
        sums = torch.tensor([sum(rng.sample(parts, 4)) for _ in range(6)], dtype=torch.float64)
        assert not agon.group_advantages(sums).any()
    assert agon.group_advantages(torch.tensor([2.5, 2.500001], dtype=torch.float64))[1] > 0.7


@pytest.mark.parametrize("arm", ["agon", "margin", "zero-sum", "team", "compete"])
@pytest.mark.parametrize("verdicts, rewards", [((None, True), [0, 2]), ((True, None), [2, 0]), ((None, 0.5), [0, 1])])
def test_no_bonus_or_fine_rests_on_an_unknown_verdict(arm, verdicts, rewards):
    duel = Duel(*(said("", verdict=verdict) for verdict in verdicts))
    agon.without_players(agon.ARMS[arm], COUNTDOWN, SMALL).pay([duel])
    assert [rollout.terms["table"] for rollout in duel] == rewards


def test_a_grader_that_exits_or_changes_its_row_spoils_nothing(capsys):
    def grade(problem, answer):
        problem.columns["prompt"].clear()
        sys.exit()

    assert replace(COUNTDOWN, grade=grade).submit(SUM, "1").result() is None and SUM.columns["prompt"]
    assert "SystemExit" in capsys.readouterr().err

    async def leaves(**_):
        sys.exit()

    for function in (lambda **_: sys.exit(), lambda **_: None, leaves):
        with pytest.raises(UserError, match="The reward function .* failed"):
            paid([function], [said("")])


def test_what_a_function_or_its_child_prints_stays_out_of_standard_output(capfd):
    paid([lambda **_: print("mine") or [os.system("echo its")]], [said("")])
    assert [text.split() for text in capfd.readouterr()] == [[], ["mine", "its"]]


def test_a_grader_that_hangs_is_named_and_ctrl_c_ends_it(monkeypatch):
    notes = []
    monkeypatch.setattr(calls, "PATIENCE", 0.01)
    main = threading.get_ident()
    monkeypatch.setattr(
        calls, "print", lambda x, file: (notes.append(x), signal.pthread_kill(main, signal.SIGINT)), False
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        replace(COUNTDOWN, grade=lambda *_: threading.Event().wait(60)).submit(SUM, "17")
    signal.signal(signal.SIGINT, before)
    assert "Waiting for the grader, on the answer '17'" in notes[0]


def test_prompts_of_ones_own_still_ask_for_an_answer():
    def told(**prompts):
        task = replace(COUNTDOWN, prompts=Prompts(**prompts)).asking()
        return task.turns("P", None, preset("gpu"), False)

    request = REQUEST.format(answer_is="the expression")
    assert told(drafter_system="Be brief.") == (("system", f"Be brief.\n\n{request}"), ("user", "P"))
    assert told(drafter_system="") == (("user", f"P\n\n{request}"),)
    assert told(drafter_system="Use \\boxed{}.")[0] == ("system", "Use \\boxed{}.")


def test_a_tasks_system_prompt_is_dropped_on_request_and_a_column_is_never_dropped_in_silence(tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text(
        "from agonlib.task import Problem, Task, split_by_hash\n"
        "rows = [Problem(f'use 1 2 {i} to make 6', columns={'system': 'Be kind.'}) for i in range(40)]\n"
        "task = Task(split_by_hash(rows), lambda *_: True, before=(('system', 'Be terse.'),))\n"
    )
    assert tasks.task_of(preset(data=str(file))).before == (("system", "Be terse."),)
    assert tasks.task_of(preset(data=str(file), system_prompt=False)).before == ()
    train.main(["--preset", "pocket", "--data", str(file), "--dry-run"])
    assert "not shown the columns 'system'" in (out := capsys.readouterr().out) and "Every row" not in out


def test_predictions_are_strict_json_and_a_row_that_is_too_long_is_refused_first(finished, tmp_path, capsys):
    (file := tmp_path / "new.jsonl").write_text('{"question": "use 1 2 3 to make 6", "weight": 1e999}\n')
    evaluate.main([str(finished), "--predict", str(file), "--json"])
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["predictions"][0]["columns"] == {
        "weight": None
    }
    file.write_text("".join(json.dumps({"question": "use 1 " * count}) + "\n" for count in (2, 1000)))
    assert "new.jsonl, line 2: it needs 2," in refusal(capsys, evaluate.main, finished, "--predict", file)


def test_an_answer_stated_after_a_box_is_the_answer():
    assert parse("So \\boxed{v = 3t}.\n**Final Answer:** 12", finished=True).answer == "12"
    assert parse("Answer: see below\nIt is \\boxed{12}", finished=True).answer == "12"
    assert parse("The final answer is $\\boxed{12}$.", finished=True).answer == "12"
