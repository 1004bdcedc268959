"""What a run of chains returns."""

from typing import Any, Literal

import numpy as np

from coexpose.arrays import Array
from coexpose.storage.records import record

Ending = Literal["converged", "draws", "max_draws", "max_time", "interrupted"]


@record("Posterior")
class Posterior:
    """The draws after warm-up."""

    draws: dict[str, Array]  # each (chains, draws, ...)
    labels: dict[str, tuple[str, ...]]  # of the monitored draws; () for a scalar
    ending: Ending
    warmup: int  # steps a chain
    ess: float  # the target
    seed: int
    report: Any = None  # from `Sampler.report`, for making the fit; it is not saved

    @property
    def converged(self) -> bool:
        return self.ending == "converged"

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and monitored draws in each."""
        chains, draws = self.draws[next(iter(self.labels))].shape[:2]
        return chains, draws

    def pooled(self, name: str, most: int | None = None) -> Array:
        """The chains end to end, thinned evenly to at `most` so many draws."""
        chains, draws, *rest = self.draws[name].shape
        joined = self.draws[name].reshape(chains * draws, *rest)
        if most is None or most >= len(joined):
            return joined
        return joined[np.arange(most) * len(joined) // most]
