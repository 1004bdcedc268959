"""A generated occupational cohort with a known truth, for profile and excess-hazard regression."""

import numpy as np
import pandas as pd

from coexpose.errors import check_between, check_whole

AGE_CUTS = (40, 55, 70)
BASELINE = np.array([1.8e-5, 3.9e-4, 1.6e-3, 2.7e-3])  # deaths a year, in each interval of age
UNEXPOSED = 0.04
_DOSES = ("radon", "gamma", "dust")
_JOBS = ("early hewer", "late hewer", "early underground", "late underground", "surface")
_DURATIONS = ("1-5", "6-12", "13-18", "19+")
# A row for each exposed group.
_SHARE = np.array([0.13, 0.12, 0.15, 0.10, 0.16, 0.20, 0.14])
_EXCESS = np.array([0.0, 0.1, 0.2, -0.2, 0.5, 0.9, 1.6])
_MEDIANS = np.array(
    [
        [0.3, 2.0, 0.05, 30],
        [1.8, 7.0, 0.25, 24],
        [5.0, 18.0, 0.7, 31],
        [11.0, 65.0, 2.4, 26],
        [12.0, 35.0, 1.1, 25],
        [26.0, 75.0, 2.1, 22],
        [55.0, 170.0, 4.2, 30],
    ]
)
_LOG_SDS = np.outer([1.0, 0.7, 0.5, 0.35, 0.3, 0.22, 0.19], [1, 1, 1.3, 0]) + np.eye(4)[3] * 0.16
_ZERO = np.outer([0.6, 0.15, 0.03, 0.01, 0.01, 0.0, 0.0], [1, 0.01, 1.45])
_JOB = np.array(
    [
        [1, 1, 2, 4, 12],
        [2, 3, 4, 9, 2],
        [7, 2, 8, 2, 1],
        [1, 8, 1, 9, 1],
        [4, 4, 8, 3, 1],
        [3, 9, 6, 1, 1],
        [10, 5, 3, 1, 1],
    ]
)
_SEDIMENTARY = np.array([0.1, 0.15, 0.05, 0.85, 0.05, 0.03, 0.03])
_DURATION = np.array(
    [
        [12, 5, 2, 1],
        [12, 6, 1, 1],
        [7, 9, 3, 1],
        [2, 8, 8, 2],
        [2, 7, 8, 3],
        [1, 2, 8, 9],
        [1, 1, 4, 14],
    ]
)


def demo_miners(n: int = 3377, seed: int = 1, *, mortality: float = 1.0) -> pd.DataFrame:
    """Made-up uranium miners, followed from `entry` to `exit` (ages) for lung cancer (`died`).

    They fall into seven overlapping groups, and 4% are unexposed (`group` 0). A group sets the
    doses of `radon`, `gamma` and `dust`, some of them zero; `first_age`, `job`, `mine` and
    `duration`; and the true `excess` hazard ratio. The baseline changes at 40, 55 and 70, and is
    multiplied by `mortality`. At the defaults about 94 die.

    Args:
        n: How many miners.
        seed: One seed gives one table.
        mortality: What the baseline hazard is multiplied by. Raise it to keep enough deaths in a
            small cohort.

    Returns:
        A frame with a row for each miner.

    Example:
        >>> miners = cx.demo_miners(800, mortality=6)
    """
    check_whole("n", n, 1)
    check_whole("seed", seed, 0)
    check_between("mortality", mortality, 0)
    rng = np.random.default_rng(seed)
    group = rng.choice(len(_SHARE), n, p=_SHARE)
    exposed = rng.random(n) > UNEXPOSED

    def level(odds: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        bounds = odds.cumsum(axis=1) / odds.sum(axis=1, keepdims=True)
        return np.array(names)[(rng.random((n, 1)) > bounds[group, :-1]).sum(axis=1)]

    values = _MEDIANS[group] * np.exp(_LOG_SDS[group] * rng.standard_normal((n, 4)))
    values[:, :3] *= (rng.random((n, 3)) > _ZERO[group]) & exposed[:, None]
    exposed = values[:, :3].any(axis=1)
    excess, entry = _EXCESS[group] * exposed, values[:, 3]

    edges = np.array([0, *AGE_CUTS, np.inf])
    starts = np.maximum(entry[:, None], edges[:-1])
    deaths = starts + rng.exponential(size=(n, 4)) / (mortality * BASELINE * (1 + excess[:, None]))
    death = np.where(deaths < edges[1:], deaths, np.inf).min(axis=1)
    censoring = np.minimum(entry + 51 * rng.beta(3.2, 1.7, n), np.maximum(85, entry + 1))
    return pd.DataFrame(
        {
            "entry": entry,
            "exit": np.minimum(death, censoring),
            "died": (death <= censoring).astype(int),
            **dict(zip((*_DOSES, "first_age"), values.T, strict=True)),
            "job": level(_JOB, _JOBS),
            "mine": np.where(rng.random(n) < _SEDIMENTARY[group], "sedimentary", "granite"),
            "duration": level(_DURATION, _DURATIONS),
            "group": (group + 1) * exposed,
            "excess": excess,
        }
    )
