"""Read a JSONL, JSON, CSV, TSV, parquet or .xlsx file as rows that know where they came from. Numbers stay text."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain, islice
from json import JSONDecodeError
from pathlib import Path
from typing import Any, TextIO

import chardet

from agonlib.errors import UserError
from agonlib.problems import chats, headers
from agonlib.problems.columns import KNOWN, Columns, column
from agonlib.problems.headers import HEAD_LINES
from agonlib.problems.rows import JSON, Numeral, Row, Tally, filled, make_row, one_line

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".parquet", ".xlsx")
MAX_FILE = 8 * 2**30  # bytes, also when unpacked
MAX_ROWS = 5_000_000
MAX_PIECE = 256 * 2**20  # characters parsed at once: a line, or a JSON document that spans lines
MAX_CELL = 16 * 2**20  # characters in a CSV or TSV cell, which may hold all of a problem's tests
# Unicode, and the code pages that Windows saves in. Among all encodings, a short file often fits a rare one best.
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
ENCODINGS = (*UNICODE, "gb18030", "big5hkscs", *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))))
BLOCK, SAMPLE = 2**20, 16 * 2**20  # bytes read at once, and bytes that the encoding is told from
SPACE = re.compile(r"\s*")


def read_rows(path: str, columns: Columns, tally: Tally) -> Generator[Row]:
    """Every row that is not blank, in order. `tally` hears of all that is skipped."""
    file = Path(path).expanduser()
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    try:
        if not file.is_file():
            raise UserError(f"{path}: no such file; check the path")
        if suffix not in SUFFIXES:
            raise UserError(
                f"{path}: cannot read this kind of file; save it as JSONL, JSON, CSV, TSV, parquet or .xlsx"
            )
        if file.stat().st_size > MAX_FILE:
            raise UserError(f"{path}: larger than the limit of {MAX_FILE >> 30} GiB; split it, or drop unused columns")
        reader = {".parquet": _parquet, ".xlsx": _xlsx}.get(suffix, _text)
        for count, row in enumerate(reader(path, file, columns, tally), 1):
            if count > MAX_ROWS:
                raise UserError(f"{path}: more than the limit of {MAX_ROWS:,} rows; use a part of it")
            yield replace(row, folder=file.parent) if row.keys("image") else row
    except UnicodeError as error:
        raise UserError(f"{path}: its text is damaged ({one_line(error)}); save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read ({one_line(error)}); check the file and its permissions") from None


def _xlsx(path: str, file: Path, columns: Columns, tally: Tally) -> Iterator[Row]:
    from agonlib.problems import workbook  # openpyxl is slow to import

    return workbook.rows(path, file, columns, tally)


def _text(path: str, file: Path, columns: Columns, tally: Tally) -> Iterator[Row]:
    def opened() -> Any:
        return gzip.open(file) if path.lower().endswith(".gz") else file.open("rb")

    data = bytearray()
    with opened() as raw:
        while block := raw.read(BLOCK):
            if raw.tell() > MAX_FILE:
                raise UserError(f"{path}: over the limit of {MAX_FILE >> 30} GiB when unpacked; split it")
            if not data or (len(data) < SAMPLE and not block.isascii()):  # the first accent may come late
                data += block
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    if found["encoding"] is None:
        raise UserError(f"{path}: this is not a text file; save it as UTF-8 JSONL or CSV")
    encoding = found["encoding"] if found["confidence"] > 0.05 else "cp1252"  # a lone ÷ shows no language
    if not encoding.lower().startswith(("utf", "ascii")):
        tally.add(f"Files whose encoding was guessed to be {encoding} (if the text looks wrong, save as UTF-8)", path)
    is_json = re.search(r"(?i)jsonl?(?:\.gz)?$", path) or re.match(
        r'[\s\ufeff[]*\{\s*"', data[:400].decode(encoding, "ignore")
    )
    with io.TextIOWrapper(opened(), encoding) as stream:
        yield from (_json if is_json else _delimited)(path, stream, columns, tally)


def _lines(path: str, stream: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_PIECE + 1), ""), 1):
        if len(line) > MAX_PIECE:
            raise UserError(f"{path}, line {number}: over the limit of {MAX_PIECE:,} characters; write one row a line")
        yield line.removeprefix("\ufeff")  # files joined end to end keep their byte-order marks


def _delimited(path: str, stream: TextIO, columns: Columns, tally: Tally) -> Iterator[Row]:
    csv.field_size_limit(MAX_CELL)
    lines = _lines(path, stream)
    head = list(islice(lines, HEAD_LINES))
    skip, delimiter = _find_header(path, head, columns)
    for number, title in enumerate(head[:skip], 1):
        if re.search(r"\w", title) and not title.startswith("sep="):
            tally.add("Left out, lines above the header", f"{path}, line {number}")

    # A cell such as `"Twice" a number` only begins with a quotation. No valid CSV has that shape.
    other = f"[^{delimiter}\n]"
    quotation = re.compile(f'"(?<!{other}")[^"{delimiter}]+"(?!")(?= *[^ {delimiter}\n]){other}+')
    quoted = (quotation.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', x) for x in chain(head[skip:], lines))
    reader = csv.reader(quoted, delimiter=delimiter, strict=True, skipinitialspace=True)
    where, shifts = f"{path}, line {skip + 1}", _Shifts()
    try:
        header = next(reader)
        names = [name.strip() or f"(column {i})" for i, name in enumerate(header, 1)]
        width = max(i for i, name in enumerate(header, 1) if name.strip())
        last_is_read = names[width - 1] in columns.layout(names[:width]).keys
        while True:
            where = f"{path}, line {skip + reader.line_num + 1}"
            if (cells := next(reader, None)) is None:
                break
            if any(cell.strip() for cell in cells[width:]):
                raise UserError(f"{where}: more cells than named columns; put quotes round text with {delimiter!r}")
            if any(cell.strip() for cell in cells) and cells != header:  # joined files repeat their header
                if delimiter == "," and width > 2 and not last_is_read:
                    shifts.see(where, cells, width)
                row = make_row(where, list(zip(names[:width], cells, strict=False)), columns)
                yield replace(row, record=dict.fromkeys(names[:width], "") | row.record, delimiter=delimiter)
    except csv.Error as error:
        cure = "close each quote, double a quote inside a cell, and keep cells within the limit"
        raise UserError(f"{where}: {one_line(error)}; {cure}") from None
    for where in shifts.likely():
        tally.add("Rows whose cells may have shifted at an unquoted comma (put quotes round such text)", where)


class _Shifts:
    """An unquoted comma pushes a row's end into the last column. Where that is seldom filled, no cell is too many."""

    def __init__(self) -> None:
        self.kinds: Counter[str] = Counter()
        self.full: list[tuple[str, str, bool, bool]] = []

    def see(self, where: str, cells: list[str], width: int) -> None:
        last = cells[width - 1].strip() if len(cells) >= width else None
        kind = "absent" if last is None else "number" if re.match(r"\W?\d", last) else "text" if last else "empty"
        self.kinds[kind] += 1
        if last:
            joints = list(zip(cells, cells[1:], strict=False))
            mid_sentence = any(
                " " in a and a[-1] not in ".?!:" and " " in b and b[-1] in ".?" and not b[0].isupper()
                for a, b in joints[:-1]
            )
            mid_number = any(a[-1:].isdigit() and b[:1].isdigit() for a, b in joints)
            self.full.append((where, kind, mid_sentence, mid_number))

    def likely(self) -> Iterator[str]:
        """Rows with a sentence across two cells, and rows whose last cell is unlike most others'."""
        rows = self.kinds.total()
        for where, kind, mid_sentence, mid_number in self.full:
            rare = 2 * self.kinds[kind] <= rows
            odd = (mid_number and kind == "number") or 2 * self.kinds["absent"] >= rows
            if mid_sentence or (rare and odd):
                yield where


