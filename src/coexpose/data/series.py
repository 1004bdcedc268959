"""Daily counts at one site or several, described once and checked once."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cohort import FlowStep
from coexpose.data.daily import Confounder, Daily
from coexpose.data.dates import parse_dates
from coexpose.data.describe import Description, describe_variables
from coexpose.data.flow import Flow, flow_line
from coexpose.data.lags import Lagged, Lags
from coexpose.data.screening import Screen
from coexpose.data.table import Table, as_list
from coexpose.data.terms import Smooth, Spline, Term
from coexpose.data.variable import Variable
from coexpose.data.variables import covariate, named_terms, settle, settle_covariate, yes_or_no
from coexpose.data.weather import WeatherTypes, classify
from coexpose.errors import CoexposeWarning, InputError
from coexpose.wording import counted, listed, quoted

_SAME_DAY = Lags(0, 0)
_LARGEST_OFFSET = 30


class Series:
    """Daily counts and the role of each column. `gam` takes one.

    Args:
        data: A path, or a pandas or polars frame, with its rows in any order. Days may be absent.
        date: The column of the day.
        outcome: The column of the day's count.
        exposures: Names or shell patterns.
        covariates: Names, patterns, `Category`, `Numeric`, `Spline` and `Smooth` terms, any of
            those inside `Lagged`, and `WeatherTypes`.
        site: The column that tells cities apart.
        offset: The column of the log of the population, or of the expected count.
        holidays: A 0/1 column, in which a blank is no holiday; or a list of dates.
        trust: Columns whose values are real, though they look like codes or slips.

    Example:
        >>> weather = [cx.Smooth("temperature"), "humidity"]
        >>> series = cx.Series(cx.demo_series(), "date", "deaths", ["pm25"], weather)
        >>> description = series.describe()
    """

    def __init__(
        self,
        data: Any,
        date: str,
        outcome: str,
        exposures: str | Iterable[str],
        covariates: Any = (),
        site: str | None = None,
        offset: str | None = None,
        holidays: Any = None,
        *,
        trust: str | Iterable[str] = (),
    ) -> None:
        table = Table(data)
        roles = {"date": date, "outcome": outcome, "site": site, "offset": offset}
        named = {role: table.name(c, role) for role, c in roles.items() if c is not None}
        dates = table.dates(table.name(date, "date"))
        sites: tuple[str, ...] = ("",)
        codes = np.zeros(table.n)
        if site is not None:
            codes, sites = table.categories(named["site"])
        flow = Flow(table.n)
        flow.drop(np.isnat(dates), "with no date")
        flow.drop(np.isnan(codes), "with no site")
        day = dates.astype(np.int64)
        rows = np.flatnonzero(flow.kept)
        rows = rows[np.lexsort((day[rows], codes[rows]))]
        day, codes = day[rows], codes[rows]
        _refuse_repeats(rows, day, codes, sites)
        places = {sites[int(code)]: np.flatnonzero(codes == code) for code in np.unique(codes)}

        notes = list(table.frame.attrs.get("coexpose_notes", ()))
        if len(flow.steps) > 1:
            notes.append(flow_line(flow.steps).replace("analysed", "belong to a series"))
        counts = settle(_counts(table, table.name(outcome, "outcome"), notes), rows, "outcome")
        names = _exposures(table, exposures, covariates, set(named.values()))
        pollutants = [settle(Variable(n, table.numbers(n)), rows, "exposure") for n in names]
        taken = {*named.values(), *names}
        confounders = _confounders(table, covariates, rows, places, taken, notes)
        if holidays is not None:
            confounders.append(Confounder(_holidays(table, holidays, rows, day), _SAME_DAY))
        _refuse_two_roles(named, names, confounders)
        used = [counts, *pollutants, *(confounder.variable for confounder in confounders)]
        _screen(Screen(table, trust), used, rows, places)
        log_size = _offset(table, named["offset"]).take(rows) if "offset" in named else None

        self.notes = tuple(dict.fromkeys(notes))
        self.sites = tuple(
            Daily(
                place,
                day[own],
                counts.take(own),
                tuple(exposure.take(own) for exposure in pollutants),
                tuple(replace(c, variable=c.variable.take(own)) for c in confounders),
                log_size and log_size.take(own),
            )
            for place, own in places.items()
        )

    @property
    def n(self) -> int:
        """How many days there are, over all sites. A fit loses those with incomplete lags."""
        return sum(len(days.day) for days in self.sites)

    @property
    def exposures(self) -> list[str]:
        return [exposure.name for exposure in self.sites[0].exposures]

    def describe(self) -> Description:
        """Tables of the counts, the exposures and the covariates."""
        lines = [period_line(self.sites), *self.notes]
        used = [np.ones(len(days.day), dtype=bool) for days in self.sites]
        return describe_days(self.sites, used, lines, [FlowStep("days in the series", 0, self.n)])

    def __repr__(self) -> str:
        return f"<Series. {period_line(self.sites)}>"


def sites_of(series: Any) -> tuple[Daily, ...]:
    """The checked arrays behind a method's first argument."""
    if not isinstance(series, Series):
        raise InputError(
            f"This method takes a Series, not a {type(series).__name__}. Describe the data first: "
            "cx.Series(data, date=..., outcome=..., exposures=[...])."
        )
    return series.sites


