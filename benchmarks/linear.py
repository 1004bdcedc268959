"""`cx.linear` beside statsmodels on 100,000 rows, and what a survey design adds."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

import coexpose as cx
from benchmarks.timing import cpu_time, show

ROWS = 100_000
EXPOSURES, COVARIATES = [f"z{j}" for j in range(8)], [f"x{j}" for j in range(6)]
OUTCOMES = {"linear": "y", "logistic": "case", "Cox": cx.Survival("time", "event")}


def people(n):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(n, 14)) + 0.7 * rng.normal(size=(n, 1))
    eta = values @ rng.normal(0, 0.2, 14)
    return pd.DataFrame(values, columns=EXPOSURES + COVARIATES).assign(
        y=rng.normal(eta),
        case=rng.binomial(1, expit(eta - 1)),
        time=np.ceil(1000 * rng.exponential(np.exp(-eta))).clip(max=3650),
        event=rng.binomial(1, 0.3, n),
        weight=rng.lognormal(0, 0.7, n),
        stratum=rng.integers(0, 50, n),
        psu=rng.integers(0, 2, n),
    )


def ours(data, outcome, survey=None):
    """Seconds to check a study, seconds to fit it, and the estimates in the columns' units."""
    checks, fits = [], []
    for _ in range(7):
        # A new study each time, since one keeps its standardised columns.
        seconds, study = cpu_time(
            lambda: cx.Study(data, outcome, EXPOSURES, COVARIATES, survey=survey)
        )
        checks.append(seconds)
        seconds, table = cpu_time(lambda study=study: cx.linear(study).coefficients())
        fits.append(seconds)
    units = np.r_[study.cohort.centre_and_scale[1], np.ones(len(COVARIATES))]
    return np.median(checks), np.median(fits), table["estimate"].to_numpy() / units


def theirs(data, name):
    """Seconds for estimates and standard errors from ready arrays, and the estimates."""
    x = np.c_[data[EXPOSURES + COVARIATES], np.ones(len(data))]
    y, case, time, event = (data[column].to_numpy() for column in ("y", "case", "time", "event"))
    fit = {
        "linear": lambda: sm.OLS(y, x).fit(),
        "logistic": lambda: sm.Logit(case, x).fit(disp=0),
        "Cox": lambda: sm.PHReg(time, x[:, :-1], event, ties="efron").fit(),
    }[name]

    def run():
        result = fit()
        return result.params, result.bse

    seconds, (estimates, _) = cpu_time(run, 1 if name == "Cox" else 7)
    return seconds, estimates[:14]


def main():
    data, survey = people(ROWS), cx.Survey("weight", strata="stratum", psu="psu")
    for name, outcome in OUTCOMES.items():
        checks, fit, estimates = ours(data, outcome)
        peer, known = theirs(data, name)
        np.testing.assert_allclose(estimates, known, atol=1e-6)
        show(f"{name}, {ROWS:,} rows", "statsmodels", fit, peer, unit="s", target=2)
        designed = ours(data, outcome, survey)[1]
        print(f"  Study's checks {checks:.3g} s; a survey design costs {designed / fit:.1f}x")


if __name__ == "__main__":
    main()
