"""`cx.wqs` beside gWQS, with 100 resamples and no split. Our times include `Study`."""

import pandas as pd

import coexpose as cx
from benchmarks.qgcomp import FILE, METALS, many_wells, study_of
from benchmarks.timing import cpu_time, run_r, show

R = f"""
d <- read.csv("{FILE}"); metals <- c({", ".join(map(repr, METALS))})
cat("\\n", system.time(
  gwqs(y ~ wqs + mage35, mix_name = metals, data = d, q = 4, validation = 0, b = 100,
       b1_pos = TRUE, family = "gaussian", seed = 1)
)[["user.self"]])
"""


def seconds(frame, outcome="y", repeats=3, **options):
    return cpu_time(lambda: cx.wqs(study_of(frame, outcome), seed=1, jobs=1, **options), repeats)[0]


def main():
    frame = pd.read_csv(FILE)
    ours = seconds(frame, holdouts=0, bootstrap=100)
    show("WQS, 452 x 15", "gWQS", ours, run_r("gWQS", R), unit="s", target=100, recorded=33)
    print(f"The default 100 splits of 20 resamples: {seconds(frame):.2f} s")
    print(f"The same, binary: {seconds(frame, 'disease_state'):.2f} s")
    print(f"The same, Gaussian, 100,000 x 15: {seconds(many_wells(100_000), repeats=1):.1f} s")


if __name__ == "__main__":
    main()
