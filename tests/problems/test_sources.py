import csv
import json
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import snapshot_download
from hypothesis import given, settings
from hypothesis import strategies as st

from agonlib.errors import UserError
from agonlib.problems import sources
from agonlib.problems.sources import load, read_problems, read_responses
from agonlib.task import Problem, fingerprint

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public rows in ../shared/data are absent")
QUICK = settings(max_examples=100, deadline=None, derandomize=True, database=None)
TESTS = {"input": ["1 2\n", "3 4\n"], "output": ["3\n", "7\n"]}
PAIRS = (("1 2\n", "3\n"), ("3 4\n", "7\n"))


def write(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([rows[0].keys(), *(row.values() for row in rows)])
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def sums(numbers):
    return [{"question": f"What is {n} + 1?", "answer": f"Add one.\n#### {n + 1}"} for n in numbers]


def parts(splits):
    return splits.train, splits.validation, splits.test


def chat(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Stands in for the hub: it serves the folders under the path returned."""

    def download(hub_id, **_):
        folder = tmp_path / "hub" / hub_id
        if not folder.is_dir():
            raise ConnectionError("no route\nto host")
        return str(folder)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "hub"


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        *[({"Question": "Q?", "ANSWER": a}, Problem("Q?", a)) for a in ("007", "1/2", "1.50", "NA", "None", "0")],
        ({"question": " Cafe\u0301\xa0bill? ", "answer": "3 "}, Problem("Café bill?", "3")),
        ({"question": "Q?", "answer": "So 1,234.\n#### 1,234"}, Problem("Q?", "1,234")),
        ({"problem": "Q?", "solution": r"Not \boxed{1} but \boxed{\frac{1}{2}}."}, Problem("Q?", r"\frac{1}{2}")),
        ({"problem": "Q?", "solution": r"\boxed{1}", "answer": "2"}, Problem("Q?", "2")),
        ({"prompt": chat("Q?"), "solution": "$5$"}, Problem("Q?", "$5$")),
        ({"prompt": chat("Q?"), "reward_model": {"ground_truth": "05", "style": "rule"}}, Problem("Q?", "05")),
        ({"prompt": "Q?", "reward_model": {"ground_truth": json.dumps(TESTS)}}, Problem("Q?", tests=PAIRS)),
        ({"Body": "Al has 3.", "Question": "How many?", "Answer": 3}, Problem("Al has 3. How many?", "3")),
        ({"description": "Add.", "tests": TESTS, "solution": "print(3)"}, Problem("Add.", tests=PAIRS)),
        ({"problem": "Add.", "tests": [{"input": i, "output": o} for i, o in PAIRS]}, Problem("Add.", tests=PAIRS)),
        (
            {"description": "Add.", "public_tests": TESTS, "private_tests": TESTS}
            | {"time_limit": {"seconds": 1, "nanos": 500_000_000}},
            Problem("Add.", tests=PAIRS * 2, seconds=1.5),
        ),
    ],
)
def test_layouts(tmp_path, suffix, row, expected):
    assert read_problems(write(tmp_path / f"a{suffix}", [row])) == [expected]


@pytest.mark.parametrize(
    "prompt",
    [
        'Q? Let\'s think step by step and output the final answer after "####".',
        r"Q? Let's think step by step and output the final answer within \boxed{}.",
        "Q?\nPlease reason step by step, and put your final answer within \\boxed{}.",
        "Solve the following math problem step by step. The last line of your response should be Answer: $A.\n\n"
        'Q?\n\nRemember to put your answer on its own line after "Answer:".',
    ],
)
def test_another_recipes_instruction_stays_and_gets_a_note(tmp_path, prompt):
    splits = load(write(tmp_path / "a.jsonl", [{"prompt": chat(prompt), "answer": "1"}]))
    assert splits.train == [Problem(prompt, "1")] and "format of their own" in splits.notes[0]


def test_a_problems_own_instruction_stays(tmp_path):
    text = "Halve 3. Give your answer in lowest terms."
    assert read_problems(write(tmp_path / "a.jsonl", [{"prompt": text, "answer": "3/2"}]))[0].text == text


@pytest.mark.parametrize("answer", ["3,5", "-0,25", "1.234", "1,234", "1.234,5", "12,5 %", "1 234,5"])
def test_ambiguous_numbers_in_a_semicolon_file_are_refused(tmp_path, answer):
    with pytest.raises(UserError, match="a.csv, line 2: .* ambiguous"):
        load(write(tmp_path / "a.csv", [{"question": "Q?", "answer": answer}], ";"))


@pytest.mark.parametrize(
    ("answer", "delimiter", "doubted"),
    [(a, ";", False) for a in ("3.5", "0.125", "1.2340", "3, 5", "(3,5)")]
    + [(a, "\t", True) for a in ("3,5", "1,234", "2-Jan", "1 234", "(7)", "1.23457E+29")]
    + [("1,234", ",", False), ("3,5", ",", True)],
)
def test_doubtful_answers_are_kept_and_reported(tmp_path, caplog, answer, delimiter, doubted):
    path = write(tmp_path / "a.csv", [{"question": "Q?", "answer": answer}], delimiter)
    assert read_problems(path) == [Problem("Q?", answer)]
    assert ("line 2" in caplog.text) == bool(load(path).notes) == doubted


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"question": "Q?", "answer": None}, "no answer"),
        ({"question": " ", "answer": "1"}, "no problem text"),
        ({"question": "Q?", "answer": "\frac{1}{2}"}, "lost a backslash"),
        ({"question": "Q?", "answer": ["1", "2"]}, "list of answers"),
        ({"question": "Q?", "solution": "We add the one to the other and so we get 3."}, "no boxed answer"),
        ({"prompt": [*chat("A?"), {"role": "tool", "content": "1"}], "answer": "1"}, "whose role"),
        ({"description": "Add.", "tests": {"input": [], "output": []}}, "no tests"),
        ({"description": "Add.", "tests": TESTS, "input_file": "input.txt"}, "standard streams"),
    ],
)
def test_an_unusable_row_is_counted_or_refused(tmp_path, row, reason):
    path = write(tmp_path / "a.jsonl", [*sums([1]), row, row])
    splits = load(path)
    assert len(splits.train) == 1 and reason in splits.notes[0] and f": 2 (first: {path}, line 2)" in splits.notes[0]
    with pytest.raises(UserError, match=f"line 2: .*{reason}"):
        read_problems(path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"title": "Q?", "answer": "1"}, "line 1: no column for the problem"),
        ({"question": "Q?", "response": "4", "label": True}, "'label' may be a verdict"),
        ({"question": "Q?", "tests": {"input": ["1", "2"], "output": ["1"]}}, "line 1: 'tests' does not pair"),
        ({"question": "Q?", "tests": TESTS, "time_limit": 2000}, "line 1: 'time_limit'"),
        ({"question": "Q" * 1_000_001, "answer": "1"}, "line 1: 'question' is over the limit"),
        ({"question": "Q?", "answer": ""}, "no row has a gold answer"),
    ],
)
def test_a_wrong_layout_is_refused(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        load(write(tmp_path / "a.jsonl", [row]))


def test_a_line_that_ends_before_its_answer_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nOne?,1\nAl has 2.\nHow many?,2\n")
    with pytest.raises(UserError, match="line 3: .* spans lines"):
        load("a.csv")
    (tmp_path / "a.csv").write_text("context,question,answer\nAl has 2.\nHe eats 1.,How many?,1\n")
    with pytest.raises(UserError, match="line 2: the line ends before its problem"):
        load("a.csv")


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_a_problem_keeps_its_row(tmp_path, suffix):
    row = {"Prompt": chat("Q?"), "answer": 3, "weight": 0.25, "code": "007", "extra": {"ok": True, "n": [1, 2]}}
    assert json.dumps(load(write(tmp_path / f"a{suffix}", [row])).train[0].columns) == json.dumps(row)


def test_spacing_between_digits_tells_problems_apart(tmp_path):
    for name, questions in ("train", ["Join 4 56", "join  45 6"]), ("test", ["Join 45 6"]), ("valid", ["Q?"]):
        write(tmp_path / f"set/{name}.jsonl", [{"question": question, "answer": "1"} for question in questions])
    assert [problem.text for problem in load("set").train] == ["Join 4 56"]


def test_a_choice_between_columns_is_reported(tmp_path):
    splits = load(write(tmp_path / "a.csv", [{"Problem": "1a", "Question": "Q?", "Answer": "1"}]))
    assert splits.train == [Problem("Q?", "1")] and "'problem' differs" in splits.notes[0]


def test_responses(tmp_path):
    rows = [
        {"gold": 4, "response": " four\n", "label": False},
        {"problem": "Q?", "gold": "1", "response": ""},
        {"tests": TESTS, "response": None},
    ]
    expected = [(Problem("", "4"), " four\n"), (Problem("Q?", "1"), ""), (Problem("", tests=PAIRS), "")]
    assert read_responses(write(tmp_path / "a.jsonl", rows)) == expected
    for row, message in [({"gold": "1"}, "no 'response'"), ({"response": "1", "label": 1}, "no answer")]:
        with pytest.raises(UserError, match=message):
            read_responses(write(tmp_path / "a.jsonl", [row]))


@QUICK
@given(st.lists(st.tuples(st.integers(0, 30), st.booleans()), min_size=1, max_size=12))
def test_a_tiny_file_fills_its_splits_and_keeps_duplicates_together(tmp_path_factory, drawn):
    rows = [{"question": f"ADD  {n}" if loud else f"add {n}", "answer": "1"} for n, loud in drawn]
    path = tmp_path_factory.getbasetemp() / "tiny.jsonl"
    results = [parts(load(write(path, order))) for order in (rows, rows[::-1])]
    forward, backward = ([{fingerprint(p.text) for p in part} for part in result] for result in results)
    distinct = len({n for n, _ in drawn})
    assert (
        forward == backward
        and [len(part) for part in results[0][1:]] == [len(part) for part in forward[1:]]
        and sum(map(len, forward)) == distinct
    )
    assert len(results[0][0]) == sum(fingerprint(row["question"]) in forward[0] for row in rows)
    assert forward[0] and sum(map(bool, forward)) == min(distinct, 3)


def test_gsm8k_keeps_its_test_split(hub, capsys):
    folder, card = hub / "openai/gsm8k", "---\nconfigs:\n"
    for name, start in (("main", 0), ("socratic", 1000)):
        write(folder / name / "train-00000-of-00001.parquet", sums(range(start, start + 100)))
        write(folder / name / "test-00000-of-00001.parquet", sums(range(start + 98, start + 110)))
        card += f"- config_name: {name}\n  data_files:\n"
        card += "".join(f"  - split: {split}\n    path: {name}/{split}-*\n" for split in ("train", "test"))
    (folder / "README.md").write_text(card + "---\n")
    splits = load("gsm8k")
    assert [p.answer for p in splits.test] == [str(n) for n in range(99, 111)]
    assert splits.validation and sorted(int(p.answer) for p in splits.train + splits.validation) == list(range(1, 99))
    assert len(splits.notes) == 1 and "train rows that duplicate a held-out problem: 2 (" in splits.notes[0]
    assert load("openai/gsm8k") == load(str(folder)) == splits
    assert load("openai/gsm8k:socratic").test[0].answer == "1099"
    with pytest.raises(UserError, match="choose one of main, socratic"):
        load("openai/gsm8k:other")
    assert capsys.readouterr().out == ""


def test_svamp_from_the_hub_is_split_as_the_original_file_is(hub, tmp_path):
    rows = [
        {"ID": f"chal-{n}", "Body": f"Ann has {n} pens", "Question": "How many?", "Answer": str(n)} for n in range(90)
    ]
    write(tmp_path / "svamp.jsonl", rows)
    joined = [row | {"question_concat": f"{row['Body']} {row['Question']}"} for row in rows]
    write(hub / "ChilleD/SVAMP/data/train-00000-of-00001.parquet", joined[:60])
    write(hub / "ChilleD/SVAMP/data/test-00000-of-00001.parquet", joined[60:])
    from_hub, from_file = parts(load("svamp")), parts(load("svamp.jsonl"))
    assert from_hub == from_file and all(from_hub) and Problem("Ann has 7 pens How many?", "7") in sum(from_hub, [])


def test_a_cached_test_only_set_loads_without_the_hub(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise huggingface_hub.errors.OfflineModeIsEnabled

    cached, commit = tmp_path / "cache/datasets--HuggingFaceH4--MATH-500", "a" * 40
    write(cached / "snapshots" / commit / "test.jsonl", [{"problem": "Q?", "answer": "007"}])
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)  # the real one
    monkeypatch.setattr(huggingface_hub.HfApi, "repo_info", unreachable)
    assert parts(load("math500")) == ([], [], [Problem("Q?", "007")])


def test_a_folders_own_validation_split_is_kept(tmp_path):
    for name, numbers in (("train", range(0, 6)), ("validation", range(5, 8)), ("test", range(7, 9))):
        write(tmp_path / f"set/{name}.csv", sums(numbers))
    splits = load("set")
    assert [[int(p.answer) for p in part] for part in parts(splits)] == [[1, 2, 3, 4, 5], [6, 7], [8, 9]]
    assert len(splits.notes) == 2


def test_deepmath_hard_is_the_papers_selection(hub):
    kinds = [(8.0, "hard"), (8.0, "hard"), (7.5, "easy"), (8.0, "Yes"), (8.0, r"\text{false}")]
    rows = [{"question": f"Q{n}", "difficulty": d, "final_answer": a} for n, (d, a) in enumerate(kinds * 2500)]
    write(hub / "zwhe99/DeepMath-103K/data/train-00000-of-00001.parquet", [*rows, rows[0]])
    hard, everything = load("deepmath-hard"), load("deepmath")
    assert [len(set(part)) for part in parts(hard)] == [3000, 300, 300]
    assert {p.answer for part in parts(hard) for p in part} == {"hard"}
    assert all(set(few) <= set(many) for few, many in zip(parts(hard), parts(everything), strict=True))
    counts = [int(note.split(": ")[1].split()[0].replace(",", "")) for note in hard.notes]
    assert sum(counts) + 3600 == len(rows) + 1 and sum(len(set(part)) for part in parts(everything)) == len(rows)


def test_codecontests_is_easy_problems_with_few_small_tests(hub):
    def row(name, rating=800, input_file=""):
        generated = {"input": ["9" * 60_000] + ["0 0"] * 30, "output": ["0"] * 31}
        tests = {"public_tests": TESTS, "generated_tests": generated, "time_limit": None}
        return {"description": name, "cf_rating": rating, "input_file": input_file, **tests}

    folder = hub / "deepmind/code_contests/data"
    rows = [row("easy"), row("hard", 2000), row("unrated", 0), row("files", input_file="in.txt")]
    write(folder / "train-00000-of-00001-0a1b.parquet", rows)
    write(folder / "valid-00000-of-00001-0a1b.parquet", [row("valid")])
    write(folder / "test-00000-of-00001-0a1b.parquet", [row("test", 1200)])
    splits = load("codecontests")
    assert [[p.text for p in part] for part in parts(splits)] == [["easy"], ["valid"], ["test"]]
    assert splits.train[0].tests == PAIRS + (("0 0", "0"),) * 18
    assert all(words in " ".join(splits.notes) for words in ("above 1200: 2 ", "streams: 1 ", "a problem: 39 "))


@pytest.mark.parametrize("source", ["foo.csv", "some/foo.jsonl", "gsm8", "empty/typo", "./a/b", "", "/no/where"])
def test_a_mistyped_path_is_not_tried_on_the_hub(tmp_path, source):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no such file"):
        load(source)


def test_an_unreachable_hub_and_an_empty_folder_get_one_line(tmp_path):
    (tmp_path / "empty").mkdir()
    for source, message in [(name, "from the hub") for name in sources.NAMES] + [("empty", "not laid out")]:
        with pytest.raises(UserError, match=message) as caught:
            load(source)
        assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["sample_math.csv", "sample_code.jsonl"])
def test_our_samples_load_cleanly(name):
    splits = load(str(ROOT / "data" / name))
    assert all(parts(splits)) and not splits.notes


@needs_shared
def test_every_public_problem_file_loads_whole():
    files = [*SHARED.glob("math/*"), *SHARED.glob("code/*")]
    assert files
    for file in files:
        problems = read_problems(str(file))
        assert all(p.text and (p.answer or p.tests) and "####" not in p.answer for p in problems)
        splits = load(str(file))
        repeats = sum(len(places) for what, places in splits.places.items() if "repeat a held-out" in what)
        assert sum(map(len, parts(splits))) + repeats == len(problems)
        assert file.suffix == ".parquet" or len(problems) == len(file.read_bytes().splitlines())


@needs_shared
@pytest.mark.parametrize("pattern", ["grader/*.jsonl", "code/*.jsonl"])
def test_public_rows_are_read_as_responses(tmp_path, pattern):
    for file in SHARED.glob(pattern):
        rows = [{"response": "x"} | json.loads(line) for line in file.read_bytes().splitlines()]
        pairs = read_responses(write(tmp_path / "a.jsonl", rows))
        assert [(p.answer, r) for p, r in pairs] == [(row.get("gold", "").strip(), row["response"]) for row in rows]
