"""What both samplers share: the data on a scale that suits them, and the way back from it."""

from itertools import combinations
from typing import TypeVar

import numpy as np

from coexpose.arrays import Array
from coexpose.memory import check_memory
from coexpose.methods.copula.biomarkers import Biomarkers
from coexpose.methods.copula.prior import CopulaPrior
from coexpose.sampling.latent_normal import whiten
from coexpose.sampling.sampler import Sampler, Trace

State = TypeVar("State")


class CopulaSampler(Sampler[State]):
    """Outcomes are standardised and the design is whitened, whatever the prior's scale."""

    title = "Copula regression"

    def __init__(self, data: Biomarkers, prior: CopulaPrior, independent: bool) -> None:
        (n, p), q = data.x.shape, len(data.outcomes)
        needed = 8 * (12 * n * (p + q) + 20_000 * q * (p + q))
        check_memory(f"A copula of {q:,} outcomes in {n:,} rows", needed, "Use fewer outcomes.")
        self.margins, self.independent = data.margins, independent
        self.centre, self.scale = np.zeros(q), np.ones(q)
        for j, (margin, outcome) in enumerate(zip(self.margins, data.outcomes, strict=True)):
            if margin.has_sigma:
                self.scale[j] = np.nanstd(outcome.analysed)
            if prior.standardised and not outcome.levels:
                self.centre[j] = np.nanmean(outcome.analysed)
        self.low, self.high = (data.bounds - self.centre) / self.scale

        standardise = _standardiser(data.x) if prior.standardised else np.eye(p)
        self.x, turn, precision = whiten(data.x @ standardise)
        self.turn = standardise @ turn
        units = np.ones(q) if prior.standardised else self.scale
        self.prior_precision = np.outer(precision, (units / prior.coefficient_sd) ** 2)
        self.shape, self.rates = float(prior.variance_shape), prior.variance_rate / units**2

        labels = {
            "coefficient": [f"{name}, {term}" for name in data.names for term in data.terms],
            "margin": [
                f"{name}, {parameter}"
                for name, margin in zip(data.names, self.margins, strict=True)
                for parameter in margin.parameters
            ],
            "correlation": [f"{a}, {b}" for a, b in combinations(data.names, 2)],
        }
        self.labels = {name: tuple(parts) for name, parts in labels.items() if parts}

    def trace(self, coefficients: Array, own: Array, correlations: Array) -> Trace:
        """Draws in the user's units, from (steps, p, q), (steps, own) and (steps, q, q)."""
        original = (self.turn @ coefficients * self.scale).transpose(0, 2, 1).copy()
        original[:, :, 0] += self.centre
        units = [
            scale if k == 0 else 1.0
            for scale, margin in zip(self.scale, self.margins, strict=True)
            for k in range(len(margin.parameters))
        ]
        first, second = np.triu_indices(len(self.margins), 1)
        draws = {
            "coefficient": original,
            "margin": own * units,
            "correlation": correlations[:, first, second],
        }
        return {name: draws[name] for name in self.labels}


def _standardiser(x: Array) -> Array:
    """The matrix that centres every term but the intercept, and scales it to unit SD.

    A term with two values is scaled by their gap, so that a rare one keeps a sensible prior.
    """
    terms = x[:, 1:]
    two_valued = ((terms == terms.min(axis=0)) | (terms == terms.max(axis=0))).all(axis=0)
    spread = np.where(two_valued, np.ptp(terms, axis=0), terms.std(axis=0))
    matrix = np.diag(np.r_[1.0, 1 / spread])
    matrix[0, 1:] = -terms.mean(axis=0) / spread
    return matrix
