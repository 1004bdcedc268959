"""The largest data that coexpose takes. docs/files.md lists the same limits."""

from coexpose.errors import InputError

MOST = {"rows": 20_000_000, "columns": 50_000, "exposures": 2_000, "levels": 1_000}


def check_size(holder: str, count: int, kind: str, remedy: str) -> None:
    """Refuse more rows, columns, exposures or levels than `MOST` allows."""
    if count > MOST[kind]:
        raise InputError(
            f"{holder} has {count:,} {kind}, and the limit is {MOST[kind]:,}. {remedy}"
        )
