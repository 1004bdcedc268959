"""What Excel, and programs that write for it, do to a table."""

import zipfile
from datetime import datetime

import openpyxl
import pytest

import coexpose as cx
from coexpose.data.table import Table

ROWS = [["id", "lead", "sbp"], *([k, k / 4, 110 + k * k % 17] for k in range(1, 21))]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in parts.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))


def test_a_cover_sheet_that_looks_like_a_table_names_the_others(book, path):
    cover = book.create_sheet("Cover", 0)
    for row in (["Study", "Metals"], ["Author", "Someone"], ["Wave", "Second"]):
        cover.append(row)
    book.save(path)
    with pytest.raises(cx.InputError, match=r"not a column.*of 'Cover' and 'Sheet'; sheet="):
        cx.Study(path, "sbp", "lead")


@pytest.mark.parametrize("stored", ["nothing", "zero", "the value"])
def test_formulas_count_only_with_their_values(book, path, stored):
    book.active["D1"] = "double"
    for row in range(2, 22):
        book.active[f"D{row}"] = f"=2*B{row}" if row > 5 else 0.5
    book.save(path)
    if stored != "nothing":
        empty = b"<v />" if b"<v />" in sheet_xml(path) else b"<v></v>"
        rewrite(path, empty, b"<v>0</v>" if stored == "zero" else b"<v>0.5</v>")
    table = Table(path)
    assert table.numbers("lead")[-1] == 5
    if stored == "the value":
        assert list(table.numbers("double")) == [0.5] * 20
    else:
        with pytest.raises(cx.InputError, match="'double' holds formulas whose values were never"):
            table.numbers("double")


def sheet_xml(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("place", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_from_the_table(book, path, place):
    """The second would take 550 GB, if every cell up to it were given room."""
    book.active[place] = "x"
    book.save(path)
    found = cx.read(path)
    assert [list(found), *found.to_numpy().tolist()] == ROWS
    assert "row 1048575 of the data" in found.attrs["coexpose_notes"][0]


def test_the_header_is_counted_from_the_top_of_the_sheet(book, path):
    book.active.move_range("A1:C21", rows=3, cols=2)
    book.save(path)
    assert list(cx.read(path, header=4)) == ROWS[0]


def test_a_workbook_that_unpacks_to_too_much(book, path, monkeypatch):
    monkeypatch.setattr("coexpose.data.files.unpacking.ALWAYS_ALLOWED", 10**6)
    book.save(path)
    rewrite(path, b"<sheetData>", b" " * 10**7 + b"<sheetData>")
    with pytest.raises(cx.InputError, match="unpacks to over"):
        cx.read(path)


@pytest.mark.parametrize("order", [None, "dmy"])
def test_dates_of_which_excel_swapped_some_are_refused(book, path, order):
    book.active["D1"] = "day"
    for day in range(1, 21):
        book.active[f"D{day + 1}"] = datetime(2012, day, 1) if day <= 12 else f"{day}/01/2012"
    book.save(path)
    with pytest.raises(cx.InputError, match=r"'13/01/2012'.*Excel.*swaps the day and month"):
        Table(cx.read(path, dates=order)).dates("day")
    book.active["D2"] = datetime(2012, 1, 25)  # so these were not made in that way
    book.save(path)
    assert str(Table(path).dates("day")[12]) == "2012-01-13"
