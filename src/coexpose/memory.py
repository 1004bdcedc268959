"""Refusing work that cannot fit in this machine's memory."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from coexpose.errors import InputError


@cache
def memory_limit() -> int:
    """The machine's bytes of memory, or fewer where Linux confines a container or a batch job."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no limit is written as "max"
                limits.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    if sys.platform == "linux":
        import resource

        cap, _ = resource.getrlimit(resource.RLIMIT_AS)  # `ulimit -v`, as Grid Engine sets it
        if cap != resource.RLIM_INFINITY:
            limits.append(cap)
    return min(limits)


def check_memory(job: str, needed: float, remedy: str) -> None:
    """Refuse a `job` that needs more bytes than the machine has."""
    total = memory_limit()
    if needed > total:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )
