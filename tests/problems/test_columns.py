"""`--columns`: how it may be typed, what each role does, and the one that a refusal offers."""

import json
import random
import shlex

import pytest
from conftest import refusal
from saving import SUFFIXES, offered, write

import train
from agonlib.errors import UserError
from agonlib.problems import tasks
from agonlib.problems.sources import every_problem, load, read_problems, read_questions, read_responses
from agonlib.task import Problem

LOGIC = [
    {"id": f"r{n}", "premises": f"All {n} cats purr.", "conclusion": "Tom purrs.", "label": label}
    for n, label in enumerate(["True", "False", "Uncertain"] * 4)
]
CODE = [
    {"code": f"def f(x):\n    return [x] * {n}", "input": "'a'", "output": str(["a"] * n), "id": f"sample_{n}"}
    for n in range(1, 13)
]
QUIZ = {"Long Story": "Ann has 2.", "The Ask": "How many?", "Pick 1": "one", "Pick 2": "two", "rightOne": "two"}
ASKED = Problem("Ann has 2.\n\nHow many?\nA) one\nB) two", "B", options=("one", "two"))


@pytest.fixture
def save(tmp_path):
    return lambda *rows, suffix=".jsonl": write(tmp_path / f"a{suffix}", rows)


@pytest.mark.parametrize(
    "columns",
    [
        *map(
            shlex.split,
            [
                "'problem=The Ask' 'show=Long Story' 'options=Pick 1,Pick 2' gold=rightOne",
                "problem=the ask show=long story options=pick 1 pick 2 gold=rightone",
                "Problem=THE_ASK, Show=long-story, Options=pick1, pick2, GOLD=right_one",
                "problem=TheAsk,show=LongStory,options=Pick1,Pick2,gold=RightOne",
                "problem = The Ask show= Long Story options =Pick1 options=Pick2; gold=rightOne",
                """'problem="The Ask" show="Long Story" options=Pick1,Pick2 gold=rightOne'""",
                r"'problem={long story}\n\n{The Ask}' options=Pick1 Pick2 gold=rightOne",
            ],
        ),
        "--columns 'problem=The Ask' 'show=Long Story' options=Pick1,Pick2 gold=rightOne",
        "problem={Long Story}\n\n{The Ask}, options=Pick1,Pick2, gold={rightOne}",
        {"problem": "The Ask", "show": "Long Story", "options": ["Pick 1", "Pick 2"], "gold": "rightOne"},
    ],
)
@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_it_may_be_typed_in_many_ways_and_is_recorded_in_one_that_reads_the_same(save, columns, suffix):
    splits = tasks.load_task(path := save(QUIZ, suffix=suffix), columns=columns).splits
    again = load(path, columns=splits.columns)
    assert splits.everything == again.everything == [ASKED] and again.columns == splits.columns and not again.notes


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_offer_for_premises_and_a_conclusion_reads_them_rightly(save, suffix):
    columns = offered("no column for the problem", load, path := save(*LOGIC, suffix=suffix))
    assert columns == ["problem=conclusion", "show=premises", "gold=label"]
    assert read_problems(path, columns) == [Problem(f"{x['premises']}\n\nTom purrs.", x["label"]) for x in LOGIC]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_input_is_not_asked_without_its_code(save, suffix):
    columns = offered("'input' may be only a part of the problem, and 'code'", load, path := save(*CODE, suffix=suffix))
    expected = [Problem(f"{row['code']}\n\n'a'", row["output"]) for row in CODE]
    assert read_problems(path, columns) == read_problems(path, ["problem=code", "gold=output"]) == expected


def test_an_input_beside_ids_and_categories_is_the_whole_problem(save):
    row = {"id": "q-1", "input": "Is ice cold?", "topic": "physics", "level": 2, "target": "yes"}
    assert read_problems(save(row)) == [Problem("Is ice cold?", "yes")]


