"""Binary, count and survival outcomes, as an exact correction to the Gaussian working model.

The chain holds the noise behind a draw of beta and h from the working model. Its target is the
working model's posterior of theta, times the noise's normal density, times the ratio of the true
likelihood to the working one. Subjects' intercepts are held as shifts from the working model's
guess at them, so that they follow h.
"""

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.working import Working, crowding, with_pseudo_data
from coexpose.numerics.families import Family, NegativeBinomial
from coexpose.storage.records import record

DISPERSION_RATE = 1.0  # of the exponential prior on 1 / sqrt(theta), the extra variation's CV
WIDENING = 0.4  # of the working variance, where there is one coefficient for each unit of curvature
FARTHEST = 3.0  # from the pseudo-observations' centre that an uncorrected predictor is trusted


@record("bkmr.Latent")
class Latent:
    """What a chain holds besides theta."""

    noise: Array  # empty when the route is new
    shifts: Array  # (subjects,)
    subject_variance: float
    dispersion: float  # the negative binomial's theta
    totals: Array  # (3, n) in this round of warm-up, of the predictor, score and curvature
    count: int = 0


def first_latent(family: Family, working: Working) -> Latent:
    shifts = np.zeros(working.subject.max(initial=-1) + 1)
    dispersion = family.theta if isinstance(family, NegativeBinomial) else 1.0
    return Latent(np.empty(0), shifts, 0.5, dispersion, np.zeros((3, len(working.weights))))


def refit_pseudo_data(working: Working, latents: list[Latent]) -> Working:
    """Match the true likelihood's slope and curvature, averaged over the chains' draws.

    With many coefficients for its information, the true likelihood has far heavier tails than a
    normal one, and a chain that reached them would stick there. So the curvature is lowered.
    """
    means = np.sum([one.totals for one in latents], axis=0) / sum(one.count for one in latents)
    eta, score, curvature = means
    widening = 1 + WIDENING * crowding(working._replace(weights=curvature))
    return with_pseudo_data(working, eta, score, curvature / widening)


