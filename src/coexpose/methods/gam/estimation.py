"""Fitting one site: the penalised likelihood, and from there the chains."""

from typing import Any

import numpy as np

from coexpose.arrays import Array
from coexpose.data.daily import Daily
from coexpose.errors import InputError
from coexpose.methods.gam import checks
from coexpose.methods.gam.design import TREND, Layout, lay_out
from coexpose.methods.gam.model import SeriesModel
from coexpose.methods.gam.sampler import GamSampler, NormalPrior
from coexpose.methods.gam.site import SiteFit
from coexpose.methods.gam.start import first_guess
from coexpose.numerics.families import NegativeBinomial, Poisson, QuasiPoisson
from coexpose.numerics.penalised import Solution
from coexpose.numerics.smoothing import select
from coexpose.regression.models import named_errors
from coexpose.sampling.chains import run_chains

_FAMILIES = {"poisson": Poisson, "quasipoisson": QuasiPoisson, "negbin": NegativeBinomial}
_OVERDISPERSED = 1.1


def maximise(
    days: Daily, model: SeriesModel, layout: Layout, counts: Array, start: Array | None = None
) -> Solution:
    """The penalised fit to the `counts` of the days that the layout uses."""
    if np.ptp(counts) == 0:
        raise InputError(
            f"{days.outcome.name!r} is {counts[0]:g} on all {len(counts):,} days analysed, so "
            "there is nothing to explain. Check the outcome."
        )
    offset = None if days.offset is None else days.offset.values[layout.used]
    family = _FAMILIES[model.likelihood](counts, offset=offset)
    method: Any = "gcv" if model.inference == "gcv" else "reml"
    with named_errors(layout.owners):
        lambdas = None
        if layout.penalties and start is None:
            overdispersed = model.likelihood != "poisson"
            start, lambdas, scale = first_guess(layout, counts, family.offset, overdispersed)
            if isinstance(family, NegativeBinomial):
                family = family.with_theta(float(counts.mean()) / max(scale - 1, 0.02))
                lambdas = lambdas / scale
        return select(
            layout.design, family, layout.penalties, method, smoothing=lambdas, start=start
        )


def uncertainty(
    solution: Solution, model: SeriesModel, layout: Layout
) -> tuple[Array, float, bool]:
    """The covariance, the scale, and whether the first was widened for a changing dispersion."""
    family, scale = solution.family, solution.scale
    if not isinstance(family, QuasiPoisson):
        return solution.covariance, scale, False
    if not layout.penalties:  # as R's glm has it, where mgcv has Fletcher's
        scale = family.pearson_scale(solution.at, layout.design.size)
    wider = checks.widened(solution, layout, scale) if model.standard_errors == "auto" else None
    return (
        scale * solution.unscaled_covariance if wider is None else wider,
        scale,
        wider is not None,
    )


def sampler_of(
    solution: Solution, model: SeriesModel, layout: Layout, monitored: int | None = None
) -> GamSampler:
    """The posterior's sampler, which checks convergence on the first `monitored` coefficients."""
    priors = model.effect_priors
    rows, targets = np.zeros((len(priors), layout.design.size)), np.zeros(len(priors))
    for j, (name, (mean, sd)) in enumerate(priors.items()):
        lags, lag = model.lags[name], model.prior.lag
        weights = lags.basis().sum(axis=0) if lag is None else lags.basis()[lag - lags.first]
        rows[j, layout.term(name).columns] = model.prior.per * weights / sd
        targets[j] = mean / sd
    smooths = [term.name for term in layout.terms if term.penalised]
    normal = NormalPrior(rows, targets)
    return GamSampler(solution, model.prior, normal, layout.labels[:monitored], smooths)


def fit_site(days: Daily, model: SeriesModel, **chains: Any) -> SiteFit:
    """`chains` are the arguments of `run_chains`, for a Bayesian model."""
    layout = lay_out(days, model)
    counts = days.outcome.values[layout.used]
    solution = maximise(days, model, layout, counts)
    covariance, scale, widened = uncertainty(solution, model, layout)
    family, coefficients, posterior = solution.family, solution.coefficients, None
    theta = family.theta if isinstance(family, NegativeBinomial) else None
    p_values = {
        term.name: checks.smooth_p_value(solution, covariance, term)
        for term in layout.terms
        if term.role == "smooth" and term.name != TREND
    }
    if model.inference == "bayes":
        posterior = run_chains(sampler_of(solution, model, layout), **chains)
        coefficients = posterior.pooled("coefficients").mean(axis=0)
        covariance = np.cov(posterior.pooled("coefficients"), rowvar=False)
        theta = None if theta is None else float(np.median(posterior.pooled("theta")))
    fitted = np.exp(layout.design.predict(coefficients) + family.offset)
    pearson = (counts - fitted) / np.sqrt(fitted)
    dispersion = float(pearson @ pearson / (len(counts) - solution.edf.sum()))
    cautions = checks.small_bases(layout, solution.edf, pearson)
    chance = 3 * np.sqrt((2 + np.mean(1 / fitted)) / len(counts))
    if model.family == "poisson" and dispersion > max(_OVERDISPERSED, 1 + chance):
        cautions.append(
            f"The counts vary {dispersion:.2f} times as much as Poisson counts, so these intervals "
            'are too narrow. Leave out family="poisson".'
        )
    return SiteFit(
        days, model, layout.used, layout.flow, layout.terms, coefficients, covariance, solution.edf,
        fitted, scale if family.free_scale else dispersion, theta, solution.deviance, widened,
        p_values, tuple(cautions), posterior,
    )  # fmt: skip
