"""eval.py --model, --predict and --export."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import transformers
from conftest import COUNTDOWN, ENV, FAMILIES, PROBLEMS, QUICK, make_game, refusal

import eval as evaluate
import train
from agonlib.graders import programs
from agonlib.measure import evaluation, export
from agonlib.problems import tasks
from agonlib.rollouts import Sampling
from agonlib.settings import preset
from agonlib.store.runs import Run
from agonlib.task import Problem

pytestmark = pytest.mark.usefixtures("no_pictures")
GREEDY = Sampling((0,), top_p=1e-9)
# Runs each folder's program as its card prints it, where our package cannot be imported.
ALONE = """
import json, re, sys
from pathlib import Path
sys.modules["agon"] = sys.modules["agonlib"] = None
for folder, problems in json.loads(sys.argv[1]).items():
    program = re.search("```python(.*)```", Path(folder, "README.md").read_text("utf-8"), re.DOTALL)[1]
    sys.path[0], sys.argv[1:] = folder, problems
    exec(program, {"__name__": "__main__", "__file__": folder + "/cascade.py"})
    for name in [name for name in sys.modules if name.startswith("agon_text")]:
        del sys.modules[name]
"""


def printed(capsys, *flags):
    capsys.readouterr()
    evaluate.main(list(map(str, flags)))
    return capsys.readouterr()


def test_an_untrained_model_scores_as_in_a_run_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["--model", "pocket", "--data", "countdown", "--eval-problems", 4]
    rows = json.loads(printed(capsys, *flags, "--json").out)["rows"]
    assert not list(tmp_path.iterdir())
    evaluation.BASELINES.clear()
    train.main([*map(str, flags), "--arm", "moa", "--out", "run"])
    assert rows == json.loads(printed(capsys, "run", "--json").out)["rows"] and len(rows) == 2


def test_predictions_keep_the_order_of_the_file_and_its_repeats(finished, tmp_path, capsys):
    texts = [problem.text for problem in COUNTDOWN.splits.test[9::-1]] * 2  # three batches
    (path := tmp_path / "new.csv").write_text("\n".join(["question", *texts]))
    out, err = printed(capsys, finished, "--predict", path, "--json")
    found = json.loads(out)["predictions"]
    assert [p["problem"] for p in found] == texts and "20/20" in err
    assert all(list(p) == ["problem", "draft", "response", "answer"] and p["answer"] in p["response"] for p in found)
    assert any(COUNTDOWN.grade(Problem(p["problem"]), p["answer"]) for p in found)
    lines = printed(capsys, finished, "--predict", path).out.splitlines()
    assert all(p["problem"] in line and line.endswith(p["answer"]) for p, line in zip(found, lines, strict=True))


def test_the_exported_program_answers_as_we_do_without_our_package(finished, tiny, tmp_path, capsys):
    printed(capsys, finished, "--export", tmp_path / "pocket")
    game, _ = evaluate.load_game(finished)
    games = {"pocket": (game, evaluation.named(game, Run(finished).read("outcomes.json")["order"]))}
    card, row = (tmp_path / "pocket" / "README.md").read_text("utf-8"), printed(capsys, finished).out.splitlines()[2]
    assert row in card and str(finished) not in card

    # Every family, with adapters that matter; one player in both roles, one pass, and a task that withholds code.
    arms = dict(zip(FAMILIES, ("agon", "self-refine", "grpo", "agon", "agon"), strict=True))
    for family, arm in arms.items():
        task = tasks.withholding(replace(COUNTDOWN, withhold=programs.explanation), preset(withhold="value"))
        thinking = family in ("qwen3_5", "gemma4")
        game = make_game(arm, task, model=tiny(family), max_tokens=6, thinking=thinking, withhold="value")
        for parameter in (p for player in game.players for p in player.parameters):
            parameter.data.normal_(0, 0.05)
        games[family] = game, game.roles(1)[: 1 + game.arm.cascade]
        export.write(Run(tmp_path), *games[family], 0, tmp_path / family)

    problems, ours = [*PROBLEMS[:2], Problem("use 1 2 <|im_end|> 3 to make {summary} 6")], []
    for game, order in games.values():
        for *drafts, last in zip(*game.answer(order, problems, GREEDY), strict=True):
            draft = drafts[0].text if drafts else None
            ours.append({"problem": last.problem.text, "draft": draft, "response": last.text, "answer": last.answer})
    for path in tmp_path.glob("*/*/generation_config.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"do_sample": False}))
    jobs = json.dumps({str(tmp_path / name): [problem.text for problem in problems] for name in games})
    result = subprocess.run([sys.executable, "-c", ALONE, jobs], cwd=tmp_path, env=ENV, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert list(map(json.loads, result.stdout.splitlines())) == ours

    game, order = games["llama"]
    (draft,) = game.draft(order[0], PROBLEMS[:1], Sampling((0,), 1.0, 1.0))
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "llama" / "drafter")
    logits = model(torch.tensor([draft.prompt.ids + draft.completion.tokens])).logits[0, len(draft.prompt.ids) - 1 : -1]
    theirs = logits.log_softmax(-1)[range(len(draft)), draft.completion.tokens]
    assert torch.allclose(theirs, torch.tensor(draft.completion.logprobs), atol=1e-3)


def test_a_tasks_own_withholding_holds_after_loading_and_is_never_exported_without(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(
        "from dataclasses import replace\nfrom agonlib.problems import tasks\n"
        "task = replace(tasks.load_task('countdown'), withhold=lambda summary, answer: f'so {answer}')"
    )
    flags = ["--preset", "pocket", "--data", str(tmp_path / "own.py"), "--withhold", "value", "--steps", "1"]
    train.main([*QUICK, *flags, "--eval-problems", "1", "--out", str(run := tmp_path / "run")])
    duels = [*Run(run).lines("transcripts.jsonl"), json.loads(printed(capsys, run, "--ask", "7 3 5 22", "--json").out)]
    assert {duel["summary"] for duel in duels} == {"so [withheld]"}
    assert "`withhold` of its own" in refusal(capsys, evaluate.main, run, "--export", "out")
    assert not (tmp_path / "out").exists()

    game = make_game(task=tasks.withholding(COUNTDOWN, preset(withhold="value")), withhold="value")
    export.write(Run(tmp_path), game, game.players, 0, tmp_path / "out")
    monkeypatch.syspath_prepend(tmp_path / "out")
    assert __import__("agon_text").withhold("It is $1,200.", "1200") == "It is $[withheld]."


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--model pocket", "goes with --data"),
        ("{run} --model pocket --data countdown", "one or the other"),
        ("{run} --data countdown --max-tokens 9", "goes with --model"),
        ("{run} --data countdown --eval-problems 0", "above 0"),
        ("{run} --predict absent.csv", "absent.csv"),
        ("{run} --predict a.csv --export out", "different jobs"),
        ("{run} --export {run}", "not empty"),
    ],
)
def test_a_mistake_gets_one_line(flags, message, finished, capsys):
    assert message in refusal(capsys, evaluate.main, *(word.format(run=finished) for word in flags.split()))


def test_an_export_that_fails_or_is_killed_is_not_in_the_way_of_the_next(finished, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(export, "_card", lambda *_: 1 / 0)
        assert "left nothing (ZeroDivisionError" in refusal(capsys, evaluate.main, finished, "--export", tmp_path)
    assert not list(tmp_path.iterdir())
    for left in (".partial/challenger", "drafter"):  # as after a kill between two renames
        (tmp_path / left).mkdir(parents=True)
        (tmp_path / left / "half").touch()
    printed(capsys, finished, "--export", tmp_path)
    assert not list(tmp_path.rglob("half")) and (tmp_path / "drafter" / "config.json").is_file()


def test_greedy_predictions_take_the_likeliest_token_and_hand_back_the_rows_columns(finished, tmp_path, capsys):
    (path := tmp_path / "new.csv").write_text("id,question\n" + "".join(f"q{i},{PROBLEMS[0].text}\n" for i in range(8)))
    sampled, greedy = (
        json.loads(printed(capsys, finished, "--predict", path, "--json", *flag).out)["predictions"]
        for flag in ([], ["--greedy"])
    )
    assert len({p["draft"] for p in greedy}) == 1 < len({p["draft"] for p in sampled})
    assert [p["columns"] for p in greedy] == [{"id": f"q{i}"} for i in range(8)]


def test_an_untrained_model_gets_the_preset_that_training_would(monkeypatch, capsys):
    flags = ["--model", "pocket", "--data", "arithmetic"]
    chosen = train.read_flags(flags)[0].settings.preset
    assert f"preset {chosen}," in printed(capsys, *flags, "--eval-problems", 1, "--max-tokens", 2).err


def test_an_export_reads_a_boxed_answer_without_agon(finished, tmp_path):
    evaluate.main([str(finished), "--export", str(tmp_path)])
    script = r"import sys; sys.modules['agonlib'] = None; import agon_text; print(agon_text.parse(r'\boxed{7}').answer)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "7"