class Outcome:
    """The true likelihood during one block of a chain, with the parameters that only it has."""

    def __init__(
        self, family: Family, working: Working, guess: float, prior: Array, latent: Latent
    ) -> None:
        """`guess` is the working model's subject variance, and `prior` the true one's gamma."""
        if isinstance(family, NegativeBinomial):
            family = family.with_theta(latent.dispersion)
        self.family, self.working, self.prior = family, working, prior
        self.shifts, self.subject_variance = latent.shifts, latent.subject_variance
        self.totals, self.count = latent.totals, latent.count
        self.information = np.bincount(working.subject, working.weights[: len(working.subject)])
        self.shrinkage = guess / (1 + guess * self.information)
        self.level_weights = working.weights
        if len(self.shifts):
            self.level_weights = working.weights / (1 + guess * self.information[working.subject])

    @property
    def dispersion(self) -> float:
        return self.family.theta if isinstance(self.family, NegativeBinomial) else 1.0

    def latent(self, noise: Array) -> Latent:
        shifts, variance = self.shifts, self.subject_variance
        return Latent(noise, shifts, variance, self.dispersion, self.totals, self.count)

    def _pulls(self, eta: Array) -> Array:
        working = self.working
        return np.bincount(working.subject, working.weights * (working.border[-1] - eta))

    def _with_subjects(self, eta: Array) -> Array:
        if not len(self.shifts):
            return eta
        return eta + (self.shrinkage * self._pulls(eta) + self.shifts)[self.working.subject]

    def log_ratio(self, eta: Array) -> float:
        """Of the true likelihood to the working one. `eta` is without subjects' intercepts."""
        residual = self.working.border[-1] - eta
        total = residual @ (self.working.weights * residual)
        if not self.family.has_intercept:
            # The true likelihood is flat in the level, which keeps its working distribution.
            total -= (self.level_weights @ residual) ** 2 / self.level_weights.sum()
        if len(self.shifts):
            pulls = self._pulls(eta)
            intercepts = self.shrinkage * pulls + self.shifts
            total -= self.shrinkage @ pulls**2 + intercepts @ intercepts / self.subject_variance
            eta = eta + intercepts[self.working.subject]
        ratio = float(total - self.family.expand(eta).deviance) / 2
        return ratio if np.isfinite(ratio) else -np.inf

    def note(self, eta: Array) -> None:
        """Count a draw towards the next pseudo-observations."""
        eta = self._with_subjects(eta)
        if self.count:
            centre = self.totals[0] / self.count
            eta = eta.clip(centre - FARTHEST, centre + FARTHEST)
        at = self.family.expand(eta)
        self.totals += [eta, at.score, at.curvature]
        self.count += 1

    @property
    def has_parameters(self) -> bool:
        return len(self.shifts) > 0 or isinstance(self.family, NegativeBinomial)

    def update(self, eta: Array, rng: np.random.Generator) -> None:
        """Move the subjects' intercepts, their variance and the dispersion, given `eta`."""
        if len(self.shifts):
            guessed = self.shrinkage * self._pulls(eta)
            intercepts = guessed + self.shifts
            for _ in range(2):
                intercepts = self._move_intercepts(eta, intercepts, rng)
                intercepts = self._move_variance(eta, intercepts, rng)
            self.shifts = intercepts - guessed
        if isinstance(self.family, NegativeBinomial):
            self.family = _move_dispersion(self.family, self._with_subjects(eta), rng)

    def _slope(self, eta: Array, intercepts: Array) -> tuple[float, Array]:
        """The intercepts' log density and its gradient."""
        at = self.family.expand(eta + intercepts[self.working.subject])
        pull = intercepts / self.subject_variance
        gradient = np.bincount(self.working.subject, at.score) - pull
        return -float(at.deviance + intercepts @ pull) / 2, gradient

    def _move_intercepts(self, eta: Array, start: Array, rng: np.random.Generator) -> Array:
        """Hamiltonian Monte Carlo, which asks of a family only its gradient."""
        mass = self.information + 1 / self.subject_variance
        steps = int(np.ceil(1.2 * len(start) ** 0.25))
        size = rng.uniform(0.8, 1.8) / steps
        momentum, position = np.sqrt(mass) * rng.standard_normal(len(start)), start
        value, gradient = self._slope(eta, position)
        before = value - momentum @ (momentum / mass) / 2
        for _ in range(steps):
            momentum = momentum + size / 2 * gradient
            position = position + size * momentum / mass
            value, gradient = self._slope(eta, position)
            momentum = momentum + size / 2 * gradient
        after = value - momentum @ (momentum / mass) / 2
        return position if -rng.exponential() < after - before else start

    def _move_variance(self, eta: Array, intercepts: Array, rng: np.random.Generator) -> Array:
        """Given the intercepts, which suits much data a subject; then with them, for little."""
        (shape, rate), subject = self.prior, self.working.subject

        def prior_gain(variance: float) -> float:
            old = self.subject_variance
            return shape * np.log(variance / old) - rate * (variance - old)

        variance = intercepts @ intercepts / rng.chisquare(len(intercepts))
        if -rng.exponential() < prior_gain(variance):
            self.subject_variance = variance
        deviance = self.family.expand(eta + intercepts[subject]).deviance
        for _ in range(3):
            factor = np.exp(_step(rng, len(intercepts)) / 2)
            variance = self.subject_variance * factor**2
            trial = self.family.expand(eta + factor * intercepts[subject]).deviance
            if -rng.exponential() < (deviance - trial) / 2 + prior_gain(variance):
                self.subject_variance, intercepts, deviance = variance, factor * intercepts, trial
        return intercepts


def _step(rng: np.random.Generator, units: int) -> float:
    """A symmetric step on a log scale, of any size from what so many units could resolve to 1."""
    return rng.standard_normal() * 1.5 * min(3 / np.sqrt(units), 1) ** np.sqrt(rng.random())


def _move_dispersion(
    family: NegativeBinomial, eta: Array, rng: np.random.Generator
) -> NegativeBinomial:
    def density(one: NegativeBinomial) -> float:
        return one.log_likelihood(eta) - np.log(one.theta) / 2 - DISPERSION_RATE / one.theta**0.5

    value = density(family)
    for _ in range(4):
        trial = family.with_theta(family.theta * np.exp(_step(rng, len(eta))))
        if trial.theta < 1e9 and -rng.exponential() < (trial_value := density(trial)) - value:
            family, value = trial, trial_value
    return family
