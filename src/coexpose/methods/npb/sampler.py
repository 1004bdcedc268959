"""NPB for the chain runner: scaling, starts, tuning, and draws in the data's own units."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError
from coexpose.memory import check_memory
from coexpose.methods.npb.allocation import ALPHA, MU, PHI2
from coexpose.methods.npb.likelihood import Likelihood, likelihood
from coexpose.methods.npb.prior import NpbPrior
from coexpose.methods.npb.sweep import Chain, Hyperprior, run
from coexpose.numerics.identifiability import FitError, factorise
from coexpose.sampling.sampler import Sampler, Trace

_IN_PLAY = (64, 24)  # about how many unpromising main effects and products a sweep looks at
_LEAST_CHANCE = 0.04


def product_pairs(exposures: int, interactions: bool) -> Array:
    """(products, 2) positions of their exposures: (0, 1), (0, 2), ..."""
    return np.column_stack(np.triu_indices(exposures if interactions else 0, 1))


class NpbSampler(Sampler[Chain]):
    """Each row's log-likelihood is multiplied by its entry of `weights`."""

    rounds = (1, 2, 1)
    max_draws = 5_000

    def __init__(self, cohort: Cohort, interactions: bool, prior: NpbPrior, weights: Array) -> None:
        names, self.binary = cohort.names, not cohort.outcome_model.normal
        self.mains = len(names)
        self.sizes = (self.mains, self.mains * (self.mains - 1) // 2 * interactions)
        self.terms = sum(self.sizes)
        self.title = "NPB" if self.sizes[1] else "NPBr"
        check_memory(
            f"{self.title} with {self.terms:,} terms",
            (0 if self.binary else 16 * self.terms**2) + 80 * self.max_draws * self.terms,
            "Use fewer exposures, or interactions=False.",
        )
        pairs = product_pairs(self.mains, interactions)
        terms = (*names, *(f"{names[a]}:{names[b]}" for a, b in pairs))
        blocks = ("main effects", "products")[: 1 + bool(len(pairs))]
        self.labels = {"coefficient": terms, "included": terms, "intercept": ()}
        self.labels |= {"covariate": cohort.terms} if cohort.terms else {}
        self.labels |= {} if self.binary else {"residual_sd": ()}
        self.labels |= dict.fromkeys(("concentration", "base_mean", "base_sd"), blocks)

        y, self.centre, self.scale = cohort.y, float(np.average(cohort.y, weights=weights)), 1.0
        if not self.binary:
            self.scale = float(np.sqrt(weights @ (y - self.centre) ** 2 / (weights.sum() - 1)))
            y = (y - self.centre) / self.scale
        elif prior.covariates == "whitened":
            self.centre = float(np.log(self.centre / (1 - self.centre)))
        else:
            self.centre = 0.0
        x, self.recode = _covariates(cohort, weights, prior.covariates == "whitened")
        self.arrays = (cohort.z, pairs, y, x, weights)
        self.prior = prior
        # Joint moves are wasted on a term that resembles no other.
        unit = (cohort.z - cohort.z.mean(axis=0)) / cohort.z.std(axis=0).clip(1e-12)
        nearest = 0.05 + ((unit.T @ unit / cohort.n - np.eye(self.mains)) ** 4).max(axis=1)
        self.likeness = np.concatenate([nearest, nearest[pairs].max(axis=1) / 2])
        # Checking a draw for convergence costs as much as a sweep or more, so draws are thinned.
        self.sweeps = 3 if self.binary or self.terms < 100 else 10
        self.warmup = 60 if self.terms < 100 and not self.binary else 100
        self.least_chance = np.repeat(
            np.clip(np.divide(_IN_PLAY, np.maximum(self.sizes, 1)), _LEAST_CHANCE, 1), self.sizes
        )

    @cached_property
    def data(self) -> Likelihood:
        """Formed when the first chain starts, after every check has passed."""
        return likelihood(*self.arrays, self.binary, self.centre)

    def start(self, chain: int, rng: np.random.Generator) -> Chain:
        """Even chains start empty, and odd ones with many terms, each at a value of its own."""
        values = np.zeros(len(self.data.factors))
        values[self.terms] = -1
        if chain % 2:
            share = np.repeat(np.divide((16, 4), np.maximum(self.sizes, 1)), self.sizes)
            values[: self.terms] = rng.normal(0, 0.1, self.terms) * (rng.random(self.terms) < share)
        zeros = (self.prior.zero_main, self.prior.zero_product)
        process = np.array([[rng.gamma(2), rng.normal(), 1, a / (a + b), a, b] for a, b in zeros])
        doubt = self.likeness * np.repeat([1.0, 0.1], self.sizes)
        return Chain(values, np.ones(1), process, self.least_chance.copy(), doubt)

    def adopt(self, states: list[Chain], rng: np.random.Generator) -> Chain:
        return states[0]  # it holds nothing of the data

    def block(self, state: Chain) -> int:
        columns = float(state.chance.sum()) + len(self.recode)
        nanoseconds = 700 * columns + len(self.recode) * columns**2
        nanoseconds += len(self.data.weights) * (80 + 2 * columns + columns**2 / 20)
        return int(1e8 / (self.sweeps * nanoseconds))

    def advance(self, state: Chain, rng: np.random.Generator, steps: int) -> tuple[Chain, Trace]:
        values, precisions, processes = run(
            rng, self.data, _hyperprior(self.prior), state, self.mains, steps, self.sweeps
        )
        coefficients = self.scale * values[:, : self.terms]
        adjustment = self.scale * values[:, self.terms + 1 :] @ self.recode.T
        processes = processes[:, : len(self.labels["concentration"])]
        trace = {
            "coefficient": coefficients,
            "included": (coefficients != 0).view(np.int8),
            "intercept": self.centre + adjustment[:, 0],
            "covariate": adjustment[:, 1:],
            "concentration": processes[:, :, ALPHA],
            "base_mean": self.scale * processes[:, :, MU],
            "base_sd": self.scale * np.sqrt(processes[:, :, PHI2]),
        }
        return state, trace | (
            {} if self.binary else {"residual_sd": self.scale * precisions**-0.5}
        )

    def tune(self, states: list[Chain], draws: Trace, finished: int) -> list[Chain]:
        """Look most often at the terms that any chain included, and pair those in doubt."""
        pip = draws["included"].mean(axis=(0, 1))
        chance = np.clip(10 * pip, self.least_chance, 1)
        doubt = pip * (1 - pip) + 0.1 * pip + np.repeat([0.02, 0.002], self.sizes)
        return [state._replace(chance=chance, doubt=doubt * self.likeness) for state in states]


def _covariates(cohort: Cohort, weights: Array, whiten: bool) -> tuple[Array, Array]:
    """The intercept and covariates as sampled, and the map to the user's coefficients."""
    recode = np.eye(1 + len(cohort.terms))
    if not whiten or not cohort.terms:
        return np.column_stack([np.ones(cohort.n), cohort.x]), recode
    share = weights / weights.sum()
    centre = share @ cohort.x
    centred = cohort.x - centre
    try:
        factor = factorise((centred.T * share) @ centred)
    except FitError as error:
        raise InputError(error.explain(cohort.terms)) from None
    recode[1:, 1:] = solve_triangular(factor, recode[1:, 1:], lower=True).T
    recode[0, 1:] = -centre @ recode[1:, 1:]
    return np.column_stack([np.ones(cohort.n), centred @ recode[1:, 1:]]), recode


def _hyperprior(prior: NpbPrior) -> Hyperprior:
    """All as floats, so that one compiled sampler serves every prior."""
    concentration, base, residual = (
        (float(shape), float(rate))
        for shape, rate in (prior.concentration, prior.base_precision, prior.residual_precision)
    )
    mean, covariate = float(prior.base_mean_sd) ** -2, float(prior.covariate_sd) ** -2
    return Hyperprior(prior.spike == "inner", concentration, mean, base, residual, covariate)
