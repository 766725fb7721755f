"""Every part of a problem reaches the model, and whatever does not is named."""

import itertools
import json
import shutil
from dataclasses import replace

import pytest
from conftest import ROOT, refusal

import eval as evaluate
from agonlib.errors import UserError
from agonlib.loop import dry_run
from agonlib.measure import rescore
from agonlib.problems import kinds, sources, tasks
from agonlib.settings import Settings
from agonlib.store import resuming
from agonlib.store.runs import Run
from agonlib.task import Problem

COLOURS = ["red", "green", "blue"]


@pytest.fixture
def save(tmp_path):
    def save(*rows):
        (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    return save


@pytest.mark.parametrize(
    "row",
    [
        {"choices": COLOURS, "answer": 1},
        {"choices": COLOURS, "answer": "1.0"},
        {"choices": COLOURS, "answer": "Green"},
        {"choices": COLOURS, "answer": "(b)"},
        {"choices": COLOURS, "answer": ["B) green"]},
        {"options": COLOURS, "answer": "B", "answer_index": 1},
        {"endings": COLOURS, "label": "1"},
        {"options": ["(A) red", "(B) green", "(C) blue"], "answer": "B"},
        {"options": ["A)red", "B)green", "C)blue"], "correct": "B"},
        {"options": {"A": "red", "B": "green", "C": "blue"}, "answer": "green"},
        {"choices": {"text": COLOURS, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"choices": [{"label": k, "text": v} for k, v in zip("ABC", COLOURS, strict=True)], "answerKey": "B"},
        *[
            {"options": cell, "answer": "b"}
            for cell in (
                str(COLOURS),
                "['red' 'green'\n 'blue']",
                "red | green | blue",
                "a ) red , b ) green , c ) blue",
            )
        ],
        {"options": "A. red\nB. green\nC. blue", "answer": "B"},
        {"C": "blue", "A": "red", "B": "green", "D": "", "answer": "B"},
        {"Option 1": "red", "Option 2": "green", "Option 3": "blue", "Correct answer": 2},
        {"choice_a": "red", "choice_b": "green", "choice_c": "blue", "answer": "choice_b"},
        {"Answer 1": "red", "Answer 2": "green", "Answer 3": "blue", "Correct": 2},
        {"options": COLOURS, "answer": None, "label": "B"},
        {"question": {"stem": "Grass?", "choices": COLOURS}, "answerKey": "B"},
        {"question": {"text": "Grass?", "options": COLOURS, "answer": "B"}, "id": 1},
    ],
)
def test_options(save, row):
    expected = Problem("Grass?\nA) red\nB) green\nC) blue", "B", options=tuple(COLOURS))
    assert sources.read_problems(save({"question": "Grass?"} | row)) == [expected]
    assert sources.read_questions(save({"question": "Grass?"} | row)) == [replace(expected, answer="")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"choices": [2, 3, 5], "answer": 2}, "could be an option's place or another option's text"),
        ({"choices": ["1 cm", "3 cm"], "answer": 1}, "could be an option's place"),
        ({"choices": COLOURS, "answer": 3}, "count from 0"),
        ({"choices": COLOURS, "answer": "pink"}, "not one of its options"),
        ({"choices": COLOURS, "answer": "A, C"}, "not one of its options"),
        ({"choices": COLOURS, "answer": ["A", "C"]}, "several right options"),
        ({"choices": ["red", "", "blue"], "answer": "C"}, "has an empty one"),
        ({"answer": [5, 5]}, "may be one answer"),
        ({"answer": [5, 5.0]}, "may be one answer"),
        ({"answer": ["up", "down", "up"]}, "may be one answer"),
        ({"answer": {"target": 24, "cards": [4, 6]}}, "object with several parts"),
        ({"target": 24, "nums": [4, 6]}, "number to reach"),
        ({"answer": "Not found"}, "placeholder"),
        ({"answer": "\\text{Proof.}"}, "placeholder"),
        ({"answer": "She buys 3 + 4 = 7 pens in all"}, "marks no final one"),
        ({"answer": "\theta + 1"}, "lost a backslash"),
        ({"answer": "\nu"}, "lost a backslash"),
        ({"answer": "x \ne 1"}, "lost a backslash"),
        ({"answer": "\rho"}, "lost a backslash"),
        ({"answer": "1", "context": [[[[["deep"]]]]]}, "nested over 4"),
    ],
)
def test_a_doubtful_row_is_named(save, row, message):
    with pytest.raises(UserError, match=message) as caught:
        sources.load(save({"question": "Q?"} | row))
    assert "line 1" in str(caught.value)


