"""Slow checks of `cx.bkmr`: python -m calibration.bkmr scenarios|ranks|large [names]."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from scipy.linalg import cho_solve, solve_triangular

import coexpose as cx
from coexpose.lab.people import Population
from coexpose.lab.scenarios import PAPER_SCENARIOS, draw
from coexpose.methods.bkmr.api import Bkmr
from coexpose.methods.bkmr.dense import dense_likelihood, kernel
from coexpose.methods.bkmr.inducing_points import inducing_factor
from coexpose.methods.bkmr.parameters import LAMBDA, R, stack_states
from coexpose.methods.bkmr.solvers import InducingPointSolver
from coexpose.methods.bkmr.working_model import COEFFICIENTS, Y
from coexpose.results import contrasts
from coexpose.sampling.chains import sample
from coexpose.sampling.parallel import one_blas_thread
from coexpose.sampling.run import Run

DATA = Path(__file__).parents[1] / "tests" / "data"
SHORT = {"chains": 2, "warmup": 50, "draws": 100, "ess": 100, "jobs": 1}
REPLICATES = 100


def report(name, rows):
    columns = pd.DataFrame(rows).astype(float).items()
    print(f"{name}: " + ", ".join(f"{k} {c.mean():.3f} +- {c.sem():.3f}" for k, c in columns))
    sys.stdout.flush()


def people():
    """153 people, with seven correlated exposures and five covariates."""
    return Population.of(cx.Study(DATA / "sim_h1.csv", "y", "z*", "w*").cohort)


def scenarios(n=None, replicates=REPLICATES, *effects):
    """The paper's three responses, on its 153 people or on `n` like them."""
    for chosen in effects or ("calibrated", "selected"):
        for name in PAPER_SCENARIOS:
            rows, population = [], people()
            for replicate in range(int(replicates)):
                data = draw(population, cx.Scenario(name, n=n and int(n)), 2, replicate)
                fit = cx.bkmr(data.cohort, effects=chosen, seed=replicate, **SHORT)
                h, selected = fit.predict(), fit.importance()["selected"].to_numpy()
                rows.append(
                    {
                        "true selection": selected[data.active].mean(),
                        "false selection": selected[~data.active].mean(),
                        "coverage": ((h["lower"] < data.h) & (data.h < h["upper"])).mean(),
                        "RMSE": np.sqrt(((h["estimate"] - data.h) ** 2).mean()),
                    }
                )
            report(f"{chosen}, {name}", rows)


AS_SAMPLED = {"effects": "selected", "variance": "constant"}
PROPER = cx.BkmrPrior(
    inclusion=(2, 1),
    slab="gamma",
    slab_gamma=(1, 3),
    kernel_variance=(3, 2),
    subject_variance=(3, 6),
    residual_precision=(4, 4),
    intercept=False,
    scale_outcome=False,
)


