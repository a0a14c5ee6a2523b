"""Eviction from the console's cache of histories."""

import pytest
from msgspec.structs import replace

from spreadwatch.console import history_cache
from tests.events import make_post
from tests.stream.batches import apply_events, make_partition

ENDED_DAY, CURRENT_DAY, OTHER_INCIDENT = INCIDENTS = "sky@2021-03-01", "sky@2021-03-02", "flood"


@pytest.fixture
def create_cache(store, model):
    posts = [replace(make_post("1", "ann"), incident=incident) for incident in INCIDENTS]
    apply_events(make_partition(store, model), posts)
    return lambda: history_cache.HistoryCache(store, lambda incident: model)


def get_entry(cache, incident):
    with cache.acquire_entry(incident) as entry:
        return entry


def test_periodic_eviction_keeps_the_order_of_use(create_cache, monkeypatch):
    monkeypatch.setattr(history_cache, "MAX_CACHED_INCIDENTS", 2)
    cache = create_cache()
    *_, latest_entry = (get_entry(cache, name) for name in (ENDED_DAY, CURRENT_DAY, ENDED_DAY))
    cache.evict_stale_entries()
    get_entry(cache, OTHER_INCIDENT)
    assert get_entry(cache, ENDED_DAY) is latest_entry


def test_only_an_ended_day_is_evicted_when_idle(create_cache, monkeypatch):
    monkeypatch.setattr(history_cache, "_IDLE_TIMEOUT_SECONDS", 0)
    cache = create_cache()
    entries = {name: get_entry(cache, name) for name in INCIDENTS}
    cache.evict_stale_entries()
    assert [name for name in INCIDENTS if get_entry(cache, name) is not entries[name]] == [
        ENDED_DAY
    ]
