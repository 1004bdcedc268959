"""DIC and WAIC, gathered a draw at a time."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import Rows, value_rows

CRITERIA_EXHIBIT = Exhibit(
    "criteria",
    "Information criteria",
    "Among models of the same data, lower values predict better.",
    figure=False,
)


def information_criteria(draws: Iterable[Array], parts: Sequence[str]) -> Rows:
    """From each draw's (parts, n) log-likelihoods.

    DIC takes its plug-in deviance at each row's mean density (DIC3 of Celeux et al. 2006),
    because a mixture's parameters have no meaningful mean.
    """
    rest = iter(draws)
    mean = next(rest)
    total, squares, count = mean.copy(), np.zeros_like(mean), 1
    for draw in rest:
        count += 1
        step = draw - mean
        mean = mean + step / count
        squares += step * (draw - mean)
        total = np.logaddexp(total, draw)
    density = total - np.log(count)
    dic, waic = 2 * (density - mean), squares / (count - 1)
    columns = {
        "dic": -2 * (density - dic).sum(axis=1),
        "dic_parameters": dic.sum(axis=1),
        "waic": -2 * (density - waic).sum(axis=1),
        "waic_parameters": waic.sum(axis=1),
    }
    return value_rows(pd.Index(parts, name="likelihood"), **columns)
