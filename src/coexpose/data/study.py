"""A cohort, cross-sectional or case-control study, described once and checked once."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from coexpose.arrays import Array
from coexpose.data import checks
from coexpose.data.cells import as_list
from coexpose.data.cohort import Cohort, Family, Transform, Variable
from coexpose.data.describe import Description, describe
from coexpose.data.detection import detection_limits, limit_columns, measurement
from coexpose.data.flow import Flow
from coexpose.data.long_columns import by_column
from coexpose.data.offsets import check_offset, read_offset
from coexpose.data.outcomes import Outcome, read_outcome
from coexpose.data.sampling_design import (
    Design,
    identifiers,
    refuse_repeated_visits,
    row_counts,
    visit_times,
)
from coexpose.data.screening import Screen
from coexpose.data.several import describe_outcomes, each_outcome
from coexpose.data.sizes import check_size
from coexpose.data.table import Table
from coexpose.data.terms import Binary, Category, Limit, Smooth, Survey, Survival, Term
from coexpose.data.variables import (
    category,
    covariate,
    named_terms,
    settle,
    settle_covariate,
    transforms,
)
from coexpose.data.weights import check_frequencies, check_weights
from coexpose.errors import CoexposeWarning, InputError, check_choice
from coexpose.wording import listed, quoted

OutcomeTerm = str | Binary | Category | Survival
Names = str | Iterable[str]
Exposures = str | Category | Iterable[str | Category]


class Study:
    """The data and the role of each column. Every cohort method takes one.

    data: a path, or a pandas or polars frame.
    outcome: a column, a `Binary`, a `Category` or a `Survival`; or a list of several.
    exposures: names, shell patterns or `Category` terms, or a dict from group name to those.
    covariates: names, patterns, and `Category`, `Numeric` or `Spline` terms.
    log, sqrt: names or patterns of the columns to analyse on that scale.
    family: needed with an offset, or for an outcome with 3 to 10 values. Or a dict by outcome.
    offset: log person-time; or person-time, if the column is also in `log`.
    subject, visit: the id of repeated measures, and their time or order.
    survey, frequency: a sampling design; a column of whole-number row counts.
    limits: from column to detection limit: a number, a column of limits, a `Flag` or `Limits`.
    nondetects: impute them below their limit, or put them at the limit over root 2.
    missing: drop incomplete rows, impute exposures and covariates, or refuse.
    modifier: a category whose levels may respond differently.
    trust: names or patterns of columns whose values are real, though they look like codes or slips,
        or seem to contradict their limits or their role as an offset or a weight.
    """

    def __init__(
        self,
        data: Any,
        outcome: OutcomeTerm | Sequence[OutcomeTerm],
        exposures: Exposures | Mapping[str, Exposures],
        covariates: str | Term | Iterable[str | Term] = (),
        *,
        log: Names = (),
        sqrt: Names = (),
        family: Family | Mapping[str, Family] | None = None,
        offset: str | None = None,
        subject: str | None = None,
        visit: str | None = None,
        survey: Survey | None = None,
        frequency: str | None = None,
        limits: Mapping[str, Limit] | None = None,
        nondetects: Literal["impute", "limit/sqrt2"] = "impute",
        missing: Literal["drop", "impute", "error"] = "drop",
        modifier: str | Category | None = None,
        trust: Names = (),
    ) -> None:
        check_choice("missing", missing, ["drop", "impute", "error"])
        check_choice("nondetects", nondetects, ["impute", "limit/sqrt2"])
        if visit is not None and subject is None:
            raise InputError(f"visit={visit!r} needs `subject`, the column of each person's id.")
        if survey is not None and frequency is not None:
            raise InputError("Give survey or frequency, not both: a weight already counts people.")

        table = Table(data)
        scales, limits = transforms(table, log, sqrt), detection_limits(table, limits)
        covariates = as_list(covariates)
        screen = Screen(table, trust)

        def checked(outcome: Any, family: Any, others: Iterable[str] = ()) -> Cohort:
            response = read_outcome(table, outcome, family, scales, limits, offset is not None)
            design = None if survey is None else Design(table, survey)
            roles = {
                "offset": read_offset(table, offset, scales, response.family),
                "subject": identifiers(table, subject, "subject"),
                "visit": visit_times(table, visit),
                "frequency": row_counts(table, frequency),
                "modifier": _modifier(table, modifier),
            }
            taken = [*response.columns, *roles.values(), *(design.columns if design else ())]
            besides = {column.name for column in taken if column} | {
                *limit_columns(limits),
                *others,
            }
            exposure_terms, covariate_terms, groups = _terms(table, exposures, covariates, besides)
            _refuse_two_roles(response, exposure_terms, covariate_terms)

            def column(name: str) -> Variable:
                read = _exposure if name in exposure_terms else covariate
                term = exposure_terms.get(name) or covariate_terms.get(name)
                return read(table, name, term, scales.get(name, "none"), limits.get(name))

            z = by_column(column, exposure_terms, table.n)
            x = by_column(column, covariate_terms, table.n)

            flow = Flow(table.n, refuse_missing=missing == "error")
            if design:
                design.restrict(flow)
            if counts := roles["frequency"]:
                flow.drop(counts.values == 0, f"with a frequency ({counts.name}) of zero")
            flow.drop_missing(response.columns)
            if missing != "impute":
                flow.drop_missing(z)
                flow.drop_missing(x)
            flow.drop_missing(roles.values())
            kept, positions = flow.kept, np.flatnonzero(flow.kept)

            outlying = _screen_values(screen, response, z, x, roles, positions)
            imputed = [v.name for v in (*z, *x) if missing == "impute"]
            blanks = screen.refuse_limits([response.variable, *z, *x], limits, imputed)
            if roles["subject"] and roles["visit"]:
                refuse_repeated_visits(roles["subject"], roles["visit"], kept)
            if levels := roles.pop("modifier"):
                levels = settle(levels, kept, "modifier", getattr(modifier, "reference", None))
            fields: dict[str, Any] = {role: v.take(kept) for role, v in roles.items() if v}
            if "offset" in fields:
                fields["offset"] = Variable(fields["offset"].name, fields["offset"].analysed)
            if "subject" in fields:
                fields["subject"] = fields["subject"].renumbered()
            response = response.settled(kept)
            notes, frequencies = list(table.notes), counts.values[kept] if counts else None

            def settled(exposure: Variable) -> Variable:
                reference = getattr(exposure_terms[exposure.name], "reference", None)
                return settle(exposure, positions, "exposure", reference)

            def adjusted(variable: Variable) -> tuple[Variable, list[str]]:
                said: list[str] = []
                term = covariate_terms[variable.name]
                return settle_covariate(variable, term, positions, said, frequencies), said

            z, settled_x = by_column(settled, z, table.n), by_column(adjusted, x, table.n)
            notes += [note for _, said in settled_x for note in said]
            cohort = Cohort(
                family=response.family,
                outcome=response.variable,
                time=response.time,
                entry=response.entry,
                exposures=tuple(z),
                covariates=tuple(variable for variable, _ in settled_x),
                groups=groups,
                rows=table.labels[kept],
                flow=tuple(flow.steps),
                modifier=levels,
                substituted=nondetects != "impute",
                outlying=outlying,
                **fields,
                **(design.settled(kept) if design else {}),
            )

            checks.check_covariates(cohort.covariates, cohort.n)
            if design and screen.doubted([design.weights]):
                check_weights(design.weights, kept)
            if screen.doubted([counts]):
                check_frequencies(cohort)
            if cohort.offset and screen.doubted([cohort.offset]):
                check_offset(cohort, scales.get(cohort.offset.name) == "log", kept)
            if levels:
                checks.check_modifier(cohort, levels)
            doubts, piles = checks.doubts_and_notes(cohort, positions)
            doubts += blanks
            for doubt in doubts:
                warnings.warn(doubt, CoexposeWarning, stacklevel=3)
            return replace(cohort, notes=(*notes, *piles, *doubts))

        self.several = isinstance(outcome, list | tuple)
        if self.several:
            self.cohorts = each_outcome(table, outcome, family, checked)
        else:
            cohort = checked(outcome, family)
            self.cohorts = {cohort.outcome.name: cohort}

    @property
    def cohort(self) -> Cohort:
        """The checked arrays of a study of one outcome."""
        if len(self.cohorts) > 1:
            raise InputError(
                f"This takes a study of one outcome, and this one has {quoted(self.cohorts)}. "
                "Make a Study for each."
            )
        return next(iter(self.cohorts.values()))

    @property
    def n(self) -> int:
        """How many rows are analysed; of several outcomes, the most for any."""
        return max(cohort.n for cohort in self.cohorts.values())

    def describe(self) -> Description:
        """The participant flow, and tables of covariates, exposures and detection rates."""
        if self.several:
            return describe_outcomes({name: describe(own) for name, own in self.cohorts.items()})
        return describe(self.cohort)

    def __repr__(self) -> str:
        cohort = next(iter(self.cohorts.values()))
        outcomes = listed(f"{name} ({own.family})" for name, own in self.cohorts.items())
        return (
            f"<Study of {outcomes}: n = {self.n:,}, "
            f"{len(cohort.exposures)} exposures, {len(cohort.covariates)} covariates>"
        )


def cohort_of(study: Any) -> Cohort:
    """The checked arrays behind a method's first argument."""
    if isinstance(study, Study):
        return study.cohort
    if isinstance(study, Cohort):
        return study
    raise InputError(
        f"This method takes a Study, not a {type(study).__name__}. "
        "Describe the data first: cx.Study(data, outcome=..., exposures=[...])."
    )


