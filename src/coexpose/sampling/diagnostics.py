"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), from arviz-stats."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from coexpose.arrays import Array

RHAT_LIMIT = 1.01

Labels = Mapping[str, tuple[str, ...]]


def varying_parameters(draws: Mapping[str, Array], labels: Labels) -> dict[str, Array]:
    """Each labelled parameter's (chains, draws) trace, by name, leaving out the constant ones."""
    traces = {}
    for name, parts in labels.items():
        block = draws[name].reshape(*draws[name].shape[:2], -1)
        varies = (block != block[0, 0]).any(axis=(0, 1))
        for k, full in enumerate([f"{name}[{part}]" for part in parts] or [name]):
            if k < len(varies) and varies[k]:
                traces[full] = block[:, :, k]
    return traces


def effective_size(trace: Array, method: Literal["bulk", "tail", "mean"] = "bulk") -> float:
    from arviz_stats.base import array_stats

    tails = (0.05, 0.95) if method == "tail" else None
    with np.errstate(all="ignore"):
        size = array_stats.ess(trace.astype(float), method=method, prob=tails)
    return float(np.nan_to_num(size))


def rhat(trace: Array) -> float:
    """Infinite where it is undefined, as when each chain sits at a value of its own."""
    from arviz_stats.base import array_stats

    if len(trace) == 1:
        half = trace.shape[1] // 2
        trace = trace[0, : 2 * half].reshape(2, half)
    with np.errstate(all="ignore"):
        value = float(array_stats.rhat(trace.astype(float)))
    return np.inf if np.isnan(value) else value


def shortfall(trace: Array, ess: float) -> float:
    """About how many times as long the run must be for this parameter; 1 or less once it passes."""
    return max(ess / max(effective_size(trace), 1.0), (rhat(trace) - 1) / (RHAT_LIMIT - 1))


def worst_shortfall(
    traces: Mapping[str, Array], ess: float, suspects: tuple[str, ...]
) -> tuple[float, tuple[str, ...]]:
    """The largest shortfall, and the parameters to look at first next time.

    The others are not examined while one of the `suspects` still fails, which keeps
    checks cheap in models with thousands of parameters.
    """
    found = {name: shortfall(traces[name], ess) for name in suspects if name in traces}
    if max(found.values(), default=0.0) <= 1:
        found |= {name: shortfall(t, ess) for name, t in traces.items() if name not in found}
    return max(found.values(), default=0.0), tuple(sorted(found, key=found.__getitem__)[-4:])
