"""The files of SAS, Stata, SPSS and R, and Parquet, whose columns come with their types."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coexpose.data.cells import label
from coexpose.data.sizes import check_size
from coexpose.errors import InputError
from coexpose.memory import check_memory
from coexpose.wording import quoted, suggestion

READSTAT = {
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
}
_TRANSPORT_RECORD = 80  # bytes

ValueLabels = dict[str, dict[Any, str]]  # by column, from code to label


def read_readstat(path: Path, encoding: str | None) -> tuple[pd.DataFrame, ValueLabels]:
    import pyreadstat

    suffix = path.suffix.lower()
    if suffix == ".xpt":
        # The format records neither its encoding nor its number of rows.
        encoding = encoding or "windows-1252"
        if path.stat().st_size % _TRANSPORT_RECORD:
            raise InputError("It is cut short, or not a SAS transport file. Download it again.")
    options = {"encoding": encoding} if encoding else {}
    frame, meta = getattr(pyreadstat, READSTAT[suffix])(
        path, dates_as_pandas_datetime=True, **options
    )
    return frame, meta.variable_value_labels


def read_r(
    path: Path, name: str | int | None, encoding: str | None
) -> tuple[pd.DataFrame, ValueLabels]:
    """The data frame in an .rds file, or the one called `name` in an .rda file."""
    import rdata

    labels: dict[int, ValueLabels] = {}  # by the id of each frame
    classes: dict[Any, Any] = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    plain_frame = classes["data.frame"]

    def frame(columns: Mapping[str, Any], attrs: Mapping[str, Any]) -> pd.DataFrame:
        coded = {key: column for key, column in columns.items() if isinstance(column, tuple)}
        table = plain_frame({**columns, **{key: pair[0] for key, pair in coded.items()}}, attrs)
        labels[id(table)] = {str(key): pair[1] for key, pair in coded.items()}
        return table

    classes |= {"data.frame": frame, "Date": _r_date, "POSIXct": _r_time}
    classes["haven_labelled"] = _r_labelled
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of classes such as tibble, which are read as their base
        found = read(path, constructor_dict=classes, default_encoding=encoding or "utf-8")
    objects = found if isinstance(found, dict) else {path.stem: found}
    frames = {str(key): item for key, item in objects.items() if isinstance(item, pd.DataFrame)}
    if not frames:
        raise InputError("It holds no data frame. In R, save as.data.frame(x).")
    if name is None and len(frames) > 1:
        raise InputError(f"It holds {quoted(frames)}. Choose one with sheet= (--sheet).")
    if name is not None and str(name) not in frames:
        raise InputError(f"It has no data frame {name!r}. {suggestion(str(name), frames)}")
    table = frames[str(name)] if name is not None else next(iter(frames.values()))
    return table, labels.get(id(table), {})


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def _r_date(days: Any, attrs: Mapping[str, Any]) -> Any:
    return pd.to_datetime(np.floor(_floats(days)), unit="D").array


def _r_time(seconds: Any, attrs: Mapping[str, Any]) -> Any:
    zone = str(attrs.get("tzone", [""])[0]) or "UTC"
    return pd.to_datetime(_floats(seconds), unit="s", utc=True).tz_convert(zone).array


def _r_labelled(codes: Any, attrs: Mapping[str, Any]) -> tuple[Any, dict[Any, str]]:
    named: Any = attrs.get("labels")
    if not hasattr(named, "coords"):
        return codes, {}
    names = next(iter(named.coords.values())).values
    return codes, dict(zip(named.values.tolist(), map(str, names), strict=True))


def read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        check_size("It", rows, "rows", "Analyse a sample.")
        check_memory("It", 16 * rows * columns, "Keep only the columns that you need.")
        table = file.read()
    table.validate(full=True)  # damaged text would otherwise fail wherever it is first used
    frame = table.to_pandas(date_as_object=False)
    return frame.reset_index() if any(frame.index.names) else frame


def labelled(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series | None:
    """The codes as a category, in their own order.

    None unless every code has a label: an age whose only label is 99 = "refused" is a number.
    """
    used = sorted(codes.dropna().unique())
    if not used or any(code not in labels for code in used):
        return None
    names = {code: label(labels[code]) for code in used}
    return codes.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))