def _terms(
    table: Table, exposures: Any, covariates: Any, besides: set[str]
) -> tuple[dict[str, Term | None], dict[str, Term | None], dict[str, tuple[str, ...]]]:
    """The exposures' terms, the covariates' terms and the groups."""
    grouped = isinstance(exposures, Mapping)
    asked = {str(k): as_list(v) for k, v in exposures.items()} if grouped else {"": exposures}
    asked = {group: as_list(items) for group, items in asked.items()}
    # A column that is named in full is not taken by another role's or group's pattern.
    wanted = [getattr(item, "name", item) for items in asked.values() for item in items]
    exact = {table.name(w, "exposure") for w in wanted if isinstance(w, str) and table.has(w)}
    adjusted = named_terms(table, covariates, "covariate", besides | exact)
    for term in adjusted.values():
        if isinstance(term, Smooth):
            raise InputError(f"{term} is for a Series. Use cx.Spline({term.name!r}, df=3).")

    terms: dict[str, Term | None] = {}
    groups = {}
    for group, items in asked.items():
        if not items:
            where = f"The group {group!r}" if grouped else "The study"
            raise InputError(f"{where} has no exposures. Name at least one column.")
        own = {str(getattr(item, "name", item)) for item in items}
        members = named_terms(table, items, "exposure", besides | set(adjusted) | (exact - own))
        if shared := [name for name in members if name in terms]:
            raise InputError(
                f"{quoted(shared)} cannot be in both {group!r} and an earlier group. Choose one."
            )
        terms |= members
        groups[group] = tuple(members)
    if not terms:
        raise InputError("The study has no exposures. Name at least one column.")
    check_size("The study", len(terms), "exposures", "Screen them first.")
    return terms, adjusted, groups if grouped else {}


