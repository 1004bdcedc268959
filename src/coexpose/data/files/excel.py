"""Workbooks."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from coexpose.data.cells import label
from coexpose.data.files.choosing import chosen
from coexpose.data.files.header import SEARCHED_ROWS, find_header
from coexpose.data.files.margins import without_margins
from coexpose.data.files.sheet_xml import NO_VALUE, check_archive, repaired
from coexpose.data.special_cells import Unreadable
from coexpose.errors import InputError
from coexpose.wording import quoted

_UNCALCULATED = Unreadable(
    "holds formulas whose values were never stored, as when a program writes the workbook. Open "
    "it in Excel or LibreOffice, let it calculate, and save it."
)


def read_workbook(
    path: Path, sheet: str | int | None, header: int | None, notes: list[str]
) -> pd.DataFrame:
    """The sheet asked for by name or number, or else the first that holds a table."""
    check_archive(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        names = [s.name for s in sheets]
        shown = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
        for name in shown if sheet is None else [names[chosen(sheet, names, "sheet")]]:
            rows = _rows(book, path, name, (header or 0) + SEARCHED_ROWS)
            wide = (row for row in rows.values() if len(row) - row.count("") > 1)
            if sheet is not None or (next(wide, None) and next(wide, None)):
                break
        else:
            raise InputError("None of its sheets holds a table.")
    choice = ""
    if sheet is None and len(shown) > 1:
        choice = f"sheet {name!r} was read, of {quoted(shown)}; sheet= (--sheet) chooses another."
        notes.append(f"{path.name}: the {choice}")
    try:
        table = _table(rows, header)
    except InputError as error:
        raise InputError(f"{error} The {choice}" if choice else str(error)) from None
    return _typed(without_margins(table, path.name, notes))


def _rows(book: CalamineWorkbook, path: Path, name: str, first: int) -> dict[int, list[Any]]:
    """The sheet's `first` rows and every later one that is not empty, by position."""
    positions = None
    if repair := repaired(path, name, first):
        book, positions = CalamineWorkbook.from_filelike(repair.workbook), repair.rows
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.start is None:
        return {}
    return {
        positions[k] if positions else k: row
        for k, row in enumerate(sheet.iter_rows())
        if k < first or row.count("") < len(row)
    }


def _table(rows: dict[int, list[Any]], header: int | None) -> pd.DataFrame:
    """The rows under the names, indexed by their distance from the first."""
    cells = list(rows.values())
    first = [[label(cell) for cell in row] for row in cells[: (header or 0) + SEARCHED_ROWS]]
    top = find_header(first, header)
    index = np.array(list(rows)[top + 1 :], int) - top - 1
    body = pd.DataFrame(cells[top + 1 :], index, range(len(first[top])), dtype=object)
    return body.mask(body == "").infer_objects().set_axis(first[top], axis="columns")


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for k, (_, column) in enumerate(table.items()):
        if column.dtype == float and ((column % 1 == 0) & (column.abs() < 1e15)).all():
            column = column.astype("int64")  # a sheet stores every number as a float
        elif column.dtype.kind == "O" and (uncalculated := column == NO_VALUE).any():
            column = column.astype(object).mask(uncalculated, _UNCALCULATED)
        elif column.dtype == object and types.infer_dtype(column) in ("date", "datetime"):
            column = pd.to_datetime(column).dt.as_unit("us")
        columns[k] = column
    return pd.DataFrame(columns).set_axis(table.columns, axis="columns")
