"""Rubin's rules, and the pooled fit as users meet it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import coexpose as cx
from coexpose.cli import main
from coexpose.imputation import copies as imputer
from coexpose.imputation import rules
from coexpose.numerics.estimates import Draws
from coexpose.results import contrasts
from coexpose.sampling import chains
from coexpose.sampling.diagnostics import Diagnostics, WithinCopies
from coexpose.survey.correction import Corrected

METALS = ["lead", "cadmium", "selenium"]
LIMITS = {"lead": 0.9, "cadmium": 0.3}
SHORT = {"chains": 2, "warmup": 30, "draws": 30}


@pytest.fixture(scope="module")
def data():
    return cx.demo_cohort(150).dropna(subset="sbp")


def study_of(data, **options):
    return cx.Study(data, "sbp", METALS, ["age", "bmi"], **{"log": METALS} | options)


@pytest.fixture(scope="module")
def study(data):
    return study_of(data, limits=LIMITS, missing="impute")


@pytest.fixture(scope="module")
def copies(study):
    return cx.impute(study, 5, seed=1)


@pytest.fixture(scope="module")
def sampled(study):
    return cx.npb(study, imputations=5, seed=1, jobs=1)


def test_pooling_is_rubins_with_barnard_and_rubins_degrees_of_freedom(study, copies):
    fits = [
        sm.OLS(c["sbp"], sm.add_constant(np.log(c[METALS]).join(c[["age", "bmi"]]))).fit()
        for c in copies
    ]
    slopes, se = np.array([(fit.params["lead"], fit.bse["lead"]) for fit in fits]).T
    added, df = 1.2 * slopes.var(ddof=1), fits[0].df_resid
    total = (se**2).mean() + added
    share = added / total
    df = 1 / (share**2 / 4 + (df + 3) / (df + 1) / df / (1 - share))
    fit = cx.linear(study, variance="constant", imputations=copies)
    row = fit.contrast({"lead": np.e}, {"lead": 1}).iloc[0]
    exact = [slopes.mean(), total**0.5, *stats.t(df, slopes.mean(), total**0.5).interval(0.95)]
    np.testing.assert_allclose(row[["estimate", "se", "lower", "upper"]], exact)
    per_sd = fit.coefficients().loc["lead", ["estimate", "se", "lower", "upper"]]
    np.testing.assert_allclose(per_sd / fit.cohort.centre_and_scale[1][0], exact, rtol=1e-6)
    assert fit.imputation()["share"]["coefficients", "lead"] == pytest.approx(share)


def test_pooled_draws_have_rubins_variance():
    rng = np.random.default_rng(1)
    parts = [Draws(rng.normal(mean, 1, (50_000, 1))) for mean in (-1, 0, 1)]
    assert rules.pool(parts).interval(0.95).se[0] == pytest.approx(np.sqrt(1 + 4 / 3), rel=0.01)


def test_an_effect_that_is_zero_but_for_rounding_has_an_interval_of_zero(study, copies):
    table = cx.linear(study, imputations=copies[:2]).interactions()
    np.testing.assert_allclose(table, 0, atol=1e-10)
    assert special.stdtrit(rules.degrees_of_freedom(np.array(1.0), 2, 100), 0.975) < 200


def test_copies_may_differ_but_none_may_drift():
    rng = np.random.default_rng(1)
    first = Diagnostics({"b": rng.normal(size=(4, 500))})

    def judged(drift):
        later = 10 * np.arange(9)[:, None] + rng.normal(np.linspace(0, drift, 200), size=(9, 200))
        return WithinCopies.of(first, {"b": later}, {"b": ()})

    steady = judged(0)
    assert steady.rhat("b") < 1.01 < judged(1).rhat("b")
    assert steady.bulk_size("b") - first.bulk_size("b") == pytest.approx(9 * 200, rel=0.15)


def test_a_sampler_converges_within_copies_from_warm_starts(sampled, data):
    table = sampled.diagnostics()
    assert sampled.converged
    assert sampled.n == len(data)
    assert table["rhat"].max() <= 1.01
    assert table["ess_bulk"].min() >= 400
    assert [copy.posterior.shape[0] for copy in sampled.copies] == [4, 1, 1, 1, 1]


def test_later_chains_are_lengthened_until_they_pass_or_reach_the_cap(study, copies, monkeypatch):
    def only_just_short(diagnostics, ess, suspects):
        if not isinstance(diagnostics, WithinCopies):
            return usual(diagnostics, ess, suspects)
        return (1.01 if diagnostics.draws < 2 * 1500 else 0.9), ()

    usual = chains.worst_shortfall
    monkeypatch.setattr(chains, "worst_shortfall", only_just_short)
    options = {"imputations": copies[:3], "ess": 100, "seed": 1, "jobs": 1}
    assert cx.npb(study, **options).converged
    with pytest.warns(cx.ConvergenceWarning, match="cap on draws"):
        capped = cx.npb(study, max_draws=1000, **options)
    assert capped.copies[1].posterior.shape == (1, 1000)


def test_copies_that_run_out_of_time_say_so(study, copies):
    with pytest.warns(cx.ConvergenceWarning, match="`max_time` ran out"):
        cx.npb(study, imputations=copies[:3], ess=1e6, max_time=0.6, warmup=50, seed=1)


def test_changing_a_table_does_not_change_the_fit(sampled):
    sampled.importance().index.name = "metal"
    assert sampled.importance().index.name == "exposure"


def test_one_seed_gives_one_fit_whatever_the_jobs(study, sampled):
    assert cx.npb(study, imputations=5, seed=1, jobs=2).summary() == sampled.summary()


def test_a_saved_fit_gives_the_same_tables(sampled, tmp_path):
    sampled.save(tmp_path / "fit.nc")
    loaded = cx.load(tmp_path / "fit.nc")
    assert loaded.summary() == sampled.summary()
    pd.testing.assert_frame_equal(loaded.imputation(), sampled.imputation())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coexpose.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("bkmr", SHORT),
        ("npb", SHORT),
        ("profiles", SHORT),
        ("plsi", {"bootstrap": 0}),
        ("linear", {"interactions": True}),
        ("qgcomp", {}),
        ("wqs", {}),
    ],
)
def test_every_method_pools_every_table(study, copies, method, options):
    fit = getattr(cx, method)(study, imputations=copies[:3], seed=1, jobs=1, **options)
    assert fit.method == method
    assert "Rubin" in fit.methods_paragraph()
    for exhibit in filter(lambda exhibit: exhibit.table, fit.exhibits()):
        assert len(getattr(fit, exhibit.name)(**exhibit.arguments)), exhibit.name
    each = np.array([copy.overall().loc[0.75, ["estimate", "se"]] for copy in fit.copies])
    pooled = fit.overall().loc[0.75]
    assert pooled["estimate"] == pytest.approx(each[:, 0].mean())
    assert pooled["se"] > 0.95 * each[:, 1].mean()
    assert fit.importance()["importance"].between(0, 1).all()


@pytest.mark.slow
@pytest.mark.parametrize(("method", "options"), [("qgcomp", {"bootstrap": 400}), ("plsi", {})])
def test_copies_that_share_the_resamples_give_the_same_interval(method, options):
    """Identical copies add no variance, so the pooled fit must be that of one."""
    table = cx.demo_cohort(400).dropna(subset=["sbp", "bmi", *METALS])
    fit, roles = getattr(cx, method), {"limits": {"lead": 0.9}}
    whole = fit(study_of(table), seed=1, **options).overall().loc[0.75]
    pooled = fit(study_of(table, **roles), imputations=[table] * 20, seed=1, **options)
    assert f"from {options.get('bootstrap', 500) // 10} bootstrap" in pooled.methods_paragraph()
    row = pooled.overall().loc[0.75]
    assert row["estimate"] == pytest.approx(whole["estimate"])
    assert row["se"] == pytest.approx(whole["se"], rel=0.15)
    assert (row["upper"] - row["estimate"]) / row["se"] < 1.975


def test_few_resamples_in_each_copy_do_not_shrink_a_p_value():
    """Noisy standard errors inflate the mean of the copies' z, though not their pooled z."""
    table = cx.demo_cohort(400).dropna(subset=["sbp", "bmi", *METALS])
    study = study_of(table, limits={"lead": 0.9})
    rows = cx.qgcomp(study, bootstrap=100, imputations=[table] * 20, seed=1).coefficients()
    z = (rows["estimate"] / rows["se"]).abs()
    np.testing.assert_allclose(stats.norm.isf(rows["p_value"] / 2), z, rtol=1e-6)


