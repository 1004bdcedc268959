"""Separation, for the Bayesian methods, whose priors let them fit in spite of it."""

import warnings

from coexpose.data.cohort import Cohort
from coexpose.data.outcomes import BinaryOutcome
from coexpose.errors import CoexposeWarning
from coexpose.numerics import penalised
from coexpose.numerics.identifiability import FitError, SeparationError
from coexpose.regression.models import family_of, terms_of
from coexpose.wording import quoted


def separation_notes(cohort: Cohort) -> tuple[str, ...]:
    """A note and a warning if a binary outcome is predicted perfectly by a few terms."""
    # Many terms separate a few rows by chance, and shrinkage is the remedy for that.
    binary = isinstance(cohort.outcome_model, BinaryOutcome)
    if not binary or 5 * (len(cohort.names) + len(cohort.terms)) > cohort.n:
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
