"""What surrounds a table in a sheet or a text file: empty rows, row numbers, summaries and notes.

The notes give rows' numbers and never their text, which could be a participant's name.
"""

import re

import numpy as np
import pandas as pd

from coexpose.data.cells import distinct_text, is_number
from coexpose.data.files.summaries import count_summaries, titled_totals
from coexpose.wording import counted, listed


def without_margins(frame: pd.DataFrame, source: str, notes: list[str]) -> pd.DataFrame:
    """The table alone. The index of `frame` counts the rows under the names, from 0."""
    content = _has_content(frame)
    if not content.all():
        frame = frame[content]
    end = len(frame)
    while end > 1 and _is_remark(frame, end - 1):
        end -= 1
    end -= count_summaries(frame.iloc[:end])
    while end > 1 and _is_remark(frame, end - 1):  # the summaries' heading
        end -= 1
    totals = titled_totals(frame.iloc[:end])
    if end < len(frame) or totals.any():
        left_out = [*frame.index[:end][totals], *frame.index[end:]]
        notes.append(left_out_note(source, [row + 1 for row in left_out]))
        frame = frame.iloc[:end][~totals] if totals.any() else frame.iloc[:end]
    if len(frame) < len(content):
        frame = frame.infer_objects()

    keep = [k for k, name in enumerate(frame.columns) if name or frame.iloc[:, k].notna().any()]
    if keep and not frame.columns[keep[0]]:
        numbers = pd.to_numeric(frame.iloc[:, keep[0]], errors="coerce")
        if (numbers % 1 == 0).all() and numbers.is_unique:
            keep = keep[1:]  # R's row numbers
    names = [frame.columns[k] or f"column {k + 1}" for k in keep]
    return frame.iloc[:, keep].set_axis(names, axis="columns")


def left_out_note(source: str, rows: list[int]) -> str:
    """Says which rows of the data, counted from 1, are no part of the table."""
    where = f"{'row' if len(rows) == 1 else 'rows'} {listed(map(str, rows))} of the data"
    return f"{source}: left out {counted(len(rows), 'row')} of summaries or notes ({where})."


def _has_content(frame: pd.DataFrame) -> np.ndarray:
    content = np.zeros(len(frame), dtype=bool)
    # Numbers go first: they are quick to look at, and usually settle every row.
    for _, column in sorted(frame.items(), key=lambda item: not is_number(item[1])):
        if content.all():
            break
        if is_number(column):
            content |= column.notna().to_numpy()
        else:
            codes, text = distinct_text(column)
            content |= (text != "").to_numpy()[codes]
    return content


def _is_remark(frame: pd.DataFrame, position: int) -> bool:
    """Whether a row holds only a phrase, or only a stray cell beside the table."""
    row = frame.iloc[position]
    filled = [k for k, cell in enumerate(row) if pd.notna(cell) and str(cell).strip()]
    if len(filled) != 1:
        return False
    cell, column = row.iloc[filled[0]], frame.iloc[:, filled[0]]
    if not column.name and column.iloc[:position].isna().mean() > 0.5:
        return True
    if not isinstance(cell, str) or frame.iloc[0].count() <= 2:
        return False
    among_numbers = pd.to_numeric(column.iloc[: min(position, 20)], errors="coerce").notna().all()
    phrase = re.search(r"[^\W\d]{4}" if among_numbers else r"[^\W\d].*[ :]", cell)
    return bool(phrase) and (column == cell).sum() == 1
