"""Parquet files, and Arrow's tables as frames."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from coexpose.data.sizes import check_table

_EXACT = 2**53  # a float holds every whole number up to this


def read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_table(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    table.validate(full=True)  # damaged text would otherwise fail wherever it is first used
    frame = as_frame(table)
    return frame.reset_index() if any(frame.index.names) else frame


def as_frame(table: pa.Table) -> pd.DataFrame:
    """The table, which is used up. Long whole numbers keep every digit, even beside blanks."""
    long = {
        name: pd.array(column.to_pylist(), dtype="Int64")
        for name, column in zip(table.column_names, table.columns, strict=True)
        if column.type == pa.int64()
        and column.null_count
        and (pc.max(pc.abs(column)).as_py() or 0) > _EXACT
    }
    frame = table.to_pandas(date_as_object=False, split_blocks=True, self_destruct=True)
    for name, values in long.items():
        if name in frame:
            frame[name] = values
    return frame
