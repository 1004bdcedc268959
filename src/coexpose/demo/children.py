"""Made-up children with the exposures that Hoskovec et al. (2021) tabulate for their cohort."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import optimize, stats

from coexpose.arrays import Array
from coexpose.data.study import Study
from coexpose.data.terms import Category

N = 153
# Their Table 1: mean, SD, minimum, quartiles and maximum. Ozone is printed to one digit there;
# these values round to it.
MARGINS = {
    "carbamates": (0.15, 0.33, 0.0, 0.0, 0.0, 0.15, 2.35),
    "methyl_bromide": (3.88, 9.90, 0.0, 0.0, 0.0, 0.0, 48.92),
    "organophosphates": (0.93, 1.08, 0.0, 0.0, 1.11, 1.17, 5.40),
    "o3": (0.037, 0.010, 0.012, 0.030, 0.038, 0.044, 0.060),
    "no2": (15.48, 3.26, 9.49, 12.64, 14.42, 17.96, 23.07),
    "pm25": (16.35, 9.80, 6.66, 10.14, 11.23, 18.20, 40.21),
    "pm10": (37.89, 10.68, 19.55, 30.30, 32.49, 47.23, 65.94),
}
# Their Table 2: Spearman correlations above the diagonal, row by row.
SPEARMAN = (
    *(0.27, 0.12, 0.09, 0.08, 0.06, 0.01),
    *(-0.08, 0.02, 0.07, -0.03, -0.13),
    *(0.53, -0.53, -0.38, -0.24),
    *(-0.63, -0.54, -0.22),
    *(0.88, 0.72),
    0.67,
)
# The paper's text names its covariates without their distributions, so these shares are ours.
_INDICATORS = {
    "near_freeway": 0.25,
    "home_smoking": 0.12,
    "atopy": 0.6,
    "severe_asthma": 0.2,
    "high_income": 0.55,
    "mother_college": 0.6,
    "uninsured": 0.06,
}
_SEASONS = np.array(["winter", "spring", "summer", "autumn"])
# As in the paper, a blank is a zero with an indicator of its own.
_UNKNOWN = {"home_smoking": 0.16, "high_income": 0.03, "mother_college": 0.01}
# How loosely pollution and weather follow the season decides how well the response is known. This
# value brings the six RMSEs of the two linear models, which have no priors, nearest to the paper's.
_SEASON_NOISE = 0.4
_SWAPS = 20_000


def demo_children() -> Study:
    """A study of 153 made-up children: three pesticides, four air pollutants and 14 covariates.

    The exposures have the margins and rank correlations of the Fresno asthma cohort, and are
    analysed as square roots. The outcome is noise: this study is for `cx.simulate`.

    Returns:
        A `Study`, which is the same at every call.

    Example:
        >>> description = cx.demo_children().describe()
    """
    table = children_table()
    covariates = [str(name) for name in table if name not in MARGINS and name != "fev1"]
    terms = [Category(name, "winter") if name == "season" else name for name in covariates]
    return Study(table, "fev1", list(MARGINS), terms, sqrt=list(MARGINS))


def children_table() -> pd.DataFrame:
    """The rows of `demo_children`, in the paper's units."""
    return _table().copy()


@cache
def _table() -> pd.DataFrame:
    rng = np.random.default_rng(2021)
    margins = np.column_stack([_sorted_values(*margin) for margin in MARGINS.values()])
    table = pd.DataFrame(_correlate(margins, rng), columns=list(MARGINS))
    # Ozone peaks in summer, fine particles in winter and coarse dust in autumn.
    ozone, fine, coarse = stats.zscore(table[["o3", "pm25", "pm10"]].to_numpy()).T
    signs = stats.zscore([fine - ozone, fine - ozone - 2 * coarse], axis=1)
    winter, spring = signs + _SEASON_NOISE * rng.standard_normal((2, N))
    year = np.arctan2(spring, winter)  # an angle, zero in midwinter
    warmth = stats.zscore(-np.cos(year) + _SEASON_NOISE * rng.standard_normal(N))
    table = table.assign(
        temperature=(18 + 6 * warmth).round(1),
        precipitation=np.exp(2.5 - 0.6 * warmth + 0.6 * rng.standard_normal(N)).round(1),
        bmi=(18 * np.exp(0.2 * rng.standard_normal(N))).round(1),
        **{name: (rng.random(N) < share).astype(int) for name, share in _INDICATORS.items()},
        season=_SEASONS[np.round(year / (np.pi / 2)).astype(int) % 4],
        fev1=rng.standard_normal(N).round(3),
    )
    for name, share in _UNKNOWN.items():
        unknown = rng.permutation(N) < round(share * N)
        table[name], table[f"{name}_unknown"] = table[name] * ~unknown, unknown.astype(int)
    return table


def _sorted_values(mean: float, sd: float, *five: float) -> Array:
    """Power curves between the five numbers, bent no more than the mean and SD need."""
    position = np.linspace(0, 4, N)
    quarter = np.minimum(position.astype(int), 3)
    low, width = np.take(five, quarter), np.diff(five)[quarter]

    def values(bends: Array) -> Array:
        return low + width * (position - quarter) ** np.exp(bends[quarter])

    def misfit(bends: Array) -> Array:
        drawn = values(bends)
        return np.r_[(drawn.mean() - mean) / sd, drawn.std(ddof=1) / sd - 1, 0.01 * bends]

    return values(optimize.least_squares(misfit, np.zeros(4)).x).round(4)


def _correlate(margins: Array, rng: np.random.Generator) -> Array:
    """Order each column as a normal sample's, then swap pairs while the correlations improve.

    The swaps make up for sampling error, and for ties, which weaken a rank correlation.
    """
    p = margins.shape[1]
    target = np.zeros((p, p))
    target[np.triu_indices(p, 1)] = SPEARMAN
    target += target.T + np.eye(p)
    normal = rng.standard_normal((N, p)) @ np.linalg.cholesky(target).T
    values = np.take_along_axis(margins, normal.argsort(axis=0).argsort(axis=0), axis=0)
    ranks = stats.zscore(stats.rankdata(values, axis=0)) / np.sqrt(N)
    error = ranks.T @ ranks - target
    for a, b, j in rng.integers([N, N, p], size=(_SWAPS, 3)):
        change = (ranks[b, j] - ranks[a, j]) * (ranks[a] - ranks[b])
        change[j] = 0
        if change @ (2 * error[j] + change) < -1e-6:
            error[j] += change
            error[:, j] += change
            for columns in (ranks, values):
                columns[[a, b], j] = columns[[b, a], j]
    return values
