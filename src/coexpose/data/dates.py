"""Dates in the spellings that people use, without ever guessing between day and month."""

from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from coexpose.data.cells import distinct_text
from coexpose.errors import InputError
from coexpose.wording import in_rows

DateOrder = Literal["dmy", "mdy"]

# Formats of a date whose separators have been made single spaces.
_PLAIN = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y")
_ORDERED = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_CLOCK = r"(?i)[T :]\s*\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)?$"


class AmbiguousDatesError(InputError):
    """Every date could be read with its day first or with its month first."""


def parse_dates(column: pd.Series, order: DateOrder | None = None) -> pd.Series:
    """The calendar day of each cell, as written: a time of day or a zone is left off."""
    if types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None).dt.normalize()
    codes, text = distinct_text(column)
    spaced = (
        text.str.replace(_CLOCK, "", regex=True)
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", "", regex=True)
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
        .str.replace(r"^(\d\d?)([A-Za-z]{3})(\d+)$", r"\1 \2 \3", regex=True)
        .str.replace(r"[-/.,\s]+", " ", regex=True)
        .str.strip()
    )
    readings = {
        name: _first_that_fits(spaced, (*_PLAIN, *formats))
        for name, formats in _ORDERED.items()
        if order in (None, name)
    }
    best, *others = sorted(readings.values(), key=lambda days: -days.count())
    unread = (best.isna() & (text != "")).to_numpy()[codes]
    if unread.any():
        raise InputError(
            f"{column.name!r} must hold dates, but has {text[codes[unread.argmax()]][:60]!r} or "
            f"the like in {in_rows(unread)}. Write dates as 2020-04-03; in a spreadsheet, "
            "format their cells as dates."
        )
    if others and others[0].count() == best.count() and not others[0].equals(best):
        example = text[best.notna() & (best != others[0])].iloc[0]
        raise AmbiguousDatesError(
            f"The dates in {column.name!r}, such as {example!r}, are ambiguous: either the day or "
            "the month could be first. Say which with cx.read(..., dates='dmy') or 'mdy' (--dates)."
        )
    return pd.Series(best.to_numpy()[codes], column.index, name=column.name)


def _first_that_fits(text: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    days = pd.Series(np.datetime64("NaT", "us"), text.index)
    for form in formats:
        left = days.isna() & (text != "")
        if left.any():
            days = days.fillna(pd.to_datetime(text[left], format=form, errors="coerce"))
    return days