def period_line(sites: Sequence[Daily]) -> str:
    first, last = min(days.dates[0] for days in sites), max(days.dates[-1] for days in sites)
    where = f" at {listed([days.site for days in sites], 12)}" if sites[0].site else ""
    absent = sum(int(np.ptp(days.day)) + 1 - len(days.day) for days in sites)
    gaps = f", with no row for {counted(absent, 'day')}" if absent else ""
    return f"Daily {sites[0].outcome.name}{where}, from {first} to {last}{gaps}."


def describe_days(
    sites: Sequence[Daily], used: Sequence[Array], lines: Sequence[str], flow: Sequence[FlowStep]
) -> Description:
    """Of the days marked in `used`, at all sites together."""
    columns = [(d.outcome, *d.exposures, *(c.variable for c in d.covariates)) for d in sites]
    outcome, *others = (
        replace(
            own[0], values=np.concatenate([v.values[u] for v, u in zip(own, used, strict=True)])
        )
        for own in zip(*columns, strict=True)
    )
    count = len(sites[0].exposures)
    return describe_variables(
        lines, flow, outcomes=[outcome], exposures=others[:count], covariates=others[count:]
    )


def _refuse_repeats(rows: Array, day: Array, codes: Array, sites: Sequence[str]) -> None:
    repeats = np.flatnonzero((np.diff(day) == 0) & (np.diff(codes) == 0))
    if not len(repeats):
        return
    k = repeats[0]
    site = sites[int(codes[k])]
    others = f", and {counted(len(repeats) - 1, 'more row')} repeat a date" * (len(repeats) > 1)
    raise InputError(
        f"The date {np.datetime64(int(day[k]), 'D')} is repeated{f' at {site!r}' if site else ''}, "
        f"in rows {rows[k] + 1} and {rows[k + 1] + 1}{others}. A series has one row a day: remove "
        f"copies, or add up the day's counts{'' if site else ', or name the `site` column'}."
    )


def _screen(
    screen: Screen, variables: Sequence[Variable], rows: Array, places: dict[str, Array]
) -> None:
    """Site by site, as they are fitted. `variables` hold the table's `rows`, in that order."""
    spanning = []
    for variable in variables:
        values = np.full(screen.table.n, np.nan)
        values[rows] = variable.values
        spanning.append(replace(variable, values=values))
    for own in places.values():
        screen.refuse_values(spanning, rows[own])


def _counts(table: Table, name: str, notes: list[str]) -> Variable:
    values = table.numbers(name)
    table.refuse(
        name,
        values < 0,
        f"is negative (the least is {np.fmin.reduce(values):g})",
        "Counts cannot be: correct them, or blank a code that means missing.",
    )
    if fractions := np.count_nonzero(values % 1 > 0):
        notes.append(
            f"{name!r} is not a whole number in {counted(int(fractions), 'row')}. If it is a rate, "
            "give the counts instead, with the log of the population as `offset`."
        )
        warnings.warn(notes[-1], CoexposeWarning, stacklevel=3)
    return Variable(name, values)


