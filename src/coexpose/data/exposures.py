"""A study's exposures: their columns, their groups and their common scale."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import NamedTuple, Self

import numpy as np

from coexpose.arrays import Array
from coexpose.data.quantiles import published_quantiles
from coexpose.data.variable import Variable
from coexpose.storage.records import record


class Scaling(NamedTuple):
    """(p,) the mean and SD of each transformed exposure. A category keeps its codes."""

    centre: Array
    scale: Array

    def applied(self, columns: Sequence[Array]) -> Array:
        """(rows, p) from each exposure's transformed values."""
        z = np.ascontiguousarray(np.array(columns, dtype=float).T)
        z -= self.centre
        z /= self.scale
        return z


@record("Exposures")
class Exposures:
    """It can be indexed and looped over as its p columns."""

    columns: tuple[Variable, ...]
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the names in each group
    outlying: tuple[str, ...] = ()  # those whose outliers leave only their ranks of use

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.columns)

    def __getitem__(self, position: int) -> Variable:
        return self.columns[position]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self)

    def take(self, rows: Array) -> Self:
        return replace(self, columns=tuple(column.take(rows) for column in self))

    def filled(self, values: Mapping[str, Array]) -> Self:
        return replace(self, columns=tuple(column.filled(values) for column in self))

    def scaling(self, people: Array) -> Scaling:
        """`people` (n,) is how many each row stands for."""
        centre, scale = np.zeros(len(self)), np.ones(len(self))
        for j, column in enumerate(self):
            if not column.levels:
                values, counts = _observed(column.analysed, people)
                centre[j] = counts @ values / counts.sum()
                scale[j] = np.sqrt(counts @ (values - centre[j]) ** 2 / (counts.sum() - 1))
        return Scaling(centre, scale)

    def quantiles(
        self, z: Array, probabilities: Array, people: Array, weights: Array | None
    ) -> Array:
        """(probabilities, p) of their standardised values. A category is at its commonest level."""
        result = np.empty((len(probabilities), len(self)))
        for j, column in enumerate(self):
            values, counts = _observed(z[:, j], people)
            own = None if weights is None else _observed(z[:, j], weights)[1]
            if column.levels:
                result[:, j] = np.bincount(
                    values.astype(int), counts if own is None else own
                ).argmax()
            else:
                result[:, j] = published_quantiles(values, counts, probabilities, own)
        return result


def _observed(column: Array, weights: Array) -> tuple[Array, Array]:
    seen = ~np.isnan(column)
    return (column, weights) if seen.all() else (column[seen], weights[seen])
