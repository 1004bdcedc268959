"""What imputation costs, against the complete-case fit of NHANES's pollutants and telomeres.

    python -m benchmarks.imputation [linear] [npb] [bkmr] ...

Each method is timed as the fit alone, and as the command that goes from the files to a report.
Profile regression takes half an hour of that, and the others ten minutes.
"""

import statistics
import sys
import tempfile
from functools import partial

import coexpose as cx
from benchmarks.__main__ import COEXPOSE, heading, row, run
from benchmarks.timing import ONE_THREAD, REAL, cpu_time

NUMBERS = ["age_cent", "age_sq", "male", "ln_lbxcot", "LBXWBCSI", "*PCT"]
CATEGORIES = ["bmi_cat3", "edu_cat", "race_cat"]
SEEDS = {"linear": 5, "qgcomp": 5, "wqs": 5, "plsi": 5, "npb": 5, "profiles": 1, "bkmr": 1}


def flagged(folder):
    """The table, and each pollutant's flag in it."""
    data = cx.read(folder / "studypop.csv")
    flags = {name: f"LBD{name[3:6]}LC" for name in data if name.endswith("LA")}
    return data.merge(cx.read(folder / "studypop_lod.sas7bdat")[["SEQN", *flags.values()]]), flags


def telomeres(folder):
    """The complete cases with the flags ignored, and everyone with the flags."""
    data, flags = flagged(folder)
    covariates = [*NUMBERS, *map(cx.Category, CATEGORIES)]
    study = partial(cx.Study, data, "TELOMEAN", "*LA", covariates, log=["TELOMEAN", "*LA"])
    limits = {name: cx.Flag(flag, holds="limit/sqrt2") for name, flag in flags.items()}
    return study(), study(limits=limits, missing="impute")


def fit_seconds(method, study):
    """The median over seeds."""
    fit = partial(getattr(cx, method), study, jobs=1, progress=False)
    timed = [cpu_time(partial(fit, seed=seed + 1)) for seed in range(SEEDS[method])]
    for _, found in timed:
        if not found.converged:
            print(f"{method}, n = {found.n:,}: {found.status}", file=sys.stderr)
    return statistics.median(seconds for seconds, _ in timed)


def command_seconds(method, imputed):
    data, flags = flagged(REAL)
    command = [*COEXPOSE, "fit", "study.csv", "--method", method, "--jobs", "1"]
    command += ["--outcome", "TELOMEAN", "--exposures", "*LA", "--log", "TELOMEAN", "*LA"]
    command += ["--covariates", *NUMBERS, "--categorical", *CATEGORIES]
    if imputed:
        command += ["--missing", "impute", "--flagged-holds", "limit/sqrt2"]
        command += ["--flags", *map("=".join, flags.items())]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/study.csv", index=False)
        return run(command, folder, "cpu", env=ONE_THREAD)[0]


def main():
    studies = telomeres(REAL)
    small = cx.Study(cx.demo_cohort(80), "sbp", ["lead", "cadmium"], limits={"lead": 0.8})
    columns = ("complete cases", "imputed", "ratio")
    heading("Method", *(f"{job}: {column}" for job in ("Fit", "Command") for column in columns))
    for method in sys.argv[1:] or SEEDS:
        getattr(cx, method)(small, imputations=2, seed=1, progress=False)  # loads compiled code
        fits = [fit_seconds(method, study) for study in studies]
        commands = [command_seconds(method, imputed) for imputed in (False, True)]
        figures = *fits, fits[1] / fits[0], *commands, commands[1] / commands[0]
        row(method, *(f"{figure:.3g}" for figure in figures))


if __name__ == "__main__":
    main()
