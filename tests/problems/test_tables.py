import csv
import gzip
import io
import json
import random

import pytest

from agonlib.errors import UserError
from agonlib.problems import tables


def read(folder, name, content, tally=None):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(tables.read_rows(str(folder / name), tables.Columns(), tally or tables.Tally()))


def pairs(rows):
    return [(row.cells["question"], row.cells["answer"]) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        "question,answer\nOne?,007\nTwo?,NA\n",
        "question,answer\r\nOne?,007\r\nTwo?,NA",
        "question,answer\rOne?,007\rTwo?,NA\r",
        "sep=;\nQUESTION;Answer\nOne?;007\nTwo?;NA\n",
        'Quiz 3, with answer key\n"an open quote\n\nid\t Question \tanswer:\n1\tOne?\t007\n\t\t\n\n2\tTwo?\tNA\n',
        'answer, question,,\n007, "One?",,\nNA, Two?,,\n',
        "\ufeffquestion,answer\nOne?,007\n\ufeffquestion,answer\nTwo?,NA\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert pairs(read(tmp_path, "a.CSV", content)) == [("One?", "007"), ("Two?", "NA")]


ROWS = [{"Question": "One?", "answer": "1"}, {"Question": "Two?", "answer": "2"}]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt"])
@pytest.mark.parametrize(
    "content",
    [
        "\n\n".join(map(json.dumps, ROWS)),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        json.dumps(ROWS, indent=1),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps(dict(enumerate(ROWS))),
        json.dumps({"question": ["One?", "Two?"], "answer": [1, 2]}),
        json.dumps({"question": {"0": "One?", "1": "Two?"}, "answer": {"0": 1, "1": 2}}),
    ],
)
def test_json_shapes(tmp_path, name, content):
    assert pairs(read(tmp_path, name, content)) == [("One?", "1"), ("Two?", "2")]


@pytest.mark.parametrize("number", ["1.10", "1e3", "-0", "123456789012345678901234567890"])
def test_json_numbers_stay_as_typed(tmp_path, number):
    content = gzip.compress(f'{{"question": "Q", "answer": {number}}}'.encode())
    assert pairs(read(tmp_path, "a.jsonl.gz", content)) == [("Q", number)]


def test_rows_know_their_line(tmp_path):
    rows = read(tmp_path, "a.csv", 'Title\nquestion,answer\n"two\nlines",1\n\nlast,2\n')
    assert [row.where for row in rows] == [f"{tmp_path / 'a.csv'}, line {n}" for n in (3, 6)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,answer\nA,1\nWhat is 1,000 + 1?,1001\n", "line 3: more cells"),
        ("a.csv", 'question,answer\nA,1\n"B,2\nC,3\n', "line 3: .*close each quote"),
        ("a.csv", "question,answer,Answer\nA,1,2\n", "line 2: two columns"),
        ("a.csv", "A,1\nB,2\n", "no header"),
        ("a.csv", "", "empty"),
        ("a.csv", b"PK\x03\x04" + bytes(range(32)) * 9, "not a text file"),
        # A fixed mtime: these bytes name the test, and every worker must collect the same names.
        ("a.csv.gz", gzip.compress(b"question,answer\n" * 9, mtime=0)[:12] + bytes(20), "cannot be read"),
        ("a.jsonl", '{"question": "A"}\n\n{"question": "\\sqrt 2"}\n', "line 3: not JSON"),
        ("a.jsonl", '{"question": "A"}\n{"question": "cut\n', "line 2: not JSON"),
        ("a.jsonl", '{"answer": 1, "answer": 2}', "line 1: .*two values"),
        ("a.json", '[{"question": "A"}, 7]', "item 2: not an object"),
        ("a.json", "[" * 100_000, "line 1"),
        ("a.parquet", "question,answer", "not a whole parquet"),
        ("a.xlsx", "", "not a readable workbook"),
        ("a.xls", "", "save it as"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_file_gets_one_line_that_names_it(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as caught:
        read(tmp_path, name, content)
    assert name in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("MAX_FILE", "a.csv"),
        ("MAX_ROWS", "a.csv"),
        ("MAX_CELL", "a.csv"),
        ("MAX_PIECE", "a.csv"),
        ("MAX_PIECE", "a.json"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, name):
    content = "question,answer\n" + ("x" * 50 + ",1\n") * 30 if name == "a.csv" else json.dumps(ROWS, indent=0)
    monkeypatch.setattr(tables, limit, 20)
    with pytest.raises(UserError, match="limit"):
        read(tmp_path, name, content)


def test_parquet_does_not_widen_floats_and_can_skip_the_other_columns(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    questions, answers = [f"Q{n}" for n in range(99)], pa.array([0.1] * 99, pa.float32())
    table = pa.table({"Question": questions, "answer": answers, "r1_solution_1": ["long"] * 99})
    pq.write_table(table, tmp_path / "a.parquet")
    rows = list(tables.read_rows(str(tmp_path / "a.parquet"), tables.Columns(), tables.Tally(keeps_columns=False)))
    assert [row.cells for row in rows] == [{"question": f"Q{n}", "answer": "0.1"} for n in range(99)]
    assert list(rows[-1].record) == ["Question", "answer"] and rows[-1].where.endswith("row 99")


def test_the_limit_on_a_file_holds_when_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE", 1000)
    with pytest.raises(UserError, match="limit .* when unpacked"):
        read(tmp_path, "a.csv.gz", gzip.compress(b"question,answer\n" + b"Q?,1\n" * 999))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("block", [64, 68, 72])
def test_the_encoding_is_told_from_a_sample_that_holds_the_first_accents(tmp_path, monkeypatch, encoding, block):
    monkeypatch.setattr(tables, "BLOCK", block)
    monkeypatch.setattr(tables, "SAMPLE", 400)
    rows = [("What is it?", "1")] * 90 + [("Zoë’s café sells a crêpe for €3.", "2")] * 90
    content = "question,answer\n" + "".join(f"{question},{answer}\n" for question, answer in rows)
    assert pairs(read(tmp_path, "a.csv", content.encode(encoding))) == rows


@pytest.mark.parametrize("question", ["Is {} ÷ 4 whole?", "{} × 2 ÷ 4", "{} ± 1?", "Expand PQ+QRP-RP for {}."])
def test_a_lone_sign_is_not_taken_for_another_script(tmp_path, question):
    rows = [(question.format(n), "1") for n in range(40)]
    content = "question,answer\n" + "".join(f"{text},{answer}\n" for text, answer in rows)
    assert pairs(read(tmp_path, "a.csv", content.encode("cp1252"))) == rows


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_byte_order_mark(tmp_path, encoding):
    assert pairs(read(tmp_path, "a.csv", "question,answer\nWhat is 2 × π?,2π".encode(encoding))) == [
        ("What is 2 × π?", "2π")
    ]


def test_utf_8_whose_first_accent_comes_late(tmp_path):
    assert pairs(read(tmp_path, "a.csv", "question,answer\n" + ("A" * 999 + ",1\n") * 300 + "café,2"))[-1] == (
        "café",
        "2",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_any_small_table_survives_any_encoding(tmp_path, encoding):
    rng = random.Random(0)
    for _ in range(60):
        cells = ["x" + "".join(rng.choices("ab 1,;\t\"'\n\\é×½²€’–ß", k=rng.randint(0, 12))) for _ in range(6)]
        rows = list(zip(cells[:3], cells[3:], strict=True))[: rng.randint(1, 3)]
        text = io.StringIO()
        csv.writer(text, delimiter=rng.choice(",;\t")).writerows([("question", "answer"), *rows])
        assert pairs(read(tmp_path, "a.csv", text.getvalue().encode(encoding))) == rows


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("cp1252", "Zoë’s café sells a crêpe for €3. What do five cost?"),
        ("cp1250", "Ile jabłek ma Paweł, jeśli zjadł trzy z ośmiu?"),
        ("cp1251", "Сколько будет два плюс три? Запишите ответ числом."),
        ("gbk", "小明有三个苹果，又买了两个，一共有几个苹果？"),
        ("cp932", "りんごが三つあります。二つ買うと全部でいくつですか。"),
    ],
)
def test_a_code_page_is_read_wherever_its_first_letter_is_and_the_guess_is_told(tmp_path, encoding, question):
    for lead in (0, 300) if encoding == "cp1252" else (0,):
        content = "question;answer\n" + ("What is it? " * 83 + ";1\n") * lead + f"{question};5\n"
        assert pairs(read(tmp_path, "a.csv", content.encode(encoding), tally := tables.Tally()))[-1] == (question, "5")
        assert "guessed" in tally.notes()[0]


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("question", ['"Twice" a number is 8.', '"A" or "B"?', 'Spell "cat"', 'A 5" nail'])
def test_quotation_marks_in_an_unquoted_cell_stay(tmp_path, delimiter, question):
    content = f'question|answer\n{question}|"Hi" there\n"say ""x""|y"|2\n'.replace("|", delimiter)
    assert pairs(read(tmp_path, "a.tsv", content)) == [(question, '"Hi" there'), (f'say "x"{delimiter}y', "2")]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("One?,1\nIf y=5, what is 2y?,10\nTwo?,2", 3),
        ("Given a=1, find a+1.,2", 2),
        ("One?,1,easy\nTwice 1250?,2,500\nTwo?,2,hard", 3),
        ("One?,1,\nTwo?,2,\nHalf of 7?,3,5", 4),
        ("One?,1\nTwo colours?,red,blue", 3),
        ("One?,1,easy\nTwo?,2,\nThree?,3,", None),
        ("One?,1,100\nTwo?,2,250", None),
        ("One?, 1, easy\nTwo?, 2, a hard one.", None),
    ],
)
def test_cells_that_an_unquoted_comma_shifted_are_named(tmp_path, rows, line):
    read(tmp_path, "a.csv", f"question,answer,remark\n{rows}\n", tally := tables.Tally())
    named = [where for what, places in tally.places.items() if "shifted" in what for where in places]
    assert named == ([f"{tmp_path / 'a.csv'}, line {line}"] if line else [])
