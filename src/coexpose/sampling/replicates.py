"""The runner of simulation studies: each result is stored as it arrives, and never made twice."""

import hashlib
import json
import os
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coexpose import __version__
from coexpose.arrays import Array
from coexpose.errors import InputError, LiveWarning
from coexpose.sampling.parallel import as_finished, choose_seed
from coexpose.sampling.progress import progress_bar

Checkpoint = str | os.PathLike[str] | None

_APPLICATION = 0x434F4558  # marks an SQLite file as ours
_RESTARTS = 2  # of a pool whose process was killed, without a result in between
_WAIT_MS = 5_000  # for another program to let go of the file
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION};
    CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS results (
        cell TEXT, replicate INTEGER, value TEXT, PRIMARY KEY (cell, replicate)
    ) WITHOUT ROWID;
    COMMIT;
"""


class OtherRunError(InputError):
    """A checkpoint holds results that were made with other data or settings."""

    def __init__(self, difference: str) -> None:
        super().__init__(f"{difference} Repeat what that run had, or name a new checkpoint.")
        self.difference = difference


class Store:
    """Results by cell and replicate, and the settings that they depend on. All are JSON."""

    def __init__(self, database: sqlite3.Connection, path: Checkpoint) -> None:
        self.database, self.path = database, path
        self.unsaved: dict[tuple[str, int], str] = {}  # while another program holds the file

    def _settings(self) -> dict[str, str]:
        return dict(self.database.execute("SELECT name, value FROM settings"))

    def seed(self, seed: int | None) -> int:
        """The user's seed; without one, that of the run being resumed, or a fresh one."""
        stored = self._settings().get("the seed")
        return choose_seed(int(stored) if seed is None and stored else seed)

    def made_without(self, name: str, value: Any) -> bool:
        """Whether there are results that were made before the setting `name` had this value."""
        empty = not self.database.execute("SELECT 1 FROM results LIMIT 1").fetchone()
        return not empty and self._settings().get(name) != str(value)

    def require(self, seed: int, settings: Mapping[str, Any]) -> None:
        """Record settings, and refuse any that the stored results were not made with."""
        whole = {"the version of coexpose": __version__, "the seed": seed, **settings}
        asked = {name: str(value) for name, value in whole.items()}
        with self.database:
            if not self.database.execute("SELECT 1 FROM results LIMIT 1").fetchone():
                self.database.execute("DELETE FROM settings")  # there is nothing to contradict
            stored = self._settings()
            if changed := [name for name in asked if stored.get(name, asked[name]) != asked[name]]:
                listed = "; ".join(f"{k}: was {stored[k]}, now {asked[k]}" for k in changed[:5])
                raise OtherRunError(f"{self.path} is from a run that differs in {listed}.")
            self.database.executemany("INSERT OR IGNORE INTO settings VALUES (?, ?)", asked.items())

    def add(self, cell: str, replicate: int, value: Any) -> None:
        was_held = bool(self.unsaved)
        self.unsaved[cell, replicate] = json.dumps(value)
        rows = [(*key, text) for key, text in self.unsaved.items()]
        try:
            with self.database:
                self.database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", rows)
            self.unsaved.clear()
        except sqlite3.OperationalError as error:
            if not _is_held(error):
                raise
            if not was_held:
                message = f"Another program has {self.path} open. The run goes on, and its results"
                warnings.warn(f"{message} are saved once you close it.", LiveWarning, stacklevel=2)
        # One wait is enough: a wait for every result would all but stop the run.
        self.database.execute(f"PRAGMA busy_timeout = {0 if self.unsaved else _WAIT_MS}")

    def results(self, cell: str, replicates: int) -> Iterator[tuple[int, Any]]:
        query = "SELECT replicate, value FROM results WHERE cell = ? AND replicate < ?"
        found = dict(self.database.execute(query, (cell, replicates)))
        found |= {k: v for (own, k), v in self.unsaved.items() if own == cell and k < replicates}
        for replicate in sorted(found):
            yield replicate, json.loads(found[replicate])

    def complete(self, cells: Sequence[str]) -> int:
        """How many of the first replicates every cell has."""
        found = set.intersection(*({k for k, _ in self.results(cell, 2**62)} for cell in cells))
        return min(set(range(len(found) + 1)) - found)


@contextmanager
def open_store(path: Checkpoint) -> Iterator[Store]:
    """An SQLite file, whose transactions survive a kill at any moment; without a path, memory."""
    try:
        file = None if path is None else Path(path).expanduser().absolute()
        if file is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file or ":memory:", _WAIT_MS / 1000)) as database:
            (application,) = database.execute("PRAGMA application_id").fetchone()
            if application != _APPLICATION:
                if file is not None and file.stat().st_size:
                    raise sqlite3.DatabaseError("it is another kind of file")
                database.executescript(_SCHEMA)
            yield Store(database, path)
    except (sqlite3.Error, FileExistsError, NotADirectoryError, PermissionError) as error:
        if _is_held(error):
            raise InputError(
                f"Another program has the checkpoint {path} open. What it held is unchanged. "
                "Close it there, and run this again."
            ) from error
        raise InputError(
            f"Could not use {path} as a simulation's checkpoint: {error}. What it held is "
            "unchanged. Name another file, or free some space."
        ) from error


def _is_held(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


def fingerprint(*arrays: Array) -> str:
    """Tells data apart, but not the last digits in which machines differ."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode() + np.asarray(array, np.float32).tobytes())
    return f"checksum {digest.hexdigest()[:12]}"


def run_replicates(
    work: Callable[[str, int], Any],
    cells: Sequence[str],
    replicates: int,
    store: Store,
    workers: int,
    progress: bool | None,
) -> None:
    """Store `work(cell, replicate)` wherever it is missing, earlier replicates first."""
    done = np.zeros((replicates, len(cells)), bool)
    for k, cell in enumerate(cells):
        done[[replicate for replicate, _ in store.results(cell, replicates)], k] = True
    count, restarts = int(done.sum()), 0
    with progress_bar("Simulating", progress) as update:
        while count < done.size:
            missing = ((k, cells[k], r) for r, k in np.ndindex(done.shape) if not done[r, k])
            pool = min(workers, done.size - count)
            try:
                for _, (k, replicate, value) in as_finished(
                    partial(_labelled, work), missing, pool, processes=True
                ):
                    store.add(cells[k], replicate, value)
                    done[replicate, k], count, restarts = True, count + 1, 0
                    update(count / done.size, f"{count:,} of {done.size:,}")
            except BrokenProcessPool as error:
                if (restarts := restarts + 1) > _RESTARTS:
                    raise InputError(
                        "The worker processes keep being killed, most likely for want of memory. "
                        "Use fewer `jobs`; a run with a checkpoint resumes."
                    ) from error


def _labelled(work: Callable[[str, int], Any], task: tuple[int, str, int]) -> tuple[int, int, Any]:
    k, cell, replicate = task
    return k, replicate, work(cell, replicate)
