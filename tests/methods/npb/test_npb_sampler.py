"""The sampler leaves the posterior as it is, and agrees with exact and published answers."""

import numpy as np
import pytest
from scipy import special

import coexpose as cx
from coexpose.methods.npb.likelihood import likelihood, weighted_polya_gamma
from coexpose.methods.npb.sampler import product_pairs
from coexpose.methods.npb.sweep import Chain, Hyperprior, run
from coexpose.sampling.diagnostics import effective_size

EXPOSURES = [f"z{j}" for j in range(1, 8)]
COVARIATES = [f"w{j}" for j in range(1, 6)]


def study_of(frame):
    return cx.Study(frame, outcome="y", exposures=EXPOSURES, covariates=COVARIATES)


def assert_means(draws, expected, their_error=0.0):
    """Within four Monte Carlo errors. A probability is uncertain by a few draws at least."""
    columns = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
    errors = [column.std() / np.sqrt(effective_size(column) or 1) for column in columns]
    allowed = 4 * np.hypot(errors, their_error) + 3 / columns[0].size
    assert (np.abs(columns.mean(axis=(1, 2)) - expected) <= allowed).all()


def quantities(fit):
    draws = fit.posterior.draws
    h = fit.response(fit.cohort.z[:20]).values.reshape(*fit.posterior.shape, 20)
    return draws, np.dstack([draws["intercept"], draws["covariate"]]), h


@pytest.mark.slow
@pytest.mark.parametrize("spike", ["outer", "inner"])
@pytest.mark.parametrize("data", ["h1", "null"])
def test_npbr_matches_the_enumeration(simulated, reference, data, spike):
    exact = reference(f"npbr_exact_{data}")[f"{spike}_spike"]
    prior = cx.NpbPrior(spike=spike, covariates="raw", covariate_sd=1)
    study = study_of(simulated(f"sim_{data}"))
    fit = cx.npb(
        study,
        interactions=False,
        prior=prior,
        effects="selected",
        variance="constant",
        draws=4000,
        seed=1,
        jobs=1,
    )
    draws, gamma, h = quantities(fit)
    assert_means(draws["included"], exact["pip_beta"])
    assert_means(draws["coefficient"], exact["beta_mean"])
    assert_means((draws["coefficient"] - exact["beta_mean"]) ** 2, np.square(exact["beta_sd"]))
    assert_means(gamma, exact["gamma_mean"])
    assert_means((gamma - exact["gamma_mean"]) ** 2, np.square(exact["gamma_sd"]))
    assert_means(draws["residual_sd"] ** 2, exact["sigma2_mean"])
    assert_means(h, exact["h_first20_mean"])


@pytest.mark.slow
def test_npb_matches_mmpack_with_its_conditionals_repaired(simulated, reference):
    theirs = reference("mmpack_npb_h1")["corrected"]
    fit = cx.npb(study_of(simulated("sim_h1")), prior="mmpack", draws=2500, seed=1, jobs=1)
    draws, gamma, h = quantities(fit)
    means = draws["base_mean"] / fit.cohort.y.std(ddof=1)
    ours = {
        "beta": draws["coefficient"][..., :7],
        "zeta": draws["coefficient"][..., 7:],
        "pip_beta": draws["included"][..., :7],
        "pip_zeta": draws["included"][..., 7:],
        "gamma": gamma,
        "sigma2": draws["residual_sd"] ** 2,
        "alpha1": draws["concentration"][..., 0],
        "alpha2": draws["concentration"][..., 1],
        "mu1": means[..., 0],
        "mu2": means[..., 1],
        "h_first20": h,
    }
    for name, values in ours.items():
        assert_means(values, theirs[name]["mean"], theirs[name]["mcse_mean"])