def from_the_prior(family, subjects, rng, n=40):
    z = stats.zscore(rng.normal(size=(n, 3)), ddof=1)
    r = (rng.random(3) < rng.beta(2, 1)) * rng.gamma(1, 1 / 3, 3)
    variance, subject = rng.gamma(3, 1 / 2), np.arange(n) % (n // 4)
    h = rng.multivariate_normal(np.zeros(n), variance * kernel(r, z.T.copy(), z.T.copy()))
    eta = h + subjects * rng.normal(0, rng.gamma(3, 1 / 6) ** 0.5, n)[subject]
    sigma = rng.gamma(4, 1 / 4) ** -0.5 if family == "gaussian" else 1
    size, death = rng.exponential() ** -2, rng.exponential(np.exp(-eta))
    y = {
        "gaussian": sigma * rng.normal(eta),
        "logit": eta > rng.logistic(size=n),
        "probit": eta > rng.normal(size=n),
        "poisson": rng.poisson(np.exp(eta)),
        "negbin": rng.poisson(np.exp(eta) * rng.gamma(size, 1 / size, n)),
        "cox": death < np.quantile(death, 0.7),
    }[family]
    table = pd.DataFrame(z).add_prefix("z").assign(y=y, time=death, id=subject)
    options = {
        "outcome": cx.Survival("time", "y") if family == "cox" else "y",
        "family": family if family in ("gaussian", "poisson", "negbin") else None,
        "subject": "id" if subjects else None,
    }
    return cx.Study(table, exposures="z*", **options), r[0], variance, sigma * (h[0] - h[1])


def ranks(*families):
    """Simulation-based calibration. Every other data set has random intercepts."""
    for family in families or ("gaussian", "logit", "probit", "poisson", "negbin", "cox"):
        rng, found = np.random.default_rng(1), []
        while len(found) < REPLICATES:
            link = "probit" if family == "probit" else None
            try:
                study, *truths = from_the_prior(family, len(found) % 2, rng)
            except cx.InputError:  # a constant outcome; choosing by the data keeps ranks uniform
                continue
            fit = cx.bkmr(study, link=link, prior=PROPER, seed=len(found), **AS_SAMPLED, **SHORT)
            h, chains = fit.response(study.cohort.z[:2]).values, fit.posterior
            draws = [chains.pooled("r")[:, 0], chains.pooled("lambda"), h[:, 0] - h[:, 1]]
            gaps = [values - truth for values, truth in zip(draws, truths, strict=True)]
            found.append(
                [np.mean(g < -1e-4) + rng.random() * np.mean(abs(g) <= 1e-4) for g in gaps]
            )
        table = pd.DataFrame(found, columns=["r", "lambda", "a contrast"])
        tests = (f"{k} {stats.kstest(c, 'uniform').pvalue:.2f}" for k, c in table.items())
        inside = table["a contrast"].between(0.025, 0.975).mean()
        print(f"{family}: p of uniform ranks: {', '.join(tests)}; coverage {inside}", flush=True)


def large_study(case, n=3_000):
    rng, p = np.random.default_rng(3), {"correlated": 18, "twelve": 20}.get(case, 7)
    shared = {"correlated": 0.8}.get(case, 0.3)
    z = np.sqrt(1 - shared) * rng.normal(size=(n, p)) + np.sqrt(shared) * rng.normal(size=(n, 1))
    z = stats.zscore(np.exp(z)) if case == "lognormal" else z
    a, b, c, d = z.T[:4]
    h = {
        "linear": a - b + c - d + 0.7 * a * b - 0.5 * c * d,
        "sigmoid": 2 * special.expit([3 * a, 5 * b, -5 * c]).sum(axis=0) - 0.4 * a * b,
        "step": np.array([-2, -1, 0, 2])[2 * (a > 0) + (b > 0)],
        "lognormal": np.log1p(a - a.min()) - 0.5 * np.sqrt(b - b.min()) + 0.05 * c,
        "correlated": 0.2 * a + 0.1 * b + 0.15 * np.tanh(c) + 0.05 * d**2,
        "twelve": 0.2 * z[:, :8].sum(axis=1) + 0.4 * np.tanh(z[:, 8:12]).sum(axis=1) + 0.15 * a * b,
    }[case]
    table = pd.DataFrame(z).add_prefix("z").assign(w=rng.normal(size=n))
    return cx.Study(table.assign(y=rng.normal(h + table["w"])), "y", "z*", ["w"])


def exact_moments(working, theta, rows, weights):
    """The dense log-likelihood, and the contrasts' means and variances given theta."""
    value, normal, factor, white = dense_likelihood(working, theta)
    upper, variance = np.triu(normal)[COEFFICIENTS, COEFFICIENTS], theta[LAMBDA]
    beta = solve_triangular(upper, normal[COEFFICIENTS, Y])
    cross = variance * weights @ kernel(theta[R], rows, working.z)
    white_cross = solve_triangular(factor, cross.T, trans="T", check_finite=False)
    left = -white[COEFFICIENTS] @ white_cross
    spread = variance * np.diag(weights @ kernel(theta[R], rows, rows) @ weights.T)
    spread = (
        spread - (white_cross**2).sum(0) + (solve_triangular(upper, left, trans="T") ** 2).sum(0)
    )
    sigma2 = (working.rate + normal[Y, Y] ** 2 / 2) / (working.shape - 1)
    return value, white[Y] @ white_cross + beta @ left, sigma2 * spread


def approximate_moments(solver, theta, rows, weights, rng):
    """The same from the likelihood that the chains used, by its own draws."""
    working, given, half = solver.working, solver.conditional(theta), 200
    sigma = np.sqrt((working.rate + given.normal_factor[Y, Y] ** 2 / 2) / (working.shape - 1))
    noise = sigma * rng.standard_normal((half, given.noise_size))
    noise = np.vstack([noise, -noise])
    draws = given.draw(noise, np.ones(2 * half))
    if isinstance(solver, InducingPointSolver):
        factor = inducing_factor(theta[R], solver.points)
        features = cho_solve((factor, False), kernel(theta[R], solver.points, rows))
    else:
        features = solver.basis.terms.at(rows)
    effects = draws[:, len(working.columns) :] @ (features @ weights.T)
    return given.log_likelihood, effects.mean(axis=0), effects.var(axis=0)


def mixture(shares, means, variances):
    """The mean, SD and width of the 95% interval of each contrast's mixture of normals."""
    mean, sds = shares @ means, np.sqrt(variances.clip(1e-24))
    sd = np.sqrt(shares @ (variances + (means - mean) ** 2))

    def quantile(k, level):
        def gap(x):
            return shares @ special.ndtr((x - means[:, k]) / sds[:, k]) - level

        return optimize.brentq(gap, mean[k] - 9 * sd[k], mean[k] + 9 * sd[k])

    return mean, sd, np.array([quantile(k, 0.975) - quantile(k, 0.025) for k in range(len(sd))])


def changes(included, exact, means, variances, approximate, *moments):
    """From the exact posterior to ours, in each PIP, effect and interval."""
    share, even = special.softmax(exact - approximate), np.full(len(exact), 1 / len(exact))
    (mean, sd, width), (ours, _, span) = mixture(share, means, variances), mixture(even, *moments)
    return {
        "PIP": (even - share) @ included,
        "effect, in SDs": (ours - mean) / sd,
        "width": span / width - 1,
    }


def large(*cases):
    """500 states of a fit to 3,000 rows, against the same reweighted by the dense likelihood.

    Both sides share their states. The Monte Carlo error that remains is found by resampling them.
    """
    for case in cases or ("sigmoid", "step", "lognormal", "correlated", "twelve"):
        cohort, rng = large_study(case).cohort, np.random.default_rng(1)
        problem = Bkmr(**AS_SAMPLED).prepare(cohort)
        posterior, states = sample(problem.sampler, Run(seed=1, jobs=1))
        fit, solver = problem.finish(posterior), states[0].solvers.target
        r, variance = posterior.pooled("r", 500), posterior.pooled("lambda", 500)
        thetas = stack_states(r, variance, subject_variance=0.0)
        moved = contrasts.overall(cohort, cohort.names).profiles
        moved = moved[:, (moved[0] != moved[1]).any(axis=-1)]  # not the median against itself
        profiles = np.concatenate([moved, contrasts.single(cohort).profiles], axis=1)
        rows, weights = contrasts.Contrasts(None, profiles).distinct()
        asked = rows.T.copy(), weights.toarray()
        exact = [exact_moments(solver.working, theta, *asked) for theta in thetas]
        ours = [approximate_moments(solver, theta, *asked, rng) for theta in thetas]
        table = [
            np.array(column) for moments in (exact, ours) for column in zip(*moments, strict=True)
        ]
        errors, found = table[0] - table[3], changes(r > 0, *table)
        resamples = rng.integers(len(r), size=(100, len(r)))
        again = [changes(r[own] > 0, *(column[own] for column in table)) for own in resamples]
        print(
            f"{case}: converged {fit.converged}, {type(solver).__name__}, reported "
            f"error {fit.error:.2f}, true error {errors.std():.2f}; weights keep "
            f"{1 / (special.softmax(errors) ** 2).mean() / len(r) ** 2:.0%}"
        )
        for name, change in found.items():
            beyond = abs(change) - 2 * np.std([one[name] for one in again], axis=0)
            print(
                f"  {name}: {abs(change).max():.3f}; beyond two errors, {max(beyond.max(), 0):.3f}"
            )
        sys.stdout.flush()


if __name__ == "__main__":
    warnings.simplefilter("ignore", cx.CoexposeWarning)
    checks = {check.__name__: check for check in (scenarios, ranks, large)}
    with one_blas_thread():
        checks[sys.argv[1]](*sys.argv[2:])
