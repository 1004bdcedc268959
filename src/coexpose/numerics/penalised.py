"""Newton's method for a penalised likelihood: minimise deviance + c'Sc, S = sum lambda_j S_j."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from coexpose.arrays import Array
from coexpose.numerics.designs import Dense, ModelMatrix, PerCategory
from coexpose.numerics.families import Expansion, Family, Multinomial
from coexpose.numerics.identifiability import (
    AliasedError,
    ConvergenceError,
    SeparationError,
    factorise,
    invert,
    moving_columns,
    solve,
)

_HALVINGS = 60
_FLAT = 1e-9  # a gain in deviance this small, from a step this long in eta, means separation:
_LONG = 0.2  # with a finite maximum it would take a standard error of several thousand


class Penalty:
    """A quadratic penalty on the coefficients from `first` on. Penalties may not overlap."""

    def __init__(self, first: int, matrix: Array, rank: int | None = None) -> None:
        values, vectors = np.linalg.eigh(matrix)
        self.rank = int(np.sum(values > 1e-13 * values[-1])) if rank is None else rank
        values = values[-self.rank :]
        self.columns = slice(first, first + len(matrix))
        self.range: Array = vectors[:, -self.rank :]  # the penalised directions
        self.root: Array = (self.range * np.sqrt(values)).T
        self.matrix: Array = self.root.T @ self.root
        self.log_determinant = float(np.log(values).sum())


@dataclass(frozen=True)
class Solution:
    """A maximum of the penalised likelihood. Anything costly is computed when first asked for."""

    design: ModelMatrix  # of a non-linear predictor, its tangent here
    family: Family
    penalties: Sequence[Penalty]
    smoothing: Array  # lambda, one for each penalty
    coefficients: Array
    at: Expansion
    penalised_deviance: float
    information: Array  # observed, at unit scale
    factor: Array  # lower Cholesky factor of information + S
    steps: int

    @property
    def deviance(self) -> float:
        return self.at.deviance

    @property
    def log_likelihood(self) -> float:
        """With a free scale, at the scale that maximises it."""
        scale = self.deviance / self.family.n if self.family.free_scale else 1.0
        return self.family.saturated(scale) - self.deviance / (2 * scale)

    @cached_property
    def penalty(self) -> Array:
        """S."""
        return _total(self.penalties, self.smoothing, self.design.size)

    @cached_property
    def inverse(self) -> Array:
        """(information + S)^-1."""
        return invert(self.factor)

    @cached_property
    def unscaled_covariance(self) -> Array:
        expected = self.family.expected_information(self.design, self.at)
        if expected is None:
            return self.inverse
        return invert(factorise(expected + self.penalty, expected))

    @cached_property
    def edf(self) -> Array:
        """Effective degrees of freedom of each coefficient."""
        return np.asarray(1 - np.sum(self.unscaled_covariance * self.penalty, axis=1))

    @cached_property
    def scale(self) -> float:
        return self.family.scale(self.at, float(self.edf.sum()))

    @property
    def covariance(self) -> Array:
        """The Bayesian covariance, whose intervals allow for the penalty's bias."""
        return self.scale * self.unscaled_covariance

    @property
    def frequentist_covariance(self) -> Array:
        return self.covariance - self.covariance @ self.penalty @ self.unscaled_covariance

    def influence(self) -> Array:
        """Each row's first-order effect on the coefficients, (n, p), for sandwich errors."""
        return self.family.row_scores(self.design, self.at) @ self.unscaled_covariance


def as_design(design: ModelMatrix | Array, family: Family) -> ModelMatrix:
    """A plain matrix as a design; a multinomial outcome gets a copy for each predictor."""
    if isinstance(design, ModelMatrix):
        return design
    if isinstance(family, Multinomial):
        return PerCategory(Dense(design), family.predictors)
    return Dense(design)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")  # step control rejects these
