"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021).

They equal those of arviz-stats, whose overhead on each call was most of a small model's run time.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import fft, special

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
    """Of a (chains, draws) trace. Zero where it is undefined."""
    if not _usable(trace):
        return 0.0
    halves = _halves(trace)
    if method == "tail":
        ends = np.quantile(trace.astype(float), [0.05, 0.95])
        return min(_size((halves <= end).astype(float)) for end in ends)
    return _size(_normal_scores(halves) if method == "bulk" else halves)


def rhat(trace: Array) -> float:
    """Infinite where it is undefined, as when each chain sits at a value of its own."""
    if len(trace) == 1:
        trace = trace[0, : trace.shape[1] // 2 * 2].reshape(2, -1)
    if not _usable(trace):
        return np.inf
    halves = _halves(trace)
    bulk = _rhat(_normal_scores(halves))
    # The folded draws are constant for an indicator that is on exactly half of the time.
    tail = _rhat(_normal_scores(np.abs(halves - np.median(halves))))
    return np.inf if np.isnan(bulk) else float(np.fmax(bulk, tail))


def _usable(trace: Array) -> bool:
    return trace.shape[1] >= 4 and not np.isnan(trace).any()


def _halves(trace: Array) -> Array:
    half = trace.shape[1] // 2
    return np.concatenate([trace[:, :half], trace[:, -half:]], dtype=float)


@lru_cache(maxsize=4)
def _scores_of_ranks(count: int) -> Array:
    """Blom's scores of ranks 1, 1.5, 2, ..., since ties share their mean rank."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _normal_scores(values: Array) -> Array:
    _, which, ties = np.unique(values.ravel(), return_inverse=True, return_counts=True)
    return _scores_of_ranks(values.size)[2 * ties.cumsum() - ties - 1][which].reshape(values.shape)


def _rhat(chains: Array) -> float:
    n, means = chains.shape[1], chains.mean(axis=1)
    within = np.square(chains - means[:, None]).mean() * n / (n - 1)
    with np.errstate(all="ignore"):
        return float(np.sqrt(means.var(ddof=1) / within + (n - 1) / n))


def _size(chains: Array) -> float:
    """By Geyer's initial monotone sequence of the sums of neighbouring autocorrelations."""
    if np.ptp(chains) < 1e-15:
        return float(chains.size)
    n, means = chains.shape[1], chains.mean(axis=1)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - means[:, None], length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), length)[:n] / n
    rho = 1 - (covariance[0] * n / (n - 1) - covariance) / (covariance[0] + means.var(ddof=1))
    rho[0] = 1.0
    pairs = rho[: 2 * max(1, (n - 1) // 2)].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(np.append(pairs[:-1] <= 0, True)))
    even = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0.0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + even
    return float(chains.size / max(time, 1 / np.log10(chains.size)))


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
