"""Which methods to fit, and each one's own options."""

import dataclasses
import inspect
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from cyclopts import Parameter

import coexpose as cx
from coexpose.cli.options import Chains, Columns, given, pairs, panel
from coexpose.errors import InputError, check_choice
from coexpose.methods import COHORT_METHODS, SPECIAL_METHODS

_CHOICES = (*COHORT_METHODS, *SPECIAL_METHODS, "all")
_RUNNING = {"study", "seed", "jobs", "progress"}
_CHAIN_OPTIONS = {field.name for field in dataclasses.fields(Chains)}


@panel("Methods", 2)
@dataclass(frozen=True, kw_only=True)
class Models:
    method: Annotated[tuple[str, ...], Parameter(choices=_CHOICES, metavar="METHOD...")] = ("bkmr",)
    "One or more: bkmr unless given. all compares every method that suits the study."
    selection: str | None = None
    "bkmr: component, hierarchical or none. profiles: none or component."
    link: str | None = None
    "bkmr, for a binary outcome: logit or probit."
    prior: Annotated[str | None, Parameter(metavar="PRESET")] = None
    "A named set of priors, such as bkmr for those of the R package."
    effects: str | None = None
    "bkmr, npb: calibrated, whose intervals cover weak effects too, or selected, as in the papers."
    exact: Annotated[bool | None, Parameter(negative="--no-exact")] = None
    "bkmr: the exact likelihood, even where a checked approximation is faster."
    interactions: Annotated[bool | None, Parameter(negative="--no-interactions")] = None
    "npb, linear: products of pairs of exposures."
    supervised: Annotated[bool | None, Parameter(negative="--unsupervised")] = None
    "profiles: whether the outcome helps to form the clusters."
    clusters: int | None = None
    "profiles: a fixed number of clusters. Left out, it is estimated."
    covariance: str | None = None
    "profiles: full or diagonal, for the exposures within a cluster."
    lognormal: Annotated[bool | None, Parameter(negative="--no-lognormal")] = None
    "profiles: model the exposures' logs, with a mass at zero."
    hazard: str | None = None
    "profiles, for survival: weibull or excess."
    cuts: tuple[float, ...] = ()
    "profiles, excess_hazard: the times at which the baseline hazard changes."
    doses: Columns = ()
    "profiles: the exposures that are all zero in the reference cluster."
    quantile: tuple[float, ...] = ()
    "linear, plsi: quantiles of the outcome to model in place of its mean."
    q: int | None = None
    "qgcomp, wqs: how many quantile groups of each exposure."
    bootstrap: int | None = None
    "How many resamples, for the methods that take them."
    variance: Literal["constant"] | None = None
    "Assume that a continuous outcome's variance is constant. Left out, the data decide."
    imputations: int | None = None
    "How many completed copies to pool, where there are non-detects or imputed blanks."
    folds: int | None = None
    "all: the folds of the cross-validation that scores the methods. 5 unless given; 0 for none."
    set: Annotated[tuple[str, ...], Parameter(metavar="METHOD.OPTION=VALUE...")] = ()
    "Any option of one method, or a field of its prior: bkmr.ess=1000, npb.prior.FIELD=2."

    def arguments(self, chains: Chains) -> dict[str, dict[str, Any]]:
        """By method, its keyword arguments. An option goes to every method that takes it."""
        for method in self.method:
            check_choice("--method", method, _CHOICES)
        asked = (COHORT_METHODS if name == "all" else (name,) for name in self.method)
        methods = tuple(dict.fromkeys(method for names in asked for method in names))
        quantile = self.quantile[0] if len(self.quantile) == 1 else self.quantile
        shared = given(
            **vars(self) | {"method": None, "set": None, "folds": None, "quantile": quantile}
        )
        options = {method: _options(getattr(cx, method)) for method in methods}
        for name in shared | chains.arguments(""):
            if not any(name in taken for taken in options.values()):
                raise InputError(
                    f"--{name.replace('_', '-')} is not an option of {' or '.join(methods)}. "
                    "Leave it out, or choose another --method."
                )
        arguments = {
            method: {k: v for k, v in (shared | chains.arguments(method)).items() if k in taken}
            for method, taken in options.items()
        }
        settings = pairs("--set", self.set, "bkmr.selection=none")
        # A preset must be in place before its fields, wherever it was typed.
        for key in sorted(settings, key=lambda key: key.count(".")):
            method, _, option = key.partition(".")
            check_choice(f"--set {key}: method", method, methods)
            option, _, part = option.replace("-", "_").partition(".")
            check_choice(f"--set {key}: option", option, options[method])
            value = toml_value(settings[key])
            if part:
                earlier = arguments[method].get(option)
                value = _with_field(key, options[method][option], earlier, part, value)
            arguments[method][option] = value
        return arguments


def _options(method: Callable[..., Any]) -> dict[str, Any]:
    """The annotation of each option that a method takes."""
    options: dict[str, Any] = {}
    for name, parameter in inspect.signature(method).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            options |= dict.fromkeys(sorted(_CHAIN_OPTIONS))
        elif name not in _RUNNING:
            options[name] = parameter.annotation
    return options


def toml_value(text: str) -> Any:
    """A number, true or false, or a list, as TOML writes them. Anything else is text."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return tuple(value) if isinstance(value, list) else value


def _with_field(key: str, annotation: Any, earlier: Any, field: str, value: Any) -> Any:
    """The record that an option takes, such as a prior, with one field changed."""
    kinds: Sequence[Any] = (annotation, *get_args(annotation))
    record: Any = next(filter(dataclasses.is_dataclass, kinds), None)
    if record is None:
        raise InputError(f"--set {key}: that option has no fields. Give it one value.")
    if earlier is not None and not isinstance(earlier, record):
        raise InputError(
            f"--set {key} cannot change the preset {earlier!r}. Give one or the other."
        )
    check_choice(f"--set {key}: field", field, [f.name for f in dataclasses.fields(record)])
    return dataclasses.replace(earlier or record(), **{field: value})
