"""The tables and figures that a copula's report may show, in order."""

from coexpose.results.fit import Exhibit

EXHIBITS = (
    Exhibit(
        "coefficients",
        "Coefficients",
        "Per unit of each determinant, or against its reference level, on the outcome's scale.",
        in_summary=True,
    ),
    Exhibit(
        "percent_changes",
        "Percent changes",
        "In the geometric mean (the mean, for a gamma margin), per unit of each determinant.",
    ),
    Exhibit(
        "margins",
        "Margins",
        "The spread and shape of each outcome, given the determinants.",
        figure=False,
        in_summary=True,
    ),
    Exhibit(
        "correlation",
        "Correlations",
        "Between the outcomes' normal scores, given the determinants.",
        in_summary=True,
    ),
    Exhibit(
        "exceedance",
        "Exceeding the guidance values",
        "The share of people like those analysed who are above each value, any of them, or all.",
    ),
    Exhibit(
        "loo",
        "Does the dependence help?",
        "Leave-one-out scores of the copula and of independent regressions. Higher is better, and "
        "a difference within two standard errors is no evidence either way.",
        figure=False,
    ),
    Exhibit(
        "margin_checks",
        "Do the margins fit?",
        "The share at or below each value, against replicate cohorts drawn from the model.",
    ),
    Exhibit(
        "joint_checks",
        "Does the dependence fit?",
        "How many outcomes are in their top quarter at once, against replicate cohorts.",
    ),
)
