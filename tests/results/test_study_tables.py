"""What is declared to type checkers for every cohort fit exists only where the study gives it."""

import pytest

import coexpose as cx

BY_LEVEL = {"effects", "modification", "modification_test", "__getitem__"}
BY_OUTCOME = {"discoveries", "failures", "__getitem__"}
IMPUTED = {"imputation", "copies"}
DRAWN = {"effects", "modification", "discoveries"}


@pytest.mark.parametrize(
    ("outcome", "roles", "own"),
    [
        ("sbp", {}, set()),
        ("sbp", {"limits": {"lead": 0.8}}, IMPUTED),
        ("sbp", {"modifier": "sex"}, BY_LEVEL),
        (["sbp", "bmi"], {}, BY_OUTCOME),
    ],
)
def test_a_fit_has_only_the_tables_and_plots_of_its_study(outcome, roles, own):
    study = cx.Study(cx.demo_cohort(), outcome, ["lead", "selenium"], ["age"], **roles)
    fit = cx.linear(study, seed=1, jobs=1)
    assert {name for name in BY_LEVEL | BY_OUTCOME | IMPUTED if hasattr(fit, name)} == own
    assert {name for name in DRAWN if hasattr(fit.plot, name)} == own & DRAWN
