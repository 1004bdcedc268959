"""Finding the row of names below any titles, in a text file or a sheet."""

import re
from collections.abc import Sequence

from coexpose.errors import InputError

SEARCHED_ROWS = 200
_NUMBER = re.compile(r"[<+-]?[0-9.,]*[0-9](e[+-]?[0-9]+)?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]], given: int | None) -> int:
    """The position of the names among a file's first rows of trimmed cells."""
    if given is not None:
        if given > len(rows) or not any(rows[given - 1]):
            raise InputError(f"Row {given} is empty, so it cannot be the header. Rows start at 1.")
        return given - 1
    if not any(map(any, rows)):
        raise InputError("It is empty.")
    # R leaves the first name blank, so the first cell does not count towards a row's width.
    first = min(next(k for k, cell in enumerate(row) if cell) for row in rows if any(row))
    widths = [sum(map(bool, row[first + 1 :])) + any(row) for row in rows]
    used = sorted(width for width in widths if width)
    full = used[len(used) * 3 // 4]
    found = next(k for k, width in enumerate(widths) if width >= full)
    if _numbers(rows[found]):
        # That is data if a row of words above it lacks only a few names.
        above = [k for k in range(found) if widths[k] > full / 2 and not _numbers(rows[k])]
        found = above[-1] if above else found
    if _numbers(rows[found]) == sum(map(bool, rows[found])):
        raise InputError(
            f"Row {found + 1} holds numbers where the columns' names should be. Add a row of "
            "names, or say which row has them with header= (--header)."
        )
    return found


def _numbers(row: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)
