"""BKMR fits of formats 1 to 4: a shared slope, a rough kernel, and draws that come from a seed."""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from coexpose.arrays import Array
from coexpose.errors import InputError
from coexpose.methods.bkmr.basis import Terms
from coexpose.methods.bkmr.dense import kernel
from coexpose.methods.bkmr.fit import BkmrFit
from coexpose.sampling.parallel import parallel_map, stream
from coexpose.storage.records import record
from coexpose.storage.schema import attributes_of

WAVES = 256
JAGGED = 3.0  # the typical frequency of the cosines that carry a rough draw's fine detail


@record("earlier.bkmr.SeededSurface")
class SeededSurface:
    """In each of s states, h given targets ~ N(h, sigma^2 (1 / weights + lambda_subject J)).

    A state's theta is r, then lambda and lambda_subject. The kernel is
    exp(-sum of r_j ((1 - w) d_j^2 + 2 w |d_j|)), where w is its roughness.
    """

    z: Array  # (p, n)
    weights: Array  # (n,)
    subject: Array  # (n,), or empty
    thetas: Array  # (s, p + 2)
    sigmas: Array  # (s,)
    targets: Array  # (s, n)
    pairs: int  # of draws for each state
    seed: int
    roughness: Array | None  # (s,) in formats 2 and 3

    def at(self, z: Array) -> Array:
        rows = np.ascontiguousarray(z.T)
        draws = []
        for state, (waves, heights, pulls) in enumerate(self._paths):
            fitted = pulls @ self._kernel(state, rows)
            deviation = heights @ _cosines(waves, rows) - fitted[1:]
            draws += [fitted[0] + deviation, fitted[0] - deviation]
        return np.vstack(draws)

    def _roughness(self, state: int) -> float:
        return 0.0 if self.roughness is None else self.roughness[state]

    def _kernel(self, state: int, rows: Array) -> Array:
        r, roughness = self.thetas[state, :-2], self._roughness(state)
        smooth = kernel(r * (1 - roughness), self.z, rows)
        if not roughness:
            return smooth
        return smooth * np.exp(-cdist(self.z.T, rows.T, "cityblock", w=2 * roughness * r))

    @cached_property
    def _paths(self) -> list[tuple[Array, Array, Array]]:
        return list(parallel_map(self._path, range(len(self.thetas)), None))

    def _path(self, state: int) -> tuple[Array, Array, Array]:
        theta, sigma, n = self.thetas[state], self.sigmas[state], len(self.weights)
        rng = stream(self.seed, 0, 0, state)
        frequencies, shares = _spectrum(theta[:-2], self._roughness(state), rng)
        waves = np.column_stack(
            [np.tile(frequencies, (2, 1)), np.repeat([0, np.pi / 2], WAVES // 2)]
        )
        heights = rng.normal(0, sigma * np.sqrt(2 * theta[-2] / WAVES), (self.pairs, WAVES))
        heights *= np.tile(np.sqrt(shares), 2)
        roots = np.sqrt(self.weights)
        simulated = heights @ _cosines(waves, self.z)
        simulated += rng.normal(0, sigma, (self.pairs, n)) / roots
        covariance = self._kernel(state, self.z) * np.outer(theta[-2] * roots, roots)
        if len(self.subject):
            simulated += rng.normal(0, sigma * np.sqrt(theta[-1]), (self.pairs, n))[:, self.subject]
            covariance += np.outer(theta[-1] * roots, roots) * (
                self.subject[:, None] == self.subject
            )
        factor = linalg.cho_factor(covariance + np.eye(n), lower=True, check_finite=False)
        solved = linalg.cho_solve(factor, (np.vstack([self.targets[state], simulated]) * roots).T)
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
    return np.cos(waves @ np.vstack([z, np.ones(z.shape[1])]), dtype=np.float32)


@record("earlier.bkmr.BoundedSurface")
class BoundedSurface:
    """A basis that says nothing of exposures beyond its nodes."""

    terms: Terms
    coefficients: Array  # (draws, m)

    def at(self, z: Array) -> Array:
        return np.asarray(self.coefficients @ self.terms.at(z.T))


@record(
    "earlier.bkmr.Fit", attributes=(attributes_of("bkmr.Fit") or {}) | {"shared_slope": "slope_sd"}
)
class UncalibratedFit(BkmrFit):
    """Of formats 1 to 3. Any slope that all the exposures share is the last column of `linear`."""

    slope_sd: float  # of that slope's prior, in standard errors

    @property
    def _has_slope(self) -> bool:
        return "shared_slope" in self.chains.draws

    @property
    def _is_rough(self) -> bool:
        return isinstance(self.h, SeededSurface) and self.h.roughness is not None

    def selected_at(self, z: Array, x: Array | None) -> Array:
        if isinstance(self.h, BoundedSurface):
            self._check_range(z, self.h.terms.nodes)
        values = super().selected_at(z, x)
        return values + np.outer(self.linear[:, -1], z.sum(axis=1)) if self._has_slope else values

    def _check_range(self, z: Array, nodes: Array) -> None:
        outside = (z < nodes[:, 0]) | (z > nodes[:, -1])
        if outside.any():
            row, j = np.argwhere(outside)[0]
            raise InputError(
                f"{self.cohort.names[j]!r} = {self.cohort.original(j, z[row, j]):.4g} is far "
                "outside the values that were observed, and this fit, saved by an earlier version, "
                "holds the response only near its data. Use a value nearer to them, or fit again."
            )

    @property
    def terms(self) -> tuple[str, ...]:
        shared = ("(slope shared by all exposures)",) if self._has_slope else ()
        return (*super().terms, *shared)

    def coefficient_draws(self) -> Array:
        if self.design_effect is not None or self._is_rough:
            return self.linear[:, 1 : 1 + len(self.terms)]
        shared = [self.chains.pooled("shared_slope")] if self._has_slope else []
        return np.column_stack([super().coefficient_draws(), *shared])

    def effects_words(self) -> str:
        sentences = []
        if self._has_slope:
            sentences.append(
                "So that many weak effects count in the overall effect, effects were estimated, "
                "given the selection, with one more linear slope shared by all exposures, whose "
                f"normal prior had an SD of {self.slope_sd:g} times the standard error of a single "
                "slope."
            )
        if self._is_rough:
            sentences.append(
                "So that intervals allow for steep rises and steps, the kernel's roughness was "
                "estimated given the selection, on a grid from 0 (Gaussian; prior probability 0.8) "
                "to 1 (exponential)."
            )
        return " ".join(sentences) or super().effects_words()
