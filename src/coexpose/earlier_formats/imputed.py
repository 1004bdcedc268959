"""Imputed fits of formats 1 and 2, whose own tables were pooled by simpler rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coexpose.imputation.fit import ImputedFit
from coexpose.results.labelled import Column, Estimates, Ranges, Rows, WaldTests
from coexpose.storage.records import record
from coexpose.storage.schema import attributes_of


@record("earlier.ImputedFit", attributes_of("ImputedFit"))
class PlainlyPooledFit(ImputedFit):
    def pool(self, copies: Sequence[Rows]) -> Rows:
        plain = []
        for rows in copies:
            columns = {name: _plain(column, copies, name) for name, column in rows.columns.items()}
            plain.append(replace(rows, columns=columns))
        return super().pool(plain)


def _plain(column: Column, copies: Sequence[Rows], name: str) -> Column:
    match column:
        case Ranges():  # was pooled as if it were an error
            return column.summarised()
        case Estimates():  # limits were all taken for a normal's
            return replace(column, df=np.inf)
        case WaldTests():  # each copy's test counted alike, whatever its standard error
            alike = [rows.columns[name] for rows in copies]
            variances = [test.se**2 for test in alike if isinstance(test, WaldTests)]
            return replace(column, se=np.sqrt(np.mean(variances, axis=0)))
    return column
