"""`bkmr`: check the request, run the chains, and keep what the tables need."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Literal, Unpack

import numpy as np

from coexpose.anova.fit import Effects, choose_effects
from coexpose.anova.variance import weighting
from coexpose.composite import splitting
from coexpose.data.cohort import Cohort, Family
from coexpose.data.study import Study, cohort_of
from coexpose.errors import CoexposeWarning, InputError, check_choice
from coexpose.imputation import imputing
from coexpose.memory import check_memory
from coexpose.methods.bkmr.fit import BkmrFit
from coexpose.methods.bkmr.model import model_of
from coexpose.methods.bkmr.prior import BkmrPrior, Selection, density_of, groups_of, resolve
from coexpose.methods.bkmr.response import surface_of
from coexpose.methods.bkmr.route import DENSE_ROWS, ERROR_LIMIT
from coexpose.methods.bkmr.sampler import BkmrSampler
from coexpose.regression.separation import separation_notes
from coexpose.regression.variance import Variance, check_variance
from coexpose.sampling.chains import ChainOptions, run_chains
from coexpose.sampling.posterior import Posterior
from coexpose.survey import surveying

FAMILIES: tuple[Family, ...] = ("gaussian", "binomial", "poisson", "negbin", "survival")
FEATURES = ("entry", "offset", "subject", "frequency")
MOST_EXPOSURES = 200
MOST_EXACT_ROWS = 5_000


@splitting
@imputing()
@surveying
def bkmr(
    study: Study,
    selection: Selection | None = None,
    link: Literal["logit", "probit"] | None = None,
    *,
    prior: BkmrPrior | str | None = None,
    effects: Effects | None = None,
    variance: Variance = None,
    exact: bool = False,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **options: Unpack[ChainOptions],
) -> BkmrFit:
    """Fit a smooth response to all the exposures together, and find which of them matter.

    Args:
        study: The data, and the roles of its columns.
        selection: "component" (each exposure in or out; the default), "hierarchical" (groups, and
            one exposure within each) or "none".
        link: For a binary outcome, "logit" (the default) or "probit".
        prior: A `BkmrPrior`, "flexible", or "bkmr" for the model of the R package.
        effects: "calibrated" (the default) gives intervals that cover weak effects too.
            "selected" gives the selecting posterior, as in the papers; `prior="bkmr"` implies it.
        variance: Left out, rows are weighted where a continuous outcome's variances are unequal.
            "constant" turns that off, and so does `prior="bkmr"`.
        exact: Use the exact likelihood, even where a checked approximation is faster.
        seed, jobs, progress, options: As for every sampler.

    Returns:
        A fit with every effect table, and inclusion probabilities in `importance()`.
    """
    as_in_r = prior == "bkmr"
    cohort, prior, selection = cohort_of(study), resolve(prior), selection or "component"
    cohort.require("bkmr", FAMILIES, FEATURES)
    check_choice("selection", selection, ["component", "hierarchical", "none"])
    check_choice("link", link, [None, "logit", "probit"])
    check_choice("exact", exact, [True, False])
    check_variance(variance)
    effects = choose_effects(effects, options.get("relay"), as_in_r=as_in_r)
    if link and cohort.family != "binomial":
        raise InputError(
            f"link={link!r} is for a binary outcome, and {cohort.outcome.name!r} is "
            f"{cohort.family}. Leave `link` out."
        )
    _check_size(cohort.n, len(cohort.names), gaussian=cohort.family == "gaussian", exact=exact)
    select, probit = selection != "none", link == "probit"
    group = groups_of(cohort, selection)
    precision, checks = weighting(cohort, "constant" if as_in_r else variance, options.get("relay"))
    model = model_of(cohort, prior, precision, probit=probit)
    doubts = (*separation_notes(cohort), *_repeats(cohort))
    walked = model.family is None and len(model.working.subject) > 0
    largest_r = prior.largest_r_for(cohort.family)
    density = density_of(prior, group, select=select, subjects=walked, largest_r=largest_r)
    sampler = partial(
        BkmrSampler, cohort, model, density, grouped=selection == "hierarchical", exact=exact
    )
    posterior = run_chains(sampler(), seed=seed, jobs=jobs, progress=progress, **options)
    error = _error(posterior)
    stopped = options.get("max_time") or posterior.ending in ("max_draws", "interrupted")
    if error and error > ERROR_LIMIT and not stopped:
        # The chains found states that warm-up did not. Run again, in a basis that allows for them.
        if relay := options.get("relay"):
            relay.finished.pop()
        options["checkpoint"] = None
        finer = sampler(found=posterior.pooled("theta", 500))
        posterior = run_chains(finer, seed=posterior.seed, jobs=jobs, progress=progress, **options)
        error = _error(posterior)
    surface, linear = surface_of(model, posterior)
    fit = BkmrFit(
        cohort=cohort,
        posterior=replace(posterior, draws={k: posterior.draws[k] for k in posterior.labels}),
        notes=(*doubts, *_notes(error)),
        prior=prior,
        selection=selection,
        probit=probit,
        h=surface,
        linear=linear,
        error=error,
        precision=precision,
        assumptions=checks,
    )
    return fit.with_effects(effects).warn_unless_converged()


def _error(posterior: Posterior) -> float | None:
    return float(posterior.draws["error"]) if "error" in posterior.draws else None


def _check_size(n: int, p: int, *, gaussian: bool, exact: bool) -> None:
    if p > MOST_EXPOSURES:
        raise InputError(
            f"bkmr takes up to {MOST_EXPOSURES} exposures, and this study has {p:,}. "
            "Screen them first, as with linear(one_at_a_time=True)."
        )
    if exact and n > MOST_EXACT_ROWS:
        raise InputError(
            f"exact=True takes up to {MOST_EXACT_ROWS:,} rows, since each step factorises their "
            f"kernel, and this study has {n:,}. Leave `exact` out."
        )
    if n > DENSE_ROWS and not gaussian:
        # These outcomes hold the basis at every row, and its first size is 600 terms.
        check_memory(f"bkmr on {n:,} rows", 2 * 8 * 600.0 * n, "Fit a random sample of the rows.")


def _repeats(cohort: Cohort) -> tuple[str, ...]:
    """The model reads identical outcomes at one exposure profile as an absence of noise."""
    counts = cohort.frequency
    # A survey's weights arrive as fractional frequencies.
    if counts is None or (counts.values % 1).any() or counts.values.max() < 2:
        return ()
    if len(np.unique(cohort.z, axis=0)) < cohort.n:
        return ()
    note = (
        f"{counts.name!r} repeats rows, and no two rows share their exposures, so repeats never "
        "differ in outcome and BKMR may take noise for signal. If these are sampling weights, use "
        "survey=cx.Survey(...)."
    )
    warnings.warn(note, CoexposeWarning, stacklevel=3)
    return (note,)


def _notes(error: float | None) -> tuple[str, ...]:
    if error is None or error <= ERROR_LIMIT:
        return ()
    return (
        f"The approximation of the kernel is too coarse: the log-likelihood's error has an SD of "
        f"{error:.2f}, and the limit is {ERROR_LIMIT}. Log skewed exposures, use fewer of them, "
        f"or fit {DENSE_ROWS:,} of the rows with exact=True.",
    )
