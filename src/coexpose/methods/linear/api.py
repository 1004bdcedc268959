"""`cx.linear`: check the arguments, choose the model, and fit it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from coexpose.arrays import Array
from coexpose.composite import splitting
from coexpose.data.cohort import Cohort
from coexpose.data.study import cohort_of
from coexpose.errors import InputError, check_choice
from coexpose.imputation import imputing
from coexpose.methods.linear import models
from coexpose.methods.linear.fit import LinearFit, SeparateFits, exposure_columns, exposure_terms
from coexpose.methods.linear.models import Model
from coexpose.numerics.estimates import Normal
from coexpose.regression.models import FEATURES, check_size, visits_of
from coexpose.regression.outcomes import NAMES, quantiles_of, with_trend
from coexpose.regression.variance import Variance, check_variance
from coexpose.results.checks import across
from coexpose.sampling.parallel import one_blas_thread, parallel_map

if TYPE_CHECKING:
    from coexpose.data.study import Study

Fitter = Callable[[Cohort, Array, Sequence[str]], Model]


@splitting
@imputing()
def linear(
    study: "Study",
    interactions: bool = False,
    quantile: float | Sequence[float] | None = None,
    *,
    one_at_a_time: bool = False,
    random_slope: bool = False,
    ar1: bool = False,
    reml: bool = True,
    robust: bool = False,
    variance: Variance = None,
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
        quantile: Model this quantile of a continuous outcome, or several, and not its mean.
        one_at_a_time: Fit a model for each exposure, without the others.
        random_slope: Give each subject a trend of its own over `visit`.
        ar1: Let a subject's errors be correlated, less so the further apart the visits are.
        reml: Estimate a mixed model's variances by restricted, and not plain, maximum likelihood.
        robust: Give sandwich standard errors, which do not trust the model's variance.
        variance: Left out, standard errors are robust if a continuous outcome's variance seems
            to change with an exposure or a covariate. "constant" assumes that it does not.
        seed: Has no effect: nothing here is random.
        jobs: How many of the one-at-a-time models to fit at once.
        progress: Has no effect: the fits are too quick for a progress bar.
    """
    flags = {"interactions": interactions, "one_at_a_time": one_at_a_time, "reml": reml}
    for name, flag in (
        flags | {"random_slope": random_slope, "ar1": ar1, "robust": robust}
    ).items():
        check_choice(name, flag, [False, True])
    check_variance(variance)
    if interactions and one_at_a_time:
        raise InputError(
            "interactions=True needs the exposures in one model, and one_at_a_time=True fits them "
            "apart. Leave one of the two out."
        )
    cohort = with_trend(cohort_of(study))
    cohort.require("linear", tuple(NAMES), FEATURES)
    quantiles = quantiles_of(cohort, quantile, mixed=random_slope or ar1)

    fitter: Fitter = partial(models.likelihood_model, robust=robust, variance=variance)
    if quantiles:
        fitter = partial(models.quantile_model, quantiles=quantiles)
    elif visits := visits_of(cohort, random_slope=random_slope, ar1=ar1):
        fitter = partial(
            models.mixed_model, visits=visits, reml=reml, robust=robust, variance=variance
        )

    if one_at_a_time:
        model = _separately(cohort, fitter, jobs)
    else:
        names = exposure_terms(cohort.names, interactions)
        check_size(cohort, (*names, *cohort.terms))
        with one_blas_thread():
            model = fitter(cohort, exposure_columns(_by_column(cohort), interactions), names)
    return (SeparateFits if one_at_a_time else LinearFit)(
        cohort=cohort,
        notes=model.notes,
        assumptions=model.assumptions,
        model=model.name,
        details=model.details,
        estimates=model.estimates,
        figures=model.statistics,
        products=interactions,
        quantiles=quantiles,
        by_quantile=isinstance(quantile, Iterable),
    )


def _by_column(cohort: Cohort) -> Array:
    """`cohort.z`, laid out as a design is. Building it by rows takes as long as a linear fit."""
    centre, scale = cohort.centre_and_scale
    z = np.array([exposure.analysed for exposure in cohort.exposures]).T
    z -= centre
    z /= scale
    return z


def _separately(cohort: Cohort, fitter: Fitter, jobs: int | None) -> Model:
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
    return Model(fits[0].name, details, tuple(estimates), (), notes, assumptions)
