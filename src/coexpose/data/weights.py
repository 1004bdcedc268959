"""Whether the data bear out a column that is declared as sampling weights, or as frequencies."""

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.codes import missing_codes
from coexpose.data.cohort import Cohort
from coexpose.data.outliers import outweighing
from coexpose.data.table import Table
from coexpose.data.variable import Variable
from coexpose.errors import InputError
from coexpose.wording import listed, trust_remedy

_ENOUGH = 30  # rows, to tell what kind of column it is
_CROWD = 100  # people in a typical row


def check_weights(weights: Variable, kept: Array) -> None:
    """Refuse weights that are ids or hold codes, or of which a few outweigh the rest.

    `weights` span the table, and `kept` marks the analysed rows.
    """
    name, ordered = weights.name, np.sort(weights.values[kept])
    trust = trust_remedy([name])
    steps = np.diff(ordered)
    if len(ordered) >= _ENOUGH and steps.all() and np.median(steps) == 1:
        raise InputError(
            f"The survey weight {name!r} numbers the rows one by one, from {ordered[0]:g}, as an "
            f"id does. Name the column of sampling weights. {trust}"
        )
    # A small design has few distinct weights, and 9 or 99 may be one of them.
    codes = [code for code in missing_codes(ordered) if code > 100]
    Table.refuse(
        name,
        kept & np.isin(weights.values, codes),
        f"is {listed(f'{code:.10g}' for code in codes)}, which looks like a code for missing,",
        f"Give those rows their weight, or a weight of zero. {trust}",
    )
    heavy = outweighing(ordered)
    if count := len(heavy):
        Table.refuse(
            name,
            kept & (weights.values >= heavy[0]),
            f"is {heavy[0]:.7g} or more",
            f"The next weight is {ordered[-count - 1]:.7g}, so they would decide the result, with "
            f"{heavy.sum() / ordered.sum():.0%} of the total. Correct or trim them. {trust}",
        )


def check_frequencies(cohort: Cohort) -> None:
    """Refuse frequencies that are sampling weights, which would make intervals far too narrow.

    People who share their exposures differ in their outcome, so true counts repeat exposures.
    """
    if cohort.frequency is None or cohort.n < _ENOUGH:
        return
    name, typical = cohort.frequency.name, np.median(cohort.frequency.values)
    if typical < _CROWD:
        return
    profiles = pd.DataFrame({v.name: v.values for v in (*cohort.exposures, *cohort.covariates)})
    if profiles.duplicated(keep=False).mean() < 0.1:
        raise InputError(
            f"The frequency {name!r} says that a typical row is {typical:,.0f} people with the "
            f"same exposures, covariates and {cohort.outcome.name!r}, and hardly any with those "
            f"exposures has another outcome. For sampling weights, use survey=cx.Survey({name!r}) "
            f"(--survey-weights). {trust_remedy([name])}"
        )
