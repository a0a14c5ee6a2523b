"""Restoration of an engine from a store's log."""

from collections.abc import Callable

from spreadwatch.log.entries import LogEntry
from spreadwatch.log.merging import merge_entries_for_restore
from spreadwatch.queries.store import ReadOnlyLog
lazy from spreadwatch.engine.engine import Engine
lazy from spreadwatch.queries.engine_wrapper import EngineWrapper


def restore_engine(
    store: ReadOnlyLog,
    engine: Engine | EngineWrapper,
    replace_entry: Callable[[LogEntry, LogEntry], object] | None = None,
) -> None:
    """Apply to `engine` the entries of its incident's log that it does not have yet.

    If an entry's text features come from another extractor version, they are extracted again from
    the stored texts. `replace_entry` is then called with the stored entry and the updated one.
    """
    incident, extractor_version = engine.incident, engine.model.extractor_version
    for entry in merge_entries_for_restore(
        store.read_entries(incident, engine.log_position), extractor_version
    ):
        if entry.model_outputs.extractor_version == extractor_version:
            engine.restore_entry(entry)
            continue
        updated_entry = engine.restore_entry(entry, store.get_texts(incident, entry.text_ids))
        if replace_entry:
            replace_entry(entry, updated_entry)
