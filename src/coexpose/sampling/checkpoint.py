"""A sampler's chains between two blocks of steps, in memory or in a file."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from coexpose.errors import InputError
from coexpose.sampling.sampler import Trace
from coexpose.sampling.signature import Signature
from coexpose.storage.netcdf import read_file
from coexpose.storage.records import record
from coexpose.storage.schema import FORMAT_VERSION


@record("Checkpoint")
class Checkpoint:
    signature: Signature | None  # of the sampler, the number of chains and the warm-up
    seed: int
    states: tuple[Any, ...]
    blocks: int = 0
    stage: int = 0  # the round of warm-up; one past the last while sampling
    steps: int = 0  # in this stage
    traces: tuple[Trace, ...] = ()  # of this stage, each (chains, steps, ...)
    next_check: int = 0  # the number of steps at which convergence is next judged
    suspects: tuple[str, ...] = ()  # the parameters that were furthest from it, once a check fails
    warm_start: bool = False

    def joined(self) -> Self:
        """With its blocks of draws as one trace."""
        if len(self.traces) < 2:
            return self
        whole = {k: np.concatenate([t[k] for t in self.traces], axis=1) for k in self.traces[0]}
        return replace(self, traces=(whole,))


def read_checkpoint(path: str | os.PathLike[str] | None) -> Checkpoint | None:
    """None if there is no such file yet."""
    if path is None or not Path(path).expanduser().exists():
        return None
    file = read_file(path, "checkpoint")
    if file.version < FORMAT_VERSION:
        raise InputError(
            f"The checkpoint {path} is from an earlier version, whose chains this one cannot "
            "resume. It is unchanged. Finish it with that version, or name a new checkpoint."
        )
    return file.rebuilt(json.loads(file.outline), Checkpoint)
