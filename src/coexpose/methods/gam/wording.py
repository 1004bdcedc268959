"""A time-series model in words: its terms, its methods paragraph and its report's captions."""

from collections.abc import Sequence

from coexpose.data.daily import Confounder
from coexpose.methods.gam.design import TREND, WEEKDAY
from coexpose.methods.gam.site import SiteFit
from coexpose.results.fit import Exhibit
from coexpose.wording import listed

SITES_DRAWN = 6
FAMILIES = {"poisson": "Poisson", "quasipoisson": "quasi-Poisson", "negbin": "negative binomial"}


def cautions(parts: Sequence[SiteFit]) -> list[str]:
    return [f"At {p.days.site}: {c}" if p.days.site else c for p in parts for c in p.cautions]


def notes(parts: Sequence[SiteFit]) -> list[str]:
    model, found = parts[0].model, []
    if model.likelihood != model.family:
        found.append("Overdispersion is negative binomial, since quasi-Poisson has no likelihood.")
    if model.curves:
        found.append(
            f"The effect of {listed(model.curves)} is a curve, so a rise per so many units holds "
            "only from its `start`, the median. See the exposure-response curve."
        )
    if widened := [part.days.site for part in parts if part.widened]:
        found.append(
            f"The dispersion rises with the mean{f' at {listed(widened)}' if widened[0] else ''}, "
            'so standard errors are wider than plain quasi-Poisson ones (standard_errors="model").'
        )
    return found


def term_lines(part: SiteFit) -> list[str]:
    return [f"Exposures: {_exposures(part)}.", f"Adjusted for {_adjustment(part)}."]


def _exposures(part: SiteFit) -> str:
    curves = part.model.curves
    return "; ".join(
        f"{name}, {curves[name].words if name in curves else 'linear'}, at {lags.words}"
        for name, lags in part.model.lags.items()
    )


def _covariate(covariate: Confounder) -> str:
    shape = ""
    if covariate.k or covariate.df:
        shape = f"P-spline, k = {covariate.k}" if covariate.k else f"spline, {covariate.df} df"
    lags = covariate.lags.words if covariate.lags.last else ""
    details = ", ".join(filter(None, [shape, lags]))
    return f"{covariate.variable.name} [{details}]" if details else covariate.variable.name


def _adjustment(part: SiteFit) -> str:
    model, names = part.model, [term.name for term in part.terms]
    found = [_covariate(covariate) for covariate in part.days.covariates]
    found += ["day of the week"] * (WEEKDAY in names)
    if model.trend_df:
        found.append(f"a natural cubic spline of time with {model.trend_df:g} df a year")
    elif TREND in names:
        size = f"{model.trend_k} basis functions" if model.trend_k else "ten knots a year"
        found.append(f"a P-spline of time with {size}")
    if part.days.offset:
        found.append(f"the offset {part.days.offset.name}")
    return listed(found, 40) or "nothing"


def paragraph(parts: Sequence[SiteFit]) -> str:
    part, model = parts[0], parts[0].model
    penalised = any(term.penalised for term in part.terms)
    sentences = [
        f"Daily {part.days.outcome.name} ({sum(p.n for p in parts):,} days) was modelled by "
        f"{FAMILIES[model.likelihood]} regression with a log link, adjusted for "
        f"{_adjustment(part)}. Exposures entered together as follows: {_exposures(part)}. Lags "
        "followed the calendar, and a day was left out if any value that it needed was missing."
    ]
    if model.inference == "bayes":
        sentences += _priors(part, penalised)
    elif penalised:
        sentences.append(
            f"Smoothness was chosen by {model.inference.upper()}, and intervals came from the "
            "Bayesian covariance of the penalised fit."
        )
    if any(p.widened for p in parts):
        sentences.append(
            "Where the dispersion rose with the mean, standard errors were sandwich estimates "
            "with a dispersion linear in the mean."
        )
    if len(parts) > 1:
        sentences.append(
            f"The {len(parts)} sites were fitted apart. Each effect was pooled by random-effects "
            "meta-analysis (REML), with modified Hartung-Knapp intervals."
        )
    return " ".join(sentences)


def _priors(part: SiteFit, penalised: bool) -> list[str]:
    model, prior = part.model, part.model.prior
    sentences = ["The posterior was sampled by Markov chain Monte Carlo."]
    if penalised:
        sentences.append(
            f"P-spline coefficients followed a random walk of order {prior.random_walk}, with a "
            f"half-normal prior (scale {prior.smooth_sd:g}) on the SD of its steps."
        )
    if model.likelihood == "negbin":
        sentences.append(
            f"1/sqrt(theta) had a half-normal prior (scale {prior.overdispersion_sd:g})."
        )
    which = "cumulative" if prior.lag is None else f"lag-{prior.lag}"
    sentences += [
        f"The {which} log relative risk per {prior.per:g} of {name} had a normal prior (mean "
        f"{mean:g}, SD {sd:g})."
        for name, (mean, sd) in model.effect_priors.items()
    ]
    return [*sentences, "Other coefficients had flat priors."]


