"""Refusing work that cannot fit in this machine's memory."""

import psutil

from coexpose.errors import InputError


def check_memory(job: str, needed: float, remedy: str) -> None:
    """Refuse a `job` that needs more bytes than the machine has."""
    total = psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )
