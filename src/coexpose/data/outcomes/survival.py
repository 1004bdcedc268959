"""The time to an event, which may be censored, and entered late."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np

from coexpose.arrays import Array
from coexpose.data.outcomes.base import OutcomeModel, RowOptions, register_outcome
from coexpose.data.outcomes.discrete import event_words
from coexpose.data.table import Table
from coexpose.data.terms import Limit, Survival
from coexpose.data.variable import Transform, Variable
from coexpose.data.variables import yes_or_no
from coexpose.errors import InputError
from coexpose.numerics.families import Cox, Family
from coexpose.numerics.risk_sets import merge_near_ties
from coexpose.wording import counted

if TYPE_CHECKING:
    from coexpose.numerics.substantive.predictors import Predictor, Structure


@register_outcome
class TimeToEvent(OutcomeModel):
    family = "survival"
    term = Survival
    needs_term = True
    link = "hazard"
    has_intercept = False
    regression = "Cox regression"
    ratio_name = "hazard ratio"
    likelihood_words = "Tied times were handled by Efron's method."

    time: Variable

    @classmethod
    def read(
        cls,
        table: Table,
        term: Survival,
        scales: Mapping[str, Transform],
        limits: Mapping[str, Limit],
    ) -> Self:
        time = _follow_up(table, term.time)
        entry = None if term.entry is None else _follow_up(table, term.entry)
        return cls(yes_or_no(table, term.event, "event"), time, entry)

    def settled(self, kept: Array) -> Self:
        time, entry = _tied(self.time, self.entry, kept)
        Table.refuse(
            time.name,
            kept & (time.values < 0 if entry is None else time.values <= entry.values),
            "is negative" if entry is None else f"is not after the entry time {entry.name!r}",
            "Correct the follow-up times, or remove those rows.",
        )
        if not self.variable.values[kept].any():
            raise InputError(
                f"{self.variable.name!r} has no event in the {counted(kept.sum(), 'analysed row')}"
                ". Check which value marks one."
            )
        return type(self)(self.variable.take(kept), time.take(kept), entry and entry.take(kept))

    @property
    def _entered(self) -> Array | None:
        return None if self.entry is None else self.entry.analysed

    def likelihood(self, **rows: Unpack[RowOptions]) -> Family:
        return Cox(self.time.analysed, self.variable.analysed, self._entered, **rows)

    def for_imputation(self, structure: "Structure", offset: Array) -> "list[Predictor]":
        from coexpose.numerics.substantive.predictors import HazardPredictor

        return [HazardPredictor(structure, self.variable.analysed, self.time.values, self._entered)]

    def described(self, people: Array) -> str:
        entry = f", with entry at {self.entry.name}" if self.entry else ""
        return f"{self.time.name} until {event_words(self.variable, people)}{entry}"

    def rarest(self, people: Array) -> int:
        return int(people @ self.variable.values)


def _follow_up(table: Table, column: str) -> Variable:
    name = table.name(column, "survival time")
    if table.column(name).dtype.kind in "mM":
        raise InputError(f"{name!r} holds dates. Give follow-up as a number, such as years or age.")
    return Variable(name, table.numbers(name))


def _tied(time: Variable, entry: Variable | None, kept: Array) -> tuple[Variable, Variable | None]:
    """Times of exit and of entry, made equal where they differ only by rounding error."""
    values = np.array([column.values for column in (time, entry) if column is not None])
    values[:, kept] = merge_near_ties(values[:, kept])
    return replace(time, values=values[0]), entry and replace(entry, values=values[1])