def test_an_offer_shows_nothing_that_gives_the_answer_away(save):
    path = save({"input": "Twice 4?", "output": "8", "text": "Twice 4? It is 8."})
    assert read_problems(path, offered("only a part", load, path)) == [Problem("Twice 4?", "8")]


def test_an_offer_shows_code_that_follows_the_answer(save):
    path = save({"input": "1", "output": "2", "program": "print(x + 2 - 1)"})
    assert read_problems(path, offered("only a part", load, path)) == [Problem("print(x + 2 - 1)\n\n1", "2")]


def test_the_flag_reaches_a_dry_run(save, capsys):
    flags = ["--data", save(*LOGIC, suffix=".csv"), "--model", "pocket", "--preset", "pocket", "--dry-run"]
    assert refusal(capsys, train.main, *flags).endswith("--columns problem=conclusion show=premises gold=label")
    train.main([*flags, "--columns", "problem={premises} Does it follow that {conclusion}", "gold=label"])
    assert "All 0 cats purr. Does it follow that Tom purrs.\nGold: True" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{x} then {y}", "{y} then {x} \\n {{"),
        (r"If n={n}, options={n}: \frac{{1}}{{{n}}} \neq \boxed{}", r"If n=3, options=3: \frac{1}{3} \neq \boxed{}"),
        (r"{n}\nnow {N}", "3\nnow 3"),
        ("{n} and {list}", "3 and a\nb"),
    ],
)
def test_a_template_is_filled_in_one_pass(save, template, text):
    path = save({"x": "{y}", "y": "{x} \\n {{", "n": 3, "list": ["a", "b"], "answer": "1"})
    assert read_problems(path, [f"problem={template}"]) == [Problem(text, "1")]


def test_empty_parts_of_a_template_are_counted(save):
    rows = [{"a": "One.", "b": "Two?"}, {"b": "Three?"}, {"a": "", "b": " "}]
    splits = load(save(*(row | {"answer": "1"} for row in rows)), columns=["problem={a} {b}"])
    assert sorted(problem.text for problem in splits.everything) == ["One. Two?", "Three?"]
    assert "template empty: 1" in splits.notes[0] and "no problem text: 1" in splits.notes[1]


ROW = {"story": "S.", "context": "C.", "question": "Q?", "input": "I.", "hypothesis": "H.", "answer": "1"}


@pytest.mark.parametrize(
    ("columns", "text", "gold"),
    [
        ("", "C. Q?\n\nI.", "1"),
        ("show=", "Q?", "1"),
        ("show=story,input", "S.\n\nQ?\n\nI.", "1"),
        ("show=story hypothesis", "S.\n\nH.\n\nQ?", "1"),
        ("problem=question show=story,context,question,input,hypothesis", "S.\n\nC. Q?\n\nI.\n\nH.", "1"),
        ("problem={input} {question}", "C. I. Q?", "1"),
        ("gold=context", "Q?\n\nI.", "C."),
        ("problem=answer gold=question show=", "1", "Q?"),
    ],
)
def test_what_is_shown_and_where(save, columns, text, gold):
    assert read_problems(save(ROW), columns) == [Problem(text, gold)]


@pytest.mark.parametrize(
    ("row", "columns", "expected"),
    [
        ({"rules": "Be brief.", "answer": "1"}, "system=rules", Problem("Q?", "1", before=(("system", "Be brief."),))),
        ({"system": "metric", "answer": "1"}, "system=", Problem("Q?", "1")),
        ({"A": "x", "B": "y", "answer": "1"}, "options=", Problem("Q?", "1")),
        ({"checks": [["1", "2"]]}, "tests=checks", Problem("Q?", tests=(("1", "2"),))),
        ({"tests": ["assert f(1)"], "answer": "1"}, "gold=answer", Problem("Q?", "1")),
        ({"answer": "1", "Answer": "2"}, "gold=Answer", Problem("Q?", "2")),
        ({"target": 24, "nums": [4, 6]}, "show=nums gold=target", Problem("4\n6\n\nQ?", "24")),
        ({"best": "car", "also": ["auto"]}, "gold=best accepted=also", Problem("Q?", "car", accepted=("auto",))),
        ({"solution": "select a name from the staff of the old town hall"}, "gold=solution", None),
    ],
)
def test_a_named_role_replaces_the_usual_names(save, row, columns, expected):
    assert read_problems(save({"question": "Q?"} | row), columns) == [expected or Problem("Q?", row["solution"])]


