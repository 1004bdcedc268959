"""Differences between the levels of a modifier, and their tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, special

from coexpose.arrays import Array
from coexpose.composite.effects import as_normal
from coexpose.data.cohort import Cohort
from coexpose.data.linearisation import linearised
from coexpose.numerics.estimates import Estimate, Normal
from coexpose.numerics.multiplicity import q_values
from coexpose.regression.models import family_of
from coexpose.survey.working import ridge, working_columns

_SLIGHT = 1e-4  # a penalty that only keeps the working model finite


def shared_slopes(cohort: Cohort, levels: Sequence[Cohort]) -> Normal | None:
    """The joint errors of every level's linear slopes, where levels share PSUs or subjects.

    Entries are by level, then by the outcome's category, then by exposure.
    """
    if cohort.frequency is not None or (cohort.weights is None and cohort.subject is None):
        return None
    assert cohort.modifier is not None
    blocks = []
    for k, part in enumerate(levels):
        columns = working_columns(part)
        own = ridge(columns, family_of(part), _SLIGHT).influence()
        own = own.reshape(part.n, -1, columns.shape[1])[..., : len(part.names)].reshape(part.n, -1)
        blocks.append(np.zeros((cohort.n, own.shape[1])))
        blocks[-1][cohort.modifier.values == k] = own
    influence = np.hstack(blocks)
    return linearised(cohort, np.zeros(influence.shape[1]), influence)


@dataclass(frozen=True)
class Differences:
    """k effects in each of L levels."""

    means: Array  # (k, L)
    covariances: Array  # (k, L, L)
    dfs: Array  # (k, L)
    most_df: float  # of the whole design

    @classmethod
    def of(
        cls, estimates: Sequence[Estimate], shared: Normal | None, shifts: Array, part: int
    ) -> Self:
        """Each method's own variances, with the correlations that a linear model has."""
        levels = [as_normal(estimate) for estimate in estimates]
        means = np.column_stack([one.mean for one in levels])
        dfs = np.column_stack(
            [np.broadcast_to(one.degrees_of_freedom(), len(means)) for one in levels]
        )
        # An effect that one level shrinks to zero has a small SD, but a long tail.
        _, se, lower, upper = np.stack([one.interval(0.95) for one in estimates], axis=-1)
        se = np.maximum(se, np.maximum(upper - means, means - lower) / special.stdtrit(dfs, 0.975))
        correlations = np.eye(len(levels))[None]
        if shared is not None:
            slopes = shared.root.reshape(len(shared.root), len(levels), -1, shifts.shape[1])
            errors = slopes[:, :, part % slopes.shape[2]] @ shifts.T
            errors /= np.linalg.norm(errors, axis=0).clip(1e-300)
            correlations = np.where(correlations, 1, np.einsum("rak,rbk->kab", errors, errors))
        covariances = correlations * se[:, :, None] * se[:, None, :]
        return cls(means, covariances, dfs, np.inf if shared is None else shared.df)

    def _df(self, levels: list[int]) -> Array:
        """Satterthwaite's, for a comparison of these levels."""
        variances = np.einsum("kaa->ka", self.covariances)[:, levels]
        with np.errstate(divide="ignore", invalid="ignore"):
            df = variances.sum(axis=1) ** 2 / (variances**2 / self.dfs[:, levels]).sum(axis=1)
        return np.fmin(df, self.most_df)

    def against_first(self, level: int) -> Normal:
        c = self.covariances
        se = np.sqrt((c[:, 0, 0] + c[:, level, level] - 2 * c[:, 0, level]).clip(0))
        difference = self.means[:, level] - self.means[:, 0]
        return Normal(difference, np.diag(se), self._df([0, level]))  # type: ignore[arg-type]

    def p_values(self) -> Array:
        """(k,) that an effect is the same in every level: Wald's test, with Hotelling's F."""
        count = self.means.shape[1]
        against = np.column_stack([-np.ones(count - 1), np.eye(count - 1)])
        tests = np.full(len(self.means), np.nan)
        for k, df in enumerate(self._df(list(range(count))).clip(max=1e7)):
            inverse, rank = linalg.pinvh(
                against @ self.covariances[k] @ against.T, return_rank=True
            )
            difference, spare = against @ self.means[k], df - rank + 1
            if rank and spare > 0:
                statistic = difference @ inverse @ difference * spare / (rank * df)
                tests[k] = special.fdtrc(rank, spare, statistic)
        return tests


def overall_test(together: float | None, singles: Array) -> float:
    """Simes's test, with half its weight on the whole mixture and half shared by the exposures."""
    if together is None or np.isnan(together):
        return float(q_values(singles).min())
    return float(q_values(np.r_[np.full(len(singles), together), singles]).min())
