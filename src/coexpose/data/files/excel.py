"""Workbooks."""

from pathlib import Path

import pandas as pd
from python_calamine import SheetVisibleEnum

from coexpose.data.cells import label
from coexpose.data.files.header import SEARCHED_ROWS, find_header
from coexpose.errors import InputError
from coexpose.wording import quoted, suggestion


def read_workbook(
    path: Path, sheet: str | int | None, header: int | None, notes: list[str]
) -> pd.DataFrame:
    """The sheet asked for by name or number, or else the first that holds a table."""
    with pd.ExcelFile(path, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        shown = [s.name for s in book.book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in shown if sheet is None else [_sheet_named(sheet, names)]:
            cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
            if sheet is not None or ((cells != "").sum(axis="columns") > 1).sum() > 1:
                break
        else:
            raise InputError("None of its sheets holds a table.")
    if sheet is None and len(shown) > 1:
        notes.append(f"{path.name}: the sheet {name!r} was read, of {quoted(shown)}.")
    first = cells.head((header or 0) + SEARCHED_ROWS).to_numpy()
    rows = [[label(cell) for cell in row] for row in first]
    top = find_header(rows, header)
    body = cells.iloc[top + 1 :]
    return body.mask(body == "").infer_objects().set_axis(rows[top], axis="columns")


def _sheet_named(sheet: str | int, names: list[str]) -> str:
    known = {str(number): name for number, name in enumerate(names, start=1)}
    known |= {name.strip().casefold(): name for name in names}
    if (key := str(sheet).strip().casefold()) not in known:
        raise InputError(f"It has no sheet {sheet!r}. {suggestion(str(sheet), names)}")
    return known[key]
