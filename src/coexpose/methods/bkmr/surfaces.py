"""Posterior draws of h as functions, so that any exposure rows get joint draws."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from scipy.linalg import cho_solve

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Terms
from coexpose.methods.bkmr.dense import covariance, kernel
from coexpose.numerics.lapack import cholesky_in_place
from coexpose.sampling import streams
from coexpose.sampling.parallel import parallel_map, stream
from coexpose.storage.records import record

FEATURES = 256  # random Fourier features in a draw from the prior; fresh ones for each state
ANCHOR_WEIGHT = 100.0  # a basis holds h to about a tenth of a residual SD at the edge of the data
THREADED_ROWS = 400  # with fewer, threads would only wait for each other


class Surface(Protocol):
    def at(self, z: Array) -> Array:
        """(draws, rows) of h at standardised exposures (rows, p)."""


@record("bkmr.KernelSurface")
class KernelSurface:
    """In each of s states: a draw from the prior, corrected by the data (Wilson et al. 2020).

    Draws come in mirrored pairs, so a state's mean has no Monte Carlo error.
    """

    z: Array  # (p, n)
    r: Array  # (s, p)
    frequencies: Array  # (positive entries of r, FEATURES / 2), state by state
    heights: Array  # (s, pairs, FEATURES) of the prior's draws
    weights: Array  # (s, 1 + pairs, n) of the kernel: for the mean, and to correct each draw

    def at(self, z: Array) -> Array:
        rows = np.ascontiguousarray(z.T)
        states, pairs, _ = self.heights.shape
        ends = np.cumsum((self.r > 0).sum(axis=1))
        draws = np.empty((states, 2, pairs, len(z)))
        for state, frequencies in enumerate(np.split(self.frequencies, ends[:-1])):
            r = self.r[state]
            fitted = self.weights[state] @ kernel(r, self.z, rows)
            deviation = self.heights[state] @ _features(frequencies, rows[r > 0]) - fitted[1:]
            draws[state, 0] = fitted[0] + deviation
            draws[state, 1] = fitted[0] - deviation
        return draws.reshape(-1, len(z))


@dataclass(frozen=True)
class Observations:
    """In each of s states, targets ~ N(h, sigma^2 (1 / precision + lambda_subject J))."""

    z: Array  # (p, n)
    precision: Array  # (n,)
    subject: Array  # (n,) codes, or empty
    targets: Array  # (s, n)
    r: Array  # (s, p)
    variances: Array  # (s,) lambda
    subject_variances: Array  # (s,) lambda_subject
    sigmas: Array  # (s,)


def draw_surface(seen: Observations, pairs: int, seed: int) -> KernelSurface:
    """`pairs` of draws in each state, whose mean and covariance are exactly the posterior's."""
    jobs = None if len(seen.precision) > THREADED_ROWS else 1
    paths = parallel_map(partial(_draw_paths, seen, pairs, seed), range(len(seen.r)), jobs)
    frequencies, heights, weights = zip(*paths, strict=True)
    return KernelSurface(
        seen.z, seen.r, np.concatenate(frequencies), np.array(heights), np.array(weights)
    )


def _draw_paths(
    seen: Observations, pairs: int, seed: int, state: int
) -> tuple[Array, Array, Array]:
    """One state's part of the frequencies, heights and weights."""
    r = seen.r[state]
    variance = seen.variances[state]
    sigma = seen.sigmas[state]
    subject_variance = seen.subject_variances[state]
    rng = stream(seed, *streams.SURFACE, state)
    frequencies = (np.sqrt(2 * r) * rng.standard_normal((FEATURES // 2, len(r)))).T[r > 0]
    heights = rng.normal(0, sigma * np.sqrt(2 * variance / FEATURES), (pairs, FEATURES))

    roots = np.sqrt(seen.precision)
    simulated = heights @ _features(frequencies, seen.z[r > 0])
    simulated += rng.normal(0, sigma, simulated.shape) / roots
    if len(seen.subject):
        intercepts = rng.normal(0, sigma * np.sqrt(subject_variance), simulated.shape)
        simulated += intercepts[:, seen.subject]

    factor = covariance(seen.z, roots, seen.subject, r, variance, subject_variance)
    cholesky_in_place(factor)
    right = np.vstack([seen.targets[state], simulated]) * roots
    solved = cho_solve((factor.T, True), right.T, check_finite=False)
    return frequencies, heights, variance * roots * solved.T


def _features(frequencies: Array, z: Array) -> Array:
    """(FEATURES, rows). Single precision is ample for a random draw, and ten times as fast."""
    angles = frequencies.T @ z
    return np.cos(np.vstack([angles, angles + np.pi / 2]), dtype=np.float32)


@record("bkmr.Anchors")
class Anchors:
    """What carries each draw of h from some of the rows to exposures beyond a basis.

    That is seldom asked for, and its draws would be larger than the whole fit, so they are made
    when they are needed.
    """

    z: Array  # (p, anchors)
    r: Array  # (draws, p)
    variances: Array  # (draws,) lambda
    sigmas: Array  # (draws,)
    seed: int


@record("bkmr.BasisSurface")
class BasisSurface:
    terms: Terms
    coefficients: Array  # (draws, m)
    beyond: Anchors

    def at(self, z: Array) -> Array:
        values = self.coefficients @ self.terms.at(z.T)
        edge = z.clip(self.terms.nodes[:, 0], self.terms.nodes[:, -1])
        outside = (edge != z).any(axis=1)
        if outside.any():
            # The terms stop at their edge, and the kernel supplies the change from there on.
            extended = self._extension.at(np.vstack([z[outside], edge[outside]]))[::2]
            there, at_edge = np.hsplit(extended, 2)
            values[:, outside] += there - at_edge
        return values

    @cached_property
    def _extension(self) -> KernelSurface:
        anchors = self.beyond
        seen = Observations(
            z=anchors.z,
            precision=np.full(anchors.z.shape[1], ANCHOR_WEIGHT),
            subject=np.empty(0, np.int64),
            targets=self.coefficients @ self.terms.at(anchors.z),
            r=anchors.r,
            variances=anchors.variances,
            subject_variances=np.zeros(len(anchors.r)),
            sigmas=anchors.sigmas,
        )
        return draw_surface(seen, 1, anchors.seed)
