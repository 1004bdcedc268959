"""`cx.npb`."""

from typing import Unpack

from coexpose.anova.fit import Effects, choose_effects, weighted
from coexpose.anova.variance import weighting
from coexpose.composite import splitting
from coexpose.data.study import Study, cohort_of
from coexpose.errors import check_choice
from coexpose.imputation import imputing
from coexpose.methods.npb.fit import NpbFit
from coexpose.methods.npb.prior import NpbPrior, choose_prior
from coexpose.methods.npb.sampler import NpbSampler
from coexpose.regression.models import family_of
from coexpose.regression.separation import separation_notes
from coexpose.regression.variance import Variance, check_variance
from coexpose.sampling.chains import ChainOptions, run_chains
from coexpose.survey import surveying


@splitting
@imputing()
@surveying
def npb(
    study: Study,
    interactions: bool = True,
    *,
    prior: NpbPrior | str | None = None,
    effects: Effects | None = None,
    variance: Variance = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> NpbFit:
    """Nonparametric Bayes shrinkage, for a continuous or binary outcome.

    A regression on the exposures and, with `interactions`, all their pairwise products, in which
    each coefficient may be exactly zero or exactly equal to others.

    Args:
        study: The data, and the roles of its columns.
        interactions: Whether to include the products.
        prior: An `NpbPrior`, "outer" (the default), "inner", or "mmpack" for the R package's.
        effects: "calibrated" (the default) gives intervals that cover weak effects too.
            "selected" gives the selecting posterior, as in the papers; "mmpack" implies it.
        variance: Left out, rows are weighted where a continuous outcome's variances are unequal.
            "constant" turns that off, and so does "mmpack".
        seed, jobs, progress, chains: As for every sampler.

    Returns:
        A fit with every effect table, and with `products()` and `sharing()`.
    """
    cohort = cohort_of(study)
    cohort.require("npb", ("gaussian", "binomial"), ("frequency",))
    check_choice("interactions", interactions, [True, False])
    chosen = choose_prior(prior)
    check_variance(variance)
    as_in_r = prior == "mmpack"
    effects = choose_effects(effects, chains.get("relay"), as_in_r=as_in_r)
    precision, checks = weighting(cohort, "constant" if as_in_r else variance, chains.get("relay"))
    weights = weighted(family_of(cohort), precision).weights
    sampler = NpbSampler(cohort, bool(interactions), chosen, weights)
    notes = separation_notes(cohort)
    posterior = run_chains(sampler, seed=seed, jobs=jobs, progress=progress, **chains)
    fit = NpbFit(
        cohort=cohort,
        posterior=posterior,
        prior=chosen,
        notes=notes,
        precision=precision,
        assumptions=checks,
    )
    return fit.with_effects(effects).warn_unless_converged()
