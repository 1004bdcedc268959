"""Numbers that stand for "missing", "refused" or "not known", such as 9, 777 or -888.

A number is taken for a code if it is spelt or piled like one, and the column's other values do not
explain it. `calibration/screening.py` counts the false alarms that the thresholds give.
"""

import numpy as np

from coexpose.arrays import Array
from coexpose.data.outliers import few_of, origin_of, tail_chance

_CHANCE = 1e-4
_NEAREST = 10  # rows or distinct values, which show what is usual near a code
_CLEAR_GAP = 10  # times the usual space between rows; a score's ceiling has no such gap
_RARE = 0.1  # of the rows
_SPIKE = 5  # times as common as any value near it


def _spellings() -> Array:
    """77, 888, 9998, 999.9 and their like, in rising order."""
    texts = ["7", "8", "9", "9.99", "9.999"]
    for width in range(2, 11):
        texts += [digit * width for digit in "56789"]
        texts += ["9" * (width - 1) + last for last in "678"]
        texts += [f"{digit * width}.{digit * places}" for digit in "789" for places in (1, 2, 3)]
    return np.unique(np.array(texts, dtype=float))


_HIGH = _spellings()
_LOW = np.union1d(_HIGH, np.arange(1, 10))  # with a minus sign


def missing_codes(ordered: Array) -> list[float]:
    """The codes among a column's values, which are given in rising order."""
    mirrored = -ordered[::-1]
    suspects = [*_spelt_as(mirrored, _LOW), *_far_pile(mirrored)]
    low = [0.0 - code for code in _beyond(mirrored, suspects, negative=True)]
    ordered = ordered[np.searchsorted(ordered, max(low, default=-np.inf), "right") :]
    suspects = _spelt_as(ordered, _HIGH)
    high = _beyond(ordered, [*suspects, *_far_pile(ordered)], negative=False)
    within = [code for code in suspects if code not in high and _is_spike(ordered, mirrored, code)]
    return sorted([*low, *within, *high])


def _spelt_as(ordered: Array, spellings: Array) -> list[float]:
    """The values that match a spelling, in double or in single precision."""
    both = np.union1d(spellings, spellings.astype(np.float32))
    places = np.searchsorted(ordered, both).clip(max=len(ordered) - 1)
    return both[ordered[places] == both].tolist()


def _far_pile(ordered: Array) -> list[float]:
    """The highest value, if it is a whole number that rows share far beyond a column of amounts.

    Such are 1000 and, in a mirror, -200 or a blood pressure of 0.
    """
    values, counts = _highest(ordered, _NEAREST + 1)
    if len(values) <= _NEAREST or values[0] % 1:
        return []
    gap, span = values[0] - values[1], values[1] - ordered[0]
    if values[0] == 0:  # many zeros are more likely the unexposed
        return [0.0] if counts[0] <= few_of(len(ordered)) and gap > span / 2 else []
    return [float(values[0])] if counts[0] >= 3 and gap > span else []


def _span(ordered: Array, value: float) -> tuple[int, int]:
    """Where the rows that hold `value` start and stop."""
    return int(np.searchsorted(ordered, value)), int(np.searchsorted(ordered, value, "right"))


def _beyond(ordered: Array, suspects: list[float], *, negative: bool) -> list[float]:
    """The suspects that stand apart above every other value."""
    outermost: list[float] = []
    end = len(ordered)
    while end and ordered[end - 1] in suspects:
        outermost.insert(0, float(ordered[end - 1]))
        end = _span(ordered, outermost[0])[0]
    for k, code in enumerate(outermost):
        start = _span(ordered, code)[0]
        # A 7 for "refused" is borne out by a 9 for "not known".
        count = _span(ordered, max(code, 9))[1] - start
        if _stands_apart(ordered[:start], code, count, negative):
            return outermost[k:]
    return []


def _stands_apart(others: Array, code: float, count: int, negative: bool) -> bool:
    """Whether chance would hardly put `count` rows at `code`, above the rising `others`."""
    if len(others) < 5 or others[0] == others[-1]:
        return False
    step = -np.diff(_highest(others, 3 * _NEAREST)[0]).max()  # the unit of recording
    gap = code - others[-1]
    empty = gap - step
    nearest = others[-min(_NEAREST, len(others) // 2) - 1 :]
    if gap < (1.5 if code < 10 else 3.5) * step or empty < _CLEAR_GAP * np.diff(nearest).mean():
        return False
    span = others[-1] - others[0] + step
    if not negative and gap < span / (3 if count == 1 else 10):
        return False  # the end of a tail, or a ceiling
    if gap < 5 * step and count > _RARE * (len(others) + count):
        return False  # a common level, after a number that the coding skips
    chance = tail_chance(others, origin_of(others), code) * (step / gap) ** count
    # One person of 88 among ages up to 80 may well be real, and changes little.
    if negative or code < 10 or count > 1 or gap > span:
        chance *= np.exp(-_expected_beyond(others, min(empty, span / 2), step))
    return bool(chance < _CHANCE)


def _expected_beyond(ordered: Array, width: float, step: float) -> float:
    """A cautious count of the rows that a tail would put within `width` above the rising values.

    It is large where they end abruptly, as levels and eligible ages do.
    """
    edges = np.searchsorted(ordered, ordered[-1] + step / 2 - width * np.array([2, 1, 0]))
    before, last = np.diff(edges)
    decay = last / max(before + np.sqrt(before), last, 1)
    return float(last * decay**2)


def _highest(ordered: Array, most: int) -> tuple[Array, Array]:
    """The highest distinct values, falling, and how many rows hold each. Quick in a long column."""
    starts = [len(ordered)]
    while len(starts) <= most and starts[-1] > 0:
        starts.append(int(np.searchsorted(ordered, ordered[starts[-1] - 1])))
    return ordered[starts[1:]], -np.diff(starts)


def _is_spike(ordered: Array, mirrored: Array, code: float) -> bool:
    """Whether a code among the higher values is far commoner than those around it."""
    start, stop = _span(ordered, code)
    count, higher = stop - start, len(ordered) - stop
    is_ceiling = not higher and code < 100
    if code < 10 or is_ceiling or count < _SPIKE or start < higher / 2:
        return False
    below = _highest(ordered[:start], _NEAREST)[1]
    above = _highest(mirrored[:higher], _NEAREST)[1]
    return len(below) == _NEAREST and count >= _SPIKE * np.r_[below, above].max()
