"""Posterior draws of h as functions, so that any exposure rows get joint draws."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Terms
from coexpose.methods.bkmr.dense import covariance, kernel
from coexpose.numerics.lapack import factorise
from coexpose.sampling.parallel import parallel_map, stream
from coexpose.storage.records import record

WAVES = 256  # random cosines in a draw from the prior; fresh ones for each state
JAGGED = 3.0  # the typical frequency of the cosines that carry a rough draw's fine detail
ANCHOR_WEIGHT = 100.0  # a basis holds h to about a tenth of a residual SD at the edge of the data
THREADED_ROWS = 400  # with fewer, threads would only wait for each other


@record("bkmr.Anchors")
class Anchors:
    """What carries each draw of h from some of the rows to exposures beyond a basis."""

    z: Array  # (p, anchors)
    thetas: Array  # (draws, p + 2)
    sigmas: Array  # (draws,)
    seed: int


@record("bkmr.BasisSurface")
class BasisSurface:
    terms: Terms
    coefficients: Array  # (draws, m)
    beyond: Anchors | None = None  # which formats 1 to 3 lack

    @property
    def is_rough(self) -> bool:
        return False

    def at(self, z: Array) -> Array:
        """(draws, rows) at standardised exposures (rows, p)."""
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
    def _extension(self) -> "KernelSurface":
        assert self.beyond is not None
        z, thetas, sigmas = self.beyond.z, self.beyond.thetas, self.beyond.sigmas
        weights, no_subjects = np.full(z.shape[1], ANCHOR_WEIGHT), np.empty(0, np.int64)
        targets = self.coefficients @ self.terms.at(z)
        return KernelSurface(z, weights, no_subjects, thetas, sigmas, targets, 1, self.beyond.seed)


@record("bkmr.KernelSurface")
class KernelSurface:
    """In each of s states, h given targets ~ N(h, sigma^2 (1 / weights + lambda_subject J)).

    A draw is one from the prior, corrected by the data (Wilson et al. 2020). Its mean and
    covariance are exact. Draws come in mirrored pairs, so a state's mean has no Monte Carlo error.
    """

    z: Array  # (p, n)
    weights: Array  # (n,)
    subject: Array  # (n,), or empty
    thetas: Array  # (s, p + 2)
    sigmas: Array  # (s,)
    targets: Array  # (s, n)
    pairs: int  # of draws for each state
    seed: int
    roughness: Array | None = None  # (s,) of the kernel, in fits saved in formats 2 and 3

    @property
    def is_rough(self) -> bool:
        return self.roughness is not None

    def at(self, z: Array) -> Array:
        """(s * 2 * pairs, rows) at standardised exposures (rows, p)."""
        rows = np.ascontiguousarray(z.T)
        result = np.empty((len(self.thetas), 2, self.pairs, len(z)))
        for state, ((waves, heights, pulls), out) in enumerate(
            zip(self._paths, result, strict=True)
        ):
            fitted = pulls @ kernel(*self._kernel(state), self.z, rows)
            deviation = heights @ _cosines(waves, rows) - fitted[1:]
            out[0], out[1] = fitted[0] + deviation, fitted[0] - deviation
        return result.reshape(-1, len(z))

    def _kernel(self, state: int) -> tuple[Array, float]:
        return self.thetas[state], 0.0 if self.roughness is None else self.roughness[state]

    @cached_property
    def _paths(self) -> list[tuple[Array, Array, Array]]:
        jobs = None if len(self.weights) > THREADED_ROWS else 1
        return list(parallel_map(self._path, range(len(self.thetas)), jobs))

    def _path(self, state: int) -> tuple[Array, Array, Array]:
        """A prior draw's frequencies and heights, and the kernel's weights for the mean and it."""
        (theta, roughness), sigma, n = self._kernel(state), self.sigmas[state], len(self.weights)
        rng = stream(self.seed, 0, 0, state)
        frequencies, shares = _spectrum(theta[:-2], roughness, rng)
        phases = np.repeat([0, np.pi / 2], WAVES // 2)
        waves = np.column_stack([np.tile(frequencies, (2, 1)), phases])
        heights = rng.normal(0, sigma * np.sqrt(2 * theta[-2] / WAVES), (self.pairs, WAVES))
        heights *= np.tile(np.sqrt(shares), 2)
        roots = np.sqrt(self.weights)
        simulated = (
            heights @ _cosines(waves, self.z) + rng.normal(0, sigma, (self.pairs, n)) / roots
        )
        if len(self.subject):
            simulated += rng.normal(0, sigma * np.sqrt(theta[-1]), (self.pairs, n))[:, self.subject]
        factor = covariance(self.z, roots, self.subject, theta, roughness)
        factorise(factor)
        right = np.vstack([self.targets[state], simulated]) * roots
        solved = cho_solve((factor.T, True), right.T, check_finite=False)
        return waves, heights, theta[-2] * roots * solved.T


def _spectrum(r: Array, roughness: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """(WAVES / 2, p) frequencies from the kernel's spectrum, and their importance weights."""
    count, active = WAVES // 2, np.flatnonzero(r)
    frequencies = np.sqrt(2 * r * (1 - roughness)) * rng.standard_normal((count, len(r)))
    if not roughness or not len(active):
        return frequencies, np.ones(count)
    # The exponential kernel adds a Cauchy variable. Fine detail comes from its far tail, which so
    # few draws would seldom reach, so half of them have one exposure's from a wider one.
    narrow = 2 * roughness * r[active]
    scales = np.tile(narrow, (count, 1))
    scales[np.arange(count // 2), rng.integers(len(active), size=count // 2)] = JAGGED
    extra = scales * rng.standard_cauchy(scales.shape)
    frequencies[:, active] += extra
    wider = JAGGED * (narrow**2 + extra**2) / (narrow * (JAGGED**2 + extra**2))
    return frequencies, 2 / (1 + wider.mean(axis=1))


def _cosines(waves: Array, z: Array) -> Array:
    """(waves, rows). Single precision is ample for a random draw, and ten times as fast."""
    angles = waves @ np.vstack([z, np.ones(z.shape[1])])
    return np.cos(angles, dtype=np.float32)