def test_copies_of_a_study_with_frequencies_can_be_given_back(data):
    counted = data.assign(people=np.resize([1, 3, 2], len(data)))
    study = study_of(counted, limits=LIMITS, frequency="people")
    given = cx.linear(study, imputations=cx.impute(study, 3, seed=1))
    drawn = cx.linear(study, imputations=3, seed=1)
    pd.testing.assert_frame_equal(given.coefficients(), drawn.coefficients())
    by_row = cx.linear(study, imputations=[counted] * 2).coefficients()
    whole = cx.linear(study_of(counted, frequency="people")).coefficients()
    np.testing.assert_allclose(by_row["estimate"], whole["estimate"])


def test_pooled_weights_of_an_index_stay_within_unit_length():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    table["y"] = table["a"] + rng.normal(size=200)
    study = cx.Study(table, "y", list("abc"), limits={"a": 0.0, "b": 0.0})
    assert cx.plsi(study, bootstrap=0, imputations=3, seed=1).weights()["upper"].max() == 1


def test_wqs_shows_the_range_of_its_weights_over_the_splits_of_all_copies(study, copies):
    fit = cx.wqs(study, holdouts=50, imputations=copies, seed=1)
    draws = np.vstack([copy.weight_draws for copy in fit.copies])
    assert draws.shape == (5 * 20, 3)
    table = fit.weights(level=0.8)
    np.testing.assert_allclose(table["estimate"], fit.importance()["weight"])
    np.testing.assert_allclose(table[["lower", "upper"]].T, np.quantile(draws, [0.1, 0.9], axis=0))


