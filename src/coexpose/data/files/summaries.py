"""Telling a row of means or totals from a person.

Two things mark one: its title, and that its numbers are a statistic of the rows above. The weaker
the title, the less likely the agreement must be to have come by chance. So "Mittelwert" is known
by its arithmetic, and a last person called Max is kept.
"""

import re
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cells import distinct_text, is_number, label
from coexpose.errors import InputError

_MOST_ROWS = 30  # of summaries
_MOST_COLUMNS = 200  # that are looked at
_SAMPLE = 200  # rows, which show what a column usually holds
_SHORT = 10_000  # rows. In a longer table, only a row that opens oddly is tested
_FEWEST = 5  # rows above, before arithmetic alone counts
# How likely a chance agreement may be, in a row that opens with:
_TITLE_CHANCE = 0.25  # a title that could be a name, such as "Max" or "SD"
_WORD_CHANCE = 0.05  # a word, where people have a number
_BLANK_CHANCE = 1e-3  # a blank, where people have something
_PLAIN_CHANCE = 1e-5  # anything else

_SURE_WORDS = {"total", "totals", "subtotal", "sum", "mean", "means", "average", "median"}
_TITLE_WORDS = _SURE_WORDS | {
    *("n", "count", "sd", "std", "stdev", "dev", "standard", "deviation", "se", "sem", "error"),
    *("min", "max", "minimum", "maximum", "range", "var", "variance", "cv", "iqr", "ci", "q", "p"),
    *("avg", "gm", "gsd", "geometric", "arithmetic", "geomean", "quartile", "percentile", "th"),
    *("grand", "overall", "all", "sample", "valid", "missing", "of", "and", "participants"),
}
_TOTAL = r"(?i)^ *(?:grand |sub-?)?totals? *(?:$|[:(])"
_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+(e[+-]?[0-9]+)?", re.IGNORECASE)

Statistic = Callable[[Array], Any]
_COMPUTED: list[Statistic] = [
    np.mean,
    np.sum,
    np.std,
    partial(np.std, ddof=1),
    partial(np.var, ddof=1),
    lambda x: np.std(x, ddof=1) / np.sqrt(len(x)),
    lambda x: np.exp(np.log(x).mean()) if x.min() > 0 else np.nan,
]
# A person can have these values, so they mark a row only with its title.
_OBSERVED: list[Statistic] = [len, *(partial(np.percentile, q=q) for q in (0, 25, 50, 75, 100))]


def count_summaries(frame: pd.DataFrame) -> int:
    """How many of the table's last rows summarise those above them."""
    rows = _LastRows(frame.iloc[:, :_MOST_COLUMNS])
    for start in rows.cells:
        if not rows.is_first_summary(start):
            continue
        if all(rows.is_later_summary(row, start) for row in range(start + 1, len(frame))):
            return len(frame) - start
        if rows.title(start) and rows.chance(start, start, _COMPUTED) < _PLAIN_CHANCE:
            raise InputError(
                f"Row {frame.index[start] + 1} of the data summarises the rows above it, and more "
                "rows follow it. Delete the summaries."
            )
    return 0


def titled_totals(frame: pd.DataFrame) -> Array:
    """(n,) the rows, anywhere in the table, that have "Total" or "Subtotal" in place of an id."""
    none = np.zeros(len(frame), dtype=bool)
    if frame.empty or frame.dtypes.iloc[0].kind != "O":
        return none
    ids = frame.iloc[:, 0].astype("str")
    sample = ids.head(_SAMPLE).dropna()
    sample = sample[~sample.str.contains(_TOTAL)]
    if len(sample) < _FEWEST or not sample.is_unique:
        return none  # "total" may be a level, as of cholesterol
    return ids.str.contains(_TOTAL).to_numpy(bool)


