"""Two things in an .xlsx sheet that its reader, calamine, gets wrong.

It reads a formula that was never calculated as a blank. And it sets memory aside for every cell up
to the farthest, so that one stray cell costs gigabytes. Both are mended in a copy in memory.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from posixpath import join, normpath
from typing import NamedTuple
from xml.etree import ElementTree

from coexpose.data.files.unpacking import check_content
from coexpose.data.sizes import check_table

NO_VALUE = "(formula)"
_BOOK = "xl/workbook.xml"
_SPARSE = 4  # times as many places as cells
_SMALL = 500_000  # places, which cost next to nothing
_REFERENCE = re.compile(rb' r="([A-Z]{1,3})([0-9]+)"')
_FORMULA = re.compile(rb"<c( [^>]*)>\s*<f\b(.*?)</c>", re.DOTALL)
_VALUE = re.compile(rb"<v(?:\s[^>/]*)?(?:/>|>([^<]*)</v>)")


class Repair(NamedTuple):
    workbook: io.BytesIO
    rows: list[int] | None  # each row's position in the real sheet, if they were moved


def check_archive(path: Path) -> None:
    """Refuse a zipped workbook that holds too much."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_content(path, sum(part.file_size for part in archive.infolist()))


def repaired(path: Path, sheet: str, fixed_rows: int) -> Repair | None:
    """A mended copy of the workbook, if `sheet` needs one. Its first `fixed_rows` do not move."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if _BOOK not in archive.namelist():
            return None
        book = archive.read(_BOOK)
        part = _part_of(sheet, book, archive.read("xl/_rels/workbook.xml.rels"))
        original = archive.read(part)
        xml = _with_formulas_marked(original, bool(re.search(rb'fullCalcOnLoad="(1|true)"', book)))
        xml, rows = _closed_up(xml, fixed_rows)
        if xml is original:
            return None
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as mended:
            for name in archive.namelist():
                mended.writestr(name, xml if name == part else archive.read(name))
    copy.seek(0)
    return Repair(copy, rows)


def _part_of(sheet: str, book: bytes, links: bytes) -> str:
    entries = ElementTree.fromstring(book).iterfind(".//{*}sheet")
    entry = next(entry for entry in entries if entry.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    targets = {each.get("Id"): each.get("Target", "") for each in ElementTree.fromstring(links)}
    return normpath(join("/xl", targets[link])).lstrip("/")


def _with_formulas_marked(xml: bytes, asks_to_calculate: bool) -> bytes:
    if b"<f>" not in xml and b"<f " not in xml:
        return xml
    # Some programs store 0 for every formula, and ask Excel to calculate on opening.
    values = (_VALUE.search(cell[2]) for cell in _FORMULA.finditer(xml))
    all_zero = asks_to_calculate and all(not value or value[1] == b"0" for value in values)

    def marked(cell: re.Match[bytes]) -> bytes:
        value = _VALUE.search(cell[2])
        if value and (value[1] or b't="str"' in cell[1]) and not all_zero:  # text may be empty
            return cell[0]
        place = _REFERENCE.search(cell[1])
        text = b"<is><t>%s</t></is>" % NO_VALUE.encode()
        return b'<c%s t="inlineStr">%s</c>' % (place[0] if place else b"", text)

    mended = _FORMULA.sub(marked, xml)
    return xml if mended == xml else mended


def _closed_up(xml: bytes, fixed_rows: int) -> tuple[bytes, list[int] | None]:
    """The sheet without its unused rows and columns, if they are most of it."""
    letters = set(re.findall(rb' r="([A-Z]{1,3})[0-9]', xml))
    if not letters:
        return xml, None
    # A sheet lists its cells row by row, so the last one is the lowest.
    lowest = next(filter(None, _references_from_end(xml)))
    width = max(map(_column_number, letters))
    if width * int(lowest[2]) <= max(_SMALL, _SPARSE * xml.count(b' r="')):
        return xml, None
    used = {int(number) for _, number in _REFERENCE.findall(xml)}
    rows = sorted(used | set(range(1, fixed_rows + 1)))
    check_table(len(rows), len(letters))
    new_row = {old: new for new, old in enumerate(rows, start=1)}
    columns = sorted(letters, key=_column_number)
    new_column = {old: _column_letters(new) for new, old in enumerate(columns, start=1)}
    xml = _REFERENCE.sub(lambda r: b' r="%s%d"' % (new_column[r[1]], new_row[int(r[2])]), xml)
    return re.sub(rb"<(\w+:)?dimension [^>]*/>", b"", xml, count=1), [row - 1 for row in rows]


def _references_from_end(xml: bytes) -> Iterator[re.Match[bytes] | None]:
    end = len(xml)
    while (end := xml.rfind(b' r="', 0, end)) >= 0:
        yield _REFERENCE.match(xml, end)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> bytes:
    before, last = divmod(number - 1, 26)
    return (_column_letters(before) if before else b"") + bytes([65 + last])
