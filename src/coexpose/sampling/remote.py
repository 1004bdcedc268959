"""Running a map on a Dask cluster. Nothing else imports `distributed`."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from coexpose import __version__
from coexpose.errors import CoexposeWarning, InputError

CONNECT_SECONDS = 3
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

    if not count_threads(client):
        warnings.warn("The cluster has no workers yet: waiting.", CoexposeWarning, stacklevel=2)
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
    from distributed import KilledWorker, as_completed

    waiting = iter(items)
    running: set[Any] = set()
    arrivals = as_completed(loop=client.loop)
    try:
        while True:
            backlog = max(_LEAST_BACKLOG, 4 * count_threads(client))
            for item in islice(waiting, max(0, backlog - len(running))):
                future = client.submit(_call, function, cloudpickle.dumps(item), pure=False)
                running.add(future)
                arrivals.add(future)
            if not running:
                return
            for future in islice(arrivals, max(1, backlog // 4)):
                running.remove(future)
                yield cloudpickle.loads(future.result())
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
