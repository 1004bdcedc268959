"""One table from the same table of each imputed copy, column by column."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from coexpose.arrays import Array
from coexpose.errors import InputError
from coexpose.imputation import rules
from coexpose.numerics.multiplicity import FALSE_DISCOVERY_RATE, q_values
from coexpose.results.tables import COLUMNS, Scale, rescaled, unscaled


def stacked(tables: Sequence[pd.DataFrame], column: str) -> Array:
    return np.array([table[column].to_numpy(float) for table in tables])


def pool_tables(
    tables: Sequence[pd.DataFrame], level: float, scale: Scale, plain: bool = False
) -> pd.DataFrame:
    """Estimates and tests follow Rubin's rules; other numbers are averaged."""
    index = tables[0].index
    if list(tables[0]) == ["probability"]:
        # A distribution has rows only for the values that were drawn.
        index = reduce(pd.Index.union, [table.index for table in tables])
        tables = [table.reindex(index, fill_value=0.0) for table in tables]
    tables = [_aligned(table, index) for table in tables]
    pooled = tables[0].copy()
    for name in pooled.select_dtypes(["number", "bool"]):
        mean = stacked(tables, str(name)).mean(axis=0)
        kind = pooled[name].dtype.kind
        pooled[name] = (
            mean > 0.5 if kind == "b" else np.rint(mean).astype(int) if kind == "i" else mean
        )
    if set(COLUMNS) <= set(pooled):
        _pool_estimates(pooled, tables, level, scale, plain)
    elif "p_value" in pooled:
        pooled["p_value"] = rules.pool_p_values(stacked(tables, "p_value"))
    if notes := [table["note"].replace("", None) for table in tables if "note" in table]:
        pooled["note"] = pd.DataFrame(np.array(notes)).bfill().iloc[0].fillna("").to_numpy()
    if "statistic" in pooled.index.names:
        tests = pooled.index.get_level_values("statistic").str.startswith("p-value")
        pooled.loc[tests, "value"] = rules.pool_p_values(stacked(tables, "value")[:, tests])
    if {"p_value", "q_value"} <= set(pooled):
        pooled["q_value"] = q_values(pooled["p_value"].to_numpy())
    if "conditional_pip" in pooled:
        pooled["conditional_pip"] = pooled["pip"] / pooled["group_pip"]
    if {"pip", "selected"} <= set(pooled):
        pooled["selected"] = pooled["pip"] > 0.5
    if {"rank", "estimate"} <= set(pooled):
        sizes = pooled["estimate"].abs().groupby(_parts(pooled.index))
        pooled["rank"] = sizes.rank(method="first", ascending=False, na_option="bottom").astype(int)
    return pooled


def _pool_estimates(
    pooled: pd.DataFrame, tables: Sequence[pd.DataFrame], level: float, scale: Scale, plain: bool
) -> None:
    linked = [unscaled(table, scale) for table in tables]
    estimate, se, lower, upper = (stacked(linked, name) for name in COLUMNS)
    if "p_value" in pooled:
        p_values = stacked(tables, "p_value")
        pooled["p_value"] = rules.pool_wald_tests(estimate, se, p_values, plain)
    interval = rules.pool_intervals(estimate, se, lower, upper, level, plain)
    pooled[COLUMNS] = rescaled(pd.DataFrame(interval._asdict()), scale).to_numpy()


def pool_importance(
    tables: Sequence[pd.DataFrame], first: pd.DataFrame, coefficients: pd.DataFrame
) -> pd.DataFrame:
    """Selection by a test must use the pooled test: each copy's own is too sure of itself.

    `first` is the first copy's table of coefficients, and `coefficients` the pooled one.
    """
    pooled = pool_tables(tables, 0.95, "link")
    if "p_value" not in coefficients:
        return pooled
    if not {"p_value", "q_value"} & set(pooled):
        # Weights of an index, which mean nothing unless the index has an effect.
        pooled["selected"] &= coefficients["p_value"].iloc[0] < FALSE_DISCOVERY_RATE
        return pooled
    own, tests = (
        _exposure_tests(table["p_value"], pooled.index) for table in (first, coefficients)
    )
    kind = "p_value" if "p_value" in pooled else "q_value"
    adjust = q_values if kind == "q_value" else np.asarray
    if np.allclose(adjust(own), tables[0][kind], rtol=1e-6, atol=0, equal_nan=True):
        pooled[kind] = adjust(tests)
    else:
        pooled[kind] = rules.pool_p_values(stacked(tables, kind))
    q = pooled[kind].to_numpy() if kind == "q_value" else q_values(pooled[kind].to_numpy())
    pooled["selected"] = q <= FALSE_DISCOVERY_RATE
    if "q_value" in pooled:
        if np.allclose(tables[0]["importance"], _evidence(tables[0]["q_value"].to_numpy())):
            pooled["importance"] = _evidence(q)
        pooled["q_value"] = q
    return pooled


def _exposure_tests(p_values: pd.Series, index: pd.Index) -> Array:
    """Simes's test of each exposure's own coefficient and its products."""
    names, known, tests = index.get_level_values(-1).unique(), p_values.to_dict(), []
    for row in index:
        *part, name = row if isinstance(row, tuple) else (row,)
        terms = [name, *(f"{name}:{b}" for b in names), *(f"{a}:{name}" for a in names)]
        keys = [(*part, term) if part else term for term in terms]
        found = np.array([known[key] for key in keys if key in known])
        tests.append(q_values(found).min() if np.isfinite(found).any() else np.nan)
    return np.array(tests)


def _evidence(q: Array) -> Array:
    """The importance of a method that has only tests to go by."""
    return FALSE_DISCOVERY_RATE / (FALSE_DISCOVERY_RATE + q)


def _parts(index: pd.Index) -> Array:
    """A code for each row's leading index levels."""
    if isinstance(index, pd.MultiIndex) and index.nlevels > 1:
        return index.droplevel(-1).factorize()[0]
    return np.zeros(len(index), int)


def _aligned(table: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """On the first copy's rows. A curve whose grid is its own is interpolated."""
    if table.index.equals(index):
        return table
    own, wanted = (rows.get_level_values(-1).to_numpy() for rows in (table.index, index))
    if own.dtype.kind != "f" or len(own) != len(wanted):
        raise InputError("This table's rows differ between the imputed copies. See fit.copies.")
    table, parts = table.set_axis(index), _parts(index)
    numbers = list(table.select_dtypes("float"))
    for part in np.unique(parts):
        rows = parts == part
        line = make_interp_spline(own[rows], table.loc[rows, numbers], k=1, check_finite=False)
        table.loc[rows, numbers] = line(wanted[rows])
    return table
