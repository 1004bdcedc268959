"""The columns of a long table: worked on side by side, and copied cheaply."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from coexpose.arrays import Array

T = TypeVar("T")
R = TypeVar("R")
_LONG = 100_000  # rows, below which threads cost more than they save
_MOST = 8  # threads: the work is bound by memory


def by_column(function: Callable[[T], R], columns: Iterable[T], rows: int) -> list[R]:
    """As `map`, with the first column's error if several fail. Data never leave this process."""
    if rows < _LONG:
        return list(map(function, columns))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST)) as pool:
        return list(pool.map(function, columns))


def taken(values: Array, rows: Array) -> Array:
    """`values[rows]`. A long one reuses memory that Arrow freed, as fresh pages are slow to get."""
    if len(rows) < _LONG:
        return values.take(rows)
    out = np.frombuffer(pa.allocate_buffer(len(rows) * values.itemsize), values.dtype)
    return values.take(rows, out=out, mode="wrap")  # the default mode would copy twice
