"""`cx.qgcomp`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from coexpose.arrays import Array
from coexpose.composite import splitting
from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.errors import InputError, check_choice, check_whole
from coexpose.imputation import imputing
from coexpose.methods.qgcomp import marginal
from coexpose.methods.qgcomp.fit import QgcompFit, score_terms, term_names
from coexpose.numerics.estimates import Normal
from coexpose.numerics.families import Family
from coexpose.numerics.identifiability import AliasedError, SeparationError, factorise, solve
from coexpose.numerics.penalised import fit
from coexpose.regression.models import (
    FEATURES,
    INTERCEPT,
    Regression,
    named_errors,
    needs_sandwich,
)
from coexpose.regression.outcomes import sparse_notes
from coexpose.regression.robust import regress_robustly
from coexpose.regression.scores import FAMILIES, entries, quantile_scores
from coexpose.regression.variance import Variance, check_variance
from coexpose.sampling.bootstrap import replicate, resampled
from coexpose.sampling.parallel import choose_seed, count_jobs, one_blas_thread
from coexpose.wording import quoted

FEWEST_RESAMPLES = 20
# R's limits are normal. From this many degrees of freedom t limits are under 0.7% wider.
_NORMAL_FROM = 200
_THREADS_FROM = 50_000  # cells of the design; smaller refits hold the GIL most of the time


@splitting
@imputing()
def qgcomp(
    study: Study,
    q: int = 4,
    *,
    bootstrap: int = 0,
    measure: Literal["risk ratio", "odds ratio"] | None = None,
    products: Sequence[tuple[str, str]] = (),
    degree: int | None = None,
    variance: Variance = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
) -> QgcompFit:
    """Quantile g-computation: the effect of raising every exposure by one of `q` quantile groups.

    It is the term "mixture" of `coefficients()`, and is conditional on the covariates. With
    `bootstrap` resamples it is marginal, averaged over them; for a binary outcome it is then a
    risk ratio, unless `measure` says otherwise.

    `products` are pairs of exposures whose scores also enter multiplied, such as ("lead", "lead").
    `degree` is that of the joint effect's polynomial: 1, or 2 with products.

    Standard errors are robust if a continuous outcome's variance seems to change with an exposure
    or a covariate, unless `variance` is "constant". The bootstrap's always are.
    """
    cohort = cohort_of(study)
    cohort.require("qgcomp", FAMILIES, FEATURES, by_rank=True)
    scores, pairs = quantile_scores(cohort, q), _pairs(cohort, products)
    degree = _degree(degree, q, bool(len(pairs)))
    check_whole("bootstrap", bootstrap, FEWEST_RESAMPLES if bootstrap else 0)
    check_variance(variance)
    measure = _measure(cohort, measure, bootstrap)
    seed, jobs = choose_seed(seed), count_jobs(jobs)

    columns, names = score_terms(scores.of(cohort.z), pairs), term_names(cohort, pairs)
    with one_blas_thread():
        model, allowance = regress_robustly(
            cohort, columns, names, variance, bootstrapped=bootstrap > 0
        )
    estimate, notes = model.estimate, (*scores.notes(cohort.names), *model.notes)
    if estimate.df >= _NORMAL_FROM and not needs_sandwich(cohort) and not allowance.needed:
        estimate = replace(estimate, df=np.inf)
    basis = np.vander(np.arange(q, dtype=float), degree + 1, increasing=True)
    together = np.zeros((q, len(estimate.mean)))  # the exposure terms, with all in one group
    own = len(cohort.names) + len(pairs)
    together[:, :own] = score_terms(np.repeat(basis[:, 1:2], len(cohort.names), axis=1), pairs)
    if bootstrap:
        summary = _marginal(cohort, measure, basis)
        jobs = jobs if model.terms.matrix.size >= _THREADS_FROM else 1
        whole, more, bootstrap = _bootstrap(
            cohort, model, summary, together, bootstrap, seed, jobs, progress
        )
        whole, size = replace(whole, df=estimate.df), len(estimate.mean)
        estimate = model.terms.uncentred(entries(whole, 0, size))
        joint = entries(whole, size, len(whole.mean))
        notes = (*scores.notes(cohort.names), *more, *_measure_notes(cohort, measure))
    else:
        joint = estimate.combine(np.vstack([together, np.linalg.pinv(basis) @ together]))
    return QgcompFit(
        cohort=cohort,
        notes=(*notes, *sparse_notes(cohort, len(model.terms.names))),
        assumptions=allowance.assumptions,
        errors=allowance.errors,
        scores=scores,
        estimate=estimate,
        seed=seed if bootstrap else None,
        pairs=pairs,
        joint_effects=joint,
        resamples=int(bootstrap),
        risk_ratio=measure == "risk ratio",
    )


def _pairs(cohort: Cohort, products: Sequence[tuple[str, str]]) -> Array:
    for pair in products:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"products={products!r} cannot be used. Give pairs of exposures, such as "
                f"[({cohort.names[0]!r}, {cohort.names[-1]!r})]."
            )
        for name in pair:
            check_choice("products", name, cohort.names)
    positions = [[cohort.names.index(name) for name in pair] for pair in products]
    return np.array(positions, dtype=np.int64).reshape(-1, 2)


def _degree(degree: int | None, q: int, products: bool) -> int:
    if degree is None:
        return min(q - 1, 1 + products)
    check_whole("degree", degree, 1)
    if degree > min(q - 1, 1 + products):
        raise InputError(
            f"degree={degree} cannot be used. The joint effect can be of degree 2 only with "
            "`products` and q of 3 or more, and never higher. Leave degree out."
        )
    return degree


def _measure(
    cohort: Cohort, measure: Literal["risk ratio", "odds ratio"] | None, bootstrap: int
) -> Literal["risk ratio", "odds ratio"] | None:
    check_choice("measure", measure, [None, "risk ratio", "odds ratio"])
    if cohort.family != "binomial":
        if measure is not None:
            raise InputError(
                f"measure={measure!r} is for a binary outcome, and {cohort.outcome.name!r} is "
                f"{cohort.family}. Leave it out."
            )
        return None
    if measure == "risk ratio" and not bootstrap:
        raise InputError("measure='risk ratio' is a marginal effect. Add bootstrap=200.")
    return measure or ("risk ratio" if bootstrap else "odds ratio")


def _measure_notes(cohort: Cohort, measure: str | None) -> tuple[str, ...]:
    if measure != "risk ratio":
        return ()
    return (
        f"The mixture term and joint() are marginal risk ratios for {cohort.outcome.name}. Every "
        "other term and table is of odds ratios, conditional on the covariates.",
    )


def _marginal(cohort: Cohort, measure: str | None, basis: Array) -> marginal.Marginal:
    if cohort.time is not None:
        entry = None if cohort.entry is None else cohort.entry.analysed
        return marginal.Hazard(basis, cohort.time.analysed, entry)
    if measure is not None:
        return marginal.Risk(basis) if measure == "risk ratio" else marginal.Odds(basis)
    return marginal.Mean(basis) if cohort.family == "gaussian" else marginal.Rate(basis)


def _bootstrap(
    cohort: Cohort,
    model: Regression,
    summary: marginal.Marginal,
    together: Array,
    resamples: int,
    seed: int,
    jobs: int,
    progress: bool | None,
) -> tuple[Normal, tuple[str, ...], int]:
    """The centred coefficients, then the marginal summary; notes; and how many resamples it took.

    Cut points stay as they are.
    """
    solution, matrix, names = model.solution, model.terms.matrix, model.terms.names
    design, exposures = solution.design, together.any(axis=0)
    together = together - model.terms.centres * exposures
    influence, covariates = solution.influence(), cohort.terms

    def summarise(family: Family, coefficients: Array, eta: Array) -> Array:
        rest = matrix @ (coefficients * ~exposures)
        effects = summary.summarise(family, eta, rest, together @ coefficients)
        return np.concatenate([coefficients, effects])

    def first_order(counts: Array) -> Array:
        return np.asarray(solution.coefficients + counts @ influence)

    def maximise(family: Family, counts: Array) -> Array:
        if family.quadratic:  # one Newton step is exact
            factor = factorise(design.gram(family.weights))
            step = solve(factor, design.project(counts * solution.at.score))
            return summarise(family, solution.coefficients + step, solution.at.eta)
        again = fit(design, family, start=first_order(counts), tolerance=1e-4)  # 0.01 SE
        return summarise(family, again.coefficients, again.at.eta)

    def refit(counts: Array) -> Array:
        """A flag for each covariate term that could not be estimated, then the estimates."""
        family = solution.family.resampled(counts)
        try:
            return np.concatenate([np.zeros(len(covariates)), maximise(family, counts)])
        except (AliasedError, SeparationError) as error:
            blamed = {names[j] for j in error.columns} - {INTERCEPT}
            if not blamed or not blamed <= set(covariates):
                raise
            # A rare category is no reason to lose a resample, and losing them would select.
            coefficients = first_order(counts)
            estimates = summarise(family, coefficients, design.predict(coefficients))
            return np.concatenate([[term in blamed for term in covariates], estimates])

    with named_errors([f"the joint effect of {len(cohort.names)} exposures"]), one_blas_thread():
        point = summarise(solution.family, solution.coefficients, solution.at.eta)
    refits = replicate(
        resampled(refit, cohort),
        resamples,
        title="qgcomp",
        terms=names,
        seed=seed,
        jobs=jobs,
        progress=progress,
        batch=max(1, min(50, 5_000_000 // matrix.size)),
    )
    rare, values = np.hsplit(refits.values, [len(covariates)])
    estimate = Normal.from_covariance(point, np.cov(values, rowvar=False))
    return estimate, (*refits.notes, *_rare_notes(rare > 0, covariates)), refits.total


def _rare_notes(rare: Array, terms: Sequence[str]) -> tuple[str, ...]:
    if not rare.any():
        return ()
    return (
        f"{rare.any(axis=1).sum()} of {len(rare)} resamples had too few rows or events to estimate "
        f"{quoted(np.array(terms)[rare.any(axis=0)])}, and were fitted to first order. The "
        "mixture's interval stands, but those covariates' own do not. Merging rare categories "
        "avoids this.",
    )
