import numpy as np
import pandas as pd
import pytest

import coexpose as cx

METALS = ["lead", "cadmium", "mercury"]


@pytest.fixture(scope="module")
def data():
    return cx.demo_cohort(200).dropna().assign(w=lambda d: 1 + d["id"] % 3)


def describe(data, **options):
    return cx.Study(data, "sbp", METALS, ["age", "smoking"], log=METALS, **options).describe()


def test_tables_are_in_original_units_and_agree_with_pandas(data):
    found, expected = describe(data), data[METALS]
    np.testing.assert_allclose(found.exposures["mean"], expected.mean())
    np.testing.assert_allclose(found.exposures["sd"], expected.std())
    np.testing.assert_allclose(found.exposures["p75"], expected.quantile(0.75))
    np.testing.assert_allclose(found.exposures["geometric_mean"], np.exp(np.log(expected).mean()))
    np.testing.assert_allclose(found.correlations, expected.corr("spearman"))
    assert (
        found.covariates.loc["smoking", "n"].to_dict() == data["smoking"].value_counts().to_dict()
    )
    assert "Detection" not in found.tables


@pytest.mark.filterwarnings("ignore:Duplicate rows")
def test_weights_and_frequencies_count_as_repeated_rows(data):
    limits = {"lead": 0.8}
    repeated = describe(data.loc[data.index.repeat(data["w"])], limits=limits)
    counted = describe(data, frequency="w", limits=limits)
    weighted = describe(data, survey=cx.Survey("w"), limits=limits)
    for table in ("covariates", "exposures", "detection", "correlations"):
        pd.testing.assert_frame_equal(getattr(counted, table), getattr(repeated, table))
    for table, column in [
        ("covariates", "percent"),
        ("exposures", "geometric_mean"),
        ("detection", "percent_detected"),
        ("correlations", "lead"),
    ]:
        np.testing.assert_allclose(
            getattr(weighted, table)[column], getattr(repeated, table)[column]
        )
    assert weighted.detection.loc["lead", "non_detects"] == (data["lead"] < 0.8).sum()


def test_an_equal_weight_design_gives_the_t_interval_of_the_geometric_mean(data):
    from scipy import stats

    found = describe(data.assign(w=5), survey=cx.Survey("w")).exposures.loc["lead"]
    interval = stats.ttest_1samp(np.log(data["lead"]), 0).confidence_interval()
    np.testing.assert_allclose(found[["gm_lower", "gm_upper"]], np.exp(interval))


def test_blanks_are_counted_and_correlations_use_the_rows_that_have_both(data):
    blanked = data.assign(lead=data["lead"].mask(data["w"] == 1))
    found = describe(blanked, missing="impute")
    assert found.exposures.loc["lead", "missing"] == (data["w"] == 1).sum()
    np.testing.assert_allclose(found.correlations, blanked[METALS].corr("spearman"), atol=0.01)


def test_it_prints_and_its_html_keeps_names_as_text(data):
    found = describe(data.replace({"smoking": {"never": "<script>"}}))
    assert "Participant flow" in str(found) and "<script>" in str(found)
    assert "<script>" not in found._repr_html_() and "&lt;script&gt;" in found._repr_html_()
