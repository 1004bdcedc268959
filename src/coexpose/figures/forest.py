"""Estimates with their intervals, one named row each."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coexpose.figures import style
from coexpose.scales import Scale


def rows_size(names: Iterable[object], series: int = 1, panels: int = 1) -> tuple[float, float]:
    """Inches for each of `panels` side by side, with a row for each name."""
    labels = [style.wrap(name).splitlines() or [""] for name in dict.fromkeys(names)]
    letters = max((len(line) for lines in labels for line in lines), default=0)
    row = max(0.21, 0.1 * series + 0.04, 0.14 * max(map(len, labels), default=1))
    width = (3.8 if panels == 1 else 2.5) + 0.065 * letters / panels
    return width, 0.9 + row * max(len(labels), 2)


def name_rows(ax: Axes, names: list[object]) -> None:
    """Label rows 0, 1, 2, ... from the top."""
    style.name_ticks(ax.yaxis, names)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.spines["left"].set_visible(False)


def forest(ax: Axes, table: pd.DataFrame, label: str, scale: Scale | None = "link") -> None:
    """Draw `estimate`, `lower` and `upper`, with a row for each value of the last index level.

    Earlier levels become series in the legend. A row with no estimate says so.
    """
    names = list(table.index.get_level_values(-1).unique())
    position = {name: k for k, name in enumerate(names)}
    series = style.split(table)
    drawn = np.zeros(len(names), dtype=bool)
    for k, (name, part) in enumerate(series.items()):
        rows = np.array([position[row] for row in part.index], dtype=int)
        y = rows + 0.75 * (k - (len(series) - 1) / 2) / len(series)
        estimate, lower, upper = (style.bounded(part, c) for c in ("estimate", "lower", "upper"))
        ax.hlines(y, lower, upper, color=style.colour(k), linewidth=1.2)
        ax.plot(estimate, y, style.marker(k), color=style.colour(k), label=name)
        if (point := (lower == upper) & (lower != estimate)).any():
            # Nearly all of a posterior can lie on one value, away from its mean.
            ax.plot(lower[point], y[point], "|", color=style.colour(k), markersize=7)
        drawn[rows[~np.isnan(estimate)]] = True
    across = ax.get_yaxis_transform()
    for row in np.flatnonzero(~drawn).tolist():
        ax.text(0.01, row, "not estimable", transform=across, va="center", color=style.GREY)
    if len(series) > 1 or len(names) > 12:
        between = np.arange(len(names) - 1) + 0.5
        ax.hlines(between, 0, 1, transform=across, color=style.PALE, linewidth=0.5, zorder=0.5)
    style.effect_axis(ax, "x", scale)
    name_rows(ax, names)
    ax.set_xlabel(style.wrap(label, 44))