def exhibits(parts: Sequence[SiteFit], per: float) -> list[Exhibit]:
    model, several, each = parts[0].model, len(parts) > 1, {"per": per}
    rise = f"a rise of {per:g} units" + " (on a curve, from the median)" * bool(model.curves)
    pooled = " Sites are pooled." * several
    drawn = f" The first {SITES_DRAWN} sites are drawn." * (len(parts) > SITES_DRAWN)
    lagged = any(len(lags.days) > 1 for lags in model.lags.values())
    centre = {"reference": dict.fromkeys(model.curves, "minimum")}
    against = "against the median" + " (for a curve, its minimum)" * bool(model.curves)
    shown = [
        Exhibit(
            "cumulative",
            f"Cumulative effect per {per:g} units",
            f"The effect of {rise}, added over the lags, with 95% intervals. Estimates are log "
            f"relative risks unless marked otherwise.{pooled}",
            in_summary=True,
            arguments=each,
            scaled=True,
        ),
        Exhibit(
            "cumulative",
            "Cumulative effect per interquartile range",
            f"The same for a rise of one IQR, which is in the column `per`.{pooled}",
            arguments={"per": "iqr"},
            scaled=True,
        ),
        Exhibit(
            "lags",
            f"Effect at each lag, per {per:g} units",
            f"The effect of {rise} on one day, so many days later.{pooled}",
            in_summary=lagged,
            scaled=True,
            arguments=each,
        ),
        Exhibit(
            "curves",
            "Exposure-response",
            f"The cumulative effect, {against}.",
            arguments=centre,
            scaled=True,
        ),
    ]
    for name in model.curves:
        if len(model.lags[name].labels) > 1:
            own = {"exposure": name, "reference": "minimum"}
            caption = "The effect of each value at each lag, against the value of least risk."
            shown.append(
                Exhibit(
                    "surface", f"Exposure-lag surface: {name}", caption, arguments=own, scaled=True
                )
            )
            caption = "That surface at the 1st and 99th percentiles, with 95% intervals."
            shown.append(
                Exhibit(
                    "slices",
                    f"Lags at the extremes: {name}",
                    caption,
                    table=False,
                    arguments=own,
                    scaled=True,
                )
            )
    if model.curves:
        caption = "The value with the least cumulative risk, among percentiles 1 to 99."
        shown.append(
            Exhibit(
                "minimum", "Minimum-risk exposure", caption, figure=False, in_summary=not several
            )
        )
    if several:
        caption = "Each site's own cumulative effect, and the pooled one."
        shown.append(
            Exhibit("sites", f"Sites, per {per:g} units", caption, arguments=each, scaled=True)
        )
        caption = "The SD (tau) of the sites' true effects, I-squared, and Cochran's test."
        shown.append(
            Exhibit(
                "heterogeneity",
                "Heterogeneity",
                caption,
                figure=False,
                in_summary=True,
                arguments=each,
            )
        )
    shown += [
        Exhibit(
            "attributable",
            "Attributable counts",
            "If the association is causal, the counts and their fraction that are due to exposure "
            "other than the reference: a curve's minimum, or a line's zero.",
            figure=False,
        ),
        Exhibit("series", "The series", f"Counts, their fit, and exposures.{drawn}", table=False),
    ]
    if any(term.role == "smooth" for term in parts[0].terms):
        caption = f"Each smooth term against its own mean, with a 95% band.{drawn}"
        shown.append(Exhibit("smooths", "Smooth terms", caption, table=False))
        caption = "The degrees of freedom that each has and uses, and a test that it is flat."
        shown.append(
            Exhibit("smoothness", "Smoothness", caption, figure=False, in_summary=not several)
        )
    return [
        *shown,
        Exhibit(
            "autocorrelation",
            "Residual partial autocorrelation",
            "Values well above the limits at short lags suggest too stiff a trend, or a missing "
            f"term. Many below them suggest too flexible a trend.{drawn}",
        ),
        Exhibit(
            "sensitivity",
            "The estimate against the trend's df a year",
            "Refits with an unpenalised trend. The estimate should settle as the df grow.",
            arguments=each,
            scaled=True,
        ),
        Exhibit("coefficients", "Coefficients", "Per unit, on the log scale.", figure=False),
        Exhibit(
            "statistics",
            "The fit",
            "Poisson counts have dispersion 1.",
            figure=False,
            in_summary=True,
        ),
    ]