def _find_header(path: str, head: list[str], columns: Columns) -> tuple[int, str]:
    """The line and the delimiter. A lone column gets a tab, so that its commas stay."""
    ways = [(number, delimiter) for number in range(len(head)) for delimiter in "\t,;|"]
    cut = [
        next(csv.reader([head[number][: min(10_000, MAX_CELL)]], delimiter=d, skipinitialspace=True), [])
        for number, d in ways
    ]
    if (found := headers.find(cut, columns)) is not None:
        return ways[found]
    raise headers.refusal(path, "no header with known column names", [cut[i::4] for i in range(4)], columns)


def _json(path: str, stream: TextIO, columns: Columns, tally: Tally) -> Iterator[Row]:
    for line, value in _json_values(path, stream):
        records = _records(value, columns)
        if isinstance(value, dict) and any(cell is records for cell in value.values()):
            tally.unused |= {name: None for name, cell in value.items() if cell is not records}
        for number, record in enumerate(records, 1):
            where = f"{path}, line {line}" if record is value else f"{path}, item {number}"
            if not isinstance(record, dict | None):
                raise UserError(f'{where}: not an object; write each row as {{"question": ..., "answer": ...}}')
            if record and any(map(filled, record.values())):
                yield make_row(where, record.items(), columns)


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
            except JSONDecodeError as error:
                line += text.count("\n", start, min(error.pos, len(text.rstrip())))
                cure = r"mend it there (text takes double quotes, and LaTeX's \ is written \\)"
                raise UserError(f"{path}, line {line}: not JSON ({error.msg}, column {error.colno}); {cure}") from None
            except (ValueError, RecursionError) as error:
                raise UserError(f"{path}, line {line}: {one_line(error)}; mend that row") from None
            yield line, value


