"""Read an .xlsx workbook with openpyxl, each cell as the text that a spreadsheet shows."""

import datetime
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any
from xml.parsers import expat

import openpyxl
from openpyxl.utils import escape, range_boundaries

from agonlib.errors import UserError
from agonlib.problems.rows import HEAD_LINES, Row, Tally, find_header, one_line, wanted_cells

MAX_UNPACKED = 256 * 2**20  # bytes
MAX_PARTS = 2000  # files in the archive
MAX_TAGS = 10_000_000  # of XML; also cells in a sheet, the empty ones between others included
MAX_DEPTH = 64  # of XML
MAX_SHEET_ROWS = 2**20  # the format's own limit


def rows(path: str, file: Path, wanted: Collection[str], tally: Tally) -> Iterator[Row]:
    """The rows of every visible sheet that has a header."""
    try:
        merged = _inspect(path, file, tally)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it does not keep
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            read = 0
            for sheet in book.worksheets:
                place = f"{path}, sheet {sheet.title!r}"
                lines = _lines(place, sheet, merged[sheet._worksheet_path])
                head = list(islice(lines, HEAD_LINES))
                if sheet.sheet_state != "visible" or (skip := find_header(head, wanted)) is None:
                    if any(map(any, head)):
                        tally.add("Left out, sheets that are hidden or have no header such as question, answer", place)
                    continue
                if (read := read + 1) > 1:
                    tally.add("Sheets read after the first (hide one to leave it out)", place)
                for number, cells in enumerate(chain(head, lines), 1):
                    where = f"{place}, row {number}"
                    if any(cells) and number <= skip:
                        tally.add("Left out, lines above the header", where)
                    elif any(cells) and cells != head[skip]:
                        pairs = zip_longest(head[skip], cells, fillvalue="")
                        named = ((name or f"(column {i})", cell) for i, (name, cell) in enumerate(pairs, 1))
                        yield Row(where, wanted_cells(where, named, wanted, tally), "\t")
        if not read:
            raise UserError(f"{path}: no visible sheet has a header; start one with cells such as question and answer")
    except UserError:
        raise
    except Exception as error:  # a damaged workbook raises errors of many kinds
        raise UserError(f"{path}: not a readable workbook ({one_line(error)}); save it as .xlsx again") from None


def _beyond(path: str, limit: str) -> UserError:
    return UserError(f"{path}: over the limit of {limit}; save its problems as CSV")


def _inspect(path: str, file: Path, tally: Tally) -> dict[str, list[str]]:
    """Holds the limits, which openpyxl lacks, and gives each part's merged ranges, which its streaming reader skips."""
    merged: dict[str, list[str]] = defaultdict(list)
    depth = tags = 0

    def enter(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise _beyond(path, f"{MAX_DEPTH} levels of XML")
        if tag.endswith("mergeCell"):
            merged[name].append(attributes["ref"])

    def leave(tag: str) -> None:
        nonlocal depth
        depth -= 1

    def declare(*_: object) -> None:
        raise UserError(f"{path}: it declares XML entities, which no spreadsheet does; save its problems as CSV")

    with zipfile.ZipFile(file) as archive:
        # zipfile gives no more of a part than its stated size.
        if len(archive.filelist) > MAX_PARTS or sum(part.file_size for part in archive.filelist) > MAX_UNPACKED:
            raise _beyond(path, f"{MAX_UNPACKED >> 20} MiB and {MAX_PARTS:,} parts when unpacked")
        for name in archive.namelist():
            with archive.open(name) as part:
                content = part.read(MAX_UNPACKED)
            if (tags := tags + content.count(b"<")) > MAX_TAGS:
                raise _beyond(path, f"{MAX_TAGS:,} XML tags")
            parser, depth = expat.ParserCreate(), 0
            parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = enter, leave, declare
            with suppress(expat.ExpatError):  # a picture, or damage that openpyxl will report
                parser.Parse(content, True)
            if unsaved := len(re.findall(rb"</f>(?:<v ?/>|<v></v>)?</c>", content)):
                tally.add("Formulas with no saved value, read as empty (save it in a spreadsheet)", path, unsaved)
    return merged


def _lines(place: str, sheet: Any, merged: list[str]) -> Iterator[list[str]]:
    """A cell that is merged down several rows, as a passage over its questions, belongs to each."""
    spans = {(top, left - 1): bottom for left, top, _, bottom in map(range_boundaries, merged)}
    carried: dict[int, tuple[int, str]] = {}
    sheet.reset_dimensions()  # some programs state a wrong size, and rows would be lost
    count = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if (count := count + len(row)) > MAX_TAGS or number > MAX_SHEET_ROWS:
            raise _beyond(place, f"{MAX_TAGS:,} cells and {MAX_SHEET_ROWS:,} rows")
        cells = ["" if cell.value is None else _shown(cell.value, cell.number_format) for cell in row]
        if spans and any(cells):
            carried = {i: span for i, span in carried.items() if span[0] >= number}
            carried |= {i: (spans[number, i], cell) for i, cell in enumerate(cells) if (number, i) in spans}
            cells += [""] * (max(carried, default=0) + 1 - len(cells))
            cells = [carried[i][1] if i in carried else cell for i, cell in enumerate(cells)]
        yield cells


def _shown(value: Any, style: str) -> str:
    if isinstance(value, str):
        return escape.unescape(value).replace("\r\n", "\n") if value.strip() else ""
    if isinstance(value, datetime.datetime | datetime.time):
        return str(value).removesuffix(" 00:00:00").removesuffix(":00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).lower()
    if re.search(r"[0#] ?%", style):
        return f"{value * 100:.15g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"  # a spreadsheet shows 15 digits
    return text.zfill(len(style)) if set(style) == {"0"} else text
