"""One site's fit, and the effects that follow from it.

Everything here reads the coefficients as an `Estimate`, so one implementation serves the normal
approximation of REML and the draws of a posterior.
"""

from typing import Literal

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import FlowStep
from coexpose.data.daily import Daily
from coexpose.methods.gam.design import Term
from coexpose.methods.gam.model import SeriesModel
from coexpose.numerics.estimates import Draws, Estimate, Normal
from coexpose.sampling.posterior import Posterior
from coexpose.storage.records import record

Direction = Literal["backward", "forward"]

DRAWS = 2000  # for quantities that are not linear in the coefficients
_CELLS = 200_000  # days times draws at a time, which stay in the processor's cache


@record("gam.Site")
class SiteFit:
    days: Daily
    model: SeriesModel
    used: Array  # (days,) booleans
    flow: tuple[FlowStep, ...]
    terms: tuple[Term, ...]
    coefficients: Array  # (p,)
    covariance: Array  # (p, p)
    edf: Array  # (p,), of the penalised likelihood
    fitted: Array  # (n,) expected counts on the days used
    dispersion: float  # against Poisson counts
    theta: float | None
    deviance: float
    widened: bool  # the covariance allows for a dispersion that rises with the mean
    p_values: dict[str, float]  # of the smooths
    cautions: tuple[str, ...]
    posterior: Posterior | None

    @property
    def n(self) -> int:
        return len(self.fitted)

    def term(self, name: str) -> Term:
        return next(term for term in self.terms if term.name == name)

    def values(self, name: str) -> Array:
        """What was observed of an exposure or of a smooth's variable."""
        return np.asarray(self.term(name).values)

    def estimate(self, name: str) -> Estimate:
        """A term's coefficients."""
        own = self.term(name).columns
        if self.posterior is not None:
            return Draws(self.posterior.pooled("coefficients")[:, own])
        return Normal.from_covariance(self.coefficients[own], self.covariance[own, own])

    def effect(self, name: str, values: Array, reference: float, spans: Array) -> Estimate:
        """Log relative risks of each value against the reference, over each span of lags.

        A row of `spans` (s, lags) marks the lags to add up. The spans run fastest.
        """
        across = spans @ self.model.lags[name].basis()
        return self.estimate(name).combine(np.kron(self._change(name, values, reference), across))

    def smooth(self, name: str, values: Array) -> Estimate:
        """A smooth term, against its average over the days used."""
        basis = self.term(name).basis
        assert basis is not None
        return self.estimate(name).combine(basis(values) - basis(self.values(name)).mean(axis=0))

    def minimum(self, name: str, rng: np.random.Generator) -> tuple[Array, Array]:
        """Percentiles 1 to 99, and which has the least cumulative risk: first, then by draw."""
        grid = np.percentile(self.values(name), np.arange(1, 100))
        risks = self.effect(name, grid, grid[0], np.ones((1, len(self.model.lags[name].days))))
        return grid, np.argmin([risks.mean, *_draws(risks, rng).values], axis=1)

    def attributable(
        self, name: str, reference: float, direction: Direction, rng: np.random.Generator
    ) -> tuple[Draws, float]:
        """Counts due to (all exposure, that below the reference, that above), and the total count.

        Gasparrini and Leone (2014). Days whose lags are incomplete take the fraction of the rest.
        """
        days, lags, basis = self.days, self.model.lags[name], self.term(name).basis
        x, counts = days.exposure(name), days.outcome.values
        if direction == "backward":
            windows, cases = days.windows(x, lags.days), counts
            if lags.shape == "average":  # it is the average that lies below or above
                windows[:] = windows.mean(axis=1, keepdims=True)
        else:
            windows = np.repeat(x[:, None], len(lags.days), axis=1)
            cases = days.windows(counts, -lags.days).mean(axis=1)
        known = ~np.isnan(windows).any(axis=1) & ~np.isnan(cases)
        windows, total = windows[known], float(np.nansum(counts))
        weights = cases[known] * total / cases[known].sum()
        baseline = lags.cross_basis(np.full((1, len(lags.days)), reference), basis)
        draws = _draws(self.estimate(name), rng)
        coefficients = draws.values if draws.point is None else np.r_[draws.values, [draws.point]]
        numbers = np.zeros((len(coefficients), 3))
        parts = (windows, np.minimum(windows, reference), np.maximum(windows, reference))
        step = max(1, _CELLS // len(coefficients))
        for j, part in enumerate(parts):
            rows = baseline - lags.cross_basis(part, basis)
            for first in range(0, len(rows), step):
                block = slice(first, first + step)
                numbers[:, j] += weights[block] @ (1 - np.exp(rows[block] @ coefficients.T))
        numbers[:, [bool(np.all(part == reference)) for part in parts]] = 0
        return Draws(
            numbers[:DRAWS], numbers.mean(0) if draws.point is None else numbers[-1]
        ), total

    def residuals(self) -> Array:
        """(days,) Pearson residuals of unit variance, and NaN on the days not used."""
        extra = self.dispersion if self.theta is None else 1 + self.fitted / self.theta
        residuals = np.full(len(self.used), np.nan)
        counts = self.days.outcome.values[self.used]
        residuals[self.used] = (counts - self.fitted) / np.sqrt(self.fitted * extra)
        return residuals

    def _change(self, name: str, values: Array, reference: float) -> Array:
        basis = self.term(name).basis
        return (values - reference)[:, None] if basis is None else basis(values) - basis(reference)


def _draws(estimate: Estimate, rng: np.random.Generator) -> Draws:
    """Always `DRAWS` of them, so that sites' draws can be added."""
    if isinstance(estimate, Normal):
        return estimate.sample(rng, DRAWS)
    return Draws(estimate.values[np.arange(DRAWS) * len(estimate.values) // DRAWS])
