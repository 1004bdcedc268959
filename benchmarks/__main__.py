"""Time every method, table, plot, report, save and load, and rank the worst.

python -m benchmarks [start] [python] [command] [--cases ...] [--sizes ...]

`start` gives elapsed seconds on every core. The other parts give CPU seconds with one job.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.cases import CASES, PATIENCE, ROWS
from benchmarks.timing import ONE_THREAD, megabytes

ROOT = Path(__file__).parents[1]
COEXPOSE = [sys.executable, "-m", "coexpose"]
ON_REQUEST = ("bkmr-binary", "plsi-cox", "gam-bayes", "compare", "simulate")  # half of the time
COLUMNS = ["read", "fit", "table", "plot", "report", "save", "load"]
NOTICEABLE = 0.2  # seconds, below which a step's growth is not ranked


def row(*cells):
    shown = (f"{c:.{2 if c < 1 else 1}f}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def heading(*names):
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|", flush=True)


def run(command, folder, clock, cache=None, env=os.environ):
    """A command's seconds and peak megabytes. An empty `cache` makes it a first run."""
    # Matplotlib's list of fonts is also made by a first run.
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR"], cache) if cache else {}
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        child = subprocess.Popen(command, cwd=folder, env=env | caches, stdout=said, stderr=said)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            said.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{said.read()}")
    seconds = {"wall": time.perf_counter() - began, "cpu": usage.ru_utime + usage.ru_stime}
    return seconds[clock], megabytes(usage)


def start(_):
    heading("Command", "Seconds", "Peak MB")
    quick = {"import coexpose": [sys.executable, "-c", "import coexpose"]}
    quick |= {f"coexpose {line}": [*COEXPOSE, *line.split()] for line in ("--help", "fit --help")}
    with tempfile.TemporaryDirectory() as folder:
        for name, command in quick.items():
            # A child's peak starts at its parent's, which would hide these small ones.
            row(f"`{name}`", sorted(run(command, folder, "wall") for _ in range(5))[2][0], "")
        for state in ("first run", "later runs"):
            demo = run([*COEXPOSE, "demo"], folder, "wall", cache=f"{folder}/cache")
            row(f"`coexpose demo`, {state}", *demo)


def python(options):
    heading("Case", "Size", "Read", "Fit", "Tables", "Plots", "Report", "Save", "Load", "Peak MB")
    seconds = {}
    for name in options.cases:
        sizes = [size for size in CASES[name].sizes if size in (options.sizes or ROWS)]
        command = [sys.executable, "-m", "benchmarks.steps", name, *sizes]
        lines = subprocess.check_output(command, cwd=ROOT, env=ONE_THREAD) if sizes else b""
        for result in map(json.loads, lines.splitlines()):
            steps = result["steps"]
            if result["converged"]:  # a fit that was stopped says nothing of growth
                seconds |= {(name, step, result["size"]): value for step, value in steps.items()}
            sums = [sum(v for k, v in steps.items() if k.startswith(c)) or "" for c in COLUMNS]
            size = result["size"] + ("" if result["converged"] else ", not converged")
            row(name, size, *sums, result["peak"])
    rank(seconds)


def rank(seconds):
    heading("Slowest tables and plots", "Size", "Seconds")
    single = [key for key in seconds if " " in key[1]]
    for key in sorted(single, key=seconds.get, reverse=True)[:8]:
        row(f"{key[0]}: {key[1]}", key[2], seconds[key])
    heading("Fastest growth", "Seconds at the large size", "Times the usual (10 is linear)")
    growth = {
        (name, step): value / seconds[name, step, "usual"]
        for (name, step, size), value in seconds.items()
        if size == "large" and value > NOTICEABLE and (name, step, "usual") in seconds
    }
    for key in sorted(growth, key=growth.get, reverse=True)[:8]:
        row(": ".join(key), seconds[*key, "large"], growth[key])


def command(options):
    sizes = options.sizes or list(ROWS)
    heading("Case", f"First run, {sizes[0]}", *(size.capitalize() for size in sizes), "Peak MB")
    for name in options.cases:
        case, runs = CASES[name], []
        verb, *flags = case.command.split()
        flags += ["--jobs", "1", *["--max-time", str(PATIENCE)] * case.capped]
        with tempfile.TemporaryDirectory() as folder:
            # These compile what all the methods do, which is timed already.
            cache = None if name in ("compare", "simulate") else f"{folder}/cache"
            for k, size in enumerate([sizes[0], *sizes]):
                line = [*COEXPOSE, verb, str(case.write(size, folder)), *flags]
                wanted = size in case.sizes and (cache or k)
                runs.append(run(line, folder, "cpu", cache, ONE_THREAD) if wanted else ("", 0))
        row(name, *(seconds for seconds, _ in runs), max(peak for _, peak in runs[1:]))


def main():
    parts = {part.__name__: part for part in (start, python, command)}
    usual = [name for name in CASES if name not in ON_REQUEST]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all unless given")
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "all"], default=usual)
    parser.add_argument("--sizes", nargs="+", choices=ROWS)
    options = parser.parse_args()
    options.cases = list(CASES) if "all" in options.cases else options.cases
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
