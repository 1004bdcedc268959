"""`cx.gam`."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np

from coexpose.data.daily import Daily
from coexpose.data.lags import Curve, Lags
from coexpose.data.series import Series, sites_of
from coexpose.errors import CoexposeWarning, InputError, check_between
from coexpose.methods.gam.design import lay_out
from coexpose.methods.gam.estimation import fit_site, maximise
from coexpose.methods.gam.fit import GamFit
from coexpose.methods.gam.model import (
    FamilyName,
    GamPrior,
    Inference,
    SeriesModel,
    StandardErrors,
    by_exposure,
)
from coexpose.methods.gam.site import SiteFit
from coexpose.sampling.parallel import choose_seed, count_jobs, one_blas_thread
from coexpose.sampling.progress import progress_bar
from coexpose.sampling.run import ChainOptions, checkpoint_of

LagRange = int | tuple[int, int] | Lags


def gam(
    series: Series,
    lags: LagRange | Mapping[str, LagRange] = (0, 7),
    trend_df: float | None = None,
    family: FamilyName = "quasipoisson",
    inference: Inference = "reml",
    *,
    curves: Curve | Mapping[str, Curve] | None = None,
    trend_k: int | None = None,
    weekday: bool = True,
    standard_errors: StandardErrors = "auto",
    prior: GamPrior | None = None,
    per: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> GamFit:
    """Regress daily counts on lagged exposures. Sites are fitted apart and then pooled.

    Args:
        series: The daily counts, and the roles of their columns.
        lags: One lag, (first, last) unconstrained, a `Lags`, or a dict of those by exposure.
        trend_df: The trend's df a year, unpenalised; 0 for no trend. Left out, it is a P-spline.
        family: "quasipoisson", "poisson" or "negbin". With `inference="bayes"`, quasi-Poisson's
            overdispersion is negative binomial.
        inference: Choose smoothness by "reml" or "gcv", or with "bayes" sample it and all else.
        curves: A `Curve` for every exposure, or a dict for some. The others are linear.
        trend_k: The P-spline's number of basis functions in all. Left out, ten a year.
        weekday: Whether to adjust for the day of the week.
        standard_errors: "auto" widens quasi-Poisson errors where the dispersion clearly rises with
            the mean; "model" never does.
        prior: A `GamPrior`, for "bayes" only.
        per: The increase in exposure that the summary and the report show. Left out, 10; or 1, 0.1
            and so on where an exposure's whole range is less.
        seed: One seed gives one result. Left out, chains draw one, and the tables whose intervals
            are simulated use 0.
        jobs: How many cores the chains use. Left out, all of them.
        progress: Show a progress bar, for chains or for several sites. Left out, it shows in
            terminals and notebooks.
        **chains: For "bayes" only: `ess` (400), `chains` (4), `warmup`, `draws`, `max_draws`,
            `max_time` in seconds, and a `checkpoint` file. Left out, the chains run until they
            converge.

    Returns:
        A fit with `lags()`, `cumulative()`, `curves()`, `attributable()`, `sensitivity()`, and
        checks of the model.

    Example:
        >>> weather = [cx.Smooth("temperature")]
        >>> series = cx.Series(cx.demo_series(), "date", "deaths", "pm25", weather)
        >>> table = cx.gam(series, lags=(0, 3)).cumulative(per=10)
    """
    sites = sites_of(series)
    if per is not None:
        check_between("per", per, 0)
    if inference != "bayes" and (given := [*chains, *["prior"] * (prior is not None)]):
        raise InputError(
            f"gam takes no option {given[0]!r} with inference={inference!r}. Priors and chains are "
            'for inference="bayes".'
        )
    model = model_of(
        series, lags, curves, prior, trend_df=trend_df, trend_k=trend_k, weekday=weekday,
        family=family, inference=inference, standard_errors=standard_errors,
    )  # fmt: skip
    if model.likelihood != "quasipoisson" and any((d.outcome.values % 1 > 0).any() for d in sites):
        raise InputError(
            f"{sites[0].outcome.name!r} is not all whole numbers, as a {model.likelihood} "
            "likelihood needs. Give counts, or fit quasi-Poisson by REML."
        )
    # A fit that draws only for its tables should repeat without being asked to.
    own_seed, workers = choose_seed(0 if seed is None else seed), count_jobs(jobs)
    with one_blas_thread():
        if inference == "bayes":
            parts = _sample(sites, model, seed, {"jobs": workers, "progress": progress, **chains})
        else:
            parts = _optimise(sites, model, progress if len(sites) > 1 else False)
    fit = GamFit.of(parts, per or _usual_rise(parts), own_seed, series.notes)
    for caution in fit.cautions:
        warnings.warn(caution, CoexposeWarning, stacklevel=2)
    return fit.warn_unless_converged()


def model_of(series: Series, lags: Any, curves: Any, prior: Any, **settings: Any) -> SeriesModel:
    names = series.exposures
    ranges, shapes = by_exposure("lags", lags, names), by_exposure("curves", curves, names)
    if lacking := [name for name in names if name not in ranges]:
        raise InputError(f"`lags` has no entry for {lacking[0]!r}. Give one for every exposure.")
    for value, kind in [*((curve, Curve) for curve in shapes.values()), (prior, GamPrior)]:
        if not isinstance(value, kind) and (value is not None or kind is Curve):
            raise InputError(f"{value!r} cannot be used. Give a cx.{kind.__name__}.")
    ranges = {name: Lags.of(ranges[name]) for name in names}
    return SeriesModel(ranges, shapes, prior=prior or GamPrior(), **settings)


def _usual_rise(parts: list[SiteFit]) -> float:
    """Ten units of a heat-wave indicator, or of CO in ppm, are a rise that never happens."""
    least = min(
        np.ptp(np.concatenate([part.values(name) for part in parts]))
        for name in parts[0].model.lags
    )
    return 10.0 ** min(1, math.floor(math.log10(least)))


def _optimise(sites: tuple[Daily, ...], model: SeriesModel, progress: bool | None) -> list[SiteFit]:
    parts: list[SiteFit] = []
    with progress_bar("Sites", progress) as update:
        for days in sites:
            with _at(days):
                parts.append(fit_site(days, model))
            update(len(parts) / len(sites), f"{len(parts)} of {len(sites)}")
    return parts


def _sample(
    sites: tuple[Daily, ...], model: SeriesModel, seed: int | None, options: dict[str, Any]
) -> list[SiteFit]:
    for days in sites[1:]:  # the last site's faults are found before the first is sampled
        with _at(days):
            layout = lay_out(days, model)
            maximise(days, model, layout, days.outcome.values[layout.used])
    parts: list[SiteFit] = []
    for k, days in enumerate(sites):
        if parts and parts[-1].posterior and parts[-1].posterior.ending == "interrupted":
            raise KeyboardInterrupt
        own = options | {"seed": None if seed is None else seed + k}
        if k:
            own["checkpoint"] = checkpoint_of(options.get("checkpoint"), str(k + 1))
        with _at(days):
            parts.append(fit_site(days, model, **own))
    return parts


@contextmanager
def _at(days: Daily) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not days.site:
            raise
        raise InputError(f"At the site {days.site!r}: {error}") from None
