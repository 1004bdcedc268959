"""`cx.npb`."""

from typing import Unpack

import numpy as np

from coexpose.composite import splitting
from coexpose.data.study import Study, cohort_of
from coexpose.errors import check_choice
from coexpose.imputation import imputing
from coexpose.methods.npb.fit import NpbFit
from coexpose.methods.npb.prior import NpbPrior, choose_prior
from coexpose.methods.npb.sampler import NpbSampler
from coexpose.regression.separation import separation_notes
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
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> NpbFit:
    """Nonparametric Bayes shrinkage, for a continuous or binary outcome.

    A regression on the exposures and, with `interactions`, all their pairwise products, in which
    each coefficient may be exactly zero or exactly equal to others. `prior` is an `NpbPrior`, or
    "outer" (the default), "inner" or "mmpack".
    """
    cohort = cohort_of(study)
    cohort.require("npb", ("gaussian", "binomial"), ("frequency",))
    check_choice("interactions", interactions, [True, False])
    chosen = choose_prior(prior)
    weights = np.ones(cohort.n) if cohort.frequency is None else cohort.frequency.values
    sampler = NpbSampler(cohort, bool(interactions), chosen, weights)
    notes = separation_notes(cohort)
    posterior = run_chains(sampler, seed=seed, jobs=jobs, progress=progress, **chains)
    fit = NpbFit(cohort=cohort, posterior=posterior, prior=chosen, notes=notes)
    return fit.warn_unless_converged()
