"""`cx.npb`."""

import warnings
from typing import Unpack

import numpy as np

from coexpose.composite import splitting
from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.errors import CoexposeWarning, check_choice
from coexpose.imputation import imputing
from coexpose.methods.npb.fit import NpbFit
from coexpose.methods.npb.prior import NpbPrior, choose_prior
from coexpose.methods.npb.sampler import NpbSampler
from coexpose.numerics import penalised
from coexpose.numerics.identifiability import FitError, SeparationError
from coexpose.regression.models import family_of, terms_of
from coexpose.sampling.chains import ChainOptions, run_chains
from coexpose.survey import surveying
from coexpose.wording import quoted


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
    notes = _separation(cohort)
    posterior = run_chains(sampler, seed=seed, jobs=jobs, progress=progress, **chains)
    fit = NpbFit(cohort=cohort, posterior=posterior, prior=chosen, notes=notes)
    return fit.warn_unless_converged()


def _separation(cohort: Cohort) -> tuple[str, ...]:
    """A note and a warning if a binary outcome is predicted perfectly by a few terms."""
    # Many terms separate a few rows by chance, and shrinkage is the remedy for that.
    if cohort.family != "binomial" or 5 * (len(cohort.names) + len(cohort.terms)) > cohort.n:
        return ()
    terms = terms_of(cohort, cohort.z, cohort.names)
    try:
        penalised.fit(terms.matrix, family_of(cohort))
    except SeparationError as error:
        note = (
            f"Separation: {quoted(terms.names[j] for j in error.columns)} can predict "
            f"{cohort.outcome.name!r} perfectly in some or all rows, so only the prior limits the "
            "size of that effect. Merge categories that have no events, or remove the term."
        )
        warnings.warn(note, CoexposeWarning, stacklevel=3)
        return (note,)
    except FitError:  # the prior copes with aliased exposures
        pass
    return ()
