import datetime
import re
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from agonlib.errors import UserError
from agonlib.problems import sources, tables, workbook

SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ["Quiz"], [], ["Question", "Answer"], ["One?", 1], ["Two?", 2]:
        book.active.append(row)
    return book


def saved(book, folder, edit=lambda xml: xml):
    book.save(folder / "plain.xlsx")
    with zipfile.ZipFile(folder / "plain.xlsx") as old, zipfile.ZipFile(folder / "a.xlsx", "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name).decode()) if name == SHEET else old.read(name))
    return str(folder / "a.xlsx")


def test_cells_read_as_they_are_shown(book, tmp_path):
    cells = [(0.1 + 0.2, "General"), (0.25, "0%"), (7, "000"), (1234.5, "#,##0.0"), (True, "General"), ("1/2", "@")]
    for value, style in [*cells, (datetime.date(2020, 1, 2), "d-mmm"), (datetime.time(4, 30), "h:mm")]:
        book.active.append(["Q?", value])
        book.active.cell(book.active.max_row, 2).number_format = style
    path = saved(book, tmp_path, lambda xml: re.sub('dimension ref="[^"]*"', 'dimension ref="A1"', xml))
    answers = [problem.answer for problem in sources.read_problems(path)]
    assert answers == ["1", "2", "0.3", "25%", "007", "1234.5", "true", "1/2", "2020-01-02", "04:30"]


@pytest.mark.parametrize(
    ("value", "style", "shown", "named"),
    [
        (22 / 7, "0.000", "3.143", True),
        (2.125, '#,##0.00 "m"', "2.13", True),
        (1 / 6, "0%", "17%", True),
        (5 / 7, "# ?/?", "5/7", False),
        (12345.678, "0.00E+00", "12345.678", False),
        (datetime.date(2020, 3, 4), "d-mmm", "2020-03-04", True),
    ],
)
def test_a_cell_that_its_format_changes_is_named(book, tmp_path, caplog, value, style, shown, named):
    book.active["B5"], book.active["B5"].number_format = value, style
    assert sources.read_problems(saved(book, tmp_path))[1].answer == shown
    assert ("cell B5" in caplog.text) == named


def test_raised_and_lowered_text_is_not_joined_to_the_rest(book, tmp_path):
    up, down = InlineFont(vertAlign="superscript", b=True), InlineFont(vertAlign="subscript")
    book.active["A4"] = CellRichText("Is 4", TextBlock(up, "3"), " = a", TextBlock(down, "n"), "?")
    assert sources.read_problems(saved(book, tmp_path))[0].text == "Is 4³ = a_{n}?"


def test_a_long_cell_merged_over_many_rows_is_refused(book, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 2**20)
    book.active["C3"], book.active["C4"] = "Passage", "long " * 6000
    for n in range(50):
        book.active.append([f"Q{n}?", n])
    book.active.merge_cells("C4:C55")
    with pytest.raises(UserError, match="merged cell"):
        sources.load(saved(book, tmp_path))


def test_a_merged_passage_belongs_to_each_of_its_rows(book, tmp_path):
    book.active["C3"], book.active["C4"] = "Passage", "Count."
    book.active.merge_cells("C4:C5")
    book.active.append(["Three?", 3])
    assert [p.text for p in sources.read_problems(saved(book, tmp_path))] == [
        "Count.\n\nOne?",
        "Count.\n\nTwo?",
        "Three?",
    ]


def test_what_is_not_read_is_named(book, tmp_path):
    book.active.append(["Sum?", "=1+1", "stray"])
    book.create_sheet("Read me", 0).append(["Written in May"])
    book.copy_worksheet(book["Sheet"]).sheet_state = "hidden"
    for row in ["problem", "answer"], ["Four?", 4]:
        (book["More"] if "More" in book else book.create_sheet("More")).append(row)
    splits = sources.load(saved(book, tmp_path))
    assert sorted(p.answer for p in splits.train + splits.validation + splits.test) == ["1", "2", "4"]
    for words in "no saved value", "answer: 2 (", "'Read me'", "above the header", "'More'", "row 6", "(column 3)":
        assert words in " ".join(splits.notes)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda xml: xml.replace("<sheetData>", "<sheetData>" + "<a>" * 100 + "</a>" * 100), "64 levels"),
        (lambda xml: '<!DOCTYPE a [<!ENTITY b "c">]>' + xml, "entities"),
        (lambda xml: xml.replace('r="B5"', 'r="XFD5"'), "cells"),
        (lambda xml: xml.replace('<row r="5"', '<row r="999999999"'), "rows"),
        (lambda xml: xml.replace("<sheetData>", "<sheetData>" + "<a/>" * 9000), "tags"),
        (lambda xml: xml + " " * 2**21, "when unpacked"),
        (lambda xml: xml[:-200], "not a readable workbook"),
        (lambda xml: re.sub("<row.*</row>", "", xml), "no visible sheet has a header"),
    ],
)
def test_beyond_a_limit_it_is_refused(book, tmp_path, monkeypatch, edit, message):
    for name, limit in ("MAX_UNPACKED", 2**20), ("MAX_TAGS", 9000), ("MAX_SHEET_ROWS", 100):
        monkeypatch.setattr(workbook, name, limit)
    with pytest.raises(UserError, match=message) as caught:
        list(tables.read_rows(saved(book, tmp_path, edit), tables.Columns(), tables.Tally()))
    assert "a.xlsx" in str(caught.value) and "\n" not in str(caught.value)
