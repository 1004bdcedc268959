"""`cx.qgcomp` with 200 resamples, beside quantilemix and R's qgcomp. Our times include `Study`."""

import warnings

import numpy as np
import pandas as pd

import coexpose as cx
from benchmarks.timing import REAL, cpu_time, run_python, run_r, show

FILE = REAL / "metals.csv"
METALS = [
    *("arsenic", "barium", "cadmium", "calcium", "chromium", "copper", "iron", "lead"),
    *("magnesium", "manganese", "mercury", "selenium", "silver", "sodium", "zinc"),
]
QUANTILEMIX = """
import time, numpy as np, quantilemix
d = np.genfromtxt({file!r}, delimiter=",", names=True)
z, seconds = np.column_stack([d[name] for name in {metals}]), []
for _ in range(3):
    began = time.process_time()
    quantilemix.{function}(d[{outcome!r}], z, d["mage35"][:, None], q=4, B=200, seed=1)
    seconds.append(time.process_time() - began)
print(np.median(seconds))
"""
R = f"""
d <- read.csv("{FILE}"); metals <- c({", ".join(map(repr, METALS))})
model <- reformulate(c(metals, "mage35"), "y")
cat("\\n", system.time(
  qgcomp.glm.boot(model, d, expnms = metals, q = 4, B = 200, family = gaussian())
)[["user.self"]])
"""


def study_of(frame, outcome="y"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cx.CoexposeWarning)  # the file repeats some wells
        return cx.Study(frame, outcome=outcome, exposures=METALS, covariates=["mage35"])


def many_wells(n):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(n, 15)) + rng.normal(size=(n, 1)), columns=METALS)
    y = rng.normal(0.2 * frame["lead"] + 0.1 * frame["iron"])
    return frame.assign(mage35=rng.integers(2, size=n), y=y)


def seconds(frame, outcome="y", repeats=7):
    def fit():
        return cx.qgcomp(study_of(frame, outcome), bootstrap=200, seed=1, jobs=1)

    return cpu_time(fit, repeats)[0]


def quantilemix(function, outcome):
    code = QUANTILEMIX.format(file=str(FILE), metals=METALS, function=function, outcome=outcome)
    return run_python("quantilemix", code)


def main():
    frame = pd.read_csv(FILE)
    job, ours = "qgcomp, 452 x 15", seconds(frame)
    show(
        job,
        "quantilemix",
        ours,
        quantilemix("fit_bootstrap", "y"),
        unit="s",
        target=3,
        recorded=0.24,
    )
    show(job, "R qgcomp", ours, run_r("qgcomp", R), unit="s", target=50, recorded=4.8)
    theirs = quantilemix("fit_binomial_risk_ratio", "disease_state")
    show(
        f"{job}, risk ratio",
        "quantilemix",
        seconds(frame, "disease_state"),
        theirs,
        unit="s",
        target=3,
    )
    print(f"{job}, Cox: {seconds(frame, cx.Survival('disease_time', 'disease_state'), 3):.2f} s")
    print(f"qgcomp, 100,000 x 15: {seconds(many_wells(100_000), repeats=1):.1f} s")


if __name__ == "__main__":
    main()
