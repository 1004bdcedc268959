"""`cx.copula` beside PyMC's NUTS on the same uncensored model, and its time as rows grow.

python -m benchmarks.copula [3] [13] [rows] [urinary]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import coexpose as cx
from benchmarks.timing import REAL, cpu_time, run_python, show, slowest_ess_per_second

ROWS, TERMS = 1140, 5
RECORDED = {3: 97.1, 13: 17.9}  # PyMC 5.28's ESS/s

# The paper's priors. The likelihood is written out, which is faster than PyMC's MvNormal.
PYMC = """
import json, time
import arviz, numpy as np, pymc as pm, pytensor.tensor as pt
data = np.load({path!r})
x, y = data["x"], data["y"]
(n, p), q = x.shape, y.shape[1]
with pm.Model():
    b = pm.Normal("b", 0, 10, shape=(p, q))
    sigma = pm.Deterministic("sigma", pt.sqrt(pm.InverseGamma("v", 0.01, 0.01, shape=q,
                                                              initval=np.ones(q))))
    # Rows of unit length, from free numbers, give a uniform correlation matrix with this density.
    free = pm.Flat("free", shape=q * (q - 1) // 2)
    raw = pt.eye(q)[np.tril_indices(q, -1)].set(free)
    length = pt.sqrt((raw**2).sum(axis=1))
    root = raw / length[:, None]
    pm.Potential("uniform", -(q + 1) * pt.log(length).sum())
    pm.Deterministic("r", (root @ root.T)[np.triu_indices(q, 1)])
    e = y - x @ b
    inverse = pt.linalg.solve_triangular(root * sigma[:, None], pt.eye(q), lower=True)
    pm.Potential("likelihood", n * pt.log(length / sigma).sum() - ((e @ inverse.T)**2).sum() / 2)
    began = []
    def note(**_):
        began.append(time.process_time())  # from the first draw, so compiling is left out
    run = pm.sample(500, tune=500, chains=4, cores=1, random_seed=1, progressbar=False,
                    compute_convergence_checks=False, callback=note, init="adapt_diag")
names = ["b", "sigma", "r"]
ess = min(float(one.min()) for one in arviz.ess(run, var_names=names).values())
draws = [run.posterior[name].values.reshape(2000, -1) for name in names]
print(json.dumps(dict(rate=ess / (began[-1] - began[0]), ess=ess,
                      means=np.hstack(draws).mean(axis=0).tolist(),
                      sds=np.hstack(draws).std(axis=0).tolist())))
"""


def people(n, q):
    rng = np.random.default_rng(q)
    x = np.c_[rng.normal(size=(n, 2)), rng.random((n, TERMS - 2)) < 0.4]
    errors = rng.normal(size=(n, q)) + rng.normal(size=(n, 1)) * rng.uniform(0.4, 1.2, q)
    y = x @ rng.normal(0, 0.2, (TERMS, q)) + 0.5 * errors
    return pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y"))


def ours(data, seed=1, **options):
    return cx.copula(data, "y*", "x*", seed=seed, jobs=1, progress=False, **options)


def against_pymc(q):
    data = people(ROWS, q)
    fit = ours(data, prior="paper", ess=4000)
    rate = slowest_ess_per_second(lambda seed: ours(data, seed, prior="paper"))
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data.npz")
        np.savez(path, x=np.c_[np.ones(ROWS), data.filter(like="x")], y=data.filter(like="y"))
        peer = run_python("pymc", PYMC.format(path=path))
    theirs = peer and peer["rate"]
    show(f"{q} outcomes", "PyMC", rate, theirs, unit="ESS/s", target=20, recorded=RECORDED[q])
    if peer:
        slopes = fit.coefficients()["estimate"].to_numpy().reshape(q, -1).T.ravel()
        means = np.r_[slopes, fit.margins()["estimate"], fit.correlation()["estimate"]]
        gap = np.abs((means - peer["means"]) / peer["sds"]).max()
        print(f"  posterior means differ by at most {gap:.2f} SD (PyMC's ESS {peer['ess']:.0f})")


def as_rows_grow():
    for name, options in {"uncensored": {}, "30% non-detects": {"limits": {"y*": -0.35}}}.items():
        ours(people(100, 3), **options)
        for n in (1_000, 10_000, 100_000):
            data = people(n, 3)
            seconds, fit = cpu_time(lambda data=data, options=options: ours(data, **options))
            print(f"{n:,} rows, {name}: {seconds:.2f} s, {fit.posterior.shape[1]} draws a chain")


def urinary_metals(folder):
    """NHANES's 13, with up to 39% non-detects: the data, and the arguments of their fit."""
    data = cx.read(folder / "UHM_G.XPT").merge(cx.read(folder / "DEMO_G.XPT"), on="SEQN")
    metals = [name for name in data if name.startswith("URXU") and name != "URXUCR"]
    return data, {
        "outcomes": metals,
        "covariates": ["RIDAGEYR", "RIAGENDR", "RIDRETH1", "URXUCR"],
        "log": [*metals, "URXUCR"],
        "limits": {name: cx.Flag(f"URD{name[3:]}LC", holds="limit/sqrt2") for name in metals},
    }


def urinary():
    data, arguments = urinary_metals(REAL / "nhanes_2011")
    seconds, fit = cpu_time(lambda: cx.copula(data, **arguments, seed=1, jobs=1))
    print(f"13 urinary metals, n = {fit.n:,}: {seconds:.2f} s. {fit.status}")


def main():
    jobs = {"rows": as_rows_grow, "urinary": urinary}
    for name in sys.argv[1:] or ["3", "13", *jobs]:
        jobs[name]() if name in jobs else against_pymc(int(name))


if __name__ == "__main__":
    main()
