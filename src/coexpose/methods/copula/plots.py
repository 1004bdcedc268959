"""The figures of a copula fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from coexpose.errors import InputError
from coexpose.figures import style
from coexpose.figures.curves import curve
from coexpose.figures.forest import forest, rows_size
from coexpose.figures.heatmap import heat_map, matrix_size
from coexpose.figures.plots import MOST_NAMED_ROWS, Plots
from coexpose.scales import Scale


class CopulaPlots(Plots):
    def _by_outcome(
        self, ax: Axes | None, table: pd.DataFrame, label: str, scale: Scale | None
    ) -> Axes:
        """A forest plot for each outcome, each on its own axis."""
        if table.empty:
            raise InputError("This fit has no such estimates to plot. See its summary().")
        parts = dict(list(table.groupby(level=0, sort=False)))
        rows = [tuple(part.index.get_level_values(-1)) for part in parts.values()]
        width, height = rows_size(sorted(rows, key=len)[-1], panels=len(parts))
        size = (width if len(parts) < 3 else 2.33, height)
        with self.canvas(ax, len(parts), size=size, sharey=len(set(rows)) == 1) as panels:
            for panel, (name, part) in zip(panels, parts.items(), strict=True):
                forest(panel, part.droplevel(0), label, scale)
                panel.set_title(style.wrap(name))
        return panels[0]

    def coefficients(
        self, ax: Axes | None = None, *, level: float = 0.95, scale: Scale = "link"
    ) -> Axes:
        """Without the intercepts, which would dwarf the rest."""
        table = self.fit.coefficients(level=level, scale=scale)
        table = table[table.index.get_level_values("term") != self.fit.data.terms[0]]
        name = {"link": "Coefficient", "ratio": "Ratio", "percent": "Percent change"}[str(scale)]
        table = table.dropna(subset="estimate")
        return self._by_outcome(ax, table, f"{name} ({100 * level:g}% interval)", scale)

    def percent_changes(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        return self.coefficients(ax, level=level, scale="percent")

    def margins(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        table = self.fit.margins(level=level).swaplevel()
        return self._by_outcome(ax, table, f"Estimate ({100 * level:g}% interval)", None)

    def correlation(self, ax: Axes | None = None) -> Axes:
        """The posterior means."""
        names = list(self.fit.data.names)
        values = np.eye(len(names))
        first, second = np.triu_indices(len(names), 1)
        values[first, second] = values[second, first] = self.fit.correlation()["estimate"]
        matrix = pd.DataFrame(values, names, names)
        with self.canvas(ax, size=matrix_size(matrix)) as (panel,):
            heat_map(panel, matrix, "Correlation")
        return panel

    def exceedance(
        self,
        ax: Axes | None = None,
        *,
        guidance: Mapping[str, Any] | None = None,
        rows: Any = None,
        level: float = 0.95,
    ) -> Axes:
        table = self.fit.exceedance(guidance, rows, level=level)
        return self.forest(ax, table, f"Probability ({100 * level:g}% interval)", "link")

    def predict(
        self,
        ax: Axes | None = None,
        *,
        rows: Any = None,
        given: str | Sequence[str] = (),
        level: float = 0.95,
    ) -> Axes:
        """Each row's prediction: by name if they are few, otherwise in rising order."""
        table = self.fit.predict(rows, given=given, level=level)
        parts = dict(list(table.groupby(level=0, sort=False)))
        label = f"Median ({100 * level:g}% prediction interval)"
        if len(table) <= MOST_NAMED_ROWS * len(parts) and table.index.is_unique:
            return self._by_outcome(ax, table.rename("Row {}".format, level=1), label, None)
        with self.canvas(ax, len(parts), size=(2.33, 2.4), ylabel=label) as panels:
            for panel, (name, part) in zip(panels, parts.items(), strict=True):
                ranked = part.sort_values("estimate").set_axis(range(1, len(part) + 1))
                curve(panel, ranked, "Rows, in order", None)
                panel.set_title(style.wrap(name))
        return panels[0]

    def margin_checks(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Observed less replicated shares, as misfit is hard to see on a distribution function."""
        table, outcomes = self.fit.margin_checks(level=level), self.fit.data.outcomes
        ends = ["observed", "estimate", "lower", "upper"]
        table[ends] = table[ends].sub(table["estimate"], axis=0)
        size = (4.6, 3.2) if len(outcomes) == 1 else (2.33, 2.3)
        label = "Share at or below, less the model's"
        with self.canvas(ax, len(outcomes), size=size, sharey=True, ylabel=label) as panels:
            for panel, outcome in zip(panels, outcomes, strict=True):
                part = table.loc[[outcome.name]].droplevel(0)
                log, points = outcome.transform == "log", bool(outcome.levels)
                _against_replicates(panel, part, outcome.name, level, log=log, points=points)
        return panels[0]

    def joint_checks(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        table = self.fit.joint_checks(level=level)
        with self.canvas(ax, ylabel="Share of rows") as (panel,):
            _against_replicates(panel, table, "Outcomes in their top quarter", level, points=True)
        return panel


def _against_replicates(
    ax: Axes, table: pd.DataFrame, label: str, level: float, *, points: bool, log: bool = False
) -> None:
    replicated = pd.concat({f"Replicates ({100 * level:g}% interval)": table})
    curve(ax, replicated, label, None, log=log, points=points)
    ax.plot(table.index, table["observed"], "x", color=style.colour(1), label="Observed")
    if points:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
