"""What a report holds: sections of tables and drawn figures, made from fits' exhibits."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from coexpose.data.describe import Description
from coexpose.errors import InputError
from coexpose.figures.canvas import offscreen, render
from coexpose.figures.heatmap import correlation_map
from coexpose.reporting.tables import csv_file, with_interval
from coexpose.results.fit import Exhibit, Fit
from coexpose.results.mixture import MixtureFit
from coexpose.scales import Scale

Formats = Sequence[str] | None  # of the figures' files, besides SVG. None draws no figure
_BETWEEN_EFFECTS = ("interactions", "modification")  # a ratio of two odds ratios is not one itself
_CHECKS = Exhibit(
    "checks",
    "Checks of assumptions",
    "A small p-value is evidence against an assumption. The action is what the fit did about it.",
    figure=False,
)


@dataclass(frozen=True)
class Item:
    """A table, a figure or both."""

    name: str  # in file names, so never a user's text
    title: str
    caption: str = ""
    table: pd.DataFrame | None = None
    images: Mapping[str, bytes] = field(default_factory=dict)  # from `draw`
    beside: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # the table on other scales
    folded: bool = False  # the figure says all that the table does


@dataclass(frozen=True)
class Section:
    key: str  # in file names, so never a user's text
    title: str
    subject: str = ""  # the first section's is the title of the report
    lines: Sequence[str] = ()
    notes: Sequence[str] = ()
    alerts: Sequence[str] = ()  # these and the findings also stand at the top of the report
    findings: Sequence[str] = ()
    items: Sequence[Item] = ()
    methods: str = ""

    def files(self, formats: Sequence[str]) -> dict[str, bytes]:
        """Its tables and figures, by their paths in a folder of results."""
        files = {}
        for item in self.items:
            stem = re.sub(r"\W", "_", f"{self.key}_{item.name}")
            if item.table is not None:
                files[f"tables/{stem}.csv"] = csv_file(item.table)
            files |= {f"figures/{stem}.{k}": v for k, v in item.images.items() if k in formats}
        return files


def draw(plot: Callable[[], Axes], formats: Iterable[str] = ()) -> dict[str, bytes]:
    """A plot's file in each format, and as SVG for the page."""
    with offscreen():
        figure = plot().get_figure(root=True)
    assert figure is not None
    return render(figure, dict.fromkeys(["svg", *formats]))


def sections_of(
    fits: Sequence[Fit], formats: Sequence[str] = (), scale: Scale = "link"
) -> list[Section]:
    """Each fit, after the description of its data unless the fit before had the same."""
    sections, described = [], None
    for fit in fits:
        description = fit.describe()
        data = (description.lines, [csv_file(table) for table in description.tables.values()])
        if data != described:
            sections.append(study_section(description, formats, subject_of(fit)))
        described = data
        sections += [fit_section(one, formats, scale, label) for label, one in with_members(fit)]
    return numbered(sections)


def with_members(fit: Fit, label: str = "") -> list[tuple[str, Fit]]:
    """A fit, then those inside it that have sections of their own, each with its label."""
    inside = (with_members(member, own or label) for own, member in fit.members())
    return [(label, fit), *(pair for pairs in inside for pair in pairs)]


def numbered(sections: Sequence[Section]) -> list[Section]:
    """With a number on each key and title that repeats."""
    keys = _numbered([section.key for section in sections], "{}_{}")
    titles = _numbered([section.title for section in sections], "{} ({})")
    named = zip(sections, keys, titles, strict=True)
    return [replace(section, key=key, title=title) for section, key, title in named]


def subject_of(fit: Fit) -> str:
    """A title for a report that begins with this fit."""
    if isinstance(fit, MixtureFit):
        return f"Exposure mixture and {fit.cohort.outcome.name}"
    return getattr(fit, "subject", fit.title)


def study_section(description: Description, formats: Formats, subject: str) -> Section:
    matrix = description.correlations
    items = [
        Item(title.lower().replace(" ", "_"), title, table=table)
        for title, table in description.tables.items()
        if table is not matrix
    ]
    if len(matrix) > 1:
        plot = partial(correlation_map, matrix, "Spearman correlation")
        images = {} if formats is None else draw(plot, formats)
        items.append(Item("correlations", "Correlations", "", matrix, images, folded=True))
    return Section("study", "The data", subject, description.lines, items=items)


def fit_section(fit: Fit, formats: Formats = (), scale: Scale = "link", label: str = "") -> Section:
    ratio = fit.ratio_name
    scale = scale if ratio else "link"
    exhibits = fit.exhibits()
    if hasattr(fit, "checks") and len(fit.checks()):
        exhibits = [*exhibits, _CHECKS]
    names = _numbered([exhibit.name for exhibit in exhibits], "{}_{}")
    items = {
        name: _item(fit, exhibit, name, formats, scale, ratio)
        for name, exhibit in zip(names, exhibits, strict=True)
    }
    lines, findings = [fit.status] if fit.converged else [], []
    if isinstance(fit, MixtureFit):
        lines.append(f"Effects are shown as the {_effect(fit, scale)}, with 95% intervals.")
        findings = _findings(fit, items, scale) if fit.converged else []
    return Section(
        fit.method,
        f"{label}: {fit.title}" if label else fit.title,
        lines=lines,
        notes=fit.notes,
        alerts=fit.alerts(),
        findings=[*findings, *fit.findings()],
        items=list(items.values()),
        methods=fit.methods_paragraph(),
    )


def _item(
    fit: Fit, exhibit: Exhibit, name: str, formats: Formats, scale: Scale, ratio: str | None
) -> Item:
    folded = exhibit.folded or exhibit.name == "diagnostics"
    item = Item(name, exhibit.title, exhibit.caption, folded=folded)
    try:
        if exhibit.table:
            item = replace(item, table=exhibit.of(fit, scale))
            if ratio and scale == "link" and exhibit.scaled:
                heading = "As a ratio" if name in _BETWEEN_EFFECTS else ratio.capitalize()
                item = replace(item, beside={heading: exhibit.of(fit, "ratio")})
        if exhibit.figure and formats is not None:
            item = replace(item, images=draw(lambda: exhibit.of(fit.plot, scale), formats))
    except InputError as error:
        # Such as the traces of chains that were stopped before they moved.
        item = replace(item, caption=f"{exhibit.caption} Not shown: {error}")
    return item


def _effect(fit: MixtureFit, scale: Scale) -> str:
    label = fit.plot.effect_label(scale)
    return label[0].lower() + label[1:]


def _findings(fit: MixtureFit, items: Mapping[str, Item], scale: Scale) -> list[str]:
    """The two results that readers look for first, where a fit has just one of each."""
    single = {
        name: item.table
        for name, item in items.items()
        if item.table is not None and item.table.index.nlevels == 1
    }
    findings = []
    if (importance := single.get("importance")) is not None:
        selected = ", ".join(importance.index[importance["selected"].to_numpy(bool)])
        findings.append(f"Selected: {selected or 'no exposure'}.")
    if "overall" in single:
        scale = "ratio" if scale == "link" and fit.ratio_name else scale
        overall = fit.overall(scale=scale)
        if effect := with_interval(overall)[-1]:
            findings.append(
                f"With all exposures at their {100 * overall.index[-1]:g}th percentiles, against "
                f"their medians, the {_effect(fit, scale)} is {effect}."
            )
    return findings


def _numbered(names: Iterable[str], pattern: str) -> list[str]:
    """The names, with a number on each repeat."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else pattern.format(name, seen[name]))
    return numbered