class _LastRows:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        first = max(1, len(frame) - _MOST_ROWS)
        self.cells = dict(enumerate(_as_text(frame.iloc[first:]), start=first))
        self.openings = [cells[0] for cells in _as_text(frame.iloc[:_SAMPLE, :1])]
        # Not `functools.cache`, whose reference to this object would keep the frame in memory.
        self._read: dict[int, Array] = {}

    def title(self, row: int) -> str:
        """The row's first cell, if that is text."""
        text = next(filter(None, self.cells[row]), "")
        return "" if _NUMBER.fullmatch(text) else text

    def is_first_summary(self, row: int) -> bool:
        words = self._title_words(row)
        if words and words & _SURE_WORDS and self._has_unique_title(row):
            return True
        if words is not None and self.chance(row, row, _COMPUTED + _OBSERVED) < _TITLE_CHANCE:
            return self._has_unique_title(row)
        if row < _FEWEST:
            return False
        if self._opens_oddly(row, row) and self.cells[row][0]:
            return self.chance(row, row, _COMPUTED + _OBSERVED) < _WORD_CHANCE
        if self._opens_oddly(row, row):
            return self.chance(row, row, _COMPUTED) < _BLANK_CHANCE
        return len(self.frame) <= _SHORT and self.chance(row, row, _COMPUTED) < _PLAIN_CHANCE

    def is_later_summary(self, row: int, start: int) -> bool:
        return (
            self._title_words(row) is not None
            or self._opens_oddly(row, start)
            or not any(map(_NUMBER.fullmatch, self.cells[row]))
            or self.chance(row, start, _COMPUTED + _OBSERVED) < _BLANK_CHANCE
        )

    def chance(self, row: int, start: int, statistics: list[Statistic]) -> float:
        """How likely a person is to agree so well with one statistic of the rows before `start`.

        Infinite if the row's numbers do not agree with any.
        """
        shown = {k: text for k, text in enumerate(self.cells[row]) if _NUMBER.fullmatch(text)}
        chances: list[list[float]] = [[] for _ in statistics]
        agreeing = dict(enumerate(statistics))
        for k, text in shown.items():
            above = self.numbers(k)[:start]
            above = above[np.isfinite(above)]
            if len(above) < 2:
                continue
            value, slack = _number(text), _rounding(text)
            with np.errstate(all="ignore"):
                agreeing = {j: f for j, f in agreeing.items() if abs(f(above) - value) <= slack}
                if not agreeing:
                    return np.inf
                as_close = float(np.mean(np.abs(above - value) <= slack))
                # No person need be near a mean, so the spread gives the chance too.
                near = min(1.0, 2 * slack / above.std())
            outside = not above.min() - slack <= value <= above.max() + slack
            for j in agreeing:
                chances[j].append(near / len(above) if outside else max(as_close, near))
        return min((prod(chances[j]) for j in agreeing if chances[j]), default=np.inf)

    def _title_words(self, row: int) -> set[str] | None:
        """The words of a title such as "Mean (SD)" or "25%". None if it is no summary's title."""
        title = re.sub(r"\(.*\)", "", self.title(row)).casefold()
        words = set(re.findall(r"[^\W\d_]+", title))
        if re.fullmatch(r"[a-z][-_ ]?0*\d+", title) and not self._opens_oddly(row, row):
            return None  # an id such as P75 or N12
        return words if words <= _TITLE_WORDS and (words or title.endswith("%")) else None

    def _has_unique_title(self, row: int) -> bool:
        """A word that other rows have too, such as "average", is a level."""
        column = self.frame.iloc[:, self.cells[row].index(self.title(row))]
        return bool((column == column.iloc[row]).sum() == 1)

    def _opens_oddly(self, row: int, start: int) -> bool:
        """Whether the first cell is blank or a word, where no person's is."""
        usual, own = self.openings[:start], self.cells[row][0]
        if not own:
            return all(usual)
        is_word = re.match(r"[^\W\d]{3}|[^\x00-\x7f]|\d+%", own) is not None
        return is_word and all(map(_NUMBER.fullmatch, usual))

    def numbers(self, k: int) -> Array:
        if k not in self._read:
            self._read[k] = self._numbers(k)
        return self._read[k]

    def _numbers(self, k: int) -> Array:
        column = self.frame.iloc[:, k]
        if is_number(column):
            return column.to_numpy(float, na_value=np.nan)
        codes, text = distinct_text(column)
        return np.array([_number(cell) for cell in text])[codes]


def _as_text(frame: pd.DataFrame) -> list[list[str]]:
    rows = frame.to_numpy(object)
    return [["" if pd.isna(cell) else label(cell) for cell in row] for row in rows]


def _number(text: str) -> float:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan


def _rounding(text: str) -> float:
    """How far from the true value a number written so may be."""
    digits, _, exponent = text.lower().replace(",", ".").partition("e")
    decimals = len(digits.partition(".")[2]) - int(exponent or 0)
    return 0.5 * 10.0 ** -np.clip(decimals, -300, 300) + 1e-9 * abs(_number(text))
