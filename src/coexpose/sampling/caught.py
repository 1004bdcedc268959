"""Catching the warnings of one piece of work, while other threads run other pieces.

`warnings.catch_warnings` changes the whole process, so threads that overlap take and drop each
other's warnings. Here the process is changed once, and each warning goes to its own thread's list.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from coexpose.errors import InputError, LiveWarning

T = TypeVar("T")
R = TypeVar("R")

_CAUGHT: ContextVar[list[Warning] | None] = ContextVar("caught", default=None)


class _Diversion:
    """Diverts the process's warnings for as long as any thread is catching them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.undo = ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.undo.enter_context(warnings.catch_warnings(action="always"))
                warnings.showwarning = partial(_deliver, warnings.showwarning)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()


_DIVERSION = _Diversion()


def _deliver(show: Callable[..., None], warning: Any, *place: Any) -> None:
    caught = _CAUGHT.get()
    if caught is None or isinstance(warning, LiveWarning):
        show(warning, *place)
    else:
        caught.append(warning)


@contextmanager
def caught_warnings() -> Iterator[list[Warning]]:
    """Yield a list that takes this thread's warnings, which are then not shown."""
    caught: list[Warning] = []
    token = _CAUGHT.set(caught)
    try:
        with _DIVERSION:
            yield caught
    finally:
        _CAUGHT.reset(token)


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Say which of several fits each warning and error is about."""
    try:
        with caught_warnings() as caught:
            yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    for warning in caught:
        warnings.warn(f"{label}: {warning}", type(warning), stacklevel=3)


def warning_as_here(function: Callable[[T], R]) -> Callable[[T], R]:
    """`function`, whose warnings go where this thread's do, whichever thread calls it."""
    caught = _CAUGHT.get()

    def call(item: T) -> R:
        token = _CAUGHT.set(caught)
        try:
            return function(item)
        finally:
            _CAUGHT.reset(token)

    return call
