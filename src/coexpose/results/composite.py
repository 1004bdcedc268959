"""What fits that are made of other fits have in common: they offer their members' tables."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from coexpose.results.fit import Fit
from coexpose.results.labelled import Labelled
from coexpose.results.tables import bound_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CompositeFit(Fit):
    """Which tables it has depends on its members, so they are set on each fit as it is made."""

    @abstractmethod
    def from_members(self) -> dict[str, Any]:
        """By name, the tables and settings that it takes from its members."""

    def __post_init__(self) -> None:
        vars(self).update(self.from_members())

    def table_like(self, member: Fit, name: str, labelled: Callable[..., Labelled]) -> Any:
        """A table of its own that renders `labelled`, and is documented as the `member`'s is."""
        return bound_table(self, name, labelled, getattr(member, name).__func__)

    def table_names(self) -> list[str]:
        taken = (name for name, value in vars(self).items() if hasattr(value, "labelled"))
        return list(dict.fromkeys([*super().table_names(), *taken]))

    # Those tables are closures, which cannot be pickled, so a copy makes its own.
    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
