"""The working model's posterior of beta and h, given theta.

A draw is an affine function of standard normal noise, and a continuous one of theta. Each row of
`noise` gives one. Its entry of `observed` is 1, or else 0 for the linear part alone, without the
posterior mean.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Tables
from coexpose.methods.bkmr.dense import JITTER, covariance, dense_likelihood
from coexpose.methods.bkmr.pivots import pivot_factor, pivoted_likelihood
from coexpose.methods.bkmr.reduced import Sums, reduced_likelihood, select_terms, to_coefficients
from coexpose.methods.bkmr.working import Working
from coexpose.numerics.lapack import cholesky_in_place


def _solve(normal: Array, noise: Array, observed: Array) -> Array:
    """Coefficients from the factor of normal equations bordered by y."""
    # Called at every step, where SciPy's checks would cost more than a small solve.
    right = np.concatenate([noise, -normal[-1, -1] * observed[:, None]], axis=1)
    return lapack.dtrtrs(normal.T, right.T, lower=1, trans=1, overwrite_b=1)[0][:-1].T


class Collapsed:
    """From the dense likelihood, for a Gaussian outcome: beta alone, since h can wait."""

    def __init__(self, working: Working, theta: Array) -> None:
        self.working, self.theta = working, theta
        self.value, self.normal, self.factor, self.white = dense_likelihood(working, theta)
        self.noise_size = len(working.border) - 1

    def draw(self, noise: Array, observed: Array) -> Array:
        return _solve(self.normal, noise, observed)


class AtRows(Collapsed):
    """From the dense likelihood: beta, then h at the rows, by correcting a draw from the prior."""

    def __init__(self, working: Working, theta: Array) -> None:
        super().__init__(working, theta)
        self.noise_size = 2 * len(working.weights) + working.subject.max(initial=-1) + 1

    @cached_property
    def _root(self) -> Array:
        """The upper triangular root of h's prior covariance."""
        z, theta = self.working.z, np.r_[self.theta[:-2], 1.0, 0.0]
        roots = np.full(z.shape[1], JITTER**-0.5)
        matrix = covariance(z, roots, np.empty(0, np.int64), theta[:-2], theta[-2], 0.0)
        cholesky_in_place(matrix)
        return np.triu(matrix) * np.sqrt(JITTER * self.theta[-2])

    def draw(self, noise: Array, observed: Array) -> Array:
        working, n = self.working, len(self.working.weights)
        roots, columns = np.sqrt(working.weights), self.white[:-1]
        h = noise[:, :n] @ self._root
        residual = np.outer(observed, working.border[-1]) - h
        if len(working.subject):
            residual -= np.sqrt(self.theta[-1]) * noise[:, 2 * n + working.subject]
        residual = roots * residual - noise[:, n : 2 * n]
        white = solve_triangular(self.factor, residual.T, trans="T", check_finite=False)
        beta = cho_solve((self.normal[:-1, :-1], False), columns @ white, check_finite=False)
        white -= columns.T @ beta
        pulls = roots * solve_triangular(self.factor, white, check_finite=False).T
        return np.hstack([beta.T, h + pulls @ self._root.T @ self._root])


class InBasis:
    """From the reduced likelihood: beta, then the coefficients of all the basis's terms."""

    def __init__(
        self, working: Working, theta: Array, tables: Tables, sums: Sums, least: float
    ) -> None:
        self.selected = select_terms(tables, theta, least)
        self.value, self.normal = reduced_likelihood(working, sums, self.selected, theta[-1])
        self.columns = len(working.border) - 1
        self.noise_size = self.columns + len(tables.degrees)

    def draw(self, noise: Array, observed: Array) -> Array:
        count = len(self.selected.terms)
        used = np.concatenate([self.columns + self.selected.terms, np.arange(self.columns)])
        solved = _solve(self.normal, noise[:, used], observed)
        terms = np.array(solved[:, :count], order="C")
        to_coefficients(self.selected, terms)
        result = np.zeros(noise.shape)
        result[:, used] = np.hstack([terms, solved[:, count:]])
        return result


class AtPivots:
    """From the pivoted likelihood: beta, then h at the pivots."""

    def __init__(self, working: Working, theta: Array, pivots: Array) -> None:
        factor = pivot_factor(theta, pivots)
        self.value, self.normal = pivoted_likelihood(working, theta, pivots, factor)
        self.root, self.noise_size = np.sqrt(theta[-2]) * factor, len(self.normal) - 1

    def draw(self, noise: Array, observed: Array) -> Array:
        features, beta = np.hsplit(_solve(self.normal, noise, observed), [len(self.root)])
        return np.hstack([beta, features @ self.root])


Conditional = Collapsed | InBasis | AtPivots
