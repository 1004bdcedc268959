"""Synoptic weather types: principal components of the day's weather, then k-means."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coexpose.arrays import Array
from coexpose.data.variable import Variable
from coexpose.errors import InputError, check_whole

NAME = "weather type"
_VARIANCE_KEPT = 0.85
_STARTS = 20


@dataclass(frozen=True)
class WeatherTypes:
    """Synoptic weather types: a category of days with like weather, as a covariate of a `Series`.

    They come from k-means on the leading principal components of the columns, site by site.

    Args:
        columns: The weather's columns, as names or shell patterns.
        types: How many types to form.

    Example:
        >>> types = cx.WeatherTypes(["temperature", "humidity", "pressure", "wind"], types=4)
        >>> series = cx.Series(cx.demo_series(), "date", "deaths", "pm25", [types])
    """

    columns: str | Iterable[str]
    types: int = 6

    def __post_init__(self) -> None:
        check_whole("types", self.types, 2)


def classify(weather: dict[str, Array], types: int, sites: dict[str, Array]) -> Variable:
    """Types in rising order of the first column, each labelled with that column's mean.

    `sites` holds each site's rows. Each has types of its own: shared ones would mostly tell a cold
    city from a hot one, and adjust for little within either.
    """
    matrix = np.column_stack(list(weather.values()))
    complete = ~np.isnan(matrix).any(axis=1)
    codes = np.full(len(matrix), np.nan)
    for site, rows in sites.items():
        own = rows[complete[rows]]
        _check(matrix[own], weather, types, f" at {site!r}" if site else "")
        codes[own] = _cluster(matrix[own], types)
    members, first = codes[complete].astype(np.int64), next(iter(weather))
    means = np.bincount(members, matrix[complete, 0]) / np.bincount(members)
    levels = tuple(f"{k + 1}: {first} {mean:.3g}" for k, mean in enumerate(means))
    if len(sites) > 1:  # no one mean describes a type
        levels = tuple(str(k + 1) for k in range(len(means)))
    return Variable(NAME, codes, levels=levels)


def _check(rows: Array, names: Iterable[str], types: int, where: str) -> None:
    if (distinct := len(np.unique(rows, axis=0))) < 5 * types:
        raise InputError(
            f"{distinct:,} days{where} have distinct, complete weather, too few for {types} "
            "weather types. Use fewer types, or other columns."
        )
    for name, spread in zip(names, np.ptp(rows, axis=0), strict=True):
        if spread == 0:
            raise InputError(f"{name!r} is constant{where}. Leave it out of the weather types.")


def _cluster(rows: Array, types: int) -> Array:
    from scipy.cluster import vq

    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    left, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    kept = np.searchsorted(np.cumsum(sizes**2) / np.sum(sizes**2), _VARIANCE_KEPT) + 1
    scores = (left * sizes)[:, :kept]
    # The types are part of the data, so they must not change from run to run.
    centres, _ = vq.kmeans(scores, types, _STARTS, rng=np.random.default_rng(0))
    _, members = np.unique(vq.vq(scores, centres)[0], return_inverse=True)
    means = np.bincount(members, rows[:, 0]) / np.bincount(members)
    return np.argsort(np.argsort(means))[members]
