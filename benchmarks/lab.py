"""The lab's cost, speed-up and memory: python -m benchmarks.lab [speed|memory]."""

import subprocess
import sys
import time

import coexpose as cx
from benchmarks.timing import show

R_SECONDS = 1300  # the five samplers at the paper's 50,000 iterations, from their cost a sweep
MEMORY = """
import resource, tempfile, coexpose as cx
with tempfile.TemporaryDirectory() as folder:
    cx.simulate(cx.demo_children(), "linear", "lm", {}, checkpoint=folder + "/run", jobs=1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def speed(replicates=4):
    """The seven methods in the three scenarios. Wall times include starting the processes."""
    study, seconds, results = cx.demo_children(), {}, {}
    cx.simulate(study, "null", replicates=1, ess=10, seed=0, jobs=1)  # loads the compiled code
    for jobs in (1, 2):
        began = time.perf_counter()
        results[jobs] = cx.simulate(study, replicates=replicates, seed=2021, jobs=jobs)
        seconds[jobs] = time.perf_counter() - began
    print(results[1].table().groupby("method", sort=False)[["seconds", "converged"]].mean())
    each, peers = seconds[1] / (3 * replicates), "bkmr, mmpack and PReMiuM"
    show("One data set", peers, each, None, unit="s", target=108, recorded=R_SECONDS)
    one, two = (result.fits().drop(columns="seconds") for result in results.values())
    print(
        f"One worker {seconds[1]:.1f} s, two {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f}x, "
        f"target 1.7x. The tables are {'identical' if one.equals(two) else 'DIFFERENT'}."
    )
    return results[1]


def memory():
    for replicates in (20, 2000):
        command = [sys.executable, "-c", MEMORY.format(replicates)]
        peak = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        print(f"{replicates:,} replicates: a peak of {peak:.0f} MB")


def main(*parts):
    for part in (speed, memory):
        if not parts or part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
