"""A harness that runs a `PartitionProcessor` on a store, with no broker."""

from types import SimpleNamespace

from spreadwatch.core.events import encode_json
from spreadwatch.core.policy import Policy
from spreadwatch.engine.schedule import FixedModelSchedule
from spreadwatch.stream.processing.batches import RecordBatch
from spreadwatch.stream.processing.model_cache import ModelCache
from spreadwatch.stream.processing.partition import PartitionProcessor
from spreadwatch.stream.store.model_registry import ModelRegistry
from spreadwatch.stream.store.redis import RedisStore
from tests.events import make_intensity_model, make_post, make_verdict

SAMPLE_EVENTS = [
    make_post("1", "ann"),
    *(make_post(post_id, "bo", thread="1", text="so sad") for post_id in "23"),
    make_verdict("1"),
]


class FixedModelSource:
    """A model source that returns the same model for every incident."""

    def __init__(self, model):
        self.model = model

    def poll_registry(self):
        pass

    def get_base_model(self, incident):
        return self.model

    def get_schedule(self, incident, base, current, refreshed):
        return FixedModelSchedule(base)


class PartitionHarness(PartitionProcessor):
    """A partition processor that is its own transport.

    It raises any error that would cause a rewind, and records the statistics of each commit in
    `commits`.
    """

    def __init__(self, store, models, partition_index, policy, isolates_faults=False):
        super().__init__(partition_index, store, models, policy, self, isolates_faults)
        self.store, self.models, self.policy, self.commits = store, models, policy, []
        self.offset = self._scored_offset = store.get_offset(partition_index)

    def rewind_partition(self, partition, cause):
        raise cause

    def on_commit(self, partition, commit_stats):
        self.commits.append(commit_stats)

    def check_partition_count(self):
        pass

    def run_maintenance_pass(self, idle_seconds=60):
        """Poll for new models, and run maintenance, which evicts incidents after `idle_seconds`."""
        self.models.poll_registry()
        self.run_maintenance(self.policy, idle_seconds)


def make_partition(store, model=None, partition_index=0, policy=None, isolates_faults=False):
    """Return a `PartitionHarness` on `store`. `model` defaults to the intensity model."""
    model = model or make_intensity_model()
    models = (
        ModelCache(ModelRegistry(store), model)
        if isinstance(store, RedisStore)
        else FixedModelSource(model)
    )
    return PartitionHarness(store, models, partition_index, policy or Policy(), isolates_faults)


def make_batch(events, start=0):
    """Return a `RecordBatch` of `events` from offset `start`. An event may be already encoded."""
    values = (event if isinstance(event, bytes) else encode_json(event) for event in events)
    records = [
        SimpleNamespace(offset=offset, value=value, timestamp=0)
        for offset, value in enumerate(values, start)
    ]
    return RecordBatch(start, start + len(records), records)


def apply_events(harness, events, start=None):
    """Apply `events` as one batch, and return the statistics of each resulting commit.

    The batch begins at offset `start`, which defaults to the current offset of `harness`.
    """
    harness.commits = []
    harness.process_batch(make_batch(events, harness.offset if start is None else start))
    return harness.commits