def fit(
    design: ModelMatrix | Array,
    family: Family,
    penalties: Sequence[Penalty] = (),
    smoothing: ArrayLike = (),
    *,
    start: Array | None = None,
    tolerance: float = 1e-14,
    max_steps: int = 200,
) -> Solution:
    """Fit at fixed smoothing parameters, or raise a `FitError`.

    The estimate ends within about sqrt(`tolerance`) standard errors of the maximum.
    """
    design, lambdas = as_design(design, family), np.asarray(smoothing, dtype=np.float64)
    total = _total(penalties, lambdas, design.size)
    # The square root of S keeps c'Sc accurate however large lambda is.
    root = np.zeros((sum(penalty.rank for penalty in penalties), design.size))
    row = 0
    for penalty, weight in zip(penalties, lambdas, strict=True):
        root[row : row + penalty.rank, penalty.columns] = np.sqrt(weight) * penalty.root
        row += penalty.rank

    def evaluate(coefficients: Array) -> tuple[Expansion, Array, float]:
        at, rough = family.expand(design.predict(coefficients)), root @ coefficients
        return at, rough, at.deviance + float(rough @ rough)

    coefficients = _cold_start(design, family, total) if start is None else start
    at, rough, objective = evaluate(coefficients)
    if not np.isfinite(objective):
        raise ConvergenceError
    step, moved, previous, noise = np.zeros(design.size), 0.0, np.inf, family.rounding()
    for steps in range(max_steps):
        tangent = design.tangent(coefficients)
        if steps == 0 or tangent is not design or not family.quadratic:
            information = family.information(tangent, at)
            try:
                factor = factorise(information + total, information)
            except AliasedError as error:
                if family.can_separate and moved > _LONG:  # the rows' weights have vanished
                    raise SeparationError(moving_columns(tangent, step)) from error
                raise
            except ConvergenceError:  # overflow
                raise ConvergenceError(moving_columns(tangent, step) if steps else ()) from None
        gradient = tangent.project(at.score) - rough @ root
        step = solve(factor, gradient)
        unit = objective / family.n if family.free_scale else 1.0
        gain = float(gradient @ step)  # the fall in the objective that the step predicts
        if gain <= max(_FLAT, tolerance) * unit or (family.quadratic and gain >= previous):
            moved = float(np.abs(tangent.predict(step)).max()) if family.can_separate else 0.0
            if moved > _LONG and gain <= _FLAT * unit:
                raise SeparationError(moving_columns(tangent, step))
            # Close to a linear model's maximum, a gain that stops shrinking is rounding error.
            stalled = gain >= previous and (tangent is design or gain <= _FLAT * unit)
            if moved <= _LONG and (gain <= tolerance * unit or stalled):
                return Solution(
                    tangent, family, penalties, lambdas, coefficients, at, objective,
                    information, factor, steps,
                )  # fmt: skip
        rounding = 1e-11 * abs(objective) + 1e-9 * unit + noise
        exact = family.quadratic and tangent is design
        for halving in range(1 if exact else _HALVINGS):
            length = 0.5**halving
            trial = evaluate(coefficients + length * step)
            if -np.inf < trial[2] <= objective - 0.2 * length * gain + rounding:
                break
        else:
            if not exact:
                break
            previous = 0.0  # only rounding error stops an exact step, so the fit has stalled
            continue
        moved = float(np.abs(trial[0].eta - at.eta).max()) if family.can_separate else 0.0
        coefficients, previous = coefficients + length * step, gain
        at, rough, objective = trial
    raise ConvergenceError(moving_columns(tangent, step))


def _total(penalties: Sequence[Penalty], smoothing: Array, size: int) -> Array:
    total = np.zeros((size, size))
    for penalty, weight in zip(penalties, smoothing, strict=True):
        total[penalty.columns, penalty.columns] = weight * penalty.matrix
    return total


def _cold_start(design: ModelMatrix, family: Family, penalty: Array) -> Array:
    """Weighted least squares towards the family's own first guess."""
    eta = family.initial()
    if eta is None:
        return np.zeros(design.size)
    at = family.expand(eta)
    information = design.gram(at.curvature)
    factor = factorise(information + penalty, information)
    return solve(factor, design.project(at.curvature * eta + at.score))