@pytest.mark.parametrize(
    ("cells", "gold"),
    [
        ({"picks": "['x', 'y']"}, "1"),
        ({"left": "x", "right": "y"}, "1"),
        ({"left": "x", "right": "y", "spare": ""}, "y"),
        ({"ans1": "x", "ans2": "y"}, "2"),
        ({"A": "x", "B": "y"}, "b"),
    ],
)
def test_named_options(save, cells, gold):
    path = save({"question": "Q?", "answer": gold} | cells)
    assert read_problems(path, {"options": list(cells)}) == [Problem("Q?\nA) x\nB) y", "B", options=("x", "y"))]


def test_options_that_count_from_one_refuse_golds_that_count_from_zero(save):
    with pytest.raises(UserError, match="count from 1"):
        load(save({"question": "Q?", "sol1": "x", "sol2": "y", "label": 0}), columns="options=sol1,sol2")


def test_options_that_include_the_golds_column_are_shuffled(save):
    path = save(*({"question": f"Q{n}?", "true": "1", "false1": "2", "false2": "0"} for n in range(30)))
    problems = read_problems(path, columns := "options=true,false1,false2 gold=true")
    assert {p.answer for p in problems} == set("ABC") and all(f"{p.answer}) 1" in p.text for p in problems)
    assert [p.text for p in read_questions(path, columns=columns)] == [p.text for p in problems]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("columns", "cause", "mended"),
    [
        ("problem=premisses gold=label", "no column 'premisses'", "problem=premises gold=label"),
        ("problem=premises gold=lable", "no column 'lable'", "problem=premises gold=label"),
        ("problem=premises answer=label", "'answer' is not ROLE=NAME", "problem=premises gold=label"),
        ("problm=premises", "'problm' is not ROLE=NAME", "problem=premises gold=label"),
        ("problem=premises problem=id", "given twice", "problem=premises gold=label"),
        ("premises", "'premises' is not ROLE=NAME", "problem=conclusion show=premises gold=label"),
        ("problem=premises,conclusion", "no column", "problem=conclusion show=premises gold=label"),
        ("problem={zzz}{premises}", "no column 'zzz'", "problem={premises} gold=label"),
        ("problem=premises gold={label}cm", "no column", "problem=premises gold={label}"),
        ("problem=conclusion show=premises,zzz", "no column 'zzz'", "problem=conclusion show=premises gold=label"),
        (r"problem={premise}\frac{1}", "write a plain brace twice", r"'problem={premises}\frac{{1}}' gold=label"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(save, suffix, columns, cause, mended):
    path = save(*LOGIC, suffix=suffix)
    for read in load, read_problems:
        assert offered(cause, read, path, columns=columns.split()) == shlex.split(mended)
    assert len(read_problems(path, shlex.split(mended))) == len(LOGIC)


def test_a_column_that_only_later_rows_have_is_no_mistake(save):
    path = save({"question": "One?", "answer": "1"}, {"hint": "Count.", "question": "Two?", "answer": "2"})
    splits = load(path, all_to_test=True, columns="show=hint")
    assert sorted(p.text for p in splits.test) == ["Count.\n\nTwo?", "One?"] and splits.columns == ("show=hint",)
    assert "without the column 'hint': 1" in splits.notes[0]


def test_two_columns_of_one_name_are_told_apart_by_the_offer(save):
    path = save({"question": "Q?", "answer": "1", "Answer": "2"})
    assert read_problems(path, offered("two columns", load, path)) == [Problem("Q?", "2")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Übung 3\n\nFrage;Lösung\nWie viel ist 1, 2?;3\n"),
        ("a.csv", 'q,a\n"Wie viel ist 1, 2?",3\n'),
        ("a.tsv", "Was wird gefragt?\tWas ist richtig?\nWie viel ist 1, 2?\t3\n"),
        ("a.json", json.dumps({"Frage": ["Wie viel ist 1, 2?"], "Lösung": [3]})),
        ("a.json", json.dumps({"Frage": {"0": "Wie viel ist 1, 2?"}, "Lösung": {"0": 3}})),
        ("a.json", json.dumps({"rows": [{"Frage": "Wie viel ist 1, 2?", "Lösung": 3}]})),
        ("a.json", json.dumps({"x1": {"Frage": "Wie viel ist 1, 2?", "Lösung": 3}})),
        ("a.jsonl", json.dumps({"dialog": [{"role": "user", "content": "Wie viel ist 1, 2?"}], "Lösung": 3})),
    ],
)
def test_a_header_with_no_known_name_is_found(tmp_path, name, content):
    (path := tmp_path / name).write_text(content, "utf-8")
    columns = offered("known column names|no column", load, str(path))
    assert read_problems(str(path), columns) == [Problem("Wie viel ist 1, 2?", "3")]


def test_a_row_of_known_words_is_no_header_where_columns_are_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("Wort,Englisch\nEingabe,input\nquestion,answer\n")
    assert [p.answer for p in read_problems(str(path), "problem=Wort gold=Englisch")] == ["input", "answer"]


def test_new_questions_need_no_gold_though_one_is_named(save):
    path = save({"ask": "Q?", "id": 7})
    [problem] = read_questions(path, columns=["problem=ask", "gold=key"])
    assert problem == Problem("Q?") and problem.columns == {"ask": "Q?", "id": 7}
    assert offered("no column for the problem", read_questions, path) == ["problem=ask"]


def test_responses(save):
    rows = [{"ask": "Q?", "label": "True", "said": "I think that it is true."}, {"ask": "R?", "label": "", "said": ""}]
    assert offered("no 'response' column", read_responses, save(rows[0])) == ["gold=label", "response=said"]
    path, columns = save(*rows), ["problem=ask", "gold=label", "response=said"]
    pairs = read_responses(path, columns, need_gold=False)
    assert pairs == [(Problem("Q?", "True"), rows[0]["said"]), (Problem("R?"), "")]
    assert [problem.columns for problem, _ in pairs] == rows
    with pytest.raises(UserError, match="line 2: a row with no answer"):
        read_responses(path, columns)


def test_a_folder_takes_columns_and_every_problem_has_the_copies_that_loading_drops(tmp_path):
    for name, numbers in ("train", [1, 2, 3]), ("valid", [4]), ("test", [3, 5, 5]):
        write(tmp_path / "set" / f"{name}.csv", [{"ask": f"Q{n}?", "key": str(n)} for n in numbers])
    folder, columns = str(tmp_path / "set"), ["problem=ask", "gold=key"]
    assert [p.answer for p in load(folder, columns=columns).everything] == list("12435")
    assert [p.answer for p in every_problem(folder, columns)] == list("1234355")


def test_an_arena_has_no_columns():
    with pytest.raises(UserError, match="no table"):
        tasks.load_task("maze", columns=["problem=x"])


def test_whatever_the_header_the_offer_reads_the_file(tmp_path):
    rng = random.Random(0)
    for _ in range(120):
        names = [f"{'xyz'[i]}{''.join(rng.choices('aB é問,;={}$(?#- ' + chr(39), k=6))}w" for i in range(3)]
        rows = [[f"Given {{{n}}}, 'it' holds.", f"What is {n} + 1?", str(n + 1)] for n in range(rng.randint(1, 4))]
        path = write(tmp_path / f"a{rng.choice(SUFFIXES)}", [dict(zip(names, row, strict=True)) for row in rows])
        columns = load(path, columns=offered("known column names|no column", load, path)).columns
        assert read_problems(path, columns) == [Problem(f"{given}\n\n{asked}", gold) for given, asked, gold in rows]
