"""One cohort for each level of the modifier, with its share of the imputed values."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort, Variable
from coexpose.imputation.wrapper import needs_copies

if TYPE_CHECKING:
    from coexpose.imputation.copies import Fills


def level_studies(
    cohort: Cohort,
    gaps: set[str],
    imputations: Any,
    seed: int,
    progress: bool | None,
    sampled: bool,
) -> list[tuple[Cohort, "Fills | None"]]:
    """All rows are imputed together, by a model in which each level has effects of its own."""
    assert cohort.modifier is not None
    count = len(cohort.modifier.levels)
    if not needs_copies(cohort, imputations, gaps):
        return [(cohort.subgroup(k), None) for k in range(count)]

    from coexpose.imputation import copies

    cohort, fills = copies.choose_fills(cohort, imputations, seed, progress, sampled)
    # Every level's effects are between the quantiles of everyone's completed exposures.
    whole = replace(copies.typical(cohort, fills), substituted=cohort.substituted)
    assert cohort.modifier is not None
    everyone = {variable.name: variable for variable in cohort.variables}
    studies = []
    for k in range(count):
        rows, part = cohort.modifier.values == k, replace(cohort.subgroup(k), whole=whole)
        holed = copies.incomplete(part)
        values = [
            {own.name: _recoded(copy[own.name][rows], everyone[own.name], own) for own in holed}
            for copy in fills.values
        ]
        studies.append((part, replace(fills, values=values) if holed else None))
    return studies


def _recoded(values: Array, whole: Variable, own: Variable) -> Array:
    """A category that nobody in the subgroup was seen in is imputed as its commonest."""
    if own.levels == whole.levels:
        return values
    commonest = np.bincount(own.values[~np.isnan(own.values)].astype(int)).argmax()
    codes = [own.levels.index(name) if name in own.levels else commonest for name in whole.levels]
    return np.array(codes, float)[values.astype(int)]
