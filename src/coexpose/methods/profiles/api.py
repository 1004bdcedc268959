"""`cx.profiles`: its arguments and their checks."""

from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np

from coexpose.anova.variance import weighting
from coexpose.arrays import Array
from coexpose.composite import splitting
from coexpose.data.cohort import Cohort, Family
from coexpose.data.study import Study, cohort_of
from coexpose.errors import InputError, check_choice, check_whole
from coexpose.imputation import imputing
from coexpose.methods.profiles.baseline import choose_baseline
from coexpose.methods.profiles.coding import choose_coding, exposure_values, unexposed
from coexpose.methods.profiles.fit import ProfilesFit
from coexpose.methods.profiles.prior import ProfilesPrior, choose_prior
from coexpose.methods.profiles.sampler import ProfileSampler
from coexpose.regression.variance import Variance, check_variance
from coexpose.results.contrasts import median
from coexpose.sampling.chains import ChainOptions, run_chains
from coexpose.wording import quoted

MOST_FIXED = 200


@splitting
@imputing(besides=["missing exposures"])
def profiles(
    study: Study,
    supervised: bool = True,
    selection: Literal["none", "component"] = "none",
    clusters: int | None = None,
    *,
    covariance: Literal["full", "diagonal"] | None = None,
    lognormal: bool | None = None,
    hazard: Literal["weibull", "excess"] | None = None,
    cuts: Sequence[float] | None = None,
    doses: Sequence[str] | None = None,
    prior: ProfilesPrior | str | None = None,
    variance: Variance = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> ProfilesFit:
    """Bayesian profile regression: clusters of like exposure, each with a risk of its own.

    supervised: whether the outcome helps to form the clusters.
    selection: "component" lets each exposure drop out of the clustering.
    clusters: a fixed number of them, besides any reference cluster. Left out, it is estimated.
    covariance: of the numeric exposures within a cluster. "full", unless `lognormal`.
    lognormal: model their logs, with a mass at zero. The default for an excess hazard only.
    hazard: for a survival outcome. "weibull", unless `cuts` or `doses` are given.
    cuts: the times, usually ages, at which an excess-hazard model's baseline changes.
    doses: the exposures that are all zero in its reference cluster. Left out, all with a zero.
    prior: a `ProfilesPrior`, "premium" or "mmpack".
    variance: left out, a continuous outcome's may change with the exposures and covariates, where
        the data call for it. "constant", which the presets imply, assumes that it does not.
    """
    cohort = cohort_of(study)
    features = ("categorical exposures", "missing exposures", "entry")
    families: tuple[Family, ...] = ("gaussian", "binomial", "poisson", "survival")
    cohort.require("profiles", families, features + ("offset",) * (cohort.time is None))
    check_choice("supervised", supervised, [True, False])
    check_choice("selection", selection, ["none", "component"])
    check_choice("covariance", covariance, [None, "full", "diagonal"])
    check_choice("lognormal", lognormal, [None, True, False])
    check_variance(variance)
    chosen = choose_prior(prior)
    as_in_r = isinstance(prior, str)
    variance = "constant" if as_in_r else variance
    excess = _is_excess(cohort, hazard, cuts, doses, chosen)
    baseline = choose_baseline(cohort, cuts, chosen.baseline) if excess else None
    positions = _dose_positions(cohort, doses, chosen) if excess else np.zeros(0, int)
    clustered = ~unexposed(exposure_values(cohort), positions)
    if clustered.sum() < 3:
        raise InputError(f"Only {clustered.sum()} people are exposed: there is nobody to cluster.")
    if clusters is not None:
        check_whole("clusters", clusters, 1)
        if clusters > (most := min(int(clustered.sum()), MOST_FIXED)):
            raise InputError(f"clusters={clusters} is too many here. Give at most {most}.")
        clusters = int(clusters)
    logged = excess if lognormal is None else bool(lognormal)
    joint = not logged if covariance is None else covariance == "full"
    coding = choose_coding(cohort, clustered, joint, logged, resistant=not as_in_r)
    supervised, selecting = bool(supervised), selection == "component"
    # Under one variance, the noisiest people would be split into clusters of high and low risk.
    precision, checks = weighting(_without_blanks(cohort), variance, chains.get("relay"))
    sampler = ProfileSampler(
        cohort, coding, clustered, baseline, chosen, supervised, selecting, clusters, precision
    )
    fit = ProfilesFit(
        cohort=cohort,
        posterior=run_chains(sampler, seed=seed, jobs=jobs, progress=progress, **chains),
        prior=chosen,
        coding=coding,
        supervised=supervised,
        selection=selection,
        fixed=clusters,
        pieces=baseline,
        doses=positions,
        variance=variance,
        precision=precision,
        assumptions=checks,
        centre=sampler.scaling.centre,
    )
    return fit.warn_unless_converged()


def _without_blanks(cohort: Cohort) -> Cohort:
    """For the model of the variance: each blank exposure at its median or commonest level."""
    middle, values = median(cohort), {}
    for j, exposure in enumerate(cohort.exposures):
        blank = np.isnan(exposure.values)
        values[exposure.name] = np.where(blank, cohort.original(j, middle[j]), exposure.values)
    return cohort.filled(values)


def _is_excess(
    cohort: Cohort, hazard: str | None, cuts: object, doses: object, prior: ProfilesPrior
) -> bool:
    check_choice("hazard", hazard, [None, "weibull", "excess"])
    options = {
        "cuts": cuts,
        "doses": doses,
        "the prior's excess": prior.excess,
        "the prior's baseline": prior.baseline,
    }
    given = [name for name, value in options.items() if value is not None]
    if cohort.family != "survival" and (hazard or given):
        raise InputError(
            f"{(given or ['hazard'])[0]} is for a survival outcome, and {cohort.outcome.name!r} is "
            f"{cohort.family}. Leave it out, or give the study a cx.Survival outcome."
        )
    if hazard == "weibull" and given:
        raise InputError(f"{given[0]} is for hazard='excess'. Leave out one or the other.")
    return hazard == "excess" or bool(given)


def _dose_positions(cohort: Cohort, doses: Sequence[str] | None, prior: ProfilesPrior) -> Array:
    numeric = {e.name: j for j, e in enumerate(cohort.exposures) if not e.levels}
    if doses is None:
        doses = [name for name, j in numeric.items() if (cohort.exposures[j].values == 0).any()]
    names = [doses] if isinstance(doses, str) else list(doses)
    for name in names:
        check_choice("doses", name, numeric)
    positions = np.array([numeric[name] for name in names], dtype=int)
    if prior.baseline is None and not unexposed(exposure_values(cohort), positions).any():
        raise InputError(
            "An excess hazard is relative to the unexposed, and nobody has a zero for all of "
            f"{quoted(names or numeric) or 'the doses'}. Name the `doses`, give a prior on the "
            "baseline from outside rates, or use hazard='weibull'."
        )
    return positions
