"""A fit that lacks the tables of another kind of study says so, and does not offer them."""

import pytest

import coexpose as cx

REMEDIES = {
    "imputation": "`limits` or missing='impute'",
    "effects": "modifier=",
    "modification": "modifier=",
    "modification_test": "modifier=",
    "discoveries": "several outcomes",
}


def fitted(outcome="sbp", **roles):
    study = cx.Study(cx.demo_cohort(), outcome, ["lead", "selenium"], ["age"], **roles)
    return cx.linear(study, seed=1, jobs=1, imputations=2 if "limits" in roles else None)


@pytest.mark.parametrize(
    ("roles", "own"),
    [
        ({}, []),
        ({"limits": {"lead": 0.8}}, ["imputation"]),
        ({"modifier": "sex"}, ["effects", "modification", "modification_test"]),
    ],
)
def test_a_fit_offers_only_the_tables_of_its_study(roles, own):
    fit = fitted(**roles)
    for name, remedy in REMEDIES.items():
        assert (name in fit.table_names()) == (name in own)
        if name in own:
            assert len(getattr(fit, name)())
        else:
            assert name not in fit.plot.names()
            with pytest.raises(cx.InputError, match=remedy):
                getattr(fit, name)()


@pytest.mark.parametrize("name", ["effects", "modification", "discoveries"])
def test_a_plot_that_needs_another_study_says_so(name):
    with pytest.raises(cx.InputError, match=rf"plot\.{name}\(\).*{REMEDIES[name]}"):
        getattr(fitted().plot, name)()


def test_only_levels_and_outcomes_are_picked_by_name():
    with pytest.raises(cx.InputError, match="has neither"):
        fitted()["male"]
    assert fitted(modifier="sex")["male"].n < fitted(["sbp", "bmi"])["sbp"].n
