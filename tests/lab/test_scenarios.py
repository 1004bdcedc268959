import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance
from sklearn import metrics

import coexpose as cx
from coexpose.demo.children import MARGINS, SPEARMAN, children_table
from coexpose.lab import grouping, realistic
from coexpose.lab.people import Population
from coexpose.lab.scenarios import PRESETS, draw, profile_groups


@pytest.fixture(scope="module")
def people():
    return Population.of(cx.demo_children().cohort)


def test_the_children_have_the_papers_margins_and_correlations():
    table = children_table()[list(MARGINS)]
    assert len(table) == 153
    for name, (mean, sd, *five) in MARGINS.items():
        assert table[name].quantile([0, 0.25, 0.5, 0.75, 1]).tolist() == pytest.approx(five)
        assert (table[name].mean(), table[name].std()) == pytest.approx((mean, sd), abs=0.02 * sd)
    found = table.corr("spearman").to_numpy()[np.triu_indices(7, 1)]
    assert found == pytest.approx(SPEARMAN, abs=0.005)


def test_the_functions_are_those_printed(people):
    def drawn(name):
        data = draw(people, PRESETS[name], 1, 3)
        return data, data.cohort.z[:, data.chosen].T

    data, (a, b, c, d) = drawn("linear")
    assert data.h == pytest.approx(a - b + c - d + 0.7 * a * b - 0.5 * c * d)
    assert {frozenset(pair) for pair in np.argwhere(data.products)} == {
        frozenset(data.chosen[:2]),
        frozenset(data.chosen[2:]),
    }
    data, (a, b, c) = drawn("nonlinear")
    rises = [2 / (1 + np.exp(-k * x)) for k, x in [(3, a), (5, b), (5, c)]]
    assert data.h == pytest.approx(rises[0] + rises[1] - rises[2] - 0.4 * a * b)
    data, (a, b) = drawn("profiles")
    first, second = a > np.median(a), b > np.median(b)
    assert (data.h == np.where(first, np.where(second, 2, 0), np.where(second, -1, -2))).all()


def test_an_exposure_whose_median_is_its_maximum_still_splits():
    x = np.array([[0, 1, 1, 1, 1], [0, 1, 2, 3, 4]], float).T
    assert profile_groups(x).tolist() == [0, 2, 2, 3, 3]


def test_each_data_set_has_its_own_active_exposures_and_the_noise_asked_for(people):
    sets = [draw(people, cx.Scenario(noise=3), 1, number) for number in range(140)]
    assert np.mean([data.active for data in sets], axis=0) == pytest.approx([4 / 7] * 7, abs=0.15)
    left = np.array([data.cohort.y - data.h for data in sets]).T
    slopes, squares = np.linalg.lstsq(people.x, left)[:2]
    assert np.sqrt(squares.mean() / (153 - 16)) == pytest.approx(3, rel=0.02)
    assert slopes[2].std() == pytest.approx(1, abs=0.2)


def test_nothing_is_active_without_an_effect(people):
    for scenario in (PRESETS["null"], cx.Scenario(effect=0)):
        data = draw(people, scenario, 1, 0)
        assert not (data.h.any() or data.active.any() or data.products.any())


def test_added_people_and_exposures_are_like_the_studys(people):
    z = people.sample(np.random.default_rng(1), 4000, 14).z
    assert z.shape == (4000, 14)
    assert len(np.unique(z[:, :7], axis=0)) > 3500
    real, found = stats.spearmanr(people.z).statistic, stats.spearmanr(z).statistic
    assert found[:7, :7] == pytest.approx(real, abs=0.07)
    assert found[7:, 7:] == pytest.approx(found[:7, :7])
    assert abs(found[:7, 7:]).max() < 0.06
    assert (z[:, 1] == z[:, 1].min()).mean() == pytest.approx(0.75, abs=0.03)
    assert people.sample(np.random.default_rng(1), 40, 3).z.shape == (40, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "baseline"), [("binomial", 0.2), ("poisson", 3), ("negbin", 3), ("survival", 0.6)]
)
def test_other_outcomes_have_their_baseline_and_the_true_response(family, baseline):
    study = cx.Study(cx.demo_cohort(), "sbp", ["lead", "arsenic"], ["age"], log=["lead", "arsenic"])
    scenario = cx.Scenario(lambda x: 0.5 * x[:, 0], active=1, family=family, baseline=baseline)
    large = cx.Scenario(**vars(scenario) | {"n": 20_000})
    assert draw(Population.of(study.cohort), large, 1, 0).cohort.y.mean() == pytest.approx(
        baseline, rel=0.04
    )
    row = cx.simulate(study, scenario, "lm", 60, seed=1, jobs=1).table().iloc[0]
    assert row["coverage"] == pytest.approx(0.95, abs=3 * row["coverage_se"])
    assert row["tsr"] > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"function": "cubic"}, "Choose one of 'linear'"),
        ({"function": np.sin}, "active=None"),
        ({"function": np.sin, "active": 2, "products": [(1, 2)]}, "counted from 0"),
        ({"active": 2}, "its own `active`"),
        ({"noise": 0}, "noise=0"),
        ({"effect": float("nan")}, "effect=nan"),
        ({"family": "binomial", "noise": 2}, "no `noise`"),
        ({"family": "binomial", "baseline": 30}, "between 0 and 1"),
    ],
)
def test_a_bad_scenario_is_refused(arguments, message):
    with pytest.raises(cx.InputError, match=message):
        cx.Scenario(**arguments)


def test_grouping_statistics_equal_scikit_learns(people):
    groups = profile_groups(people.z[:, [3, 4]])
    groups[0] = 4  # alone
    distances = distance.squareform(distance.pdist(people.z))
    assert grouping.silhouette(distances, groups) == pytest.approx(
        metrics.silhouette_score(people.z, groups)
    )
    assert grouping.calinski_harabasz(people.z, groups) == pytest.approx(
        metrics.calinski_harabasz_score(people.z, groups)
    )


def test_the_gap_finds_clear_clusters():
    rng = np.random.default_rng(1)
    z = rng.standard_normal((150, 4)) + 8 * np.eye(4)[np.arange(150) % 3]
    assert grouping.widest_gap(z, rng) == 3


def test_realistic_truths_are_weak_varied_and_rightly_labelled(people):
    drawn = [draw(people, PRESETS["realistic"], 1, k) for k in range(60)]
    assert {data.truth.kind for data in drawn} == set(realistic.KINDS)
    for data in drawn:
        z = data.cohort.z
        assert all(0.03 <= term(z).std() <= 0.3 for term in data.truth.terms)
        assert data.h == pytest.approx(data.truth(z))
        moved = [(data.truth(z + step) != data.h).any() for step in np.eye(z.shape[1])]
        assert moved == data.active.tolist()
        assert data.products.any() == (data.truth.kind == "products")
