"""Bringing the records of a file in an earlier format up to date."""

from typing import Any

REFIT = (
    "This fit was saved before effects were calibrated. Its intervals are too narrow where effects "
    "are weak, and it assumes a constant variance. Fit the study again."
)
# By record: fields that earlier formats lack, where today's default is not what was meant then.
_EARLIER: dict[str, dict[str, Any]] = {
    "ImputedFit": {"plain_tables": True},
    "bkmr.Prior": {"largest_r": None},
}


def migrate(part: dict[str, Any]) -> dict[str, Any]:
    """One JSON object of an outline, whose own parts have been migrated already."""
    if part.keys() != {"record", "fields"} or not isinstance(part["record"], str):
        return part
    name = part["record"]
    fields = _EARLIER.get(name, {}) | part["fields"]
    if name == "bkmr.Fit" and "discrepancy" not in fields:
        # The draws of h hold their own roughness, and only the methods paragraph needs the slope.
        prior = fields["prior"]["fields"]
        prior.pop("rough", None)
        fields["shared_slope"] = prior.pop("shared_slope")
    uncalibrated = name in ("bkmr.Fit", "npb.Fit") and "discrepancy" not in fields
    if uncalibrated or (name == "ImputedFit" and REFIT in fields["copies"][0]["fields"]["notes"]):
        fields["notes"] = list(dict.fromkeys([*fields["notes"], REFIT]))
    return {"record": name, "fields": fields}