def _exposures(table: Table, exposures: Any, covariates: Any, besides: set[str]) -> list[str]:
    for item in as_list(exposures):
        if isinstance(item, Term | Lagged):
            raise InputError(
                f"{item} is for covariates. Give an exposure by its name, and its shape to cx.gam "
                "as `lags` and `curves`."
            )
    # A covariate that is named in full is not taken by an exposure's pattern.
    terms = [item.term if isinstance(item, Lagged) else item for item in as_list(covariates)]
    wanted = [getattr(term, "name", term) for term in terms]
    exact = {table.name(w, "covariate") for w in wanted if isinstance(w, str) and table.has(w)}
    if not (names := table.names(exposures, "exposure", besides | exact)):
        raise InputError("The series has no exposures. Name at least one column.")
    return names


def _confounders(
    table: Table,
    covariates: Any,
    rows: Array,
    places: dict[str, Array],
    besides: set[str],
    notes: list[str],
) -> list[Confounder]:
    items = as_list(covariates)
    same_day = [item for item in items if not isinstance(item, Lagged | WeatherTypes)]
    groups = [(same_day, _SAME_DAY)]
    groups += [(item.term, item.lags) for item in items if isinstance(item, Lagged)]
    found = [
        _confounder(table, name, term, lags, rows, notes)
        for terms, lags in groups
        for name, term in named_terms(table, terms, "covariate", besides).items()
    ]
    for item in items:
        if isinstance(item, WeatherTypes):
            if not (names := table.names(item.columns, "weather column", besides)):
                raise InputError("WeatherTypes has no columns. Name those of the weather.")
            weather = {name: table.numbers(name)[rows] for name in names}
            types = classify(weather, item.types, places)
            notes.append(
                f"{len(types.levels)} weather types come from k-means on the principal components "
                f"of {listed(names, 20)}{', site by site' * (len(places) > 1)}."
            )
            found.append(Confounder(types, _SAME_DAY))
    return found


def _confounder(
    table: Table, name: str, term: Term | None, lags: Lags, rows: Array, notes: list[str]
) -> Confounder:
    variable = covariate(table, name, term)
    if not variable.levels:
        table.numbers(name)  # refuses non-detects, which a series cannot impute
    variable = settle_covariate(variable, term, rows, notes)
    if variable.levels and lags.first != lags.last:
        raise InputError(
            f"{name!r} is a category, which takes one lag at a time, not lags {lags.span}. "
            f"Give one Lagged for each lag, or use cx.Numeric({name!r})."
        )
    if isinstance(term, Smooth):
        if lags.first != lags.last and lags.shape != "average":
            raise InputError(
                f"{term} takes one lag or a moving average, not {lags.words}. "
                f"For a surface over the lags, use cx.Spline({name!r}, df=4)."
            )
        if term.k < 4:
            raise InputError(f"{term} is too small for a cubic P-spline. Give k=4 or more.")
        return Confounder(variable, lags, k=term.k)
    return Confounder(
        replace(variable, knots=()), lags, term.df if isinstance(term, Spline) else None
    )


def _holidays(table: Table, holidays: Any, rows: Array, day: Array) -> Variable:
    if isinstance(holidays, str):
        column = yes_or_no(table, holidays, "holidays column")
        name, marked = column.name, column.values[rows] == 1
    else:
        dates = parse_dates(pd.Series(as_list(holidays), name="holidays", dtype=str))
        name, marked = "holiday", np.isin(day, dates.to_numpy("datetime64[D]").astype(np.int64))
    if marked.all() or not marked.any():
        raise InputError(
            f"{marked.sum():,} of the {len(day):,} days are holidays, so their effect cannot be "
            "estimated. Check `holidays`, or leave it out."
        )
    return Variable(name, marked.astype(float), levels=("no", "yes"))


def _offset(table: Table, name: str) -> Variable:
    values = table.numbers(name)
    remedy = "An offset is the log of the population. Take the logarithm first."
    table.refuse(name, np.abs(values) > _LARGEST_OFFSET, "is too large for a logarithm", remedy)
    return Variable(name, values)


def _refuse_two_roles(
    named: dict[str, str], exposures: Sequence[str], confounders: Sequence[Confounder]
) -> None:
    """A lagged covariate has a name of its own, so yesterday's count may be one."""
    names = [*named.values(), *exposures, *(confounder.name for confounder in confounders)]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise InputError(f"{quoted(twice)} cannot have two roles in a series. Keep one.")
