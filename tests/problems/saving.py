"""Rows as a file of any kind, and the `--columns` that a refusal offers."""

import csv
import json
import shlex

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agonlib.errors import UserError

SUFFIXES = (".jsonl", ".json", ".csv", ".parquet", ".xlsx")


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [list(rows[0]), *([x if isinstance(x, str) else json.dumps(x) for x in row.values()] for row in rows)]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(lines)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(path)
    else:
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "".join(json.dumps(x) + "\n" for x in rows))
    return str(path)


def offered(cause, read, path, **options):
    """What a shell makes of the end of the refusal."""
    with pytest.raises(UserError, match=cause) as caught:
        read(path, **options)
    assert "\n" not in str(caught.value) and " --columns " in str(caught.value)
    return shlex.split(str(caught.value).rpartition(" --columns ")[2])
