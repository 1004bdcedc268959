"""Binary, count and survival outcomes, as an exact correction to the Gaussian working model.

The chain holds the noise behind a draw of beta and h from the working model. Its target is the
working model's posterior of theta, times the noise's normal density, times the ratio of the true
likelihood to the working one. Subjects' intercepts are held as shifts from their means in the
working model, so that they follow h.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.working_model import (
    WorkingModel,
    coefficients_per_information,
    with_pseudo_data,
)
from coexpose.numerics.families import Family, NegativeBinomial
from coexpose.storage.records import record

DISPERSION_RATE = 1.0  # of the exponential prior on 1 / sqrt(theta), the extra variation's CV
WIDENING = 0.4  # of the working variance, where there is one coefficient for each unit of curvature
FARTHEST = 3.0  # from the pseudo-observations' centre that an uncorrected predictor is trusted


@record("bkmr.LatentState")
class LatentState:
    """What a chain holds besides theta."""

    noise: Array | None  # None when the solvers are new
    shifts: Array  # (subjects,)
    subject_variance: float
    dispersion: float  # the negative binomial's theta
    totals: Array  # (3, n) in this round of warm-up, of the predictor, score and curvature
    count: int = 0  # of the draws in those totals

    def restarted(self) -> Self:
        """For new solvers, to which the old noise means nothing."""
        return replace(self, noise=None, totals=np.zeros_like(self.totals), count=0)


def first_latent_state(family: Family, working: WorkingModel) -> LatentState:
    return LatentState(
        noise=None,
        shifts=np.zeros(working.subject_count),
        subject_variance=0.5,
        dispersion=_dispersion_of(family),
        totals=np.zeros((3, working.n)),
    )


def refit_pseudo_data(working: WorkingModel, latents: list[LatentState]) -> WorkingModel:
    """Match the true likelihood's slope and curvature, averaged over the chains' draws.

    With many coefficients for its information, the true likelihood has far heavier tails than a
    normal one, and a chain that reached them would stick there. So the curvature is lowered.
    """
    means = np.sum([one.totals for one in latents], axis=0) / sum(one.count for one in latents)
    eta, score, curvature = means
    widening = 1 + WIDENING * coefficients_per_information(working._replace(weights=curvature))
    return with_pseudo_data(working, eta, score, curvature / widening)


class TrueLikelihood:
    """The outcome's likelihood during one block of a chain, with the parameters that only it has.

    Every `eta` that it is given is the linear predictor without subjects' intercepts.
    """

    def __init__(
        self,
        family: Family,
        working: WorkingModel,
        latent: LatentState,
        *,
        working_variance: float,
        variance_prior: Array,
    ) -> None:
        """The intercepts' variance is fixed in the working model, and has a gamma prior here."""
        if isinstance(family, NegativeBinomial):
            family = family.with_theta(latent.dispersion)
        self.family = family
        self.working = working
        self.variance_prior = variance_prior
        self.shifts = latent.shifts
        self.subject_variance = latent.subject_variance
        self.totals = latent.totals
        self.count = latent.count
        self.has_subjects = len(latent.shifts) > 0
        self.information = working.subject_weights()
        # Each intercept's posterior variance in the working model.
        self.shrinkage = working_variance / (1 + working_variance * self.information)
        self.level_weights = working.weights
        if self.has_subjects:
            inflation = 1 + working_variance * self.information[working.subject]
            self.level_weights = working.weights / inflation

    @property
    def dispersion(self) -> float:
        return _dispersion_of(self.family)

    @property
    def has_parameters(self) -> bool:
        return self.has_subjects or isinstance(self.family, NegativeBinomial)

    def latent_state(self, noise: Array) -> LatentState:
        return LatentState(
            noise, self.shifts, self.subject_variance, self.dispersion, self.totals, self.count
        )

    def _subject_scores(self, eta: Array) -> Array:
        """The working log-likelihood's slope in each subject's intercept, at zero."""
        working = self.working
        return np.bincount(working.subject, working.weights * (working.y - eta))

    def _with_subjects(self, eta: Array) -> Array:
        if not self.has_subjects:
            return eta
        intercepts = self.shrinkage * self._subject_scores(eta) + self.shifts
        return eta + intercepts[self.working.subject]

    def log_correction(self, eta: Array) -> float:
        """The log of the ratio of the true likelihood to the working one."""
        residual = self.working.y - eta
        squares = residual @ (self.working.weights * residual)
        if not self.family.has_intercept:
            # The true likelihood is flat in the level, which keeps its working distribution.
            squares -= (self.level_weights @ residual) ** 2 / self.level_weights.sum()
        if self.has_subjects:
            scores = self._subject_scores(eta)
            intercepts = self.shrinkage * scores + self.shifts
            squares -= self.shrinkage @ scores**2 + intercepts @ intercepts / self.subject_variance
            eta = eta + intercepts[self.working.subject]
        correction = float(squares - self.family.expand(eta).deviance) / 2
        return correction if np.isfinite(correction) else -np.inf

    def accumulate(self, eta: Array) -> None:
        """Count a draw towards the next pseudo-observations."""
        eta = self._with_subjects(eta)
        if self.count:
            centre = self.totals[0] / self.count
            eta = eta.clip(centre - FARTHEST, centre + FARTHEST)
        at = self.family.expand(eta)
        self.totals += [eta, at.score, at.curvature]
        self.count += 1

    def update(self, eta: Array, rng: np.random.Generator) -> None:
        """Move the subjects' intercepts, their variance and the dispersion, given `eta`."""
        if self.has_subjects:
            working_means = self.shrinkage * self._subject_scores(eta)
            intercepts = working_means + self.shifts
            for _ in range(2):
                intercepts = self._move_intercepts(eta, intercepts, rng)
                intercepts = self._move_variance(eta, intercepts, rng)
            self.shifts = intercepts - working_means
        if isinstance(self.family, NegativeBinomial):
            self.family = _move_dispersion(self.family, self._with_subjects(eta), rng)

    def _density_and_gradient(self, eta: Array, intercepts: Array) -> tuple[float, Array]:
        """The intercepts' log density and its gradient."""
        at = self.family.expand(eta + intercepts[self.working.subject])
        penalty_gradient = intercepts / self.subject_variance
        gradient = np.bincount(self.working.subject, at.score) - penalty_gradient
        return -float(at.deviance + intercepts @ penalty_gradient) / 2, gradient

    def _move_intercepts(self, eta: Array, start: Array, rng: np.random.Generator) -> Array:
        """Hamiltonian Monte Carlo, which asks of a family only its gradient."""
        mass = self.information + 1 / self.subject_variance
        steps = int(np.ceil(1.2 * len(start) ** 0.25))
        size = rng.uniform(0.8, 1.8) / steps
        momentum = np.sqrt(mass) * rng.standard_normal(len(start))
        position = start
        value, gradient = self._density_and_gradient(eta, position)
        before = value - momentum @ (momentum / mass) / 2
        for _ in range(steps):
            momentum = momentum + size / 2 * gradient
            position = position + size * momentum / mass
            value, gradient = self._density_and_gradient(eta, position)
            momentum = momentum + size / 2 * gradient
        after = value - momentum @ (momentum / mass) / 2
        return position if -rng.exponential() < after - before else start

    def _move_variance(self, eta: Array, intercepts: Array, rng: np.random.Generator) -> Array:
        """Given the intercepts, which suits much data a subject; then with them, for little."""
        shape, rate = self.variance_prior
        subject = self.working.subject

        def prior_gain(variance: float) -> float:
            old = self.subject_variance
            return shape * np.log(variance / old) - rate * (variance - old)

        variance = intercepts @ intercepts / rng.chisquare(len(intercepts))
        if -rng.exponential() < prior_gain(variance):
            self.subject_variance = variance
        deviance = self.family.expand(eta + intercepts[subject]).deviance
        for _ in range(3):
            factor = np.exp(_log_step(rng, len(intercepts)) / 2)
            variance = self.subject_variance * factor**2
            trial_deviance = self.family.expand(eta + factor * intercepts[subject]).deviance
            if -rng.exponential() < (deviance - trial_deviance) / 2 + prior_gain(variance):
                self.subject_variance = variance
                intercepts = factor * intercepts
                deviance = trial_deviance
        return intercepts


def _dispersion_of(family: Family) -> float:
    return family.theta if isinstance(family, NegativeBinomial) else 1.0


def _log_step(rng: np.random.Generator, units: int) -> float:
    """A symmetric step on a log scale, of any size from what so many units could resolve to 1."""
    return rng.standard_normal() * 1.5 * min(3 / np.sqrt(units), 1) ** np.sqrt(rng.random())


def _move_dispersion(
    family: NegativeBinomial, eta: Array, rng: np.random.Generator
) -> NegativeBinomial:
    def density(one: NegativeBinomial) -> float:
        return one.log_likelihood(eta) - np.log(one.theta) / 2 - DISPERSION_RATE / one.theta**0.5

    value = density(family)
    for _ in range(4):
        trial = family.with_theta(family.theta * np.exp(_log_step(rng, len(eta))))
        if trial.theta < 1e9:
            trial_value = density(trial)
            if -rng.exponential() < trial_value - value:
                family = trial
                value = trial_value
    return family
