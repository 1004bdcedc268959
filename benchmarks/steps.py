"""One case's steps in Python, a JSON line for each size: python -m benchmarks.steps CASE SIZE...

`python -m benchmarks` runs this in a process for each case, so that its peak memory is its own.
"""

import json
import resource
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import coexpose as cx
from benchmarks.cases import CASES, PATIENCE
from benchmarks.timing import cpu_time, megabytes
from coexpose.reporting.sections import draw
from coexpose.results.mixture import MixtureFit


def calls(fit):
    """The arguments of each table and of each plot: the report's, and those that all fits share."""
    tables, plots = {}, {}
    if isinstance(fit, MixtureFit):
        shared = ["overall", "single", "interactions", "curves", "predict", "coefficients"]
        tables = {name: {} for name in [*shared, "importance"]}
        tables |= {"surface": {"a": "x1", "b": "x4"}, "contrast": {"a": {"x1": 2}, "b": {"x1": 1}}}
    plots |= tables
    for exhibit in fit.exhibits():
        for wanted, found in ((exhibit.table, tables), (exhibit.figure, plots)):
            if wanted:
                found.setdefault(exhibit.name, exhibit.arguments)
    return tables, plots


def fitted(case, described, **options):
    options = {"seed": 1, "jobs": 1, "progress": False} | case.options | options
    return getattr(cx, case.method)(
        described, **options, **{"max_time": PATIENCE} if case.capped else {}
    )


def warm_up(case, folder):
    """Load the modules, the fonts and the compiled code."""
    fit = fitted(case, case.describe(case.write("small", folder)), **case.quick)
    fit.save(folder / "fit.nc")
    cx.load(folder / "fit.nc").summary()
    draw(cx.linear(CASES["linear"].describe(CASES["linear"].write("small", folder))).plot.overall)


def measure(case, size, folder, plotting):
    steps = {}

    def timed(name, function):
        steps[name], result = cpu_time(function)
        return result

    described = timed("read", partial(case.describe, case.write(size, folder)))
    fit = timed("fit", partial(fitted, case, described))
    timed("save", partial(fit.save, folder / "fit.nc"))
    # A fit remembers its tables, so they and the report each get a copy that has made none.
    tables, plots = calls(fit)
    fresh = timed("load", partial(cx.load, folder / "fit.nc"))
    for name, arguments in tables.items():
        timed(f"table {name}", partial(getattr(fresh, name), **arguments))
    for name, arguments in plots.items() if plotting else ():
        timed(f"plot {name}", partial(draw, partial(getattr(fresh.plot, name), **arguments)))
    del fresh
    timed("report", partial(cx.report, cx.load(folder / "fit.nc"), folder / "report.html"))
    peak = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return {"size": size, "steps": steps, "converged": fit.converged, "peak": peak}


def main(name, *sizes):
    warnings.simplefilter("ignore", cx.CoexposeWarning)
    case = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        warm_up(case, Path(folder))
        for size in sizes:
            plotting = size == ("usual" if "usual" in sizes else sizes[0])
            print(json.dumps(measure(case, size, Path(folder), plotting)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
