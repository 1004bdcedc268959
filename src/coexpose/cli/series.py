"""`coexpose series`."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import coexpose as cx
from coexpose.cli.analysis import Job, analyse
from coexpose.cli.folder import Folder
from coexpose.cli.options import Chains, Column, Columns, Output, Running, Source, given, panel
from coexpose.cli.simulate import resumable
from coexpose.cli.study import Covariates
from coexpose.errors import InputError

Settings = Annotated[tuple[str, ...], Parameter(metavar="[NAME=]VALUE...")]

_LAGS = re.compile(r"(\d+)(?:[-,](\d+))?(?::([a-z]+)(?::(\d+(?:,\d+)*))?)?")
_SHAPE_OPTIONS = {"strata": "breaks", "polynomial": "degree", "spline": "df"}


@panel("Series", 1)
@dataclass(frozen=True, kw_only=True)
class Days(Covariates):
    date: Column = None
    "The day."
    outcome: Column = None
    "The day's count."
    exposures: Columns = ()
    "Names, or patterns in quotes such as 'pm*'."
    site: Column = None
    "The city. Each is fitted apart, and the effects are pooled."
    offset: Column = None
    "The log of the population."
    smooth: Annotated[tuple[str, ...], Parameter(metavar="NAME[=K]...")] = ()
    "Covariates as P-splines of 10 basis functions, or of K, such as temp=15."
    lagged: Annotated[tuple[str, ...], Parameter(metavar="NAME=LAGS...")] = ()
    "A covariate's own lags: temp=0 temp=1-3 is that day's, and the mean of the three before."
    weather_types: Columns = ()
    "Adjust for synoptic weather types made from these columns."
    types: int = 6
    "How many weather types."
    holidays: Annotated[tuple[str, ...], Parameter(metavar="COLUMN | DATE...")] = ()
    "A 0/1 column, or dates such as 2020-12-25."

    def series(self, source: Source) -> Any:
        for option in ("date", "outcome", "exposures"):
            if not getattr(self, option):
                raise InputError(f"A series needs --{option}. Name its column.")
        holidays: Any = list(self.holidays)
        if len(holidays) == 1 and not holidays[0][:1].isdigit():
            holidays = holidays[0]
        others = given(site=self.site, offset=self.offset, holidays=holidays, trust=self.trust)
        covariates = self._covariates()
        assert self.date and self.outcome
        return cx.Series(
            source.read(), self.date, self.outcome, self.exposures, covariates, **others
        )

    def _covariates(self) -> list[Any]:
        terms = {getattr(term, "name", term): term for term in self.covariate_terms()}
        for text in self.smooth:
            name, _, k = text.rpartition("=")
            term = cx.Smooth(name, int(k)) if name and k.isdecimal() else cx.Smooth(text)
            if not isinstance(terms.get(term.name, ""), str):
                raise InputError(f"{term.name!r} is given two shapes, one by --smooth. Choose one.")
            terms[term.name] = term
        lagged = [text.rpartition("=")[::2] for text in self.lagged]
        if not all(name for name, _ in lagged):
            raise InputError("--lagged needs a covariate and its lags, such as temp=1-3.")
        found = [term for name, term in terms.items() if name not in dict(lagged)]
        found += [cx.Lagged(terms.get(name, name), _lags(text)) for name, text in lagged]
        return found + [cx.WeatherTypes(self.weather_types, self.types)] * bool(self.weather_types)


@panel("Model", 2)
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    lags: Settings = ()
    """0-7 unless given. Also 1, 0-1:average, 0-7:strata:1,4, 0-15:polynomial:4 or 0-21:spline:5,
    for every exposure or as pm10=0-1."""
    curve: Settings = ()
    "A non-linear exposure-response: temp=4 for 4 df, or temp=10,75,90 for knots at percentiles."
    trend_df: float | None = None
    "The trend's degrees of freedom a year, unpenalised. Left out, it is a P-spline."
    trend_k: int | None = None
    "That P-spline's basis functions in all. Left out, ten a year."
    no_weekday: bool = False
    "Do not adjust for the day of the week."
    family: Literal["quasipoisson", "poisson", "negbin"] = "quasipoisson"
    "The distribution of the counts."
    inference: Literal["reml", "gcv", "bayes"] = "reml"
    "Choose smoothness by REML or GCV, or sample the whole posterior."
    standard_errors: Literal["auto", "model"] = "auto"
    "With auto, quasi-Poisson errors widen where the dispersion rises with the mean."
    per: float | None = None
    "Report the effects of this many units: 10 unless given, or less for a narrower exposure."
    prior_mean: float | None = None
    "The mean of a normal prior on the cumulative log relative risk of --per (or 10) units."
    prior_sd: float | None = None
    "Its SD. Left out, the prior is flat."
    random_walk: Literal[1, 2] | None = None
    "The order of the smooths' random-walk prior: 2 unless given."
    simulate: Literal["smoothing", "prior", "effect"] | None = None
    "Also run this simulation study, of the first exposure at the first lag."
    replicates: int = 100
    "Series for each of its settings."
    lognormal: bool = False
    "Simulate log-normal noise in place of counts."

    def lag_ranges(self) -> Any:
        texts = self.lags
        if len(texts) == 2 and all(text.isdecimal() for text in texts):
            texts = ("-".join(texts),)
        return _by_exposure("--lags", texts, _lags)

    def prior(self) -> Any:
        if self.prior_mean is not None and self.prior_sd is None:
            raise InputError("--prior-mean needs --prior-sd. Give both.")
        effect = None if self.prior_sd is None else (self.prior_mean or 0.0, self.prior_sd)
        asked = given(effect=effect, random_walk=self.random_walk)
        return cx.GamPrior(per=10 if self.per is None else self.per, **asked) if asked else None


def series(
    source: Source = Source(),
    *,
    days: Days = Days(),
    model: ModelOptions = ModelOptions(),
    chains: Chains = Chains(),
    running: Running = Running(),
    output: Output = Output(),
) -> int:
    """Fit a distributed-lag model to daily counts, and write the report, tables and figures.

    For example: `coexpose series city.csv --date date --outcome deaths --exposures pm25 --smooth
    temperature --lags 0-3 --out results`
    """
    folder = Folder(output, "series", [source, days, model, chains, running])
    common = running.arguments() | given(
        lags=model.lag_ranges(),
        family=model.family,
        standard_errors=model.standard_errors,
        per=model.per,
    )
    own = given(
        curves=_by_exposure("--curve", model.curve, _curve),
        trend_df=model.trend_df,
        trend_k=model.trend_k,
        weekday=not model.no_weekday,
        inference=model.inference,
        prior=model.prior(),
    )
    data = days.series(source)
    jobs: dict[str, Job] = {
        "gam": partial(cx.gam, data, **common, **own, **chains.arguments("gam"))
    }
    if model.simulate:
        from coexpose.methods.gam.simulation import check_simulation

        check_simulation(
            data, data.exposures[0], model.replicates, **given(lags=common.get("lags"))
        )
        study: dict[str, Any] = {"replicates": model.replicates, "outcome": "counts"}
        study |= {"outcome": "lognormal"} if model.lognormal else {}
        simulation = partial(cx.simulate_series, data, model.simulate, **common, **study)
        jobs["simulate"] = resumable(simulation, folder, chains.checkpoint)
    return analyse(jobs, folder, quiet=running.quiet, required="gam")


def _by_exposure(option: str, texts: tuple[str, ...], parse: Any) -> Any:
    """Nothing, one value for every exposure, or a dict from NAME=VALUE texts."""
    values = {name: parse(value) for name, _, value in (text.rpartition("=") for text in texts)}
    if len(values) < len(texts) or ("" in values and len(values) > 1):
        raise InputError(
            f"{option} takes one value for all exposures, or NAME=VALUE once for each."
        )
    return values.get("", values)


def _lags(text: str) -> Any:
    match = _LAGS.fullmatch(text)
    if match is None or bool(match[4]) != (match[3] in _SHAPE_OPTIONS):
        raise InputError(
            f"The lags {text!r} cannot be read. Write them as 1, 0-7, 0-1:average, "
            "0-7:strata:1,4, 0-15:polynomial:4 or 0-21:spline:5."
        )
    span = int(match[1]), int(match[2] or match[1])
    shape: Any = match[3]  # Lags checks it
    if not match[4]:
        return cx.Lags(*span, shape) if shape else span
    numbers = tuple(map(int, match[4].split(",")))
    option: dict[str, Any] = {_SHAPE_OPTIONS[shape]: numbers if numbers[1:] else numbers[0]}
    return cx.Lags(*span, shape, **option)


def _curve(text: str) -> Any:
    if text.isdecimal():
        return cx.Curve(df=int(text))
    try:
        percentiles = tuple(float(part) for part in text.split(",") if part)
    except ValueError:
        raise InputError(
            f"--curve {text!r} cannot be read. Write temp=4 or temp=10,75,90."
        ) from None
    return cx.Curve(percentiles=percentiles)
