"""`cx.linear`: check the arguments, choose the model, and fit it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.outcomes import FAMILIES
from coexpose.data.study import Study
from coexpose.driver.fitting import Imputations, fit_study
from coexpose.driver.specification import Specification, register
from coexpose.errors import InputError
from coexpose.methods.linear import models
from coexpose.methods.linear.fit import LinearFit, SeparateFits, exposure_columns, exposure_terms
from coexpose.methods.linear.models import FittedModel
from coexpose.methods.linear.options import LinearOptions
from coexpose.numerics.estimates import Normal
from coexpose.regression.models import FEATURES, check_size, visits_of
from coexpose.regression.outcomes import quantiles_of, with_trend
from coexpose.regression.variance import Variance
from coexpose.results.checks import across
from coexpose.sampling.parallel import one_blas_thread, parallel_map
from coexpose.sampling.run import Run

Fitter = Callable[[Cohort, Array, Sequence[str]], FittedModel]


def linear(
    study: Study,
    interactions: bool = False,
    quantile: float | Sequence[float] | None = None,
    *,
    one_at_a_time: bool = False,
    random_slope: bool = False,
    ar1: bool = False,
    reml: bool = True,
    robust: bool = False,
    variance: Variance = None,
    imputations: Imputations = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> LinearFit:
    """Fit the regression that suits the study's outcome, with a slope for each exposure.

    That is linear, logistic, Poisson, negative binomial, multinomial or Cox regression, or a mixed
    model for a Gaussian outcome with a `subject`.

    Args:
        study: The data and their roles.
        interactions: Add the product of each pair of exposures.
        quantile: FittedModel this quantile of a continuous outcome, or several, and not its mean.
        one_at_a_time: Fit a model for each exposure, without the others.
        random_slope: Give each subject a trend of its own over `visit`.
        ar1: Let a subject's errors be correlated, less so the further apart the visits are.
        reml: Estimate a mixed model's variances by restricted, and not plain, maximum likelihood.
        robust: Give sandwich standard errors, which do not trust the model's variance.
        variance: Left out, standard errors are robust if a continuous outcome's variance seems
            to change with an exposure or a covariate. "constant" assumes that it does not.
        imputations: For non-detects and imputed blanks: how many completed copies to pool (20
            unless given), or a list of completed tables.
        seed: For the imputed copies. Nothing else here is random.
        jobs: How many of the one-at-a-time models to fit at once.
        progress: Show a progress bar while imputing. Left out, it shows in terminals and notebooks.

    Returns:
        A fit with every effect table, tests in `coefficients()`, and `statistics()`.

    Example:
        >>> metals = ["lead", "cadmium", "selenium"]
        >>> study = cx.Study(cx.demo_cohort(), "hypertension", metals, ["age", "sex"], log=metals)
        >>> table = cx.linear(study).coefficients(scale="ratio")
    """
    specification = Linear(
        interactions=interactions,
        quantile=quantile,
        one_at_a_time=one_at_a_time,
        random_slope=random_slope,
        ar1=ar1,
        reml=reml,
        robust=robust,
        variance=variance,
    )
    return fit_study(specification, study, imputations, seed, jobs, progress)


@dataclass(frozen=True)
class Problem:
    cohort: Cohort
    quantiles: tuple[float, ...]
    fitter: Fitter
    joint: FittedModel | None  # fitted at once, since that is how aliasing and separation are found


@register
@dataclass(frozen=True, kw_only=True)
class Linear(LinearOptions, Specification[Problem]):
    name = "linear"
    features = FEATURES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interactions and self.one_at_a_time:
            raise InputError(
                "interactions=True needs the exposures in one model, and one_at_a_time=True fits "
                "them apart. Leave one of the two out."
            )

    def families(self) -> tuple[str, ...]:
        return tuple(FAMILIES)

    @property
    def on_usual_scale(self) -> bool:
        return self.quantile is None

    def check(self, cohort: Cohort) -> None:
        self._quantiles(cohort)
        if not self.one_at_a_time:
            check_size(cohort, (*exposure_terms(cohort.names, self.interactions), *cohort.terms))

    def _quantiles(self, cohort: Cohort) -> tuple[float, ...]:
        return quantiles_of(cohort, self.quantile, mixed=self.random_slope or self.ar1)

    def prepare(self, cohort: Cohort) -> Problem:
        cohort, quantiles = with_trend(cohort), self._quantiles(cohort)
        fitter: Fitter = partial(
            models.likelihood_model, robust=self.robust, variance=self.variance
        )
        if quantiles:
            fitter = partial(models.quantile_model, quantiles=quantiles)
        elif visits := visits_of(cohort, random_slope=self.random_slope, ar1=self.ar1):
            fitter = partial(
                models.mixed_model,
                visits=visits,
                reml=self.reml,
                robust=self.robust,
                variance=self.variance,
            )
        if self.one_at_a_time:
            return Problem(cohort, quantiles, fitter, None)
        columns = exposure_columns(_by_column(cohort), self.interactions)
        with one_blas_thread():
            joint = fitter(cohort, columns, exposure_terms(cohort.names, self.interactions))
        return Problem(cohort, quantiles, fitter, joint)

    def run(self, problem: Problem, run: Run) -> LinearFit:
        model = problem.joint or _separately(problem.cohort, problem.fitter, run.jobs)
        return (SeparateFits if self.one_at_a_time else LinearFit)(
            cohort=problem.cohort,
            notes=model.notes,
            assumptions=model.assumptions,
            model=model.name,
            details=model.details,
            estimates=model.estimates,
            figures=model.statistics,
            products=self.interactions,
            quantiles=problem.quantiles,
            by_quantile=isinstance(self.quantile, Iterable),
        )


def _by_column(cohort: Cohort) -> Array:
    """`cohort.z`, laid out as a design is. Building it by rows takes as long as a linear fit."""
    centre, scale = cohort.centre_and_scale
    z = np.array([exposure.analysed for exposure in cohort.exposures]).T
    z -= centre
    z /= scale
    return z


def _separately(cohort: Cohort, fitter: Fitter, jobs: int | None) -> FittedModel:
    """The exposures' coefficients, each from its own model. Their covariances are not known."""
    z, names = _by_column(cohort), cohort.names
    fits = list(
        parallel_map(lambda j: fitter(cohort, z[:, [j]], [names[j]]), range(len(names)), jobs)
    )
    estimates = []
    for part in zip(*(fit.estimates for fit in fits), strict=True):
        mean = np.array([own.mean[0] for own in part])
        se = [np.linalg.norm(own.root[:, 0]) for own in part]
        estimates.append(Normal(mean, np.diag(se), min(own.df for own in part)))
    notes = next((fit.notes for fit in fits if fit.notes), ())
    assumptions = across([fit.assumptions for fit in fits], "models")
    details = fits[0].details
    if len({fit.details for fit in fits}) > 1:
        details += f" That is for {names[0]}: each model made its own choice."
    return FittedModel(fits[0].name, details, tuple(estimates), (), notes, assumptions)