def block_from_prior(rng, size, inner):
    """Its coefficients and its row of `process`, by the urn scheme."""
    alpha, mu, phi2, pi0 = rng.gamma(2), rng.normal(0, 0.5), 1 / rng.gamma(4, 1 / 2), rng.beta(2, 3)
    values, urn = [], []
    for _ in range(size):
        if not inner and rng.random() < pi0:
            values.append(0.0)
            continue
        if rng.random() * (alpha + len(urn)) < len(urn):
            urn.append(urn[rng.integers(len(urn))])
        else:
            urn.append(0.0 if inner and rng.random() < pi0 else rng.normal(mu, np.sqrt(phi2)))
        values.append(urn[-1])
    return values, [alpha, mu, phi2, pi0, 2.0, 3.0]


@pytest.mark.slow
@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_sweeps_keep_the_joint_distribution(binary, inner):
    """Geweke's test, with a fresh start from the prior each time so that errors are independent.

    It has correlated exposures, products, row counts, and terms that are seldom in play.
    """
    rng, n, mains, terms = np.random.default_rng(1), 8, 4, 10
    z = 0.5 * rng.normal(size=(n, mains)) + 0.7 * rng.normal(size=(n, 1))
    pairs, x = product_pairs(mains, True), np.column_stack([np.ones(n), z[:, 0] + rng.random(n)])
    design = np.column_stack([z, z[:, pairs[:, 0]] * z[:, pairs[:, 1]], np.zeros(n), x])
    counts, offset = np.resize([1, 3], n), 0.4 * binary
    prior = Hyperprior(inner, (2.0, 1.0), 4.0, (4.0, 2.0), (3.0, 2.0), 1.0)
    chance, doubt = np.resize([1, 0.5, 0.2], terms), np.linspace(0.1, 1, terms)
    rows = np.arange(n) if binary else np.repeat(np.arange(n), counts)

    def statistics(chain, y):
        beta, eta = chain.values[:terms], design[rows] @ chain.values + offset
        misfit = (y - special.expit(eta)) ** 2 if binary else chain.precision * (y - eta) ** 2
        distinct = [len(set(block) - {0}) for block in (beta[:mains], beta[mains:])]
        process = chain.process[:, : 3 + inner].ravel()
        rest = [misfit.sum(), chain.precision[0], distinct[0] * process[0], beta[0] * process[1]]
        return np.r_[beta != 0, chain.values, chain.values**2, distinct, process, process**2, rest]

    changes = []
    for _ in range(3000):
        blocks = [block_from_prior(rng, size, inner) for size in (mains, terms - mains)]
        values = np.r_[blocks[0][0], blocks[1][0], -1, rng.normal(size=2)]
        process = np.array([block[1] for block in blocks])
        chain = Chain(values, rng.gamma(3, 1 / 2, 1), process, chance, doubt)
        eta = design[rows] @ values + offset
        if binary:
            y, weights = rng.binomial(counts, special.expit(eta)) / counts, counts * 1.0
        else:
            y, weights = rng.normal(eta, chain.precision**-0.5), np.ones(len(rows))
        before = statistics(chain, y)
        data = likelihood(z[rows], pairs, y, x[rows], weights, binary, float(offset))
        run(rng, data, prior, chain, mains, 1, 6)
        changes.append(statistics(chain, y) - before)
    changes = np.array(changes)
    assert (changes[:, :terms] != 0).mean(axis=0).min() > 0.05
    assert (np.abs(changes.mean(axis=0)) <= 4 * changes.std(axis=0) / np.sqrt(len(changes))).all()


@pytest.mark.parametrize(("weight", "tilt"), [(0.3, 0.0), (2.0, 0.005), (2.5, -3.0), (400.0, 25.0)])
def test_weighted_polya_gamma_has_the_right_laplace_transform(weight, tilt):
    rng = np.random.default_rng(2)
    draws = np.array([weighted_polya_gamma(rng, weight, tilt) for _ in range(5000)])
    for t in np.array([0.3, 1, 3]) / draws.mean():
        exact = (np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + t / 2))) ** weight
        values = np.exp(-t * draws)
        assert values.mean() == pytest.approx(exact, abs=4 * values.std() / np.sqrt(len(draws)))
