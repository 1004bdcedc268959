"""Bias, coverage and test sizes of `cx.plsi`, on the designs of Wang et al. (2020).

    python -m calibration.plsi [model | bootstrap | tests] [--sets 200] [--only cox:quadratic ...]

Exposures and covariates are the paper's 800 people. Each line is one design, and a
bootstrap study also reports after every 50 data sets.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import coexpose as cx
from benchmarks.timing import REAL

WEIGHTS = np.array([0.56, 0.49, 0.42, 0.14, 0.07, -0.21, -0.28, -0.35])
WEIGHTS /= np.linalg.norm(WEIGHTS)
COVARIATES = {
    "age": 0.005,
    "female": -0.076,
    "black": -0.138,
    "mexican": 0.175,
    "other_race": 0.409,
    "other_hispanic": 0.355,
}
LINKS = {
    "identity": lambda u: u,
    "quadratic": lambda u: u**2,
    "cubic": lambda u: 0.2 * u**3 - u**2 + 3 * u,
    "gentle": lambda u: 0.15 * (0.2 * u**3 - u**2 + 3 * u),
    "shallow": lambda u: 0.4 * u**2,
    "slight": lambda u: u + 0.03 * u**2,  # a bend of about one and a half standard errors
    "flat": lambda u: 0 * u,
}
PAPER = ("identity", "quadratic", "cubic")
STUDIES = {
    "model": [
        *(f"{outcome}:{link}" for outcome in ("gaussian", "cox", "mixed") for link in PAPER),
        *("multinomial:quadratic", "multinomial:shallow", "binomial:identity"),
        *("gaussian:slight", "ar1:quadratic", "poisson:gentle", "negbin:gentle"),
        *("quantile:identity", "quantile:quadratic"),
    ],
    "bootstrap": [*(f"gaussian:{link}" for link in PAPER), "cox:quadratic"],
    "tests": [f"{outcome}:flat" for outcome in ("gaussian", "binomial", "cox", "quantile")],
}
TAU = 0.25


@cache
def people():
    return pd.read_csv(REAL / "nhanes_analysis.csv").iloc[:, 3:17]


def simulate(outcome, link, rng):
    """A study, and the options that fit it."""
    data = people().copy()
    exposures, n = list(data.columns[:8]), len(data)
    index = data[exposures].to_numpy() @ WEIGHTS
    adjustment = data[list(COVARIATES)].to_numpy() @ list(COVARIATES.values())
    eta, roles, options = link(index) + adjustment, {"outcome": "y"}, {}
    if outcome == "gaussian":
        data["y"] = eta + rng.standard_normal(n)
    elif outcome == "quantile":
        data["y"], options = eta + rng.gamma(3, 0.6, n), {"quantile": TAU}
    elif outcome == "binomial":
        data["y"] = rng.binomial(1, special.expit(eta))
    elif outcome in ("poisson", "negbin"):
        frailty = rng.gamma(3, 1 / 3, n) if outcome == "negbin" else 1
        data["y"], roles["family"] = rng.poisson(np.exp(1 + eta) * frailty), outcome
    elif outcome == "multinomial":
        logits = np.c_[0 * eta, 2 * index + adjustment, link(index) - 0.5 - adjustment]
        if link is LINKS["shallow"]:
            logits[:, 1] = 0.8 * index + adjustment
        data["y"], roles["family"] = (logits + rng.gumbel(size=(n, 3))).argmax(axis=1), outcome
    elif outcome == "cox":
        times, limits = rng.exponential(np.exp(-eta)), rng.exponential(size=n)
        limits *= np.quantile(times / limits, 0.8)  # censors a fifth
        data["time"], data["event"] = np.minimum(times, limits), (times <= limits) * 1
        roles["outcome"] = cx.Survival("time", "event")
    else:
        errors = rng.standard_normal((n, 6))
        for visit in range(1, 6):
            errors[:, visit] = 0.4 * errors[:, visit - 1] + 0.84**0.5 * errors[:, visit]
        y = (eta + rng.standard_normal(n))[:, None] + np.arange(1, 7) + 1.5 * errors
        who, when = np.nonzero(np.arange(6) < rng.integers(2, 7, n)[:, None])
        data = data.iloc[who].reset_index(drop=True).assign(id=who, visit=when + 1, y=y[who, when])
        roles |= {"subject": "id", "visit": "visit"}
        options = {"ar1": outcome == "ar1"}
    roles["trust"] = "y" if "y" in data else ()  # a steep link makes wild outcomes
    return cx.Study(data, exposures=exposures, covariates=list(COVARIATES), **roles), options


def measure(design, number, bootstrap):
    outcome, name = design.split(":")
    link = LINKS[name]
    rng, refused = np.random.default_rng([number, *design.encode()]), 0
    while True:
        study, options = simulate(outcome, link, rng)
        try:
            fit = cx.plsi(
                study, bootstrap=bootstrap, seed=number, jobs=1, progress=False, **options
            )
            break
        except cx.InputError as error:
            # A small ethnic group can miss an outcome category altogether.
            if "Separation" not in str(error):
                raise
            refused += 1
    tests = fit.linearity()["p_value"]
    result = {"identified": fit.identified, "curved": tests["linear"] < 0.05, "refused": refused}
    if name == "flat":
        return result | {"flat at 5%": tests["flat"] < 0.05}
    weights, z = fit.weights(), fit.cohort.quantiles(np.array([0.75, 0.5, 0.25]))
    # The index of the data's own standardised exposures, which repeated rows rescale slightly.
    centre, scale = fit.cohort.centre_and_scale
    truth = WEIGHTS * scale / np.linalg.norm(WEIGHTS * scale)
    # Every exposure from its first quartile to its third, and how far that change is from a line.
    contrasts = np.array([[1.0, 0, -1], [1, -2, 1]])
    changes = contrasts @ link((centre + scale * z) @ WEIGHTS)
    last = 0 if fit.parts is None else len(fit.parts) - 1
    effect = fit.response(z, part=last).combine(contrasts).interval(0.95)
    covered = (effect.lower <= changes) & (changes <= effect.upper)
    result |= {
        "error": weights["estimate"].to_numpy() - truth,
        "se": weights["se"].to_numpy(),
        "coverage": np.mean((weights["lower"] <= truth) & (truth <= weights["upper"])),
        "effect": effect.estimate[0],
        "effect se": effect.se[0],
        "effect coverage": covered[0],
        "bend coverage": covered[1],
        "right optimum": weights["estimate"].to_numpy() @ truth > 0.9,
        "converged": fit.converged,
    }
    if bootstrap:
        result["failed refits"] = fit.statistics()["value"]["failed refits"]
    if outcome == "quantile":
        fitted = fit.predict(covariates=True)["estimate"]
        result["below"] = np.mean(fit.cohort.y < fitted)
        result["new data below"] = np.mean(simulate(outcome, link, rng)[0].cohort.y < fitted)
    return result


def summarise(results):
    runs, figures = pd.DataFrame(results), {}
    if "error" in runs:
        errors, se = np.stack(runs.pop("error")), np.stack(runs.pop("se"))
        figures["largest bias"] = np.abs(errors.mean(axis=0)).max()
        figures["SE / SD"] = np.mean(np.nanmean(se, axis=0) / errors.std(axis=0))
        figures["effect SE / SD"] = runs.pop("effect se").mean() / runs.pop("effect").std()
    return figures | runs.mean().to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=list(STUDIES))
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--resamples", type=int, default=500)
    parser.add_argument("--only", nargs="+")
    asked = parser.parse_args()
    warnings.simplefilter("ignore", cx.CoexposeWarning)
    bootstrap = asked.resamples * (asked.study == "bootstrap")
    for design in asked.only or STUDIES[asked.study]:
        runs = []
        for number in range(asked.sets):
            runs.append(measure(design, number, bootstrap))
            if len(runs) == asked.sets or (bootstrap and len(runs) % 50 == 0):
                figures = (f"{name} {value:.3f}" for name, value in summarise(runs).items())
                print(design, f"{len(runs)} sets", *figures, sep="; ", flush=True)


if __name__ == "__main__":
    main()
