"""The one parallel map: chains, resamples and replicates all go through it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (loaded first, so that the controller finds SciPy's BLAS)
from threadpoolctl import ThreadpoolController

from coexpose.errors import check_whole

T = TypeVar("T")
R = TypeVar("R")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context in which BLAS neither competes with our workers nor varies its rounding."""
    return _controller().limit(limits=1, user_api="blas")


def count_jobs(jobs: int | None) -> int:
    """How many workers to use: every core, unless the user says otherwise."""
    if jobs is None or jobs == -1:
        return joblib.cpu_count()
    check_whole("jobs", jobs, 1)
    return jobs


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the fit records so that it can be repeated."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    check_whole("seed", seed, 0)
    return int(seed)


def stream(seed: int, *key: int) -> np.random.Generator:
    """Random numbers for the piece of work named by `key`, whichever worker does it."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], jobs: int | None, *, processes: bool = False
) -> Iterator[R]:
    """Yield `function(item)` in order.

    Threads suit work that releases the GIL; `processes` take about a second to start.
    """
    items = list(items)
    workers = min(count_jobs(jobs), len(items))
    with one_blas_thread():
        if workers <= 1:
            yield from map(function, items)
            return
        call = joblib.delayed(_in_process if processes else _in_thread)
        prefer = "processes" if processes else "threads"
        pool = joblib.Parallel(workers, prefer=prefer, return_as="generator")
        yield from pool(call(function, item) for item in items)


def _in_thread(function: Callable[[T], R], item: T) -> R:
    return function(item)


def _in_process(function: Callable[[T], R], item: T) -> R:
    with one_blas_thread():
        return function(item)
