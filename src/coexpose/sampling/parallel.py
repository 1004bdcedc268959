"""The one parallel map: chains, resamples and replicates all go through it."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Generic, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  (loaded first, so that the controller finds SciPy's BLAS)
from threadpoolctl import ThreadpoolController

from coexpose.errors import check_whole
from coexpose.sampling import remote
from coexpose.sampling.caught import caught_warnings, warning_as_here

T = TypeVar("T")
R = TypeVar("R")

_CLIENT: ContextVar[Any] = ContextVar("client", default=None)
_IN_WORKER = ContextVar("in_worker", default=False)
_IDLE = ContextVar("idle", default=1)
MOST_IDLE = 4  # threads for one task, each of which may hold a large matrix


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context in which BLAS neither competes with our workers nor varies its rounding."""
    return _controller().limit(limits=1, user_api="blas")


def count_jobs(jobs: int | None) -> int:
    """How many workers to use: every core, unless the user says otherwise."""
    if jobs is not None and jobs != -1:
        check_whole("jobs", jobs, 1)
    if _IN_WORKER.get():
        return 1  # the other cores are other workers'
    if jobs is not None and jobs != -1:
        return jobs
    client = _CLIENT.get()
    # One job means "stay here", and a cluster's workers may still be in a queue.
    return joblib.cpu_count() if client is None else max(2, remote.count_threads(client))


def on_cluster() -> bool:
    return _CLIENT.get() is not None


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Inside this block, chains, resamples, imputations, outcomes and replicates run on Dask.

    Results are those that this machine would give. A call with `jobs=1` stays here.

    Args:
        scheduler: A Dask scheduler's address, a client or a cluster. None changes nothing.

    Returns:
        A context manager. If it had to open a client, it closes that on leaving.

    Example:
        >>> study = cx.Study(cx.demo_cohort(), "sbp", ["lead", "selenium"], ["age"])
        >>> scheduler = None  # or an address such as "tcp://HOST:8786"
        >>> with cx.cluster(scheduler):
        ...     fit = cx.npb(study, seed=1)
    """
    client, opened = (_CLIENT.get(), False) if scheduler is None else remote.connect(scheduler)
    token = _CLIENT.set(client)
    try:
        yield
    finally:
        _CLIENT.reset(token)
        if opened:
            client.close()


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the fit records so that it can be repeated."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    check_whole("seed", seed, 0)
    return int(seed)


def stream(seed: int, *key: int) -> np.random.Generator:
    """Random numbers for the piece of work named by `key`, whichever worker does it."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Reused(Generic[T, R]):
    """A function that serves many maps unchanged, so that its data go to a cluster only once."""

    def __init__(self, function: Callable[[T], R]) -> None:
        self.function, self._future = function, None

    def __call__(self, item: T) -> R:
        return self.function(item)

    def on(self, client: Any) -> Any:
        if self._future is None:
            self._future = remote.send(client, partial(_in_process, self.function))
        return self._future


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], jobs: int | None, *, processes: bool = False
) -> Iterator[R]:
    """Yield `function(item)` in order.

    Threads suit work that releases the GIL; `processes` take about a second to start. On a cluster
    the function is a copy, so all that it does must be in what it returns.
    """
    items = list(items)
    early: dict[int, R] = {}
    turn, workers = 0, min(count_jobs(jobs), len(items))
    for place, result in as_finished(function, items, workers, processes=processes):
        early[place] = result
        while turn in early:
            yield early.pop(turn)
            turn += 1


@contextmanager
def idle_workers(jobs: int) -> Iterator[None]:
    """Inside this block `jobs` workers have nothing else to do, and `shared_map` may use them."""
    token = _IDLE.set(min(jobs, MOST_IDLE, joblib.cpu_count()))
    try:
        yield
    finally:
        _IDLE.reset(token)


def shared_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in threads of this machine if any workers are idle."""
    items = list(items)
    workers = min(_IDLE.get(), len(items))
    return _in_threads(function, items, workers) if workers > 1 else map(function, items)


def _in_threads(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    pool = joblib.Parallel(workers, prefer="threads", return_as="generator")
    call = joblib.delayed(warning_as_here(function))
    return pool(call(item) for item in items)


def as_finished(
    function: Callable[[T], R], items: Iterable[T], workers: int, *, processes: bool = False
) -> Iterator[tuple[int, R]]:
    """Yield each item's position and result as it finishes. Items are taken a few at a time."""
    numbered, client = enumerate(items), _CLIENT.get()
    with one_blas_thread():
        if workers <= 1:
            yield from ((place, function(item)) for place, item in numbered)
        elif client is not None:
            sent = function if isinstance(function, Reused) else Reused(function)
            yield from _warning_here(remote.finished(client, sent.on(client), numbered))
        elif processes:
            pool = joblib.Parallel(
                workers, "loky", "generator_unordered", batch_size=1, max_nbytes=None
            )
            call = joblib.delayed(_in_process)
            yield from _warning_here(pool(call(function, pair) for pair in numbered))
        else:
            yield from enumerate(_in_threads(function, (item for _, item in numbered), workers))


def _in_process(function: Callable[[T], R], pair: tuple[int, T]) -> tuple[int, R, list[Any]]:
    # The limit is never lifted: another thread of this worker may be relying on it.
    one_blas_thread()
    token = _IN_WORKER.set(True)
    try:
        with caught_warnings() as caught:
            result = function(pair[1])
    finally:
        _IN_WORKER.reset(token)
    return pair[0], result, caught


def _warning_here(results: Iterable[tuple[int, R, list[Any]]]) -> Iterator[tuple[int, R]]:
    for place, result, messages in results:
        for message in messages:
            warnings.warn(message, stacklevel=2)
        yield place, result
