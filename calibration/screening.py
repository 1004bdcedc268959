"""False alarms and finds of the screen of values: python -m calibration.screening [columns] [seed].

Each column is drawn afresh, with its own size and parameters, and goes through `cx.Study` as an
exposure. A warning counts as an alarm, as a refusal does.
"""

import sys
import warnings
from collections import Counter

import numpy as np

import coexpose as cx

SIZES = (20, 50, 100, 300, 1000, 5000)


def rounded(rng, values):
    return values.round(rng.choice([0, 1, 2, 8]))


def normal(rng, n):
    sd = np.exp(rng.uniform(0, 3.5))
    return rounded(rng, rng.normal(rng.uniform(0, 8) * sd, sd, n))


def log_normal(rng, n):
    values = rng.lognormal(rng.uniform(-2, 5), np.log(rng.uniform(1.2, 4)), n)
    digits = rng.choice([2, 3, 12])  # significant, as a laboratory reports them
    return np.array([float(f"{value:.{digits}g}") for value in values])


def counts(rng, n):
    shape = np.exp(rng.uniform(-1, 5))  # from very overdispersed to Poisson
    return rng.poisson(np.exp(rng.uniform(-0.5, 4)) * rng.gamma(shape, 1 / shape, n))


def ages(rng, n):
    if rng.random() < 0.5:
        return rng.integers(rng.integers(0, 50), rng.integers(60, 101), n)
    return rng.normal(rng.uniform(40, 75), 13, n).round().clip(18, rng.choice([80, 85, 99, 110]))


def scores(rng, n):
    ceiling = rng.choice([7, 9, 10, 30, 77, 99, 100])
    return rounded(rng, ceiling * rng.normal(rng.uniform(0.6, 0.95), 0.2, n)).clip(0, ceiling)


def tied(rng, n):
    values = rng.lognormal(rng.uniform(0, 3), rng.uniform(0.5, 1.3), n)
    limit = np.quantile(values, rng.uniform(0.2, 0.8))
    zeros, heaps = values * (values > limit), limit * np.round(values / limit)
    return [zeros, heaps, np.where(values > limit, values, limit / np.sqrt(2))][rng.integers(3)]


# By kind of clean column: how to draw it, and whether it is logged.
CLEAN = {
    "normal": (normal, False),
    "log-normal": (log_normal, False),
    "log-normal, logged": (log_normal, True),
    "counts": (counts, False),
    "ages": (ages, False),
    "scores with a ceiling": (scores, False),
    "heavy ties": (tied, False),
}


def with_codes(values, codes):
    return np.r_[codes, values[len(codes) :]]


def with_slips(values, count, factor):
    return np.r_[factor * values[:count], values[count:]]


SPOILT = {
    "one age of 777": lambda rng, n: with_codes(rng.integers(20, 81, n), [777]),
    "three ages of 99": lambda rng, n: with_codes(rng.integers(20, 81, n), [99] * 3),
    "one 9 after 1-5": lambda rng, n: with_codes(rng.integers(1, 6, n), [9]),
    "one 7 after 1-5": lambda rng, n: with_codes(rng.integers(1, 6, n), [7]),
    "one -9 in a log-normal": lambda rng, n: with_codes(rng.lognormal(0, 1, n).round(2), [-9]),
    "one BMI times 10": lambda rng, n: with_slips(rng.normal(27, 5, n), 1, 10),
    "one log-normal (GSD 2) times 1,000": lambda rng, n: with_slips(
        rng.lognormal(0, 0.7, n), 1, 1e3
    ),
    "one log-normal (GSD 4) times 1,000": lambda rng, n: with_slips(
        rng.lognormal(0, 1.4, n), 1, 1e3
    ),
}


def alarm(values, logged=False):
    """What the study says of a column, if anything."""
    data = {"y": np.linspace(0, 1, len(values)), "x": values}
    try:
        with warnings.catch_warnings(action="error", category=cx.CoexposeWarning):
            cx.Study(data, "y", "x", log=["x"] * logged)
    except (cx.InputError, cx.CoexposeWarning) as error:
        return str(error)
    return ""


def false_alarms(columns, seed):
    """The kind, size and message of each clean column that raises an alarm."""
    rng, kinds = np.random.default_rng(seed), list(CLEAN)
    for k in range(columns):
        kind, n = kinds[k % len(kinds)], SIZES[k % len(SIZES)]
        draw, logged = CLEAN[kind]
        if message := alarm(draw(rng, n), logged):
            yield kind, n, message


def main(columns=1000, seed=1):
    found = list(false_alarms(int(columns), int(seed)))
    print(f"{len(found)} of {columns} clean columns raise an alarm.")
    print("By size:", dict(Counter(n for _, n, _ in found)))
    for kind, n, message in found:
        print(f"  {kind}, {n} rows: {message[:70]}")
    rng = np.random.default_rng([int(seed), 1])
    print(f"Found of 100 spoilt columns, with {SIZES} rows:")
    for fault, draw in SPOILT.items():
        print(f"  {fault}:", [sum(bool(alarm(draw(rng, n))) for _ in range(100)) for n in SIZES])


if __name__ == "__main__":
    main(*sys.argv[1:])
