"""Read an .xlsx workbook with openpyxl, each cell as the text that a spreadsheet shows."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.parsers import expat

import openpyxl
from openpyxl.utils import escape, get_column_letter, range_boundaries

from agonlib.errors import UserError
from agonlib.problems import headers
from agonlib.problems.columns import Columns
from agonlib.problems.headers import HEAD_LINES
from agonlib.problems.rows import Numeral, Row, Tally, make_row, one_line

MAX_UNPACKED = 256 * 2**20  # bytes; also characters in all cells, where merged and shared text counts each time
MAX_PARTS = 2000  # files in the archive
MAX_TAGS = 10_000_000  # of XML; also cells in a sheet, the empty ones between others included
MAX_DEPTH = 64  # of XML
MAX_SHEET_ROWS = 2**20  # the format's own limit
# A run of raised or lowered text, which openpyxl's streaming reader would join to the rest: 5² would be 52.
SCRIPT = re.compile(rb'(vertAlign val="(super|sub)script"[^<>]*>(?:\s*<[^<>]*>){0,20}?\s*<(?:\w+:)?t\b[^<>]*>)([^<]+)')


class Altered(str):
    """What a cell shows, where that may not be what was typed into it."""


def rows(path: str, file: Path, columns: Columns, tally: Tally) -> Iterator[Row]:
    """The rows of every visible sheet that has a header."""
    try:
        copy, merged = _inspect(path, file, tally)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it does not keep
            book = openpyxl.load_workbook(copy, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            read, room, heads = 0, MAX_UNPACKED, []
            for sheet in book.worksheets:
                place = f"{path}, sheet {sheet.title!r}"
                lines = list(_lines(place, sheet, merged[sheet._worksheet_path], room))
                room -= sum(len(cell) for cells in lines for cell in cells)
                heads.append(lines[:HEAD_LINES] if sheet.sheet_state == "visible" else [])
                if (skip := headers.find(heads[-1], columns)) is None:
                    if any(map(any, lines)):
                        tally.add("Left out, sheets that are hidden or have no header such as question, answer", place)
                    continue
                if (read := read + 1) > 1:
                    tally.add("Sheets read after the first (hide one to leave it out)", place)
                yield from _sheet_rows(place, lines, skip, columns, tally)
        if not read:
            raise headers.refusal(path, "no visible sheet has a header with known column names", heads, columns)
    except UserError:
        raise
    except Exception as error:  # a damaged workbook raises errors of many kinds
        raise UserError(f"{path}: not a readable workbook ({one_line(error)}); save it as .xlsx again") from None


def _sheet_rows(place: str, lines: list[list[str]], skip: int, columns: Columns, tally: Tally) -> Iterator[Row]:
    read = columns.layout(filter(None, lines[skip])).keys
    for number, cells in enumerate(lines, 1):
        where = f"{place}, row {number}"
        if any(cells) and number <= skip:
            tally.add("Left out, lines above the header", where)
        elif any(cells) and cells != lines[skip]:
            pairs = []
            for i, (name, cell) in enumerate(zip_longest(lines[skip], cells, fillvalue=""), 1):
                if name or cell:
                    pairs.append((name or f"(column {i})", cell))
                if isinstance(cell, Altered) and name in read:
                    what = "Cells shown rounded or as a date, and read so (if 1/2 was meant, retype it in a text cell)"
                    tally.add(what, f"{place}, cell {get_column_letter(i)}{number}")
            yield replace(make_row(where, pairs, columns), delimiter="\t")


def _beyond(path: str, limit: str) -> UserError:
    return UserError(f"{path}: over the limit of {limit}; save its problems as CSV")


def _inspect(path: str, file: Path, tally: Tally) -> tuple[io.BytesIO, dict[str, list[str]]]:
    """Holds the limits, which openpyxl lacks. Gives a copy with its scripts spelled out, and the merged ranges."""
    merged: dict[str, list[str]] = defaultdict(list)
    depth = tags = 0

    def enter(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise _beyond(path, f"{MAX_DEPTH} levels of XML")
        if tag.endswith("mergeCell"):
            merged[name].append(attributes["ref"])
        if tag.endswith("row") and attributes.get("hidden") in ("1", "true"):
            tally.add("Hidden rows, read like the others", f"{path}, row {attributes.get('r')}")

    def leave(tag: str) -> None:
        nonlocal depth
        depth -= 1

    def declare(*_: object) -> None:
        raise UserError(f"{path}: it declares XML entities, which no spreadsheet does; save its problems as CSV")

    with zipfile.ZipFile(file) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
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
            written.writestr(name, SCRIPT.sub(_spelled, content))
    return copy, merged


def _spelled(run: re.Match[bytes]) -> bytes:
    text = run[3].decode()
    mark, small = ("^", "⁰¹²³⁴⁵⁶⁷⁸⁹") if run[2] == b"super" else ("_", "₀₁₂₃₄₅₆₇₈₉")
    spelled = "".join(small[int(digit)] for digit in text) if text.isdecimal() else f"{mark}{{{text}}}"
    return run[1] + spelled.encode()


def _lines(place: str, sheet: Any, merged: list[str], room: int) -> Iterator[list[str]]:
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
        if (room := room - sum(map(len, cells))) < 0:
            raise _beyond(place, f"{MAX_UNPACKED:,} characters, counting a merged cell for each of its rows")
        yield cells


def _shown(value: Any, style: str) -> str:
    if isinstance(value, str):
        return escape.unescape(value).replace("\r\n", "\n") if value.strip() else ""
    if isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        return Altered(str(value).removesuffix(" 00:00:00").removesuffix(":00"))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).lower()
    style = re.sub(r'"[^"]*"|\[[^]]*\]|;.*', "", style)  # without its literal text and its colours
    if fraction := re.search(r"/(\?+)", style):
        return str(Fraction(value).limit_denominator(10 ** len(fraction[1]) - 1))
    percent = "%" if "%" in style else ""
    if percent:
        value *= 100
    text = str(value) if isinstance(value, int) else f"{value:.15g}"  # a spreadsheet shows 15 digits
    if abs(value) < 1e12 and (digits := re.fullmatch(r"[^0#/]*[#,0]*0(?:\.([0#]{1,15}))?[^0#,/]*", style)):
        rounded = Decimal(text).quantize(Decimal(10) ** -len(digits[1] or ""), ROUND_HALF_UP)
        if rounded != Decimal(text):
            return Altered(f"{rounded:f}{percent}")
    if percent:
        return text + percent
    return text.zfill(len(style)) if set(style) == {"0"} and len(style) > len(text) else Numeral(text)
