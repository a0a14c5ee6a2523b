"""Puts the current words of each alert's claim into its reasons, for display."""

from collections.abc import Sequence

from msgspec.structs import replace

from spreadwatch.core.events import Alert
from spreadwatch.core.reasons import insert_wording, list_wording_ids
from spreadwatch.core.text import format_excerpt, isolate_direction
from spreadwatch.queries.store import ReadOnlyLog

_MAX_WORDING_CHARACTERS = 100


def insert_wordings(store: ReadOnlyLog, alerts: Sequence[Alert]) -> list[Alert]:
    """Return a copy of each of `alerts`, which are of one incident.

    A claim keeps its id if `store` has none of its texts.
    """
    if not alerts:
        return []
    id_lists = list(map(list_wording_ids, alerts))
    texts = store.get_texts(
        alerts[0].incident, [post_id for post_ids in id_lists for post_id in post_ids]
    )
    worded_alerts = []
    for alert, post_ids in zip(alerts, id_lists, strict=True):
        text = next(filter(None, map(texts.get, post_ids)), "")
        wording = isolate_direction(format_excerpt(text, _MAX_WORDING_CHARACTERS))
        worded_alerts.append(replace(alert, reasons=insert_wording(alert, wording)))
    return worded_alerts