def _refuse_two_roles(
    response: Outcome, exposures: Mapping[str, Any], covariates: Mapping[str, Any]
) -> None:
    outcomes = {column.name for column in response.columns if column is not response.entry}
    for names, roles in [
        (outcomes & set(exposures), "the outcome and an exposure"),
        (outcomes & set(covariates), "the outcome and a covariate"),
        (set(exposures) & set(covariates), "an exposure and a covariate"),
    ]:
        if names:
            raise InputError(f"{quoted(sorted(names))} cannot be both {roles}. Keep one role.")


def _screen_values(
    screen: Screen,
    response: Outcome,
    exposures: Sequence[Variable],
    covariates: Sequence[Variable],
    roles: Mapping[str, Variable | None],
    rows: Array,
) -> tuple[str, ...]:
    """Refuse codes and outliers. The exposures that are returned suit only the quantile methods."""
    offset = roles["offset"]
    # Ids and frequencies can be any number. Follow-up matters only by its order.
    others = [response.time, response.entry, offset, roles["visit"], roles["modifier"]]
    may_lie_far = {v.name for v in others if v} - {v.name for v in (*exposures, *covariates)}
    if offset is not None and response.family != "gaussian":
        # A large population explains a large count, so the largest are not held against the rest.
        usual = offset.values[rows] <= np.quantile(offset.values[rows], 0.95)
        screen.refuse_values([response.variable], rows[usual])
        may_lie_far.add(response.variable.name)
    return screen.refuse_values(
        [*others, response.variable, *exposures, *covariates],
        rows,
        may_lie_far=may_lie_far,
        rankable=[exposure.name for exposure in exposures if exposure.transform == "none"],
    )


def _exposure(
    table: Table, name: str, term: Term | None, transform: Transform, limit: Limit | None
) -> Variable:
    if isinstance(term, Category):
        return covariate(table, name, term, transform, limit)
    if term is not None:
        raise InputError(f"{term} is for covariates. Give the exposure by its name, {name!r}.")
    return measurement(table, name, transform, limit)


def _modifier(table: Table, term: str | Category | None) -> Variable | None:
    if term is None:
        return None
    return category(table, table.name(getattr(term, "name", term), "modifier"))
