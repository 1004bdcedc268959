"""Values that no ordinary tail explains, and that would decide a result on their own.

An ordinary tail is anything up to a log-normal one, measured from the column's other end.
`calibration/screening.py` counts the false alarms that the thresholds give.
"""

import numpy as np
from scipy import special

from coexpose.arrays import Array

_DECISIVE = 0.2  # the share of a column's sum of squares that lets a few rows move a slope
_FEW = 0.05  # of the rows
_FEWEST_OTHERS = 7  # rows that show what is ordinary
_COARSE = 5  # so few distinct values show no tail
# How many times as far out as the next value an outlier must lie:
_APART = 2.5  # if a log-normal tail would hardly reach it
_APART_IF_COARSE = 10.0
_APART_ALWAYS = 50.0
_APART_IF_MANY = 300.0  # more than a few rows may be a real group, such as smokers
_CHANCE = 3e-5
_MOST_DF = 30  # real tails are only roughly log-normal, however many rows there are
_SAMPLE = 5_000  # values that are enough to fit a tail


def few_of(n: int) -> int:
    """How many of n rows are only a few."""
    return max(int(_FEW * n), min(3, n // 5))


def origin_of(ordered: Array) -> float:
    """The low end of rising values, unmoved by outliers there."""
    middle = ordered[len(ordered) // 2]
    return float(max(ordered[0], 2 * ordered[few_of(len(ordered))] - middle))


def tail_chance(ordered: Array, origin: float, value: float) -> float:
    """The chance that some row reaches `value`, if the rising values have a log-normal tail."""
    beyond = ordered[np.searchsorted(ordered, origin, "right") :]
    if not len(beyond):
        return 1.0
    middle = beyond[(len(beyond) - 1) // 2]
    upper = beyond[np.searchsorted(beyond, middle, "right") :]
    if len(upper) < 3:
        return 1.0
    # Only the upper half is used, as the lower may hold a pile of zeros or non-detects.
    logs = np.log((upper[:: 1 + len(upper) // _SAMPLE] - origin) / (middle - origin))
    spread = np.sqrt(np.mean(logs**2))
    score = np.log((value - origin) / (middle - origin)) / spread
    return min(1.0, len(beyond) * float(special.stdtr(min(len(logs), _MOST_DF), -score)))


def detached(ordered: Array, origin: float) -> int:
    """How many of the rising values stand apart at the top."""
    n = len(ordered)
    first = max(int(np.searchsorted(ordered, origin, "right")) + _FEWEST_OTHERS, n // 2 + 1)
    if first >= n or ordered[-1] - origin < _APART * (ordered[first - 1] - origin):
        return 0
    distances = ordered[first - 1 :] - origin
    ratios = distances[1:] / distances[:-1]
    for gap in np.flatnonzero(ratios >= _APART):
        others, value = ordered[: first + gap], ordered[first + gap]
        count, ratio = n - len(others), ratios[gap]
        if np.count_nonzero(np.diff(others)) < _COARSE:
            # Two piles may lie very close together, so their size counts as well.
            ratio = (value - origin) / max(others[-1] - origin, abs(others[-1]))
            apart = ratio >= _APART_IF_COARSE
        else:
            # A wider gap, and more rows beyond it, are each further evidence.
            chance = tail_chance(others, origin, value) / (count * ratio / _APART) ** 2
            apart = ratio >= _APART_ALWAYS or chance < _CHANCE
        if apart and (count <= few_of(n) or ratio >= _APART_IF_MANY):
            return count
    return 0


def outliers(ordered: Array, analysed: Array) -> tuple[int, int]:
    """How many of the lowest and of the highest rising values would decide the result.

    `analysed` are the same values on the scale of the analysis.
    """
    mirrored = -analysed[::-1]
    low = detached(mirrored, origin_of(mirrored))
    high = detached(ordered, origin_of(ordered))
    others = analysed[low : len(analysed) - high]

    def decisive(far: Array) -> bool:
        return len(far) > 0 and others.var() < (1 - _DECISIVE) * np.r_[others, far].var()

    return (
        low if decisive(analysed[:low]) else 0,
        high if decisive(analysed[len(analysed) - high :]) else 0,
    )


def outweighing(ordered: Array) -> Array:
    """The highest of rising weights or person-times, if they stand apart and outweigh the rest."""
    heavy = ordered[len(ordered) - detached(ordered, origin=0.0) :]
    return heavy if heavy @ heavy > _DECISIVE * (ordered @ ordered) else heavy[:0]


def is_gross(ordered: Array, low: int, high: int) -> bool:
    """Whether so many `low` and `high` outliers include one that no real tail has."""
    least, most = ordered[low], ordered[len(ordered) - high - 1]
    return bool(max(ordered[-1] - least, most - ordered[0]) >= _APART_ALWAYS * (most - least))
