"""What imputation costs, against the complete-case fit of NHANES's pollutants and telomeres.

python -m benchmarks.imputation [linear] [npb] [bkmr] ...
"""

import sys
from functools import partial

import coexpose as cx
from benchmarks.timing import REAL, cpu_time


def telomeres(folder):
    """The complete cases with the flags ignored, and everyone with the flags."""
    data = cx.read(folder / "studypop.csv")
    flags = {name: f"LBD{name[3:6]}LC" for name in data if name.endswith("LA")}
    data = data.merge(cx.read(folder / "studypop_lod.sas7bdat")[["SEQN", *flags.values()]])
    categories = [cx.Category(name) for name in ("bmi_cat3", "edu_cat", "race_cat")]
    covariates = ["age_cent", "age_sq", "male", "ln_lbxcot", "LBXWBCSI", "*PCT", *categories]
    study = partial(cx.Study, data, "TELOMEAN", "*LA", covariates, log=["TELOMEAN", "*LA"])
    limits = {name: cx.Flag(flag, holds="limit/sqrt2") for name, flag in flags.items()}
    return study(), study(limits=limits, missing="impute")


def main():
    studies = telomeres(REAL)
    small = cx.Study(cx.demo_cohort(80), "sbp", ["lead", "cadmium"], limits={"lead": 0.8})
    for name in sys.argv[1:] or ["linear", "npb", "bkmr"]:
        fit = partial(getattr(cx, name), seed=1, jobs=1, progress=False)
        fit(small, imputations=2)  # loads the compiled code
        seconds = []
        for study in studies:
            spent, found = cpu_time(partial(fit, study))
            seconds.append(spent)
            print(f"{name}, n = {found.n:,}: {spent:.3g} s. {found.status}", flush=True)
            print(found.overall().loc[[0.75]], found.importance().nlargest(3, "importance"))
        print(f"{name}: imputation costs {seconds[1] / seconds[0]:.1f}x, target 10x", flush=True)


if __name__ == "__main__":
    main()
