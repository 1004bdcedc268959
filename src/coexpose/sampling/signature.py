"""Telling one model from another, but not from itself as another kind of CPU rounds it.

A sampler holds logarithms, splines and factorisations, whose last digits vary between CPUs. So its
floats are compared within a tolerance, and everything else exactly.
"""

import hashlib
import io
import pickle
from typing import Any

import numpy as np

from coexpose.arrays import Array
from coexpose.storage.records import record

TOLERANCE = 1e-8  # of a column's norm: far above rounding, and far below any edit of a cell
_NOISE = 1e-12  # what rounding leaves of a zero, relative to the array's largest entry or to 1
_PROJECTIONS = 2


@record("Signature")
class Signature:
    outline: str  # a digest of all but the floats
    sums: Array  # (columns, _PROJECTIONS) weighted sums of each column of floats
    slack: Array  # (columns,) how far rounding may move them

    def matches(self, other: "Signature") -> bool:
        if self.outline != other.outline:
            return False
        return bool((np.abs(self.sums - other.sums) <= self.slack[:, None]).all())


def signature_of(model: Any) -> Signature:
    """The signature of any plain data."""
    outline = io.BytesIO()
    walker = _FloatCollector(outline)
    walker.dump(model)
    sums, slack = zip(*map(_sketch, walker.floats), strict=True)
    digest = hashlib.sha256(outline.getvalue()).hexdigest()
    return Signature(digest, np.concatenate(sums), np.concatenate(slack))


class _FloatCollector(pickle.Pickler):
    """Walks an object as pickling does, and sets its floats aside. Nothing is ever unpickled."""

    def __init__(self, outline: io.BytesIO) -> None:
        super().__init__(outline, protocol=4)
        self.fast = True  # or else equal objects would differ from one object that is used twice
        self.floats: list[Array] = [np.zeros(1)]

    def persistent_id(self, part: Any) -> str | None:
        if not isinstance(part, float | np.number | np.ndarray):
            return None
        array = np.asarray(part)
        if array.dtype.kind == "f":
            self.floats.append(array)
            # Blanks and infinities are compared exactly, by their places.
            exact = np.isnan(array) + 2 * np.isposinf(array) + 3 * np.isneginf(array)
            content = exact.astype(np.int8).tobytes()
        elif array.dtype.kind in "biu":
            content = array.astype(np.int64).tobytes()
        else:
            return None
        return f"{array.shape} {hashlib.sha256(content).hexdigest()}"


def _sketch(array: Array) -> tuple[Array, Array]:
    """Random projections of each column, so that a large column hides no change in a small one."""
    if not array.size:
        return np.empty((0, _PROJECTIONS)), np.empty(0)
    columns = np.nan_to_num(array.astype(float), nan=0, posinf=0, neginf=0)
    columns = columns.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
    if columns.shape[1] > columns.shape[0]:
        columns = columns.T  # people are along the longer axis
    weights = np.random.default_rng(0).uniform(-1, 1, (len(columns), _PROJECTIONS))
    noise = _NOISE * np.sqrt(len(columns)) * max(1.0, np.abs(columns).max())
    return columns.T @ weights, TOLERANCE * np.linalg.norm(columns, axis=0) + noise