def _records(value: Any, columns: Columns) -> list[Any]:
    """The rows in one JSON value: an array, a row, {"data": [rows]}, {id: row}, or a table stored by column."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if KNOWN.isdisjoint(map(column, value)) and not columns.count_named(value):
        lists = [cell for cell in value.values() if isinstance(cell, list) and cell and isinstance(cell[0], dict)]
        if len(lists) == 1 and not chats.messages_in(lists[0][:1]):
            return lists[0]
        # pandas stores each column as an object, whose keys are the numbers of the rows.
        if all(isinstance(cell, dict) and not (cell and all(map(str.isdecimal, cell))) for cell in value.values()):
            return list(value.values())
    if all(isinstance(cell, list | dict) for cell in value.values()):
        table = {name: dict(enumerate(c)) if isinstance(c, list) else c for name, c in value.items()}
        keys = next(iter(table.values())).keys()
        cells = [cell for c in table.values() for cell in c.values()]
        chat = any(isinstance(cell, dict) and cell.keys() & {"role", "from"} for cell in cells)
        if all(c.keys() == keys for c in table.values()) and any(isinstance(c, str) for c in cells) and not chat:
            return [{name: c[key] for name, c in table.items()} for key in keys]
    return [value]


def _parquet(path: str, file: Path, columns: Columns, tally: Tally) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def records(batch: Any) -> list[dict[str, Any]]:
        found = batch.to_pylist()
        for name in (field.name for field in batch.schema if pa.types.is_floating(field.type)):
            # Arrow prints a 32-bit 0.1 as 0.1; Python would widen it first.
            for record, text in zip(found, batch[name].cast(pa.string()).to_pylist(), strict=True):
                record[name] = text and Numeral(text)
        return found

    def may_be_chat(field: Any) -> bool:
        """Earlier turns may be empty for many rows, and no row may be asked without them."""
        is_list = pa.types.is_list(field.type) or pa.types.is_large_list(field.type)
        return "history" in column(field.name) or (is_list and pa.types.is_nested(field.type.value_type))

    try:
        with pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
            if table.metadata.num_rows > MAX_ROWS:
                raise UserError(f"{path}: more than the limit of {MAX_ROWS:,} rows; use a part of it")
            read = columns.layout(table.schema_arrow.names).keys
            names = [f.name for f in table.schema_arrow if tally.keeps_columns or f.name in read or may_be_chat(f)]
            tally.unused |= {name: None for name in table.schema_arrow.names if name not in names}
            found = chain.from_iterable(map(records, table.iter_batches(64, columns=names, use_threads=False)))
            # The first rows are read whole, to see what the other columns are.
            first = [row for batch in islice(table.iter_batches(16, use_threads=False), 1) for row in records(batch)]
            for number, record in enumerate(chain(first, islice(found, len(first), None)), 1):
                yield make_row(f"{path}, row {number}", record.items(), columns)
    except (pa.ArrowException, UnicodeError) as error:
        raise UserError(f"{path}: not a whole parquet file ({one_line(error)}); save or download it again") from None
