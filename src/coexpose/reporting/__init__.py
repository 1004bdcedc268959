"""The HTML report, and the tables and figures that go with it."""

import os
from collections.abc import Iterable

from coexpose.errors import InputError, check_choice
from coexpose.reporting.page import page
from coexpose.reporting.sections import sections_of
from coexpose.results.fit import Fit
from coexpose.scales import LINK_SCALES, Scale
from coexpose.storage.atomic import write_atomically


def report(
    fits: Fit | Iterable[Fit], path: str | os.PathLike[str], *, scale: Scale = "link"
) -> None:
    """Write one HTML file that needs no network and holds no individual's row.

    Args:
        fits: A fit, or a list of them.
        path: The file to write, whose name ends in .html or .htm.
        scale: "link", "ratio" or "percent". The last two apply to the fits whose outcomes have that
            scale.

    Returns:
        None. The report is the file.

    Example:
        >>> fit = cx.linear(cx.Study(cx.demo_cohort(), "sbp", ["lead", "selenium"], ["age"]))
        >>> cx.report(fit, "report.html")
    """
    check_choice("scale", scale, LINK_SCALES)
    listed = list(fits) if isinstance(fits, Iterable) else [fits]
    if not listed or not all(isinstance(fit, Fit) for fit in listed):
        raise InputError(
            "report needs a fit, such as cx.bkmr(study), or a list of fits. "
            "Open a saved one with cx.load(path)."
        )
    if not os.fspath(path).lower().endswith((".html", ".htm")):
        raise InputError(f"The report is an HTML file, so its name must end in .html: {path}.")
    write_atomically(path, page(sections_of(listed, scale=scale)).encode(), private=False)