def turns(role, content, **texts):
    return [{role: name, content: text} for name, text in texts.items()]


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"instruction": "Add 3 to it.", "input": "3"}, "Add 3 to it.\n\n3"),
        ({"instruction": "Add.", "input": ""}, "Add."),
        ({"Context": "Count.", "Passage": "Two cats.", "question": "Cats?"}, "Two cats.\n\nCount. Cats?"),
        ({"table": [["a", 1], ["b", 2]], "question": "Sum?"}, "a | 1\nb | 2\n\nSum?"),
        ({"passage": ["One.", "Two."], "query": "Sum?"}, "One.\nTwo.\n\nSum?"),
        ({"question": "Add 3 and 4.", "a": 3, "b": 4}, "Add 3 and 4."),
        ({"question": "Half \ud83d of it?"}, "Half \ufffd of it?"),
    ],
)
def test_every_part_of_a_problem_is_kept(save, row, text):
    assert sources.read_problems(save(row | {"answer": "2"})) == [Problem(text, "2")]


RULES = "Be brief. Prices are in pence, so put pence in \\boxed{}.\n<answer>\n...\n</answer>"
SHOT = turns("role", "content", user="B?", assistant="3")


@pytest.mark.parametrize(
    ("row", "before"),
    [
        ({"System": RULES, "question": "A?"}, [("system", RULES)]),
        ({"messages": turns("role", "content", **{"Developer ": RULES}, user="A?")}, [("system", RULES)]),
        ({"conversations": turns("from", "value", system=RULES, human="A?", gpt="2")}, [("system", RULES)]),
        (
            {"system_prompt": RULES, "prompt": SHOT + turns("role", "content", user="A?")},
            [("system", RULES), ("user", "B?"), ("assistant", "3")],
        ),
    ],
)
def test_a_system_prompt_and_earlier_turns_stay_whole_and_in_their_roles(save, caplog, row, before):
    assert sources.read_problems(save(row | {"answer": "2"})) == [Problem("A?", "2", before=tuple(before))]
    assert "a format of their own" in caplog.text


def test_rows_that_differ_only_in_their_system_prompt_are_different_problems(save):
    splits = sources.load(save(*[{"system": f"A is {n}.", "question": "A?", "answer": n} for n in range(60)]))
    assert len(splits.everything) == 60 and min(len(splits.test), len(splits.validation)) > 1 and not splits.notes


@pytest.mark.parametrize("variant", ["options", "options in the text", "manner"])
def test_a_question_in_several_guises_stays_in_one_split(save, variant):
    rows = []
    for n, turn in itertools.product(range(30), range(3)):
        options = COLOURS[turn:] + COLOURS[:turn]
        row = {"question": f"Flag {n}?", "answer": "ABC"[options.index("red")], "id": n}
        if variant == "options in the text":
            row["question"] += " (A) {} (B) {} (C) {}".format(*options)
        else:
            row |= {"choices": options} if variant == "options" else {"system": f"Use {turn} words.", "answer": "red"}
        rows.append(row)
    splits = sources.load(save(*rows))
    ids = [{problem.columns["id"] for problem in part} for part in (splits.train, splits.validation, splits.test)]
    assert all(ids) and sum(map(len, ids)) == 30


def test_data_with_no_gold_answers_needs_a_reward_function(save):
    rows = [{"prompt": f"Rhyme {n}.", "Lines": n, "tone": {"warmth": 0.5, "tags": ["7", None]}} for n in range(9)]
    with pytest.raises(UserError, match="an answer column .* or a reward function"):
        sources.load(path := save(*rows))
    problems = sorted(sources.load(path, need_gold=False).everything, key=lambda problem: problem.text)
    assert problems == [Problem(row["prompt"]) for row in rows]
    assert [p.columns for p in problems] == rows == [p.columns for p in sources.read_questions(path)]
    assert sources.load(save(rows[0] | {"answer": 4}, rows[1]), need_gold=False).everything == [
        Problem("Rhyme 0.", "4")
    ]


def test_an_empty_answer_gives_way_to_a_solution_and_not_to_a_topic(save):
    row = {"question": "Q?", "answer": "", "label": "algebra"}
    splits = sources.load(save(row, row | {"solution": "So \\boxed{4}."}))
    assert splits.everything == [Problem("Q?", "4")] and "no answer: 1" in splits.notes[0]


def test_essays_for_golds_get_a_note(save):
    task = kinds.task_for(sources.load(save({"question": "Why?", "answer": "Because it rains there often. " * 6})))
    assert "too long to be matched word for word" in task.splits.notes[-1]


