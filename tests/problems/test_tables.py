import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agonlib.errors import UserError
from agonlib.problems import tables

WANTED = {"question", "answer"}
QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(tables.read_rows(str(folder / name), WANTED))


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


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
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
        ("a.csv", b"question,answer\n" + (b"A" * 999 + b",1\n") * 300 + b"caf\xe9,2\n", "save it as UTF-8"),
        ("a.jsonl", '{"question": "A"}\n\n{"question": "\\sqrt 2"}\n', "line 3: not JSON"),
        ("a.jsonl", '{"question": "A"}\n{"question": "cut\n', "line 2: not JSON"),
        ("a.jsonl", '{"answer": 1, "answer": 2}', "line 1: .*two values"),
        ("a.json", '[{"question": "A"}, 7]', "item 2: not an object"),
        ("a.json", "[" * 100_000, "line 1"),
        ("a.parquet", "question,answer", "not a whole parquet"),
        ("a.xlsx", "", "save it as"),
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


def test_parquet_reads_only_wanted_columns_and_does_not_widen_floats(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"Question": ["Q"], "answer": pa.array([0.1], pa.float32()), "r1_solution_1": ["long"]})
    pq.write_table(table, tmp_path / "a.parquet")
    [row] = tables.read_rows(str(tmp_path / "a.parquet"), WANTED)
    assert row.cells == {"question": "Q", "answer": "0.1"} and row.where.endswith("row 1")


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


CELL = st.text("ab 1,;\t\"'\n\\é×½²€’–ß", max_size=12).map(lambda text: "x" + text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@QUICK
@given(rows=st.lists(st.tuples(CELL, CELL), min_size=1, max_size=3), delimiter=st.sampled_from(",;\t"))
def test_any_small_table_survives_any_encoding(tmp_path_factory, encoding, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("question", "answer"), *rows])
    assert pairs(read(tmp_path_factory.getbasetemp(), "a.csv", text.getvalue().encode(encoding))) == rows
