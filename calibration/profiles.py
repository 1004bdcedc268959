"""Mixing and coverage on generated miners: python -m calibration.profiles STUDY [COUNT].

STUDY is starts, smooth, coverage or slopes.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import coexpose as cx
from coexpose.demo.miners import AGE_CUTS

DOSES = ["radon", "gamma", "dust"]
EXPOSURES = [*DOSES, "first_age", *map(cx.Category, ["job", "mine", "duration"])]
OUTCOME = cx.Survival("exit", "died", entry="entry")
DAYS = [(23.7, 4.9e8), (35.5, 2.6e7), (88.1, 1.6e7), (29.7, 3.2e6)]
TABLE_2 = cx.ProfilesPrior(
    alpha_range=(0.3, 10),
    means={
        "gamma": (0.1, 2.25),
        "radon": (-2.3, 8.08),
        "dust": (1.01, 11.79),
        "first_age": (0, 1e6),
    },
    sd_limit=100,
    dirichlet=0.5,
    excess=(0, 1e6),
    baseline=tuple((shape, rate / 365.25) for shape, rate in DAYS),
)
MORTALITY = 10  # times the usual, in the small cohorts


def _mixing(name, frame, seed, **options):
    """The four chains start from 2, 50, 20 and 8 clusters, with alpha 0.5, 9.5, 3.5 and 6.5."""
    began = time.process_time()
    study = cx.Study(frame, OUTCOME, EXPOSURES)
    fit = cx.profiles(study, cuts=AGE_CUTS, seed=seed, jobs=1, **options)
    table, means = fit.diagnostics(), fit.posterior.draws["clusters"].mean(axis=1)
    print(
        f"{name}, seed {seed}: {time.process_time() - began:.0f} s, converged {fit.converged}; "
        f"clusters by chain {means.round(2)}, R-hat {table['rhat'].get('clusters', 1):.3f}; "
        f"largest R-hat {table['rhat'].max():.3f}, least ESS {table['ess_bulk'].min():.0f}",
        flush=True,
    )


def starts(count=3):
    for seed in range(1, count + 1):
        _mixing("Default priors", cx.demo_miners(seed=seed), seed)
        _mixing("The paper's priors", cx.demo_miners(seed=seed), seed, prior=TABLE_2)


def smooth(draws=4455):
    """Doses that vary together within groups, so that the model needs many overlapping clusters."""
    frame = cx.demo_miners()
    frame[DOSES] *= np.random.default_rng(1).lognormal(0, 0.4, (len(frame), 1))
    _mixing("Smooth doses", frame, 1, draws=draws)


def _inside(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).mean()


def _summarise(rows):
    print(f"{len(rows)} cohorts\n{pd.DataFrame(rows).agg(['mean', 'sem']).round(3)}", flush=True)


def coverage(count=100):
    """A cluster's truth is its members' mean."""
    rows = []
    for seed in range(count):
        frame = cx.demo_miners(500, seed, mortality=MORTALITY)
        study = cx.Study(frame, OUTCOME, EXPOSURES)
        fit = cx.profiles(study, cuts=AGE_CUTS, chains=2, draws=200, seed=seed, jobs=1)
        truth, row = frame["excess"].groupby(fit.labels()).mean(), {"deaths": frame["died"].sum()}
        for level in (0.95, 0.8):
            risks = fit.risks(level=level, smallest=5).drop(0)
            row[f"clusters, {level:.0%}"] = _inside(risks, truth[risks.index])
        people = fit.predict()[frame["group"] > 0]
        row["people, 95%"] = _inside(people, np.log1p(frame["excess"][people.index]))
        rows.append(row)
        if len(rows) % 25 == 0 or len(rows) == count:
            _summarise(rows)


def slopes(count=100):
    """`cx.excess_hazard` of two correlated doses, only one of which acts."""
    rows = []
    for seed in range(count):
        rng, frame = np.random.default_rng(seed), cx.demo_miners(500, seed)
        death = frame["entry"] + rng.exponential(1 / (0.006 * (1 + 0.03 * frame["radon"])))
        frame = frame.assign(died=death < frame["exit"], exit=np.minimum(death, frame["exit"]))
        study = cx.Study(frame, OUTCOME, DOSES[:2])
        table = cx.excess_hazard(study, cuts=AGE_CUTS, seed=seed, jobs=1).excess()
        rows.append({"radon": _inside(table[:1], 0.03), "gamma": _inside(table[1:], 0)})
    _summarise(rows)


def main(study="coverage", *count):
    warnings.simplefilter("ignore", cx.ConvergenceWarning)
    studies = {"starts": starts, "smooth": smooth, "coverage": coverage, "slopes": slopes}
    studies[study](*map(int, count))


if __name__ == "__main__":
    main(*sys.argv[1:])