@pytest.mark.parametrize(
    ("answer", "golds"),
    [
        ("['7']", ["7"]),
        ("So $3+4=\\boxed{7}$ pens.", ["7"]),
        ("3 + 4 = 7, so the final answer is 7. I hope it helps.", ["7"]),
        ("Add them.\n**Answer:** 7.5", ["7.5"]),
        (["lorry", "truck"], ["lorry", "truck"]),
        ({"text": ["Oslo", "Oslo", "in Oslo"], "answer_start": [3, 3, 0]}, ["Oslo", "in Oslo"]),
        (["1/2", "0.5", "half"], ["1/2", "0.5", "half"]),
        ("[1, 2]", ["[1, 2]"]),
        ("Love, The Answer Is You", ["Love, The Answer Is You"]),
        ("the answer is blowing", ["the answer is blowing"]),
        ("The answer is Oslo.", ["Oslo"]),
        ({"target": ["Oslo"]}, ["Oslo"]),
    ],
)
def test_golds(save, answer, golds):
    [problem] = sources.read_problems(save({"question": "Q?", "answer": answer}))
    assert [problem.answer, *problem.accepted] == golds


@pytest.mark.parametrize(
    "tests", [{"inputs": [["1", 2]], "outputs": [["3"]]}, [{"input": ["1\n", "2"], "output": "3\n"}]]
)
def test_a_tests_lines_are_joined(save, tests):
    assert sources.read_problems(save({"question": "Q?", "tests": tests}))[0].tests == (("1\n2\n", "3\n"),)


def test_new_fields_enter_the_digest_only_where_they_are_set():
    assert repr(Problem("Q?", "1", where="a, line 1")) == "Problem(text='Q?', answer='1', tests=(), seconds=None)"
    assert "accepted=('one',)" in repr(Problem("Q?", "1", accepted=("one",)))


def test_questions_alone_keep_their_order_and_their_repeats(tmp_path):
    (path := tmp_path / "a.csv").write_text('Question\nIf x=1, x?\n"Two, too?"\nIf x=1, x?\n')
    assert [p.text for p in sources.read_questions(str(path))] == ["If x=1, x?", "Two, too?", "If x=1, x?"]


def test_a_question_that_lists_column_names_is_no_header(tmp_path):
    (path := tmp_path / "a.csv").write_text("Prompt\nOne?\nWhich is longest: input, output, question, answer\n")
    assert len(sources.read_questions(str(path))) == 2


def test_a_whole_file_is_scored_once_under_the_runs_grader_and_instruction(save):
    path = save(*[{"question": f"Q{n % 5}?", "answer": "1"} for n in range(20)])
    task = rescore.transfer_task(Settings(data=path, grader="text", instruction="Reply."), "other.csv")
    assert (len(task.splits.test), task.kind, task.instruction) == (5, "text", "Reply.")
    assert "repeat a held-out problem: 15" in task.splits.notes[0]


def test_a_named_grader_replaces_a_tasks_own_only_where_there_are_golds():
    task = tasks.task_of(Settings(data="arithmetic", grader="text"))
    assert task.kind == "arithmetic" and not task.verdict(Problem("", "7"), "7.0")
    with pytest.raises(UserError, match="--grader text cannot"):
        tasks.task_of(Settings(grader="text"))


def test_a_dry_run_shows_the_first_problem_and_all_that_is_left_out(save):
    rows = [{"question": f"Q{n}?", "choices": COLOURS, "answer": "B", "hint": "x"} for n in range(12)]
    for line in 1, 4, 5, 6:
        rows[line - 1]["answer"] = None
    rows[8]["question"] = "long " * 2000
    settings = Settings(data=(path := save(*rows)))
    out = "\n\n".join(dry_run.describe(settings, tasks.task_of(settings))[0]) + "\n"
    assert f"({path}, line 2)\nQ1?\nA) red\nB) green\nC) blue\nGold: B) green" in out
    assert "Grader: choice, since 8 of 8" in out and "columns 'hint'" in out
    assert f"no answer: {path}, line 1, 4-6\n" in out and f"--max-prompt-tokens 1024: {path}, line 9\n" in out


def test_saved_responses_get_a_grader_in_the_same_way(save, capsys):
    path = save(
        *[{"answer": a, "response": f"<answer>{b}</answer>"} for a, b in (("Oslo", "oslo"), ("Fe", "eF"), ("2", "2.0"))]
    )
    for flags, verdicts in ([], [True, False, False]), (["--grader", "math"], [True, True, True]):
        evaluate.main(["--responses", path, "--json", *flags])
        assert json.loads(capsys.readouterr().out)["verdicts"] == verdicts
    assert "--grader" in refusal(capsys, evaluate.main, "--responses", path, "--grader", "words")


@pytest.mark.parametrize("change", [{"task": "text"}, {"problems": {"digest": "1"}}])
def test_a_released_run_whose_file_is_now_read_otherwise_is_not_resumed(tmp_path, change):
    run = Run(shutil.copytree(ROOT / "tests" / "release" / "cut", tmp_path / "run"))
    resuming.go_on(run, run.settings, run.config)
    with pytest.raises(UserError, match="other problems or another grader .* the Agon that began it"):
        resuming.go_on(run, run.settings, run.config | change)
