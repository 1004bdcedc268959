"""What R means by a column: its class and attributes, as base R, haven and survival read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, RObject, RObjectType

from coexpose.data.dates import DAY, SECOND, moments
from coexpose.data.special_cells import unreadable_column

NA_LEVEL = "(missing)"  # the level that addNA() makes, which R counts as a value
_PLAIN = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)
_PLAIN_SURVIVAL = ("right", "counting")  # in other types, the status is no flag of an event
_FLATTEN = "In R, make it a column of numbers or text."


class RColumn(NamedTuple):
    name: str
    values: pd.Series
    labels: dict[Any, str]  # from code to value label


class _UnreadableError(Exception):
    """Says why a column cannot be read, in words that follow its name."""


def pairs_of(pairs: RObject | None) -> dict[str, RObject]:
    """The items of a pairlist, by name."""
    found = {}
    while pairs is not None and pairs.info.type == RObjectType.LIST:
        if pairs.tag is not None:
            symbol = pairs.tag.referenced_object or pairs.tag
            found[symbol.value.value.decode(errors="replace")] = pairs.value[0]
        pairs = pairs.value[1]
    return found


def attributes_of(item: RObject) -> dict[str, RObject]:
    return pairs_of(item.attributes)


@dataclass(frozen=True)
class RReader:
    encoding: str  # of text that R did not mark
    timezone: str | None  # of times that name none

    def is_frame(self, item: RObject) -> bool:
        return item.info.type == RObjectType.VEC and "data.frame" in self._words(item, "class")

    def names(self, item: RObject) -> list[str]:
        """The names of a list's items, or else their numbers."""
        return _named(self._words(item, "names"), len(item.value))

    def columns(self, name: str, item: RObject, rows: int) -> Iterator[RColumn]:
        """A matrix or a frame inside a frame gives several, named as R prints them: `pcs.PC1`."""
        if self.is_frame(item):
            for own, inner in zip(self.names(item), item.value, strict=True):
                yield from self.columns(f"{name}.{own}" if name else own, inner, rows)
            return
        try:
            values = self._values(item)
            parts = self._parts(name, item)
            if len(values) != rows * len(parts):
                raise _UnreadableError(f"is an R array without one value a row. {_FLATTEN}")
            labels = self._labels(item)
        except _UnreadableError as error:
            yield RColumn(name, unreadable_column(str(error), rows), {})
            return
        for k, part in enumerate(parts):
            yield RColumn(part, values[k * rows : (k + 1) * rows].reset_index(drop=True), labels)

    def _parts(self, name: str, item: RObject) -> list[str]:
        attributes = attributes_of(item)
        shape = attributes["dim"].value if "dim" in attributes else []
        if len(shape) != 2 or shape[1] == 1:
            return [name]  # as scale() leaves it
        own = attributes["dimnames"].value[1] if "dimnames" in attributes else None
        return [f"{name}.{part}" for part in _named(self._texts(own), int(shape[1]))]

    def _values(self, item: RObject) -> pd.Series:
        classes = self._words(item, "class")
        if "POSIXlt" in classes:
            return self._clock_times(item)
        if item.info.type not in _PLAIN:
            raise _UnreadableError(f"holds R lists or objects. {_FLATTEN}")
        if "Surv" in classes and self._words(item, "type")[0] not in _PLAIN_SURVIVAL:
            raise _UnreadableError(f"is a Surv that is not simply right-censored. {_FLATTEN}")
        if "factor" in classes:
            return self._factor(item, ordered="ordered" in classes)
        if "integer64" in classes:
            whole = np.ascontiguousarray(item.value).view(np.int64)  # kept in a double's bits
            return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
        values = self._without_declared_missing(item)
        if "Date" in classes:
            return moments(values, DAY)
        if "POSIXct" in classes:
            return self._zoned_times(item, values.astype(float))
        return values

    def _vector(self, item: RObject) -> pd.Series:
        if item.info.type == RObjectType.STR:
            return pd.Series(self._texts(item), dtype="str")
        data, blank = np.ma.getdata(item.value), np.ma.getmaskarray(item.value)
        if item.info.type == RObjectType.LGL:
            return pd.Series(pd.arrays.BooleanArray(data, blank))
        if item.info.type == RObjectType.INT:
            return pd.Series(pd.arrays.IntegerArray(data, blank))
        return pd.Series(np.where(blank | np.isnan(data), np.nan, data))

    def _without_declared_missing(self, item: RObject) -> pd.Series:
        """haven keeps SPSS's codes for missing in the column, and lists them beside it."""
        values, attributes = self._vector(item), attributes_of(item)
        if "na_values" in attributes:
            values = values.mask(values.isin(self._vector(attributes["na_values"])))
        if "na_range" in attributes:
            low, high = self._vector(attributes["na_range"])
            values = values.mask(values.between(low, high).fillna(False))
        return values

    def _labels(self, item: RObject) -> dict[Any, str]:
        codes = attributes_of(item).get("labels")
        if codes is None or codes.info.type not in _PLAIN or self._words(item, "levels"):
            return {}
        return dict(zip(self._vector(codes), self._words(codes, "names"), strict=False))

    def _factor(self, item: RObject, ordered: bool) -> pd.Series:
        texts = self._texts(attributes_of(item).get("levels"))
        levels = pd.Index([NA_LEVEL if text is None else text for text in texts], dtype="str")
        distinct = levels.unique()
        # R counts from 1, so place 0 can stand for a blank.
        positions = np.r_[-1, distinct.get_indexer(levels)][np.ma.filled(item.value, 0)]
        return pd.Series(pd.Categorical.from_codes(positions, distinct, ordered))

    def _zoned_times(self, item: RObject, seconds: pd.Series) -> pd.Series:
        """Without a zone, R shows the computer's own time, which the file does not record."""
        zone = next(iter(self._words(item, "tzone")), "") or self.timezone
        if not zone and (seconds.dropna() % DAY == 0).all():
            zone = "UTC"  # as.POSIXct() of dates
        times = moments(seconds, SECOND).dt.tz_localize("UTC")
        try:
            if zone:
                return times.dt.tz_convert(zone)
        except (KeyError, ValueError):
            if self.timezone:
                return times.dt.tz_convert(self.timezone)
        raise _UnreadableError(
            "holds R times without a known time zone, so their dates depend on where the file was "
            "made. Say where, as in cx.read(..., timezone='Europe/Berlin') (--timezone)."
        )

    def _clock_times(self, item: RObject) -> pd.Series:
        """A POSIXlt lists what the author's calendar and clock showed."""
        fields = (self._vector(field).to_numpy(float, na_value=np.nan) for field in item.value[:6])
        second, minute, hour, day, month, year = fields
        months = (12 * (year - 70) + month).astype("datetime64[M]")  # R's years start at 1900
        since = (day - 1) * DAY + hour * 3600 + minute * 60 + second
        return pd.Series(months + np.round(since * 1000).astype("timedelta64[ms]")).dt.as_unit("us")

    def _words(self, item: RObject, attribute: str) -> list[str]:
        """An attribute's text. A stray byte in a name must not cost the whole file."""
        return [text or "" for text in self._texts(attributes_of(item).get(attribute), "replace")]

    def _texts(self, item: RObject | None, errors: str = "strict") -> list[str | None]:
        if item is None or item.info.type != RObjectType.STR:
            return []
        try:
            return [self._text(cell, errors) for cell in item.value]
        except UnicodeError:
            raise _UnreadableError(
                f"holds text that is not {self.encoding}. Name its encoding with encoding= "
                "(--encoding)."
            ) from None

    def _text(self, cell: RObject, errors: str) -> str | None:
        if cell.value is None:
            return None
        if cell.info.gp & CharFlags.UTF8:
            return cell.value.decode("utf-8", errors)
        if cell.info.gp & CharFlags.LATIN1:
            return cell.value.decode("latin-1")
        return cell.value.decode(self.encoding, errors)


def _named(names: list[Any], count: int) -> list[str]:
    return [(names[k] if k < len(names) else "") or str(k + 1) for k in range(count)]
