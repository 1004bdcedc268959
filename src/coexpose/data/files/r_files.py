"""R's .rds and .rda files. Only data frames are looked at, and each of their columns by itself."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from rdata import parser
from rdata.parser import RObject, RObjectType

from coexpose.data.files.choosing import chosen
from coexpose.data.files.labels import ValueLabels
from coexpose.data.files.r_columns import RReader, attributes_of, pairs_of
from coexpose.data.files.unpacking import unpacked
from coexpose.data.sizes import check_table
from coexpose.errors import InputError


def read_r(
    path: Path, sheet: str | int | None, encoding: str | None, timezone: str | None
) -> tuple[pd.DataFrame, ValueLabels]:
    """The data frame in an .rds file, or the one that `sheet` names in an .rda file or a list."""
    expanders = dict(parser.DEFAULT_ALTREP_MAP)
    for kind in (b"compact_intseq", b"compact_realseq"):
        expanders[kind] = partial(_sequence, expanders[kind])
    with warnings.catch_warnings(action="ignore"):  # that the content belies the extension
        content = unpacked(path).to_pybytes()
        parsed = parser.parse_data(content, altrep_constructor_dict=expanders)
    reader = RReader(encoding or _native(parsed.extra.encoding), timezone)

    top = parsed.object
    if top.info.type == RObjectType.LIST:
        objects = pairs_of(top)
    elif top.info.type == RObjectType.VEC and not reader.is_frame(top):
        objects = dict(zip(reader.names(top), top.value, strict=True))
    else:
        objects = {path.stem: top}
    frames = {name: item for name, item in objects.items() if reader.is_frame(item)}
    if not frames:
        raise InputError("It holds no data frame. In R, save as.data.frame(x).")
    frame = list(frames.values())[chosen(sheet, list(frames), "data frame")]

    rows = _count_rows(frame)
    check_table(rows, len(frame.value))
    columns = list(reader.columns("", frame, rows))
    table = pd.DataFrame({k: column.values for k, column in enumerate(columns)}, copy=False)
    labels = {column.name: column.labels for column in columns if column.labels}
    return table.set_axis([column.name for column in columns], axis="columns"), labels


def _sequence(expand: Callable[[RObject], Any], state: RObject) -> Any:
    """R stores 1:1e9 in a few bytes."""
    check_table(int(state.value[0]), 1)
    return expand(state)


def _native(encoding: str | None) -> str:
    """The encoding of the session that saved the file. A bare C locale says nothing of the text."""
    return "utf-8" if encoding in (None, "ANSI_X3.4-1968", "US-ASCII", "ASCII") else str(encoding)


def _count_rows(frame: RObject) -> int:
    names = attributes_of(frame)["row.names"].value
    if len(names) == 2 and getattr(names, "mask", [False])[0]:
        return abs(int(names[1]))  # R's short form of 1:n is (NA, -n)
    return len(names)
