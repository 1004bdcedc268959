"""How laboratories write a result that lies beyond their limits. Patterns are in lower case."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from coexpose.arrays import Array

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
# For \s or \d, pandas leaves Arrow's regular expressions for Python's, which are far slower.
SPACE = "[ \t\u00a0\u2009\u202f]"

_GAP = f"{SPACE}*"
_LESS = f"(?:<=?|≤|＜|less{_GAP}than|below|lt){_GAP}"
_MORE = f"(?:>=?|≥|＞|greater{_GAP}than|above|gt){_GAP}"
_LIMIT_WORD = f"(?:[lu]?lo[dql]|[mi]?dl|m?rl|ld|lq|p?ql|lor|(?:detection{_GAP})?limit)"
_NON_DETECT = (
    rf"(?:{_LESS}{_LIMIT_WORD}|n\.?d\.?|bdl|blod|bloq|blq|bql|no[nt][ -]?detect(?:ed)?|undetected)"
)
_OVER_RANGE = f"(?:{_MORE}(?:{_LIMIT_WORD}|range)|alq|aloq|aql|over[ -]?range)"
# Contract laboratories' qualifiers: U is not detected, and J a detected value that is estimated.
_UNDETECTED = "uj?"


def _beyond(number: str, sign: str, word: str, qualifier: str) -> str:
    """Such as <0.6, <LOD (0.6), ND<0.6, 0.6 U and 0.6 (<LOD)."""
    return "|".join(
        [
            f"{sign}{number}",
            rf"{word}{_GAP}[(\[=:]?{_GAP}(?:{sign})?{number}{_GAP}[)\]]?",
            rf"(?:{sign})?{number}{_GAP}[(\[]?{qualifier}[)\]]?",
        ]
    )


def below_limit(number: str = NUMBER) -> str:
    """A non-detect that states its limit."""
    return _beyond(number, _LESS, _NON_DETECT, f"(?:{_UNDETECTED}|{_NON_DETECT})")


def above_limit(number: str = NUMBER) -> str:
    """A result over the assay's range that states its limit."""
    return _beyond(number, _MORE, _OVER_RANGE, _OVER_RANGE)


def estimated(number: str = NUMBER) -> str:
    return f"{number}{_GAP}j"


def is_spelt(text: pd.Series, pattern: str) -> Array:
    """As `str.fullmatch`, which would take longer to inspect a long pattern than to use it."""
    matches = pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$")
    return np.asarray(matches.fill_null(False))


BELOW = f"{_NON_DETECT}|{below_limit()}"
ABOVE = f"{_OVER_RANGE}|{above_limit()}"
