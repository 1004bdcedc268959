"""The progress bar, and the notice that a first run is compiling."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Update = Callable[[float, str], None]


def silent(share: float, status: str) -> None:
    """The `Update` of work that shows no progress."""


class _CompileNotice(event.Listener):
    """Says once in a process why a first run is slow."""

    unsaid = threading.Lock()

    def __init__(self, console: Console) -> None:
        self.console = console

    def on_start(self, _: Any) -> None:
        if self.unsaid.acquire(blocking=False):
            self.console.print("Compiling for this machine, on the first run only (up to 30 s).")

    def on_end(self, _: Any) -> None:
        """Numba requires this hook; there is nothing to add."""


@contextmanager
def progress_bar(title: str, progress: bool | None) -> Iterator[Update]:
    """Yield `update(share done, status)`. By default the bar shows in terminals and notebooks."""
    if progress is False:
        yield silent
        return
    console = Console(stderr=True)
    shown = progress or console.is_terminal or console.is_jupyter
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        TimeElapsedColumn(),
    )
    with (
        event.install_listener("numba:compile", _CompileNotice(console)),
        Progress(*columns, console=console, disable=not shown, refresh_per_second=4) as bar,
    ):
        task = bar.add_task(title, total=1.0, status="")
        yield lambda share, status: bar.update(task, completed=share, status=status)
