"""Limits, flags, offsets and weights are checked against the data."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx

pytestmark = pytest.mark.filterwarnings("error")
N, LIMIT = 600, 0.7
FLAG = cx.Flag("flag", "limit/sqrt2")


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    true, years = rng.lognormal(0, 0.8, N).round(3), rng.uniform(0.5, 12, N)
    below = true < LIMIT
    return pd.DataFrame(
        {
            "id": 60_000 + np.arange(N),
            "y": np.log(true) + rng.normal(size=N),
            "true": true,
            "lead": np.where(below, round(LIMIT / np.sqrt(2), 3), true),
            "written": np.where(below, f"<{LIMIT}", true.astype(str)),
            "nd": np.where(below, "ND", true.astype(str)),
            "blank": np.where(below, np.nan, true),
            "flag": below * 1,
            "reversed": ~below * 1,
            "other": rng.permutation(below) * 1,
            "over": np.where(rng.random(N) < 0.1, 2, below),
            "years": years,
            "log_years": np.log(years),
            "log10_years": np.log10(years),
            "log_days": np.log(365 * years),
            "visits": rng.poisson(0.5 * years),
            "died": rng.random(N) < 0.3,
            "weight": rng.lognormal(10, 0.8, N),
            "psu": rng.integers(1, 3, N),
        }
    )


def limited(data, name, limit, **options):
    return cx.Study(data, "y", name, log=name, limits={name: limit}, **options)


def found(study):
    return study.cohort.exposures[0].below


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, LIMIT) for name in ("true", "lead", "written", "nd")),
        ("lead", FLAG),
        ("blank", cx.Limits(LIMIT, blank="below")),
    ],
)
def test_true_declarations_find_every_non_detect(data, name, limit):
    study = limited(data, name, limit)
    np.testing.assert_array_equal(found(study), data["flag"])
    np.testing.assert_allclose(study.cohort.exposures[0].limits[found(study)], LIMIT, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "limit", "evidence"),
    [
        ("lead", LIMIT / 1000, "rows hold 0.495, as non-detects would, but count as detected"),
        ("lead", LIMIT * 10, "limit is 14.1 times that"),
        ("true", LIMIT * 10, "values are below its limit, though they look measured"),
        ("true", cx.Limits(upper=0.2), "above its upper limit, though they look measured"),
        ("written", LIMIT * 10, "10 times the one that its cells state"),
        ("nd", LIMIT / 10, "below 0.07, yet detected values begin abruptly at 0.7"),
        ("true", "flag", "'flag' holds only 0 and 1"),
        ("lead", cx.Flag("reversed", "limit/sqrt2"), "100% of the .* above the median"),
        ("true", cx.Flag("other", "limit"), "another analyte's"),
        ("written", cx.Flag("other", "limit"), "written as a non-detect where 'other' is 0"),
        ("lead", cx.Flag("flag", "limit/2"), "makes the limit 0.99, but .* were detected"),
        ("lead", cx.Flag("flag", "limit"), "begin abruptly.*what a flagged cell holds"),
        ("lead", cx.Flag("over", "limit/sqrt2"), "'over' is 2.*codebook"),
    ],
)
def test_a_contradicted_limit_is_refused_with_the_evidence(data, name, limit, evidence):
    with pytest.raises(cx.InputError, match=f"contradict.*'{name}'.*{evidence}.*trust="):
        cx.Study(data, "y", name, limits={name: limit})
    assert cx.Study(data, "y", name, limits={name: limit}, trust=name).n == N


def test_limits_that_differ_between_batches_or_samples_pass(data):
    for limits in (np.resize([0.05, 0.5, 2], N), np.random.default_rng(2).lognormal(-0.5, 0.4, N)):
        below = data["true"] < limits
        data = data.assign(lead=np.where(below, limits / np.sqrt(2), data["true"]), flag=below)
        np.testing.assert_array_equal(found(limited(data, "lead", FLAG)), below)
    assert not found(limited(data, "true", 0.001)).any()


def test_cells_at_the_limit_count_beside_one_below_it(data):
    for digits in (1, 3):
        data["lead"] = data["true"].round(digits).clip(LIMIT)
        data.loc[0, "lead"] = 0.2
        np.testing.assert_array_equal(found(limited(data, "lead", LIMIT)), data["lead"] <= LIMIT)


def test_each_laboratory_may_write_its_non_detects_its_own_way(data):
    first = data.index < N / 2
    data["lod"], true = np.where(first, 0.8, 0.5), data["true"].round(2)
    below = np.where(first, true <= 0.8, true < 0.5)
    data["lead"] = np.where(below, np.where(first, 0.8, 0.25), true)
    assert (data["lead"] == 0.5).any()  # and was measured
    np.testing.assert_array_equal(found(limited(data, "lead", "lod")), below)


def test_blanks_that_may_be_non_detects_are_asked_about(data):
    question = r"blank in \d+ rows.*cx.Limits\(0.7, blank='below'\).*trust="
    with pytest.raises(cx.InputError, match=question):
        limited(data, "blank", LIMIT, missing="impute")
    with pytest.raises(cx.InputError, match=question):
        cx.copula(data, ["blank", "y"], limits={"blank": LIMIT})
    with pytest.warns(cx.CoexposeWarning, match=question):
        limited(data, "blank", LIMIT)
    trusted = limited(data, "blank", LIMIT, missing="impute", trust="blank")
    assert "missing exposures" in trusted.cohort.features
    data.loc[:30, "true"] = np.nan
    assert limited(data, "true", LIMIT, missing="impute").n == N
    assert limited(data, "true", 0.001).n == N - 31


def counts(data, offset, outcome="visits", **options):
    return cx.Study(data, outcome, "true", family="poisson", offset=offset, **options)


@pytest.mark.parametrize(
    ("offset", "options", "evidence"),
    [
        ("years", {}, r"slope of 1.* has 0\.1.*list it in `log`"),
        ("log10_years", {}, r"has 2\.\d.*base-10"),
        ("log_days", {"log": "log_days"}, "take it out of `log`"),
        ("years", {"outcome": "died"}, "times the follow-up of others.*list it in `log`"),
        ("psu", {"outcome": "died"}, None),
        ("log_years", {}, None),
        ("log_days", {}, None),
        ("log_days", {"outcome": "died"}, None),
        ("years", {"log": "years"}, None),
        ("weight", {"log": "weight"}, None),  # unrelated to the count, but on no other scale
    ],
)
def test_an_offset_on_the_wrong_scale_is_refused(data, offset, options, evidence):
    if evidence:
        with pytest.raises(cx.InputError, match=f"The offset '{offset}'.*{evidence}"):
            counts(data, offset, **options)
    assert counts(data, offset, **options, trust=[offset] * bool(evidence)).n == N


def test_person_time_far_beyond_the_rest_needs_its_events(data):
    data.loc[4, "years"] *= 1000
    with pytest.raises(cx.InputError, match=r"of the person-time in 1 row \(row 5\)"):
        counts(data, "years", log="years")
    data.loc[4, "visits"] *= 1000
    assert counts(data, "years", log="years").n == N


def surveyed(data, *design, **options):
    return cx.Study(data, "y", "true", survey=cx.Survey(*design), **options)


def test_weights_that_the_data_contradict_are_refused(data):
    assert surveyed(data, "weight", None, "psu").n == N
    with pytest.raises(cx.InputError, match="'id' numbers the rows one by one"):
        surveyed(data, "id")
    with pytest.raises(cx.InputError, match=r"'psu' holds a few whole numbers.*'weight'"):
        surveyed(data, "psu", None, "weight")
    with pytest.raises(cx.InputError, match=r"frequency 'weight'.*cx.Survey\('weight'\)"):
        cx.Study(data.round({"weight": 0}), "died", "true", "years", frequency="weight")
    for value, evidence in [(9_999_999, "code for missing"), (8_765_432, "% of the total")]:
        data.loc[4, "weight"] = value
        with pytest.raises(cx.InputError, match=f"'weight' is {value}.*{evidence}"):
            surveyed(data, "weight")
        assert surveyed(data, "weight", trust="weight").n == N


def test_a_table_of_large_counts_passes(data):
    table = pd.concat([data.assign(died=0, count=5000), data.assign(died=1, count=200)])
    assert cx.Study(table, "died", "true", frequency="count").n == 2 * N
