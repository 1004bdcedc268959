"""Effects from censored exposures, against those from the same data uncensored.

    python -m calibration.imputation CHECKPOINT [--count 200] [--only curved/linear hidden ...]
                                     [--full-chains]

Each data set has 300 rows and four log-normal exposures that correlate at 0.6, with 30-60% of each
below its limit. Effects are contrasts of fixed profiles, so every analysis has the same truth.
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

import coexpose as cx
from coexpose.sampling.replicates import open_store, run_replicates

N, NAMES = 300, ["a", "b", "c", "d"]
LIMITS = np.exp(special.ndtri([0.6, 0.5, 0.4, 0.3]))
QUARTILE, DECILE = special.ndtri([0.75, 0.9])
COPIES = {"linear": 20, "plsi": 20, "bkmr": 5}
ANALYSES = ("uncensored", "imputed", "substituted", "dropped")
SHORT = {"chains": 1, "warmup": 40, "draws": 60, "ess": 50}


def straight(z):
    return z[:, :3] @ [0.4, 0.5, 0.3]


def curved(z):
    """A line, a parabola, a plateau and a product."""
    a, b, c, _ = z.T
    return 0.4 * a + 0.4 * b + 0.3 * b**2 + 0.5 * np.tanh(c) + 0.25 * a * c


def hidden(z):
    """The same with a J shape that is almost straight above its limit, and turns below it."""
    a, b, c, _ = z.T
    return 0.4 * a + 0.9 * np.hypot(b + 0.6, 0.7) + 0.5 * np.tanh(c) + 0.25 * a * c


def sigmoid(z):
    """Two responses that level off at both ends, and a line."""
    a, b, c, _ = z.T
    return 0.6 * np.tanh(a - 0.5) + 0.7 * np.tanh(1.5 * b) + 0.3 * c


def effects():
    """Profiles of log exposure, and the weights that make each effect from them."""
    a, b, c, _ = np.eye(4)
    q, tenth = QUARTILE, DECILE
    sums = {
        "all, 25th to 75th": [(1, q * np.ones(4)), (-1, -q * np.ones(4))],
        "a, 25th to 75th": [(1, q * a), (-1, -q * a)],
        "b, 25th to 75th": [(1, q * b), (-1, -q * b)],
        "c, 25th to 75th": [(1, q * c), (-1, -q * c)],
        "bend in b": [(1, tenth * b), (-2, 0 * b), (1, -tenth * b)],
        "a by c": [(s * t, q * (s * a + t * c)) for s in (1, -1) for t in (1, -1)],
    }
    parts = [(name, *part) for name, terms in sums.items() for part in terms]
    weights = [[sign * (name == own) for own, sign, _ in parts] for name in sums]
    return list(sums), np.array([profile for *_, profile in parts]), np.array(weights, float)


EFFECTS, PROFILES, WEIGHTS = effects()
# By scenario: the response, and each method with the number of effects that it can show.
SCENARIOS = {
    "straight": (straight, {"linear": 4, "plsi": 4}),
    "curved": (curved, {"linear": 4, "bkmr": 6}),
    "hidden": (hidden, {"linear": 4, "bkmr": 6}),
    "sigmoid": (sigmoid, {"linear": 4, "bkmr": 4}),
}


def draw(rng, response, n):
    z = rng.multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), n)
    age = 0.3 * z[:, 0] + rng.standard_normal(n)
    y = response(z) + 0.3 * age + rng.standard_normal(n)
    return pd.DataFrame(np.exp(z), columns=NAMES).assign(age=age, y=y)


@cache
def truths(response, method):
    if method == "bkmr":
        return WEIGHTS @ response(PROFILES)
    # A linear model of a curved response estimates the best straight one.
    z = np.log(draw(np.random.default_rng(0), response, 1_000_000)[NAMES].to_numpy())
    return WEIGHTS @ PROFILES @ np.linalg.lstsq(np.c_[z, np.ones(len(z))], response(z))[0][:4]


def replicate(cell, number, full_chains=False):
    scenario, method, analysis = cell.split("/")
    response, methods = SCENARIOS[scenario]
    table = draw(np.random.default_rng([7, number]), response, N)
    roles = {"log": NAMES}
    if analysis == "dropped":
        table = table[(table[NAMES] >= LIMITS).all(axis=1)]
    elif analysis != "uncensored":
        roles["limits"] = dict(zip(NAMES, LIMITS, strict=True))
        roles["nondetects"] = "impute" if analysis == "imputed" else "limit/sqrt2"
    study, options = cx.Study(table, "y", NAMES, ["age"], **roles), {}
    if analysis == "imputed":
        copies = cx.impute(study, 20, seed=number, progress=False)
        options["imputations"] = copies[:: 20 // COPIES[method]]
    if method == "bkmr" and not full_chains:
        options |= SHORT | ({"draws": 15} if options else {})
    fit = getattr(cx, method)(study, seed=number, jobs=1, progress=False, **options)
    found = fit.response(fit.cohort.standardise(np.exp(PROFILES))).combine(WEIGHTS)
    rows = list(zip(EFFECTS, *found.interval(0.95), strict=True))[: methods[method]]
    return [[scenario, method, effect, analysis, *interval] for effect, *interval in rows]


def summarise(rows):
    keys = ["scenario", "method", "effect", "analysis"]
    table = pd.DataFrame(rows, columns=[*keys, "estimate", "se", "lower", "upper"])
    for (scenario, method), part in table.groupby(keys[:2]):
        known = dict(zip(EFFECTS, truths(SCENARIOS[scenario][0], method), strict=True))
        table.loc[part.index, "truth"] = part["effect"].map(known)
    table["cover"] = 100 * table["truth"].between(table["lower"], table["upper"])
    groups = table.groupby(keys, sort=False)
    means = groups[["truth", "estimate", "se", "cover"]].mean().assign(count=groups.size())
    reference = means.xs("uncensored", level="analysis")["estimate"]
    means["ratio"] = means["estimate"] / reference.reindex(means.index.droplevel(-1)).to_numpy()
    # The Monte Carlo error of the ratio, from the differences within data sets.
    table["number"] = groups.cumcount()
    wide = table.pivot(index=[*keys[:3], "number"], columns="analysis", values="estimate")
    errors = wide.sub(wide["uncensored"], axis=0).groupby(keys[:3]).sem()
    means["ratio_se"] = errors.div(reference.abs(), axis=0).stack()
    return means


def main():
    cells = [
        f"{scenario}/{method}/{analysis}"
        for scenario, (_, methods) in SCENARIOS.items()
        for method in methods
        for analysis in ANALYSES
    ]
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint", help="a file of results, from which a run resumes")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument(
        "--only", nargs="*", default=[""], help="beginnings of scenario/method/analysis"
    )
    parser.add_argument(
        "--full-chains",
        action="store_true",
        help="run BKMR to convergence, since the limits of a few dozen draws cover too seldom",
    )
    asked = parser.parse_args()
    work = partial(replicate, full_chains=asked.full_chains)
    warnings.simplefilter("ignore", cx.ConvergenceWarning)  # the chains are short on purpose
    with open_store(asked.checkpoint) as store:
        for cell in (cell for cell in cells if cell.startswith(tuple(asked.only))):
            run_replicates(work, [cell], asked.count, store, 1, None)
        rows = [row for c in cells for _, found in store.results(c, asked.count) for row in found]
    print(summarise(rows).round(3).to_string())


if __name__ == "__main__":
    main()
