"""Finding the best index: the parametric counterpart, starts from its residuals, and the sign."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.plsi.descent import MOST_STEPS, State, descend, marginal_loss, settle
from coexpose.methods.plsi.likelihood import Likelihood
from coexpose.methods.plsi.link import link_basis
from coexpose.methods.plsi.model import IndexModel
from coexpose.numerics.families import Multinomial
from coexpose.numerics.identifiability import FitError
from coexpose.numerics.penalised import Penalty, Solution, as_design, fit

_ROUGH, _FINE = 1e-2, 1e-9  # tolerances for comparing starts, and for the estimate
_HEAT = 12  # steps, in which a good start arrives
_U_SHAPED = 0.25  # a link whose mean slope is below this share of its mean steepness has no trend


class Linear(NamedTuple):
    """The parametric counterpart."""

    likelihood: Likelihood
    solution: Solution
    eta: Array

    @property
    def loss(self) -> float:
        return self.likelihood.loss(self.solution.deviance)


def fit_linear(matrix: Array, likelihood: Likelihood) -> Linear:
    for _ in range(20):
        solution = fit(likelihood.whiten(matrix), likelihood.family)
        eta = as_design(matrix, likelihood.family).predict(solution.coefficients)
        linear = Linear(likelihood, solution, eta)
        likelihood, gain = likelihood.tuned(eta)
        if gain < 1e-5:
            break
    return linear


@dataclass(frozen=True)
class Search:
    """The data in the coordinates of `IndexModel`."""

    exposures: Array  # (n, p)
    covariates: Array  # (n, q)
    root: Array  # (p, p); the index's weights on the standardised exposures are root^-1 b

    @classmethod
    def of(cls, z: Array, covariates: Array, weights: Array) -> Self:
        root = np.linalg.cholesky(z.T @ (z * weights[:, None]) / weights.sum()).T
        return cls(np.asfortranarray(z @ np.linalg.inv(root)), np.asfortranarray(covariates), root)

    def weights(self, direction: Array) -> Array:
        return np.asarray(np.linalg.solve(self.root, direction))

    def curved(self, linear: Linear) -> State:
        """The best optimum from all the starts."""
        first, *others = self._starts(linear)
        found = [descend(self.begin(first, linear.likelihood), _ROUGH, _HEAT)]
        for direction in others:
            with suppress(FitError):
                found.append(descend(self.begin(direction, linear.likelihood), _ROUGH, _HEAT))
        losses = [marginal_loss(state) for state in found]
        # A poor start crawls, for longer the more rows there are. It goes on if it can catch up.
        for k in np.argsort(losses).tolist():
            gain = found[k].gain
            if gain > _ROUGH and losses[k] - min(losses) < MOST_STEPS * gain / 2:
                with suppress(FitError):
                    found[k] = descend(found[k], _ROUGH)
                    losses[k] = marginal_loss(found[k])
        return self.finish(found[np.argmin(losses)])

    def straight(self, linear: Linear) -> State:
        """The fit whose link is held to a line."""
        start = self.begin(self._starts(linear)[0], linear.likelihood, curved=False)
        return self.finish(descend(start, _ROUGH))

    def finish(self, state: State) -> State:
        """Choose the index's sign, lay the knots along it afresh, and converge."""
        direction = state.point.direction * self._sign(state)
        start = self.begin(direction, state.likelihood, curved=bool(state.model.bends))
        return settle(start, _FINE)

    def begin(self, direction: Array, likelihood: Likelihood, *, curved: bool = True) -> State:
        """A moderately smooth link along a fixed direction."""
        family, index = likelihood.family, self.exposures @ direction
        basis = link_basis(index, family.weights, curved=curved)
        predictors = family.predictors if isinstance(family, Multinomial) else 1
        link = basis(index)
        excess = family.weights @ (basis(index, derivative=1) ** 2 - link**2) / family.n
        model = IndexModel(self.exposures, self.covariates, basis, predictors, excess[1:].clip(0))
        columns = likelihood.whiten(np.hstack([link, self.covariates]))
        penalties = [Penalty(b.start - model.turns, np.eye(basis.size - 1)) for b in model.bends]
        guess = family.initial()
        if guess is None:
            guess = np.zeros((len(index), predictors) if predictors > 1 else len(index))
        # On an index of unit variance, this lambda leaves the link about four degrees of freedom.
        smoothing = np.full(len(penalties), 0.01 * np.abs(family.expand(guess).curvature).sum())
        coefficients = fit(columns, family, penalties, smoothing, tolerance=_ROUGH).coefficients
        point = model.at(direction, coefficients.reshape(predictors, -1))
        penalty = np.zeros(model.turns + len(coefficients))
        for bends, value in zip(model.bends, smoothing, strict=True):
            penalty[bends] = value
        return State(model, likelihood, point, smoothing, penalty)

    def _starts(self, linear: Linear) -> list[Array]:
        """The linear model's direction, then those along which its residuals bend.

        A U-shaped link shows in the residuals' second moments (principal Hessian directions),
        and an S-shaped one with no trend in their third.
        """
        e, family = self.exposures, linear.likelihood.family
        p, scores = e.shape[1], linear.solution.at.score.reshape(len(e), -1)
        slopes = linear.solution.coefficients.reshape(scores.shape[1], -1)[:, :p] @ self.root.T
        starts = [np.linalg.svd(slopes)[2][0]]
        for score in scores.T if p > 1 else ():
            score = score - family.weights * score.sum() / family.n
            sizes, axes = np.linalg.eigh(e.T @ (e * score[:, None]))
            third = (score * (np.einsum("ij,ij->i", e, e) - p - 2)) @ e
            starts += list(axes.T[np.argsort(-abs(sizes))[:3]])
            starts += [third / np.linalg.norm(third)] if third.any() else []
        return starts

    def _sign(self, state: State) -> float:
        """Makes the link rise on average, or the largest weight positive if it has no trend."""
        slopes, weights = state.point.slopes, state.likelihood.family.weights
        rise, steepness = (weights @ slopes).sum(), (weights @ abs(slopes)).sum()
        if abs(rise) >= _U_SHAPED * steepness:
            return float(np.copysign(1, rise))
        return float(np.copysign(1, max(self.weights(state.point.direction), key=abs)))
