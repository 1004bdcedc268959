"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021).

They equal those of arviz-stats, whose overhead on each call was most of a small model's run time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, Self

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
    """Of (chains, draws), or of (groups, chains, draws) with variances pooled over the groups."""
    n, means = chains.shape[-1], chains.mean(axis=-1)
    within = np.square(chains - means[..., None]).mean() * n / (n - 1)
    with np.errstate(all="ignore"):
        return float(np.sqrt(means.var(axis=-1, ddof=1).mean() / within + (n - 1) / n))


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


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """By parameter, of chains that sample one posterior. Each is found when it is asked for."""

    traces: Mapping[str, Array]  # (chains, draws), of the parameters that vary
    _sizes: dict[str, float] = field(default_factory=dict, init=False)
    _rhats: dict[str, float] = field(default_factory=dict, init=False)

    @property
    def names(self) -> list[str]:
        return list(self.traces)

    def bulk_size(self, name: str) -> float:
        if name not in self._sizes:
            self._sizes[name] = effective_size(self.traces[name])
        return self._sizes[name]

    def rhat(self, name: str) -> float:
        if name not in self._rhats:
            self._rhats[name] = rhat(self.traces[name])
        return self._rhats[name]

    def tail_size(self, name: str) -> float:
        return effective_size(self.traces[name], "tail")


@dataclass(frozen=True, eq=False)
class WithinCopies(Diagnostics):
    """Of imputed copies, whose posteriors differ by design. Each after the `first` has one chain.

    Effective sizes are summed. R-hat is the larger of the first copy's, and that between the two
    halves of each later chain.
    """

    first: Diagnostics
    draws: int  # in all the later chains, which a parameter that never moved there is worth

    @classmethod
    def of(cls, first: Diagnostics, later: Mapping[str, Array], labels: Labels) -> Self:
        """`later` has a chain for each copy, as `side_by_side` gives."""
        copies, length = next(iter(later.values())).shape[:2]
        return cls(varying_parameters(later, labels), first, copies * length)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.first.names, *self.traces]))

    def bulk_size(self, name: str) -> float:
        own = self.first.bulk_size(name) if name in self.first.traces else 0.0
        if name not in self.traces:
            return own + self.draws
        return own + _size_about_own_means(_scores_within(self.traces[name]))

    def tail_size(self, name: str) -> float:
        own = self.first.tail_size(name) if name in self.first.traces else 0.0
        if name not in self.traces:
            return own + self.draws
        trace = self.traces[name].astype(float)
        ends = np.quantile(trace, [0.05, 0.95], axis=1, keepdims=True)
        return own + min(_size_about_own_means(trace <= end) for end in ends)

    def rhat(self, name: str) -> float:
        found = [self.first.rhat(name)] if name in self.first.traces else []
        if name in self.traces:
            trace = self.traces[name].astype(float)
            folded = np.abs(trace - np.median(trace, axis=1, keepdims=True))
            for values in (trace, folded):
                halves = np.stack(np.split(_halves(_scores_within(values)), 2), axis=1)
                found.append(np.nan_to_num(_rhat(halves), nan=1.0, posinf=np.inf))
        return float(max(found))


def side_by_side(copies: Sequence[Mapping[str, Array]], labels: Labels) -> dict[str, Array]:
    """The monitored draws, with the first chain of each copy as a chain, cut to one length."""
    length = min(draws[next(iter(labels))].shape[1] for draws in copies)
    return {name: np.stack([draws[name][0, :length] for draws in copies]) for name in labels}


def _scores_within(chains: Array) -> Array:
    return np.array([_normal_scores(chain) for chain in chains])


def _size_about_own_means(chains: Array) -> float:
    centred = chains - chains.mean(axis=1, keepdims=True)
    return effective_size(centred, "mean") if np.ptp(centred) > 1e-9 else chains.size


def worst_shortfall(
    diagnostics: Diagnostics, ess: float, suspects: tuple[str, ...]
) -> tuple[float, tuple[str, ...]]:
    """About how many times as long the chains must be, and the suspects for next time.

    It is 1 or less once they all pass. The others are not examined while one of the `suspects`
    still fails, which keeps checks cheap in models with thousands of parameters.
    """

    def shortfall(name: str) -> float:
        too_few = ess / max(diagnostics.bulk_size(name), 1.0)
        return max(too_few, (diagnostics.rhat(name) - 1) / (RHAT_LIMIT - 1))

    names = diagnostics.names
    found = {name: shortfall(name) for name in suspects if name in names}
    if max(found.values(), default=0.0) <= 1:
        found |= {name: shortfall(name) for name in names if name not in found}
    return max(found.values(), default=0.0), tuple(sorted(found, key=found.__getitem__)[-4:])
