"""Slow checks of cx.gam. Run as `python -m calibration.gam [sbc coverage paper ...]`."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import linalg, stats

import coexpose as cx
from coexpose.methods.gam.api import model_of
from coexpose.methods.gam.design import lay_out
from coexpose.methods.gam.estimation import maximise
from coexpose.methods.gam.sampler import GamSampler, NormalPrior
from coexpose.sampling.chains import run_chains
from coexpose.sampling.parallel import stream

WEATHER = cx.WeatherTypes(["temperature", "humidity", "pressure", "wind"])
EFFECT = 0.0049


def shanghai(seed=1):
    return cx.Series(cx.demo_series(seed=seed), "date", "deaths", "pm25", WEATHER)


def ranks(family, order, mean, replicates):
    """Each true parameter's rank among 99 draws, with the truth drawn from proper priors."""
    series = cx.Series(cx.demo_series(120), "date", "deaths", "pm25", cx.Smooth("humidity", 6))
    prior = cx.GamPrior(random_walk=order, smooth_sd=0.2, overdispersion_sd=0.3)
    model = model_of(series, 0, None, prior, trend_k=8, weekday=False, family=family)
    days = series.sites[0]
    layout = lay_out(days, model)
    size, smooths = layout.design.size, ["humidity", "trend"]
    roots = linalg.block_diag(np.empty((0, 2)), *(p.root for p in layout.penalties))
    slopes = linalg.null_space(roots[:, 2:]).T
    rows = linalg.block_diag(np.diag([1 / 0.2, 1 / 0.002]), slopes / 0.3)
    normal = NormalPrior(rows, np.r_[np.log(mean) / 0.2, np.zeros(len(rows) - 1)])
    found = []
    for number in range(replicates):
        rng = stream(1, order, number)
        sds, spread = np.abs(rng.normal(0, 0.2, 2)), abs(rng.normal(0, 0.3))
        steps = np.repeat(sds, [p.rank for p in layout.penalties]) * rng.normal(size=len(roots))
        free = normal.targets + rng.normal(size=len(rows))
        truth = np.linalg.solve(np.r_[rows, roots], np.r_[free, steps])
        rate = np.exp(layout.design.predict(truth))
        if family == "negbin":
            rate = rate * rng.gamma(spread**-2, spread**2, len(rate))
        try:
            peak = maximise(days, model, layout, rng.poisson(rate).astype(float))
        except cx.InputError:  # choosing series by their counts alone keeps the ranks uniform
            print(f"Series {number} was refused: its means run to {rate.max():.3g} a day.")
            continue
        sampler = GamSampler(peak, prior, normal, layout.labels[:1], smooths)
        posterior = run_chains(sampler, chains=1, draws=396, seed=number, jobs=1, progress=False)
        true = {"coefficients": truth, "smooth_sd": sds, "theta": spread**-2}
        below = [posterior.pooled(name)[::4] < true[name] for name in sampler.labels]
        found.append(np.column_stack(below).sum(axis=0))
    assert len(found[0]) == size + 2 + (family == "negbin")
    return np.array(found)


def sbc():
    for family, order, mean, replicates in [("negbin", 2, 20, 400), ("poisson", 1, 1, 300)]:
        found = ranks(family, order, mean, replicates)
        p = [stats.chisquare(np.bincount(own // 10, minlength=10)).pvalue for own in found.T]
        inside = np.mean((found >= 5) & (found < 95))
        print(
            f"{family}, order {order}, {mean} a day, {len(found)} series: the least of {len(p)} "
            f"uniformity p-values is {min(p):.3f}; 90% intervals cover {inside:.1%}",
            flush=True,
        )
        assert min(p) > 0.01 / len(p)


def covered(noises=(0.5, 1.0, 0.6, 0.7, 0.8, 0.9), **options):
    """The coverage in 2,000 series, a line for each level of noise."""
    common = {"effect": EFFECT, "replicates": 2000, "seed": 1, "jobs": 1}
    found = []
    for noise in noises:
        table = cx.simulate_series(shanghai(), noise=noise, **common, **options).table()
        found.append(table["coverage"])
        print(
            f"{options}, noise {noise}: coverage {found[-1].min():.2%} to {found[-1].max():.2%}, "
            f"largest bias {table['bias'].abs().max():.5f} (SE {table['bias_se'].max():.5f}), "
            f"{table['fits'].min():,} fits",
            flush=True,
        )
    return pd.concat(found)


def coverage():
    assert covered(trend_df=[8, 10, 14, 20]).between(0.93, 0.97).all()


def lognormal():
    assert covered((0.5, 1.0), trend_df=[8, 20], outcome="lognormal").between(0.93, 0.97).all()


def plain():
    """Quasi-Poisson errors as R gives them."""
    for outcome in ("counts", "lognormal"):
        covered((0.5, 1.0), trend_df=8, outcome=outcome, standard_errors="model")


def table_of(study, **options):
    study = cx.simulate_series(shanghai(), study, outcome="lognormal", seed=1, jobs=1, **options)
    print(study.table()[["mean", "sd", "bias_se", "coverage"]].round(4), flush=True)


def paper():
    """Tables 3 and 4, at the lowest level of noise."""
    common = {"effect": EFFECT, "noise": 0.5}
    table_of("smoothing", trend_df=[1, 2, 3, 4, 6, 8, 12, 20], replicates=500, **common)
    table_of("smoothing", trend_df=[1, 2, 4, 8], replicates=40, inference="bayes", **common)
    table_of("smoothing", trend_df=[1, 2, 4, 8], replicates=40, **common)


def priors():
    """Tables 5 and 6, on smaller grids."""
    table_of("prior", prior_mean=[0.001, 0.02], prior_sd=[0.002, 0.05], effect=EFFECT)
    table_of("effect", effect=[0.001, 0.01, 0.02], prior_mean=0.005, prior_sd=0.05)


def defaults():
    """The P-spline trend, on new cities each time; and the test of a smooth of pure noise."""
    rows = []
    for seed in range(1000):
        data = cx.demo_series(seed=seed).assign(noise=stream(seed, 1).normal(size=1096))
        smooths = [cx.Smooth("temperature"), cx.Smooth("noise")]
        fit = cx.gam(cx.Series(data, "date", "deaths", "pm25", smooths), 1)
        effect = fit.parts[0].estimate("pm25").interval(0.95)
        rows.append(
            {
                "bias": 10 * effect.estimate[0] - EFFECT,
                "coverage": effect.lower[0] < EFFECT / 10 < effect.upper[0],
                "noise rejected": fit.parts[0].p_values["noise"] < 0.05,
                "warned": bool(fit.cautions),
                "widened": fit.parts[0].widened,
            }
        )
    print(pd.DataFrame(rows).mean().round(5))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cx.CoexposeWarning)
    pd.set_option("display.width", 200, "display.max_columns", 20)
    studies = {f.__name__: f for f in (sbc, coverage, lognormal, plain, paper, priors, defaults)}
    for name in sys.argv[1:] or studies:
        studies[name]()
