"""What the cells of one column mean: numbers, non-detects, levels or nothing."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from coexpose.arrays import Array
from coexpose.data.special_cells import refuse_unreadable
from coexpose.errors import InputError
from coexpose.wording import in_rows

# "None" is left out: it is a common level of smoking, education and medication.
MISSING_MARKS = (
    *("", ".", "NA", "na", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "#NULL!"),
)
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
# For \s or \d, pandas leaves Arrow's regular expressions for Python's, which are far slower.
SPACE = "[ \t\u00a0\u2009\u202f]"
_BELOW = f"(?:<=?|≤){SPACE}*"
_LIMIT_WORD = r"(?:l?lo[dq]|m?dl|mrl|rl|ld|lq|ql)"
_NON_DETECT = (
    rf"(?:{_BELOW}|below *){_LIMIT_WORD}|n\.?d\.?|bdl|blod|bloq|blq|bql|no[nt][ -]?detect(?:ed)?"
)
_TRUTH = {"true": "1", "false": "0"}

Texts = dict[Hashable, tuple[Array, pd.Series]]  # `distinct_text` of columns, by name
Distinct = Callable[[pd.Series], tuple[Array, pd.Series]]  # `distinct_text`, or a cache of it


class Cells(NamedTuple):
    """A column read as measurements. Each array is (n,)."""

    values: Array  # NaN where there is no number; the limit in a cell such as "<0.05"
    below: Array  # marked as a non-detect
    words: Array  # neither a number, a non-detect nor missing

    @property
    def is_text(self) -> bool:
        """Whether words are the rule. Otherwise they are strays among numbers."""
        return bool(self.words.sum() > (~np.isnan(self.values) & ~self.below).sum())


def as_list(items: Any) -> list[Any]:
    """One name or term, several, or None."""
    if items is None:
        return []
    if isinstance(items, set | frozenset):
        return sorted(items, key=str)  # a set's order changes from run to run
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def name_key(name: str) -> str:
    """What two spellings of one name have in common, whatever their case, spaces or Unicode."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def label(value: object) -> str:
    """A cell or a name as text, the same for 2, 2.0 and " 2"."""
    if isinstance(value, float | np.floating):
        digits = 16 if 1e15 <= abs(float(value)) <= 2**53 else 15  # a long id keeps each
        return f"{value + 0.0:.{digits}g}"
    return str(value).strip()


def distinct_text(column: pd.Series) -> tuple[Array, pd.Series]:
    """Each row's position among the column's distinct cells, and those cells as trimmed text.

    Missing cells become "", which is always the last of the distinct cells.
    """
    try:
        codes, cells = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"{column.name!r} holds lists or other nested values. Give one value a cell."
        ) from error
    if cells.dtype == object:
        refuse_unreadable(column.name, cells)
    words = cells if isinstance(cells.dtype, pd.StringDtype) else [label(cell) for cell in cells]
    text = pd.concat([pd.Series(words, dtype="str"), pd.Series([""], dtype="str")]).str.strip()
    return codes, text.mask(text.isin(MISSING_MARKS), "").reset_index(drop=True)


def is_number(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) and not types.is_complex_dtype(column)


def parse_cells(column: pd.Series, distinct: Distinct = distinct_text) -> Cells:
    if is_number(column):
        nothing = np.zeros(len(column), dtype=bool)
        return Cells(column.to_numpy(dtype=float, na_value=np.nan), nothing, nothing)
    if column.dtype == object and types.infer_dtype(column) in ("floating", "mixed-integer-float"):
        return parse_cells(pd.to_numeric(column))
    codes, text = distinct(column)
    text = text.str.lower().str.replace("−", "-").replace(_TRUTH)
    bounded = text.str.fullmatch(_BELOW + _NUMBER)
    numeric = bounded | text.str.fullmatch(_NUMBER)
    values = text.str.lstrip("<=≤").str.strip().where(numeric).astype(float).to_numpy()
    below = (bounded | text.str.fullmatch(_NON_DETECT)).to_numpy()
    words = (text != "").to_numpy() & ~numeric.to_numpy() & ~below
    return Cells(values[codes], below[codes], words[codes])


def refuse_words(column: pd.Series, words: Array) -> None:
    """Refuse the cells marked in `words`, in a column that must hold numbers."""
    if not words.any():
        return
    first = label(column.iloc[int(words.argmax())])[:60]
    if re.fullmatch(r"[<+-]?\s*[0-9.]*[0-9],[0-9][0-9,.]*", first):
        remedy = (
            "Say whether its comma is the decimal mark, with cx.read(..., decimal=',') "
            "(--decimal ,), or separates thousands, with decimal='.'."
        )
    else:
        remedy = (
            f"Correct it; or, if it means missing, use cx.read(..., na=[{first!r}]) (--na); or, if "
            f"the column holds levels, use cx.Category({column.name!r}) (--categorical)."
        )
    raise InputError(
        f"{column.name!r} must hold numbers, but has text such as {first!r} in {in_rows(words)}. "
        + remedy
    )


def parse_levels(
    column: pd.Series, distinct: Distinct = distinct_text, *, fold: bool = True
) -> tuple[Array, tuple[str, ...]]:
    """Each row's position in the levels (NaN if missing), and the levels in order.

    With `fold`, spellings that differ in letter case are one level, named by the commonest.
    """
    codes, text = distinct(column)
    present = (text != "").to_numpy()
    keys = text
    if fold and text[present].str.fullmatch(_NUMBER).all():
        keys = text.where(present).astype(float)
        text = keys.map(label)
    elif fold:
        folded = text.map(_word_key)
        keys = folded if folded[present].nunique() > 1 else text  # the genotypes AA, Aa and aa
    cells = pd.DataFrame({"key": keys, "text": text})[present]
    cells["rarity"] = -np.bincount(codes[codes >= 0], minlength=len(text))[present]
    order = ["key", "rarity", "text"]
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells["declared"] = pd.unique(column.cat.codes[codes >= 0].to_numpy())[present[:-1]]
        order.insert(0, "declared")
    levels = cells.sort_values(order).drop_duplicates("key")
    positions = np.where(present, pd.Index(levels["key"]).get_indexer(pd.Index(keys)), np.nan)
    return positions[codes], tuple(levels["text"])


def find_level(levels: tuple[str, ...], wanted: object) -> int | None:
    """The position of a level, whatever its letter case or its spelling as a number."""
    text = label(wanted)
    if text in levels:
        return levels.index(text)
    keys = [_level_key(level) for level in levels]
    return keys.index(_level_key(text)) if _level_key(text) in keys else None


def _word_key(text: str) -> str:
    return name_key(text).removesuffix(".")


def _level_key(text: str) -> str:
    text = _TRUTH.get(_word_key(text), _word_key(text))
    return label(float(text)) if re.fullmatch(_NUMBER, text) else text
