"""Detection of format 2 of the Redis state.

Its log, users and totals decode as the current ones, since every newer field has a default. They
lack the spread counts and the rankings by them, which a restore of the log computes.
"""

from typing import Any


def convert_state_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the `fields` of an incident's `state` hash with `format`, which format 2 lacks."""
    return {"format": 2} | fields
