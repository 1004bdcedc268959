"""Coverage and selection of `cx.npb`'s defaults: python -m calibration.npb [replicates]."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import coexpose as cx

DATA = Path(__file__).parents[1] / "tests" / "data" / "sim_h1.csv"
# The outcome, the size of the effects, and how many times the 153 people are taken.
SCENARIOS = [("gaussian", 1.0, 1), ("gaussian", 0.0, 1), ("binomial", 0.7, 3)]


def one(rng, people, family, size):
    """Four random exposures act, with two products."""
    z = people.filter(regex="^z").to_numpy()
    a, b, c, d = chosen = rng.permutation(7)[:4]
    h = size * (z[:, chosen] @ [1, -1, 1, -1] + 0.7 * z[:, a] * z[:, b] - 0.5 * z[:, c] * z[:, d])
    eta = h + people.filter(regex="^w").to_numpy() @ rng.normal(0, 0.7, 5)
    y = eta + rng.normal(size=len(z)) if family == "gaussian" else eta > rng.logistic(size=len(z))
    study = cx.Study(people.assign(y=y), outcome="y", exposures=["z*"], covariates=["w*"])
    fit = cx.npb(study, ess=100, seed=int(rng.integers(2**31)), jobs=1)
    table, selected = fit.predict(), fit.importance()["selected"].to_numpy()
    return {
        "coverage of h": ((table["lower"] < h) & (h < table["upper"])).mean(),
        "RMSE": np.sqrt(((table["estimate"] - h) ** 2).mean()),
        "true selection": selected[chosen].mean() if size else np.nan,
        "false selection": np.delete(selected, chosen if size else []).mean(),
        "converged": fit.converged,
    }


def main(replicates=100):
    for number, (family, size, copies) in enumerate(SCENARIOS):
        rng = np.random.default_rng(number)
        people = pd.concat([pd.read_csv(DATA)] * copies, ignore_index=True)
        people["w1"] = rng.normal(size=len(people))  # so that no row repeats another
        table = pd.DataFrame([one(rng, people, family, size) for _ in range(replicates)])
        figures = (f"{name} {c.mean():.3f} +- {c.sem():.3f}" for name, c in table.items())
        print(f"{family}, n = {len(people)}, effects of {size}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
