"""Table 3 of Hoskovec et al. (2021) on 153 made-up children, beside the paper's figures.

    python -m calibration.table3 FOLDER [--replicates 200] [--methods ...] [--priors ...] [--short]

FOLDER gets a checkpoint for each method and prior: the run resumes, and deleting one file repeats
one method. With `--replicates 0`, nothing is fitted and the table shows what is there.
`--short` gives the samplers two chains of a fixed length, in place of running them to convergence.
"""

import argparse
from pathlib import Path

import pandas as pd

import coexpose as cx
from coexpose.lab.contenders import CONTENDERS, PAPER_METHODS
from coexpose.lab.scenarios import PAPER_SCENARIOS
from coexpose.sampling.replicates import open_store

SEED = 2021
PRIORS = ("paper", "default")
MEASURES = ["rmse", "coverage", "tsr", "fsr", "tsr_int", "fsr_int"]
SHORT = {  # warm-up and draws
    "npbr": (100, 300),
    "npb": (100, 300),
    "upr": (50, 100),
    "spr": (50, 100),
    "bkmr": (50, 100),
}
PUBLISHED = {
    "linear": {
        "npbr": (1.02, 0.73, 0.85, 0.35),
        "npb": (0.54, 0.95, 0.92, 0.10, 0.59, 0.02),
        "upr": (2.01, 0.56, 0.25, 0.26),
        "spr": (1.59, 0.54, 0.63, 0.53),
        "bkmr": (0.55, 0.96, 1.00, 0.39),
        "lm": (1.01, 0.73, 0.84, 0.29),
        "lm_int": (0.73, 0.95, 0.68, 0.04, 0.32, 0.04),
    },
    "nonlinear": {
        "npbr": (0.77, 0.80, 0.79, 0.22),
        "npb": (0.69, 0.86, 0.78, 0.16, 0.25, 0.01),
        "upr": (1.42, 0.56, 0.27, 0.24),
        "spr": (1.27, 0.58, 0.68, 0.58),
        "bkmr": (0.59, 0.92, 0.96, 0.48),
        "lm": (0.78, 0.81, 0.78, 0.17),
        "lm_int": (0.89, 0.91, 0.54, 0.08, 0.20, 0.07),
    },
    "profiles": {
        "npbr": (1.11, 0.66, 0.66, 0.11),
        "npb": (1.02, 0.75, 0.68, 0.13, 0.06, 0.02),
        "upr": (1.41, 0.55, 0.27, 0.25),
        "spr": (1.38, 0.54, 0.68, 0.59),
        "bkmr": (0.69, 0.91, 0.97, 0.64),
        "lm": (1.13, 0.70, 0.69, 0.14),
        "lm_int": (0.99, 0.91, 0.56, 0.14, 0.12, 0.11),
    },
}


def run(folder, method, prior, short, replicates=0, jobs=1):
    """One method's table, from so many data sets, or else from all that are stored."""
    # A method without a prior is the same in both sets, so it is fitted once.
    file = folder / f"{method}{f'-{prior}' * CONTENDERS[method].bayesian}.checkpoint"
    if not replicates and file.exists():
        with open_store(file) as store:
            replicates = store.complete([f"{method} in {name}" for name in PAPER_SCENARIOS])
    if not replicates:
        return None
    options = {"prior": prior, "checkpoint": file, "seed": SEED, "jobs": jobs}
    if short and method in SHORT:
        warmup, draws = SHORT[method]
        options["options"] = {method: {"chains": 2, "warmup": warmup, "draws": draws}}
    return cx.simulate(cx.demo_children(), None, method, replicates, **options).table()


def show(tables):
    """Markdown, with each cell as: published / the paper's priors / our defaults."""

    def figure(prior, cell, column, form=".2f"):
        table = tables.get(prior, pd.DataFrame())
        return format(table.loc[cell, column], form) if cell in table.index else "-"

    for scenario, published in PUBLISHED.items():
        print(f"\n| {scenario} | {' | '.join(MEASURES)} | data sets |\n{'|---' * 8}|")
        for method, theirs in published.items():
            cell = (scenario, method)
            columns = [
                " / ".join([f"{value:.2f}", *(figure(prior, cell, name) for prior in PRIORS)])
                for name, value in zip(MEASURES, theirs, strict=False)
            ]
            counts = " / ".join(figure(prior, cell, "fits", ".0f") for prior in PRIORS)
            print(f"| {method} | {' | '.join(columns + [''] * (6 - len(columns)))} | {counts} |")
    for prior, table in tables.items():
        by_method = table.groupby("method", sort=False)
        print(f"\nWith the {prior} priors: means, then the largest Monte Carlo errors")
        errors = by_method[[f"{name}_se" for name in MEASURES]].max()
        print(
            by_method[["seconds", "converged", "failed"]].mean().join(errors).round(3).to_string()
        )
        print(f"CPU seconds a data set: {by_method['seconds'].mean().sum():.2f}")
        for scenario, own in table["rmse"].groupby("scenario", sort=False):
            ranking = own.sort_values().index.get_level_values("method")
            print(f"{scenario}, by RMSE: {', '.join(ranking)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--methods", nargs="+", default=PAPER_METHODS, choices=PAPER_METHODS)
    parser.add_argument("--priors", nargs="+", default=PRIORS, choices=PRIORS)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--short", action="store_true")
    asked = parser.parse_args()
    for prior in asked.priors:
        for method in asked.methods:
            run(asked.folder, method, prior, asked.short, asked.replicates, asked.jobs)
    found = {
        prior: [run(asked.folder, method, prior, asked.short) for method in PAPER_METHODS]
        for prior in PRIORS
    }
    show({prior: pd.concat(own) for prior, own in found.items() if any(t is not None for t in own)})


if __name__ == "__main__":
    main()
