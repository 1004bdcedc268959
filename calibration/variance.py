"""How often each method finds an effect where there is none, but the variance is unequal.

    python -m calibration.variance REPLICATES [CASE ...] [--constant] [--seed N]

The exposures are twelve logged urinary metals of NHANES 2011-12, adjusted for age, sex, race and
creatinine. Each data set has its own rows, and its own metal with which the outcome's SD changes.
`--constant` fits with variance="constant", to show what the allowance is worth.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd

import coexpose as cx
from benchmarks.timing import REAL
from validation.cohorts import URINARY_METALS as METALS

COVARIATES = ["RIDAGEYR", "RIAGENDR", "RIDRETH1", "URXUCR"]
RUN = {"jobs": 1, "progress": False}
SHORT = {"chains": 2, "warmup": 100, "draws": 100}
# The outcome's SD, by the metal's standardised log. A test of the variance often misses mild ones.
FORMS = {
    "constant": lambda z: np.ones(len(z)),
    "mild rise": lambda z: np.exp(0.12 * z),
    "steep rise": lambda z: np.exp(0.4 * z),
    "hinge": lambda z: 1 + 0.3 * z.clip(0),
    "mild U": lambda z: np.sqrt(1 + 0.2 * z**2),
}


@cache
def people():
    files = [REAL / "nhanes_2011" / name for name in ("UHM_G.XPT", "DEMO_G.XPT")]
    table = cx.read(files, join="SEQN")
    return table[[*METALS, *COVARIATES, "INDFMPIR"]].dropna()


def drawn(rng, n, form, metal):
    """n real rows. `y` has no effect of any metal, and `repeated` adds an intercept by `id`."""
    rows = people().sample(n, random_state=rng).reset_index(drop=True)
    logs = np.log(rows[metal].to_numpy())
    noise = FORMS[form]((logs - logs.mean()) / logs.std()) * rng.normal(size=n)
    y, subject = 0.01 * rows["RIDAGEYR"] + noise, np.arange(n) // 3
    return rows.assign(y=y, id=subject, repeated=y + rng.normal(0, 0.7, n)[subject])


def study_of(rows, outcome="y", exposures=METALS, covariates=COVARIATES, **roles):
    logged = [*exposures, "URXUCR"]
    return cx.Study(
        rows, outcome, exposures, covariates, log=logged, trust=[outcome, *logged], **roles
    )


def excludes_zero(row):
    return row["lower"] > 0 or row["upper"] < 0


def findings(fit, metal):
    """What any method can find: the metal's effect, the mixture's, or some exposure to select."""
    return {
        "single": excludes_zero(fit.single().loc[metal, 0.5]),
        "overall": excludes_zero(fit.overall().loc[0.75]),
        "selects": fit.importance()["selected"].any(),
    }


def linear(rows, metal, **options):
    return findings(cx.linear(study_of(rows), **options), metal)


def mixed(rows, metal, **options):
    return findings(cx.linear(study_of(rows, "repeated", subject="id"), **options), metal)


def subgroups(rows, metal, **options):
    covariates = [name for name in COVARIATES if name != "RIAGENDR"]
    fit = cx.linear(study_of(rows, covariates=covariates, modifier="RIAGENDR"), **options)
    tests = fit.modification_test()["p_value"] < 0.05
    return {"the metal's differs": tests[metal], "any difference": tests.iloc[0]}


def imputed(rows, metal, **options):
    limits = {metal: rows[metal].quantile(0.3)}
    return findings(cx.linear(study_of(rows, limits=limits), imputations=5, **options), metal)


def qgcomp(rows, metal, **options):
    return findings(cx.qgcomp(study_of(rows), **options), metal)


def wqs(rows, metal, **options):
    return findings(cx.wqs(study_of(rows), holdouts=10, bootstrap=0, **options), metal)


def plsi(rows, metal, **options):
    fit = cx.plsi(study_of(rows), bootstrap=50, **options)
    tests = fit.linearity()["p_value"] < 0.05
    return findings(fit, metal) | {"not flat": tests["flat"], "not linear": tests["linear"]}


def profiles(rows, metal, **options):
    """On three metals, since the chains do not converge on twelve."""
    exposures = [metal, *[other for other in METALS if other != metal][:2]]
    fit = cx.profiles(
        study_of(rows, exposures=exposures), selection="component", **SHORT, **options
    )
    found = findings(fit, metal)
    del found["selects"]  # real exposures shape the clusters whatever the outcome is
    above = fit.risks(smallest=5)["above_mean"]
    pip = fit.importance()["pip"][metal]
    return found | {"a cluster's risk": ((above - 0.5).abs() > 0.475).mean(), "mean PIP": pip}


def bkmr(rows, metal, **options):
    return findings(cx.bkmr(study_of(rows), **SHORT | {"warmup": 40}, **options), metal)


def npb(rows, metal, **options):
    return findings(cx.npb(study_of(rows), **SHORT, **options), metal)


CASES = [bkmr, npb, linear, mixed, subgroups, imputed, qgcomp, wqs, plsi, profiles]


def rates(case, n, form, replicates, seed, variance):
    """The share of data sets with each finding."""
    found = []
    for replicate in range(replicates):
        rng = np.random.default_rng([seed, n, list(FORMS).index(form), replicate])
        metal = METALS[replicate % len(METALS)]
        rows = drawn(rng, n, form, metal)
        found.append(case(rows, metal, variance=variance, seed=replicate, **RUN))
    return pd.DataFrame(found).mean()


def main():
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser()
    parser.add_argument("replicates", type=int)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 1000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--constant", action="store_const", const="constant")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    warnings.simplefilter("ignore", cx.CoexposeWarning)
    for name in asked.cases:
        table = {
            (n, form): rates(cases[name], n, form, asked.replicates, asked.seed, asked.constant)
            for n in asked.rows
            for form in asked.forms
        }
        print(f"\n{name}: % of {asked.replicates} data sets")
        print((100 * pd.DataFrame(table).T).round(1), flush=True)


if __name__ == "__main__":
    main()
