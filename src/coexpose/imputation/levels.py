"""Each level of the modifier, with its share of everyone's imputed values."""

from dataclasses import replace

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.variable import Variable
from coexpose.imputation.copies import ImputedValues, incomplete, typical


def share_among_levels(
    cohort: Cohort, imputed: ImputedValues
) -> list[tuple[Cohort, ImputedValues | None]]:
    """A level with nothing to fill has None."""
    # Every level's effects are between the quantiles of everyone's completed exposures.
    whole = replace(typical(cohort, imputed), substituted=cohort.substituted)
    assert cohort.modifier is not None
    everyone = {variable.name: variable for variable in cohort.variables}
    studies = []
    for k in range(len(cohort.modifier.levels)):
        rows, part = cohort.modifier.values == k, replace(cohort.subgroup(k), whole=whole)
        holed = incomplete(part)
        values = [
            {own.name: _recoded(copy[own.name][rows], everyone[own.name], own) for own in holed}
            for copy in imputed.values
        ]
        studies.append((part, replace(imputed, values=values) if holed else None))
    return studies


def _recoded(values: Array, whole: Variable, own: Variable) -> Array:
    """A category that nobody in the subgroup was seen in is imputed as its commonest."""
    if own.levels == whole.levels:
        return values
    commonest = np.bincount(own.values[~np.isnan(own.values)].astype(int)).argmax()
    codes = [own.levels.index(name) if name in own.levels else commonest for name in whole.levels]
    return np.array(codes, float)[values.astype(int)]
