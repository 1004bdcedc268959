"""Running a map on a Dask cluster. Nothing else imports `distributed`."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from coexpose import __version__
from coexpose.errors import InputError, LiveWarning

CONNECT_SECONDS = 3
LOOK_SECONDS = 2.0  # between looks at whether any worker is left
MOST_HOURS_ALONE = 6.0  # long enough for new workers to pass a batch queue
_LEAST_BACKLOG = 64  # tasks; an adaptive cluster grows only while some are waiting


def connect(scheduler: Any) -> tuple[Any, bool]:
    """A client for an address, a cluster or a client, and whether it was opened here."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs Dask: pip install 'coexpose[cluster]'.") from error
    if isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise InputError(f"The Dask client is {scheduler.status}. Connect a new one.")
        return scheduler, False
    address = getattr(scheduler, "scheduler_address", scheduler)
    # Without an address, Dask would start a cluster of its own or guess at one.
    if not isinstance(address, str) or not address.rpartition("/")[2].partition(":")[0].strip():
        raise InputError(
            f"scheduler={scheduler!r} cannot be used. Give a Dask client or cluster, or an "
            "address such as tcp://127.0.0.1:8786."
        )
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False), True
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"Could not reach a Dask scheduler at {address} ({error}). Check that it is running "
            "and that the address is like tcp://HOST:PORT, or leave the scheduler out to run here."
        ) from error


def count_threads(client: Any) -> int:
    return sum(client.nthreads().values())


def send(client: Any, function: Callable[..., Any]) -> Any:
    """A future of `function`. Unlike scattered data, it outlives the worker that holds it."""
    import cloudpickle

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_receive, cloudpickle.dumps(function), __version__, pure=False)


def _receive(function: bytes, version: str) -> Any:
    import cloudpickle

    if version != __version__:
        raise InputError(
            f"A worker has coexpose {__version__}, and this machine has {version}. "
            "Install the same version on both."
        )
    return cloudpickle.loads(function)


def _call(function: Callable[[Any], Any], item: bytes) -> bytes:
    # As bytes, Dask neither looks inside items nor hands back arrays that are read-only.
    import cloudpickle

    return cloudpickle.dumps(function(cloudpickle.loads(item)))


def finished(client: Any, function: Any, items: Iterable[Any]) -> Iterator[Any]:
    """Yield the results of the future `function` as they finish, with a bounded backlog."""
    from concurrent.futures import CancelledError

    import cloudpickle
    from distributed import KilledWorker

    waiting = iter(items)
    running: set[Any] = set()
    arrivals: SimpleQueue[Any] = SimpleQueue()
    try:
        while True:
            backlog = max(_LEAST_BACKLOG, 4 * count_threads(client))
            for item in islice(waiting, max(0, backlog - len(running))):
                future = client.submit(_call, function, cloudpickle.dumps(item), pure=False)
                running.add(future)
                future.add_done_callback(arrivals.put)
            if not running:
                return
            for _ in range(min(len(running), backlog // 4)):
                future = _waited_for(client, arrivals.get)
                if future.status == "error":
                    future.result()  # raises the work's own error
                # A result that went with its worker is made again, so this can wait too.
                result = _waited_for(client, future.result)
                running.remove(future)
                yield cloudpickle.loads(result)
    except KilledWorker as error:
        raise InputError(
            "One piece of work killed every worker that tried it, most likely by running out of "
            "memory or time. Give each worker more."
        ) from error
    except (CancelledError, OSError) as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise InputError(
            "The Dask scheduler was lost, or cancelled the work. Start it again; a run with a "
            "checkpoint resumes."
        ) from error
    finally:
        for future in running:
            future.release()


def _waited_for(client: Any, get: Callable[..., Any]) -> Any:
    """The value of `get(timeout=...)`. Left to itself, Dask waits for workers in silence."""
    alone_since = None
    seconds = LOOK_SECONDS
    while True:
        with suppress(Empty, TimeoutError):
            return get(timeout=seconds)
        if count_threads(client):
            alone_since = None
            seconds = min(1.5 * seconds, 60.0)  # a large result needs time to travel
        elif alone_since is None:
            alone_since = time.monotonic()
            warnings.warn(
                "The cluster has no workers: they have ended, as at a job's time limit, or are "
                f"still in a queue. Waiting for up to {MOST_HOURS_ALONE:g} hours. Start some, or "
                "stop this run: one with a checkpoint resumes.",
                LiveWarning,
                stacklevel=2,
            )
        elif time.monotonic() - alone_since > 3600 * MOST_HOURS_ALONE:
            raise InputError(
                f"The cluster has had no workers for {MOST_HOURS_ALONE:g} hours. Start some, and "
                "use cluster.adapt() to replace those that end; a run with a checkpoint resumes."
            )
