"""`cx.plsi` with its 500 bootstrap refits, against 501 fits by the method of Wang et al. (2020).

    python -m benchmarks.plsi [gaussian poisson quantile cox mixed scaling]

That method hands the criterion of an mgcv fit to `optim`. One such fit is timed, and multiplied.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import coexpose as cx
from benchmarks.timing import REAL, cpu_time, run_r, show

EXPOSURES = [
    *("a_tocopherol", "g_tocopherol", "retinyl_palmitate", "retinol"),
    *("pncb", "pcb194", "hxcdf", "trans_b_carotene"),
]
COVARIATES = ["age", "female", "black", "mexican", "other_race", "other_hispanic"]
FITS = 501
# The file, its roles, the peer's family, and the peer's recorded seconds for one fit. The quantile
# peer needs qgam and the mixed one takes minutes, so only their recorded figures are used.
JOBS = {
    "gaussian": ("nhanes_analysis", {"outcome": "y"}, "gaussian()", 4.2),
    "poisson": ("sim_count", {"outcome": "count", "family": "poisson"}, "poisson()", 8.6),
    "quantile": ("nhanes_analysis", {"outcome": "y"}, None, 7.0),
    "cox": ("sim_cox", {"outcome": cx.Survival("time", "event")}, "cox.ph()", 15.0),
    "mixed": ("sim_longitudinal", {"outcome": "y", "subject": "id", "visit": "visit"}, None, 257.0),
}
PEER = """
d <- read.csv("{path}")
X <- as.matrix(d[c({exposures})])
d$w <- if ("event" %in% names(d)) d$event else 1
criterion <- function(theta) {{
  d$u <- drop(X %*% c(1, theta)) / sqrt(1 + sum(theta^2))
  gam({outcome} ~ s(u, k = 10) + {covariates}, {family}, d, weights = w, method = "ML")$gcv.ubre
}}
seconds <- system.time(optim(c({start}), criterion, method = "BFGS"))
cat(seconds[["user.self"]] + seconds[["sys.self"]], "\\n")
"""


def against_the_peer(job):
    name, roles, family, recorded = JOBS[job]
    path, options = REAL / f"{name}.csv", {"quantile": 0.25} if job == "quantile" else {}
    study = cx.Study(path, exposures=EXPOSURES, covariates=COVARIATES, **roles)
    run = partial(cx.plsi, study, seed=1, jobs=1, progress=False, **options)
    run(bootstrap=2)
    ours, fit = cpu_time(run)
    theirs = None
    if family is not None:
        # The parametric slopes miss the Cox file's U-shaped link, so it starts near the answer.
        start = (fit.weights().round(1) if job == "cox" else fit.counterpart())["estimate"]
        code = PEER.format(
            path=path.as_posix(),
            exposures=", ".join(f'"{exposure}"' for exposure in EXPOSURES),
            outcome="time" if job == "cox" else roles["outcome"],
            covariates=" + ".join(COVARIATES),
            family=family,
            start=", ".join(map(str, start.iloc[1:] / start.iloc[0])),
        )
        theirs = run_r("mgcv", code)
    theirs = None if theirs is None else FITS * theirs
    show(job, "mgcv in optim", ours, theirs, unit="s", target=500, recorded=FITS * recorded)


def scaling():
    """Time and peak memory by rows, with eight exposures and a U-shaped link."""
    for outcome in ("y", cx.Survival("time", "event")):
        for n in (5_000, 50_000, 500_000):
            rng = np.random.default_rng(1)
            data = pd.DataFrame(
                rng.normal(size=(n, 8)) + rng.normal(size=(n, 1)), columns=EXPOSURES
            )
            eta = (data @ np.linspace(0.5, -0.3, 8)) ** 2 / 4
            data["age"], data["y"] = rng.uniform(20, 80, n), eta + rng.normal(size=n)
            data["time"], data["event"] = rng.exponential(np.exp(-eta)), rng.binomial(1, 0.8, n)
            study = cx.Study(data, outcome=outcome, exposures=EXPOSURES, covariates=["age"])
            run = partial(cx.plsi, study, seed=1, jobs=1, progress=False)
            if n == 5_000:
                run(bootstrap=2)  # loads the compiled code
            seconds, _ = cpu_time(partial(run, bootstrap=10))
            tracemalloc.start()  # slows small fits, so it has a run of its own
            cpu_time(partial(run, bootstrap=2))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            job = f"{study.cohort.family}, {n:,} rows, 10 refits"
            print(f"{job}: {seconds:.2f} s, {peak / 1e6:,.0f} MB", flush=True)


def main(jobs=()):
    for job in jobs or (*JOBS, "scaling"):
        if job == "scaling":
            scaling()
        else:
            against_the_peer(job)


if __name__ == "__main__":
    main(sys.argv[1:])
