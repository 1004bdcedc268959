"""The chains of one parameter."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from coexpose.arrays import Array
from coexpose.figures import style

MOST_DRAWN = 400  # draws a chain; more would only fill the same ink


def traces(ax: Axes, draws: Array, title: str) -> None:
    """Draw (chains, draws). An indicator shows its running mean, as 0s and 1s overprint."""
    values = draws.astype(float)
    steps = np.arange(1, values.shape[1] + 1)
    indicator = np.isin(values, (0, 1)).all()
    if indicator:
        values = values.cumsum(axis=1) / steps
        ax.set_ylabel("Running mean")
    shown = slice(None, None, -(-len(steps) // MOST_DRAWN))
    for chain, trace in enumerate(values):
        width = 0.9 if indicator else 0.45
        ax.plot(steps[shown], trace[shown], color=style.colour(chain), linewidth=width, alpha=0.8)
    ax.set_title(title, loc="left", size=8, y=1)
    ax.margins(x=0)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
