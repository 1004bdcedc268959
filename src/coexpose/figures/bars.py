"""Each exposure's importance, beside its prior and under its group."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coexpose.figures import style
from coexpose.figures.forest import name_rows


def importance_bars(
    ax: Axes, table: pd.DataFrame, label: str, groups: Mapping[str, Sequence[str]]
) -> None:
    """Draw `importance`, `selected` and any `prior_pip` and `group_pip`, by exposure."""
    names: list[object] = []
    rows: dict[str, int] = {}
    headings: dict[int, str] = {}  # a group's row, and one of its members
    for group, members in groups.items():
        headings[len(names)] = members[0]
        names.append(group)
        for member in members:
            rows[member] = len(names)
            names.append(member)
    for name in table.index.difference(list(rows), sort=False):
        rows[name] = len(names)
        names.append(name)

    y = np.array([rows[name] for name in table.index])
    values, selected = table["importance"].to_numpy(float), table["selected"].to_numpy(bool)
    for shown, colour, name in (
        (selected, style.colour(0), "Selected"),
        (~selected, "#A9C9DE", "Not selected"),
    ):
        if shown.any():
            ax.barh(y[shown], values[shown], 0.62, color=colour, label=name)
    written = dict(zip(y, values, strict=True))
    if headings and "group_pip" in table:
        totals = table["group_pip"][list(headings.values())].to_numpy(float)
        ax.barh(list(headings), totals, 0.62, color=style.GREY, label="Group")
        written |= dict(zip(headings, totals, strict=True))
    if "prior_pip" in table:
        ax.plot(
            table["prior_pip"].to_numpy(float),
            y,
            "D",
            markersize=4,
            markerfacecolor="white",
            markeredgecolor=style.INK,
            clip_on=False,
            label="Prior",
        )
    for row, value in written.items():
        ax.text(1.02, row, "" if np.isnan(value) else f"{value:.2f}", va="center", size=8)
    name_rows(ax, names)
    for row, text in enumerate(ax.get_yticklabels()):
        text.set_fontweight("bold" if row in headings else "normal")
    ax.set_xlim(0, 1.12)
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1])
    ax.spines["bottom"].set_bounds(0, 1)
    ax.grid(axis="x", color=style.PALE, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.set_xlabel(label)
