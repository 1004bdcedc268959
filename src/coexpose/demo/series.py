"""A generated daily series with a known truth, for the manual and the calibration studies."""

import numpy as np
import pandas as pd
from scipy import signal

from coexpose.errors import check_whole


def demo_series(days: int = 1096, seed: int = 1) -> pd.DataFrame:
    """Respiratory `deaths`, `pm25` and the weather in a made-up city, from 1 January 2012.

    Means and SDs are those of Shanghai in 2012-2014: 32 deaths a day, and 55 ug/m3 of PM2.5. Each
    10 ug/m3 raises the next day's log rate by 0.0049. Winter raises both, so the season confounds,
    and so does temperature. The counts vary 1.3 times as much as Poisson counts.

    Args:
        days: How many days. The default is three years.
        seed: One seed gives one table.

    Returns:
        A frame with a row for each `date`. The weather is `temperature`, `humidity`, `pressure` and
        `wind`.

    Example:
        >>> days = cx.demo_series(days=730)
    """
    check_whole("days", days, 1)
    check_whole("seed", seed, 0)
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2011-12-31", periods=days + 1)

    def season(peak: int) -> np.ndarray:
        return np.cos(2 * np.pi * (dates.day_of_year.to_numpy() - peak) / 365.25)

    def spells(persistence: float) -> np.ndarray:
        shocks = np.sqrt(1 - persistence**2) * rng.standard_normal(days + 1)
        return np.asarray(signal.lfilter([1], [1, -persistence], shocks))

    warm, damp, windy = spells(0.7), spells(0.5), spells(0.3)
    temperature = 17.2 - 12 * season(24) + 2.8 * warm
    pm25 = 45.5 * np.exp(0.36 * season(5) + 0.52 * spells(0.5) - 0.2 * windy)
    winter = np.exp(1.5 * (season(25) - 1))
    log_rate = (
        3.1 + 0.78 * winter + 0.0003 * (temperature - 22) ** 2 - 0.01 * (dates.day_of_week > 4)
    )
    mean = np.exp(log_rate + 0.00049 * (np.roll(pm25, 1) - 55))
    columns = {
        "date": dates,
        "deaths": rng.negative_binomial(mean / 0.3, 1 / 1.3),
        "pm25": pm25.round(1),
        "temperature": temperature.round(1),
        "humidity": (70.3 - 4 * season(0) + 12 * damp).clip(20, 100).round(),
        "pressure": (101.6 + 1.1 * season(10) - 0.3 * warm + 0.3 * spells(0.6)).round(2),
        "wind": (2.65 * np.exp(0.34 * windy)).round(1),
    }
    return pd.DataFrame(columns).iloc[1:].reset_index(drop=True)