@pytest.mark.filterwarnings("ignore::coexpose.errors.ConvergenceWarning")
def test_the_methods_paragraph_judges_all_the_copies(study, copies):
    fit = cx.bkmr(study, imputations=copies[:2], seed=1, jobs=1, **SHORT)
    assert fit.status in fit.methods_paragraph()


def test_non_detects_are_imputed_by_default_or_substituted_on_request(data):
    below = data["lead"] < 0.9
    written = data.assign(lead=data["lead"].astype(str).mask(below, "<0.9"))
    by_cell = cx.linear(study_of(written), imputations=3, seed=1)
    by_limit = cx.linear(study_of(data, limits={"lead": 0.9}), imputations=3, seed=1)
    pd.testing.assert_frame_equal(by_cell.coefficients(), by_limit.coefficients())
    assert len(by_cell.copies) == 3
    by_hand = study_of(data.assign(lead=data["lead"].mask(below, 0.9 / np.sqrt(2))))
    asked = study_of(written, nondetects="limit/sqrt2")
    pd.testing.assert_frame_equal(cx.linear(asked).single(), cx.linear(by_hand).single())


def test_flagged_cells_are_imputed_below_the_true_limit(data):
    """NHANES writes the limit over root 2, so imputed values may exceed the cell."""
    below = data["cadmium"] < 0.3
    flagged = data.assign(cadmium=data["cadmium"].mask(below, 0.3 / np.sqrt(2)), flag=below * 1)
    limits = {"cadmium": cx.Flag("flag", holds="limit/sqrt2")}
    copy = cx.impute(study_of(flagged, limits=limits, missing="impute"), 2, seed=1)[0]
    assert 0.27 < copy["cadmium"][below].max() <= 0.3


def test_a_chain_that_mixes_badly_says_so(study, monkeypatch):
    monkeypatch.setattr(imputer, "DOUBLINGS", 0)
    monkeypatch.setattr(imputer, "FIRST_STRETCH", 10)
    with pytest.warns(cx.ConvergenceWarning, match="mixed too slowly"):
        assert not cx.linear(study, imputations=3, seed=1).converged


