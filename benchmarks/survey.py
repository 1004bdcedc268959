"""What a design costs, and how long `--method all` takes: python -m benchmarks.survey [all]."""

import sys
import tempfile
import time

import numpy as np
import pandas as pd

import coexpose as cx
from benchmarks.timing import REAL, cpu_time
from coexpose.cli import main as command

FILE = REAL / "nhanes_analysis.csv"
COLUMNS = list(pd.read_csv(FILE, nrows=0))
ROLES = {"outcome": "y", "exposures": COLUMNS[3:11], "covariates": COLUMNS[11:17]}


def designs():
    """The file has NHANES's weights but not its units, so 15 strata of 2 are dealt at random."""
    data, psu = pd.read_csv(FILE), np.random.default_rng(0).integers(30, size=800)
    data = data.assign(stratum=psu // 2, psu=psu)
    survey = cx.Survey("weight", "stratum", "psu")
    studies = cx.Study(data, **ROLES), cx.Study(data, **ROLES, survey=survey)
    for method in ["linear", "qgcomp", "wqs", "plsi", "npb", "bkmr"]:
        fit, repeats = getattr(cx, method), 1 if method in ("bkmr", "wqs", "plsi") else 5
        plain, designed = (
            cpu_time(lambda s=s, fit=fit: fit(s, seed=1, jobs=1).summary(), repeats)[0]
            for s in studies
        )
        print(
            f"{method}: {plain:.3g} s, {designed:.3g} s with the design, {designed / plain:.1f}x",
            flush=True,
        )


def everything():
    roles = [f"--{role}={name}" for role, names in ROLES.items() for name in np.ravel(names)]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        status = command(["fit", str(FILE), *roles, "--method=all", "--quiet", f"--out={folder}"])
        print(f"--method all: {time.perf_counter() - began:.0f} s on the clock, status {status}")


if __name__ == "__main__":
    everything() if sys.argv[1:] == ["all"] else designs()
