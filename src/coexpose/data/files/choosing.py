"""One table of a file that holds several."""

from collections.abc import Sequence

from coexpose.errors import InputError
from coexpose.wording import quoted, suggestion


def chosen(sheet: str | int | None, names: Sequence[str], kind: str) -> int:
    """The position of the table that `sheet` names, or numbers from 1."""
    if sheet is None:
        if len(names) > 1:
            raise InputError(f"It holds {quoted(names)}. Choose one with sheet= (--sheet).")
        return 0
    wanted = str(sheet)
    if wanted in names:
        return names.index(wanted)
    known = {str(place + 1): place for place in range(len(names))}
    known |= {name.strip().casefold(): place for place, name in enumerate(names)}
    if (key := wanted.strip().casefold()) not in known:
        raise InputError(f"It has no {kind} {sheet!r}. {suggestion(wanted, names)}")
    return known[key]