def test_the_report_shows_detection_rates_and_the_share_of_variance(data, tmp_path):
    data.to_csv(tmp_path / "cohort.csv", index=False)
    line = "--outcome sbp --exposures lead cadmium --log lead cadmium --limits lead=0.9"
    line += " --method linear --imputations 4 --seed 1 --out"
    assert main(["fit", str(tmp_path / "cohort.csv"), *line.split(), str(tmp_path / "out")]) == 0
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Uncertainty due to imputation" in page
    assert f"{100 * (data['lead'] >= 0.9).mean():.1f}" in page
    shares = pd.read_csv(tmp_path / "out" / "tables" / "linear_imputation.csv")["share"]
    assert shares.between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize(
    ("changes", "limit", "message"),
    [
        ({}, 100, "'lead'.*(limit|detect)"),
        ({"flag": 1}, cx.Flag("flag", holds="limit"), "'lead'.*(limit|detect)"),
        ({}, 0, "'lead'.*limit that is not positive"),
        ({"lod": -1}, "lod", "'lead'.*limit that is not positive"),
        ({"flag": 2}, cx.Flag("flag", holds="limit"), "'flag'.*not 0 or 1"),
    ],
)
def test_bad_limits_are_refused(data, changes, limit, message):
    with pytest.raises(cx.InputError, match=message):
        study_of(data.assign(**changes), limits={"lead": limit})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c.drop(columns="lead"), "copy 2.*no column 'lead'"),
        (lambda c: c.assign(lead=np.nan), "copy 2.*'lead'"),
        (lambda c: c.assign(sbp=c["sbp"] + 1), "copy 2.*'sbp'.*differs"),
        (lambda c: c.head(20), "copy 2.*20 rows"),
    ],
)
def test_copies_that_are_not_of_the_study_are_refused(study, copies, spoil, message):
    with pytest.raises(cx.InputError, match=message):
        cx.linear(study, imputations=[copies[0], spoil(copies[1])])


@pytest.mark.parametrize("imputations", [1, 2.5, "copies.csv", []])
def test_imputations_are_two_or_more(study, imputations):
    with pytest.raises(cx.InputError, match="imputations"):
        cx.linear(study, imputations=imputations)


def test_a_surveys_copies_keep_the_widening_of_their_intervals():
    # An effect that is zero in nine draws of ten, so that only its tail shows the doubt.
    draws = Draws(np.r_[np.zeros(900), np.linspace(0, 1, 100)][:, None])
    one = Corrected(draws.mean, np.array([[0.01]]), 15).holding(draws)
    pooled = rules.pool([one, one, one]).combine(np.array([[2.0]]))
    assert pooled.interval(0.95).upper == pytest.approx(1.5, abs=0.02)
    assert pooled.interval(0.95).lower == pytest.approx(0, abs=1e-9)


@pytest.mark.filterwarnings("ignore::coexpose.CoexposeWarning")
def test_a_survey_with_non_detects_holds_its_copies_intervals(simulated):
    data, design = simulated("sim_survey"), cx.Survey("weight", "stratum", "psu")
    data["idle"] = np.random.default_rng(1).normal(size=len(data))
    study = cx.Study(data, "y", ["a", "b", "idle"], survey=design, limits={"a": -1.5})
    fit = cx.npb(study, imputations=2, seed=1, jobs=1, draws=300)
    pooled = fit.single()
    rows, weights = contrasts.single(fit.cohort).distinct()
    first, second = (copy.draws_at(rows).combine(weights).values for copy in fit.copies)
    draws = np.vstack([first[:: len(first) // len(second)], second])  # the first has more chains
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    slack = 0.02 * (upper - lower)  # the copies are first moved apart, to Rubin's variance
    assert (pooled["lower"] <= lower + slack).all()
    assert (pooled["upper"] >= upper - slack).all()
    skewed = ~np.isclose(pooled["upper"] + pooled["lower"], 2 * pooled["estimate"])
    assert list(pooled["note"].str.contains("widened")) == list(skewed)
