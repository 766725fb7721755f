"""Read a JSONL, JSON, CSV, TSV or parquet file as rows that know where they came from. Numbers stay text."""

import csv
import gzip
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import chardet

from agonlib.errors import UserError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".parquet")
# Left to choose among all code pages, a detector misreads a file of a few rows.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
MAX_FILE = 8 * 2**30  # bytes
MAX_ROWS = 5_000_000
MAX_PIECE = 256 * 2**20  # characters parsed at once: a line, or a JSON document that spans lines
MAX_CELL = 16 * 2**20  # characters in a CSV or TSV cell, which may hold all of a problem's tests
HEAD_LINES = 50  # the header is looked for in this many lines


@dataclass(frozen=True)
class Row:
    where: str  # "problems.csv, line 7"
    cells: dict[str, Any]  # only the wanted columns, named as `column` names them
    delimiter: str = ""  # a CSV's hints at how its author writes numbers


@lru_cache(maxsize=1024)
def column(name: str) -> str:
    """One spelling for "Final Answer", "finalAnswer" and "FINAL_ANSWER:"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).strip("_").lower()


def read_rows(path: str, wanted: Collection[str]) -> Iterator[Row]:
    """Every row that is not blank, in order, a few in memory at a time."""
    file = Path(path).expanduser()
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    try:
        if not file.is_file():
            raise UserError(f"{path}: no such file; check the path")
        if suffix not in SUFFIXES:
            raise UserError(f"{path}: cannot read this kind of file; save it as JSONL, JSON, CSV, TSV or parquet")
        if file.stat().st_size > MAX_FILE:
            raise UserError(f"{path}: larger than the limit of {MAX_FILE >> 30} GiB; split it, or drop unused columns")
        rows = _parquet(path, file, wanted) if suffix == ".parquet" else _text(path, file, suffix, wanted)
        for count, row in enumerate(rows, 1):
            if count > MAX_ROWS:
                raise UserError(f"{path}: more than the limit of {MAX_ROWS:,} rows; use a part of it")
            yield row
    except (OSError, EOFError) as error:
        raise UserError(f"{path}: cannot be read ({one_line(error)}); check the file and its permissions") from None


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def _text(path: str, file: Path, suffix: str, wanted: Collection[str]) -> Iterator[Row]:
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    with opener(file, "rb") as raw:
        head = raw.read(2**18)
    encoding = chardet.detect(head, max_bytes=2**18, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise UserError(f"{path}: this is not a text file; save it as UTF-8 JSONL or CSV")
    encoding = "utf-8" if encoding == "ascii" else encoding  # only the head was seen
    try:
        with opener(file, "rt", encoding=encoding) as stream:
            yield from (_json if "json" in suffix else _delimited)(path, stream, wanted)
    except UnicodeError:
        raise UserError(f"{path}: it is not {encoding} text throughout; save it as UTF-8") from None


def _lines(path: str, stream: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_PIECE + 1), ""), 1):
        if len(line) > MAX_PIECE:
            raise UserError(f"{path}, line {number}: over the limit of {MAX_PIECE:,} characters; write one row a line")
        yield line.removeprefix("\ufeff")  # files joined end to end keep their byte-order marks


def _cells(where: str, pairs: Iterable[tuple[str, Any]], wanted: Collection[str]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in pairs:
        if (key := column(name)) in wanted and cells.setdefault(key, value) != value:
            raise UserError(f"{where}: two columns are named '{key}' and they differ; rename or remove one")
    return cells


def _delimited(path: str, stream: TextIO, wanted: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_CELL)
    lines = _lines(path, stream)
    head = list(islice(lines, HEAD_LINES))
    skip, delimiter = _find_header(path, head, wanted)
    reader = csv.reader(chain(head[skip:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{path}, line {skip + 1}"
    try:
        header = next(reader)
        width = max(i for i, name in enumerate(header, 1) if name.strip())
        while True:
            where = f"{path}, line {skip + reader.line_num + 1}"
            if (cells := next(reader, None)) is None:
                return
            if any(cell.strip() for cell in cells[width:]):
                raise UserError(f"{where}: more cells than named columns; put quotes round text with {delimiter!r}")
            if any(cell.strip() for cell in cells) and cells != header:  # joined files repeat their header
                yield Row(where, _cells(where, zip(header, cells, strict=False), wanted), delimiter)
    except csv.Error as error:
        cure = "close each quote, double a quote inside a cell, and keep cells within the limit"
        raise UserError(f"{where}: {one_line(error)}; {cure}") from None


def _find_header(path: str, head: list[str], wanted: Collection[str]) -> tuple[int, str]:
    """The first line and delimiter that give two known column names. Anything above is a title."""
    for number, line in enumerate(head):
        for delimiter in ",;\t|":
            names = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if len({column(name) for name in names} & set(wanted)) >= 2:
                return number, delimiter
    first = next((line.strip()[:80] for line in head if line.strip()), "")
    found = f"no header with known column names (it starts with {first!r})" if first else "the file is empty"
    raise UserError(f"{path}: {found}; start it with a line such as question,answer")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for name, value in pairs if len(found) < len(pairs) else ():
        if found[name] != value:
            raise ValueError(f"the key {name!r} has two values")
    return found


# As floats, 1.10 and a 30-digit integer would change. NaN is how pandas writes an empty cell.
JSON = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    object_pairs_hook=_unique,
    strict=False,
)
SPACE = re.compile(r"\s*")


def _json(path: str, stream: TextIO, wanted: Collection[str]) -> Iterator[Row]:
    for line, value in _json_values(path, stream):
        records = _records(value, wanted)
        for number, record in enumerate(records, 1):
            where = f"{path}, line {line}" if record is value else f"{path}, item {number}"
            if not isinstance(record, dict | None):
                raise UserError(f'{where}: not an object; write each row as {{"question": ..., "answer": ...}}')
            if record and any(cell not in (None, "") for cell in record.values()):
                yield Row(where, _cells(where, record.items(), wanted))


def _json_values(path: str, stream: TextIO) -> Iterator[tuple[int, Any]]:
    """Each top-level value and its line. The suffix is no guide: people put an array in .jsonl and lines in .json."""
    first = True
    for line, text in enumerate(_lines(path, stream), 1):
        if not text.strip():
            continue
        if first and not (text.lstrip().startswith("{") and text.rstrip().endswith("}")):
            text += stream.read(MAX_PIECE)
            if len(text) > MAX_PIECE:
                raise UserError(f"{path}: over the limit of {MAX_PIECE:,} characters for JSON; save it as JSONL")
        first, start, end = False, 0, 0
        while (space := SPACE.match(text, end)) and space.end() < len(text):
            line += text.count("\n", start, space.end())
            start = space.end()
            try:
                value, end = JSON.raw_decode(text, start)
            except json.JSONDecodeError as error:
                line += text.count("\n", start, min(error.pos, len(text.rstrip())))
                cure = r"mend it there (text takes double quotes, and LaTeX's \ is written \\)"
                raise UserError(f"{path}, line {line}: not JSON ({error.msg}, column {error.colno}); {cure}") from None
            except (ValueError, RecursionError) as error:
                raise UserError(f"{path}, line {line}: {one_line(error)}; mend that row") from None
            yield line, value


def _records(value: Any, wanted: Collection[str]) -> list[Any]:
    """The rows in one JSON value: an array, a row, {"data": [rows]}, {id: row}, or a table stored by column."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    known = [cell for name, cell in value.items() if column(name) in wanted]
    if not known:
        lists = [cell for cell in value.values() if isinstance(cell, list) and cell and isinstance(cell[0], dict)]
        if len(lists) == 1:
            return lists[0]
        return list(value.values()) if all(isinstance(cell, dict) for cell in value.values()) else [value]
    if len(known) > 1 and all(isinstance(cell, list | dict) for cell in value.values()):
        table = {name: dict(enumerate(c)) if isinstance(c, list) else c for name, c in value.items()}
        keys = next(iter(table.values())).keys()
        if all(c.keys() == keys for c in table.values()) and any(
            isinstance(cell, str) for c in table.values() for cell in c.values()
        ):
            return [{name: c[key] for name, c in table.items()} for key in keys]
    return [value]


def _parquet(path: str, file: Path, wanted: Collection[str]) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
            if table.metadata.num_rows > MAX_ROWS:
                raise UserError(f"{path}: more than the limit of {MAX_ROWS:,} rows; use a part of it")
            # Worked solutions are most of a data set's bytes, and are never read from the disk.
            names = [name for name in table.schema_arrow.names if column(name) in wanted]
            number = 0
            for batch in table.iter_batches(64, columns=names, use_threads=False):
                # Arrow prints a 32-bit 0.1 as 0.1; Python would widen it first.
                arrays = [a.cast(pa.string()) if pa.types.is_floating(a.type) else a for a in batch.columns]
                values = [array.to_pylist() for array in arrays]
                for i in range(batch.num_rows):
                    where = f"{path}, row {(number := number + 1)}"
                    yield Row(where, _cells(where, zip(names, [v[i] for v in values], strict=True), wanted))
    except (pa.ArrowException, UnicodeError) as error:
        raise UserError(f"{path}: not a whole parquet file ({one_line(error)}); save or download it again") from None
