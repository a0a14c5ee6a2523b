"""Fault injection: `make drill ARGS="FAULTS SEED BROKERS"`.

Three incidents are replayed in slices, with deletions and trust decisions, and a fault is injected
during each slice. Two keep one pinned model, and must end exactly as in a fault-free run, in Redis
and on the alerts and claims topics. The third is refreshed and given new base models, and format-1
incidents are migrated during the run. The scores of those depend on timing, but their counts, links
and texts must not.
"""

import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from spreadwatch.core.events import Delete, Post, Trust
from spreadwatch.model.model import Model
from spreadwatch.stream.processing.batches import COMMIT_BATCH_RECORDS
from spreadwatch.stream.store.interface import STORE_FORMAT_VERSION
from spreadwatch.stream.store.model_registry import ModelRegistry
from spreadwatch.training.fit.model_cache import STARTER_DIRECTORY
from tests.deployment import Deployment, build_patched_command
from tests.events import (
    build_reference_store,
    diff_stores,
    dump_counts,
    dump_state,
    generate_events,
    get_logged_alerts,
    get_logged_claim_updates,
    invert_model,
    write_events,
)
from tests.kafka.admin import describe_partitions
from tests.kafka.cluster import FAST_START_OPTIONS, KafkaCluster
from tests.proxy import Proxy
from tests.services import RedisServer, wait_until
from tests.stream.released import UNSENT_EVENT_COUNT, copy_format1_incident, open_format_archive

# Names of `FaultInjector` methods. A seed selects faults by their index in this tuple.
FAULTS = (
    "kill_worker",
    "kill_worker_before_publishing",
    "kill_worker_after_publishing",
    "kill_worker_during_backlog",
    "add_and_remove_worker",
    "suspend_worker",
    "disconnect_redis",
    "stall_redis",
    "exhaust_redis_memory",
    "lose_redis_writes",
    "disconnect_brokers",
    "stall_brokers",
    "kill_partition_leader",
    "interrupt_replay",
    "kill_refresher",
    "kill_worker_during_migration",
    "publish_model_and_kill_worker",
    "forget_incident",
)
_SLICE_POST_COUNT, _SLICE_SECONDS = 400, 3  # for each incident and fault
_BACKLOG_POST_COUNT = 4000  # enough for a batch of more than one commit
_FINAL_EVENT_COUNT = 20  # of the refreshed incident, which are sent after the last fault
_DELETION_PROBABILITY, _FORMAT1_PROBABILITY = 0.01, 0.3  # for each event, and for each slice
_TRUST_PROBABILITY, _HANDLE_ONLY_PROBABILITY = 0.005, 0.1  # for each post, and for each repost


class FaultInjector:
    """A run of injected faults against one deployment. Each name in `FAULTS` is a method.

    A fault method starts the replay of the current slice, injects its fault, and leaves `worker` as
    a running process.
    """

    def __init__(self, deployment, redis_server, kafka, redis_proxy, kafka_proxies, archive, seed):
        self.deployment, self.redis, self.kafka = deployment, redis_server, kafka
        self.redis_proxy, self.kafka_proxies = redis_proxy, kafka_proxies
        self.rng, self.seed, self.archive = random.Random(seed), seed, archive
        self.model, self.failover_seconds = Model.load(deployment.model_dir), []
        *self.pinned_incidents, self.refreshed_incident = (
            f"generated-{3 * seed + index}" for index in range(3)
        )
        self.format1_events = {}  # by incident
        self.forgotten_incidents = []

    def inject_faults(self, faults, report=print):
        """Inject each of `faults`, and return the differences from a fault-free run.

        `report` is called with one line of progress for each fault.
        """
        deployment = self.deployment
        post_counts = [
            _BACKLOG_POST_COUNT if "backlog" in fault else _SLICE_POST_COUNT for fault in faults
        ]
        events = generate_events(sum(post_counts), *range(3 * self.seed, 3 * self.seed + 3))
        events = list(self.insert_deletions(list(self.insert_trust_and_handles(events))))
        refreshed_indices = [
            index for index, event in enumerate(events) if event.incident == self.refreshed_incident
        ]
        final_start_index = refreshed_indices[-_FINAL_EVENT_COUNT]
        unsent_events = iter(events[:final_start_index])
        for name in self.pinned_incidents:
            ModelRegistry(deployment.store).pin_base(name, self.model.serialize())
        self.worker, self.refresher = (
            self.wait_until_healthy(deployment.start_worker()),
            self.start_refresher(),
        )
        for fault_index, fault in enumerate(faults):
            start_time = time.monotonic()
            slice_length = -(-final_start_index * post_counts[fault_index] // sum(post_counts))
            self.slice_events = list(islice(unsent_events, slice_length))
            if self.rng.random() < _FORMAT1_PROBABILITY:
                self.slice_events += self.add_format1_incident()[-UNSENT_EVENT_COUNT:]
            getattr(self, fault)()
            self.finish_slice()
            wait_until(self.worker.is_healthy, description="the worker to be healthy")
            assert self.refresher.poll() is None, self.refresher.log.read_text()
            report(
                f"{fault_index + 1:3} {fault}: recovered in {time.monotonic() - start_time:.0f} s"
            )
        self.refresh_and_send(events[final_start_index:])
        return self.diff_against_reference(events)

    def finish_slice(self):
        """Wait until the current slice is replayed and committed."""
        self.finish_replay()
        self.deployment.wait_until_drained()

    def finish_replay(self):
        """Wait for the replay to exit, and restart it until it succeeds."""
        while self.replay.wait() != 0:
            self.replay = self.start_replay()

    def refresh_and_send(self, events):
        """Refresh once, and score `events` with that model, regardless of the refresher's timing.

        A worker detects a refresh at one commit, and uses it from the next.
        """
        self.deployment.run_cli("refresh", "--once", "--incident", self.refreshed_incident)
        first_index = next(
            index for index, event in enumerate(events) if event.incident == self.refreshed_incident
        )
        for batch in events[: first_index + 1], events[first_index + 1 :]:
            self.deployment.send_events(batch)
            self.deployment.wait_until_drained()

    def diff_against_reference(self, events):
        """Return how the store and the topics differ from a fault-free run of `events`."""
        store, incident = self.deployment.store, self.refreshed_incident
        pinned_reference = build_reference_store(
            [event for event in events if event.incident != incident], self.model
        )
        refreshed_events = [event for event in events if event.incident == incident]
        other_reference = build_reference_store(
            list(chain(refreshed_events, *self.format1_events.values())), self.model
        )
        mismatches = diff_stores(store, pinned_reference)
        mismatches += diff_stores(store, other_reference, dump_counts)
        mismatches += [f"{incident}: events"] * (
            list(store.read_events(incident)) != list(other_reference.read_events(incident))
        )
        mismatches += [
            f"{name}: format"
            for name in self.format1_events
            if store.get_metadata(name).format != STORE_FORMAT_VERSION
        ]
        mismatches += [
            f"{name}: not forgotten"
            for name in self.forgotten_incidents
            if store.redis.keys(f"*:{name}:*")
        ]

        deployment, refreshed_state = self.deployment, dump_state(store, incident)
        for name, read_topic, get_logged_records in (
            ("alerts", deployment.read_alerts, get_logged_alerts),
            ("claim_updates", deployment.read_claim_updates, get_logged_claim_updates),
        ):
            published = read_topic(nondeterministic_incidents=[incident, *self.format1_events])
            expected = get_logged_records(pinned_reference)
            assert expected, f"the reference run has no {name} to compare"
            if expected != {
                record_id: record
                for record_id, record in published.items()
                if record.incident in self.pinned_incidents
            }:
                mismatches.append(f"the published {name}")
            if not all(
                record.sequence == sequence and record.id in published
                for sequence, record in enumerate(refreshed_state[name], 1)
            ):
                mismatches.append(f"{incident}: {name}")
        return mismatches

    def count_models_used(self):
        """Return how many base models and how many refreshes scored the refreshed incident."""
        store, incident = self.deployment.store, self.refreshed_incident
        base_by_version = {
            card.version: card.base for _, card in ModelRegistry(store).get_cards(incident)
        }
        versions = {swap["model"] for swap in store.get_model_swaps(incident)}
        base_versions = {base_by_version.get(version, version) for version in versions}
        return len(base_versions), len(versions & base_by_version.keys())

    def insert_deletions(self, events):
        """Yield `events`, with a few randomly inserted deletions of earlier posts."""
        for index, event in enumerate(events):
            yield event
            if self.rng.random() < _DELETION_PROBABILITY:
                earlier_event = events[self.rng.randint(0, index)]
                if isinstance(earlier_event, Post):
                    yield Delete(
                        earlier_event.incident, earlier_event.id, event.created_at, replay=True
                    )

    def insert_trust_and_handles(self, events):
        """Yield `events`, with a few trust decisions, and reposts that give only a parent's handle.

        Half of those reposts are moved to a thread whose source has no post.
        """
        rng, posts = random.Random(self.seed), {}
        for event in events:
            if not isinstance(event, Post):
                yield event
                continue
            incident, post = event.incident, event
            posts[incident, post.id] = post
            parent = posts.get((incident, post.parent_id))
            if post.repost and parent and rng.random() < _HANDLE_ONLY_PROBABILITY:
                post = replace(
                    post, parent_id=None, parent_user_id=None, parent_screen_name=parent.screen_name
                )
                if rng.random() < 0.5:
                    post.thread_id = post.parent_screen_name = f"absent{post.thread_id}"
            yield post
            if (root := posts.get((incident, event.thread_id))) and (
                rng.random() < _TRUST_PROBABILITY
            ):
                is_trusted = rng.random() < 0.7
                yield Trust(incident, root.user_id, post.created_at, is_trusted, replay=True)

    def add_format1_incident(self):
        """Copy the archived format-1 incident under a new name, and return its events."""
        name = f"old-{len(self.format1_events) + len(self.forgotten_incidents)}"
        self.format1_events[name] = copy_format1_incident(
            self.archive, self.deployment.store, name, self.deployment.broker.partition_count
        )
        return self.format1_events[name]

    def start_refresher(self):
        """Start a refresher, and wait until it is running.

        Like every command, it exits if Redis is unavailable while it starts.
        """
        process = self.deployment.start_process(
            "refresh", "--incident", self.refreshed_incident, "--refresh-every", "10m"
        )
        wait_until(lambda: "refreshing" in process.log.read_text(), 180, "the refresher to start")
        return process

    def start_replay(self, speed=None):
        """Start replaying the current slice, by default over about `_SLICE_SECONDS`."""
        path = write_events(self.deployment.directory / "slice.jsonl", self.slice_events)
        # With every gap capped at 1 s, a slice spans about one second for each distinct timestamp.
        timestamp_count = len(
            {
                event.created_at
                for event in self.slice_events
                if event.incident == self.slice_events[0].incident
            }
        )
        speed = speed or timestamp_count / _SLICE_SECONDS
        return self.deployment.start_process(
            "replay", path, "--max-silence", "1s", "--speed", speed
        )

    def start_replay_and_wait(self):
        """Start replaying the slice, and return at a random time while it is being scored."""
        initial_post_count = self.deployment.count_posts()
        self.replay = self.start_replay()
        wait_until(
            lambda: self.deployment.count_posts() > initial_post_count,
            description="the slice to start",
        )
        self.sleep_randomly(0, 1)

    def sleep_randomly(self, min_seconds, max_seconds):
        time.sleep(self.rng.uniform(min_seconds, max_seconds))

    def wait_until_healthy(self, worker):
        """Wait until `worker` is healthy, and return it."""
        wait_until(worker.is_healthy, description="a worker to start")
        return worker

    def replace_worker(self):
        """Start a new worker, and record how long it takes to commit its first event."""
        start_time, self.worker = time.monotonic(), self.deployment.start_worker()
        self.resend_event()
        wait_until(lambda: self.worker.is_healthy() and self.worker.get_metric("events_total"))
        self.failover_seconds.append(time.monotonic() - start_time)

    def resend_event(self):
        """Resend one event, so that there is a record to commit even if the slice is finished."""
        self.deployment.send_events(self.slice_events[:1])

    def wait_until_unhealthy(self):
        """Wait until the worker is unhealthy, and then for a random delay."""
        wait_until(lambda: not self.worker.is_healthy(), description="the worker to be unhealthy")
        self.sleep_randomly(0.5, 2)

    def stop_worker(self, worker):
        """Send SIGTERM to `worker`, and assert that it exits with status 0."""
        worker.terminate()
        assert worker.wait(30) == 0, worker.log.read_text()

    def kill_worker(self):
        self.start_replay_and_wait()
        self.worker.kill()
        self.replace_worker()

    def run_crashing_worker(self, code):
        """Run a worker until the patch `code` kills it, and then start a replacement.

        Return whether the killed worker left any entry in an outbox.
        """
        assert (
            self.deployment.start_worker(command=build_patched_command(code)).wait(60)
            == -signal.SIGKILL
        )
        has_outbox_entries = any(
            map(self.deployment.store.get_outbox, range(self.deployment.broker.partition_count))
        )
        self.worker = self.deployment.start_worker()
        return has_outbox_entries

    def kill_worker_before_publishing(self):
        self.kill_while_publishing(
            "import spreadwatch.stream.kafka.publishing as p; p.decode_outbox_entry = die"
        )

    def kill_worker_after_publishing(self):
        self.kill_while_publishing(
            "from spreadwatch.stream.store.redis import RedisStore; RedisStore.ack_outbox = die"
        )

    def kill_while_publishing(self, code):
        """Score the slice with a worker that the patch `code` kills while it publishes.

        The slice ends in an invalid record, so a dead letter is published even if no alert is
        raised.
        """
        self.stop_worker(self.worker)
        self.replay = self.start_replay("max")
        self.finish_replay()
        self.deployment.send_records([self.refreshed_incident], [b"{"])
        assert self.run_crashing_worker(code)

    def kill_worker_during_backlog(self):
        """Kill a worker at its first full-size commit of a backlog."""
        self.stop_worker(self.worker)
        self.replay = self.start_replay("max")
        assert self.replay.wait() == 0
        self.run_crashing_worker(
            "from spreadwatch.stream.processing.monitor import Monitor\n"
            f"Monitor.record_commit = lambda _, stats:"
            f" stats.event_count > {COMMIT_BATCH_RECORDS} and die()"
        )

    def kill_worker_during_migration(self):
        self.stop_worker(self.worker)
        self.slice_events += self.add_format1_incident()[-UNSENT_EVENT_COUNT:]
        self.replay = self.start_replay()
        self.run_crashing_worker(
            "from spreadwatch.log import merging\n"
            "from spreadwatch.stream.store import restoration\n"
            "merging.MERGE_THRESHOLD_ROWS = 1\n"
            "pack, steps = restoration.encode_msgpack, iter(range(1000))\n"
            f"step_limit = {self.rng.randint(1, 4)}\n"  # of its five steps
            "restoration.encode_msgpack = lambda step:"
            " pack(step) if next(steps) < step_limit else die()"
        )

    def publish_model_and_kill_worker(self):
        # Inverted, so that its refreshes are improvements and are published.
        model = invert_model(self.model, self.rng.uniform(0.5, 1))
        ModelRegistry(self.deployment.store).publish_base(model.serialize())
        self.kill_worker()

    def kill_refresher(self):
        self.start_replay_and_wait()
        self.refresher.kill()
        self.refresher = self.start_refresher()

    def forget_incident(self):
        """Add a format-1 incident, and run `forget` on it during the replay."""
        self.forgotten_incidents.append(name := self.add_format1_incident()[0].incident)
        del self.format1_events[name]
        self.start_replay_and_wait()
        self.deployment.run_cli("forget", name)

    def add_and_remove_worker(self):
        """Start a second worker during the replay, and then stop one of the two at random."""
        second_worker = self.deployment.start_worker()
        self.sleep_randomly(0, 2)
        self.start_replay_and_wait()
        workers = [self.worker, self.wait_until_healthy(second_worker)]
        self.sleep_randomly(0, 1)
        self.rng.shuffle(workers)
        self.worker = workers[0]
        self.stop_worker(workers[1])

    def suspend_worker(self):
        """Suspend the worker until another takes over, and then resume it and stop the other."""
        self.start_replay_and_wait()
        paused_worker = self.worker
        paused_worker.send_signal(signal.SIGSTOP)
        self.replace_worker()
        paused_worker.send_signal(signal.SIGCONT)
        self.sleep_randomly(1, 3)
        self.stop_worker(self.worker)
        self.worker = paused_worker

    def disconnect_redis(self):
        self.start_replay_and_wait()
        self.redis_proxy.drop_connections()
        self.wait_until_unhealthy()
        self.redis_proxy.accept_connections()

    def stall_redis(self):
        self.stall_proxies([self.redis_proxy])

    def stall_proxies(self, proxies):
        """Pause forwarding in `proxies` during the replay, until the worker is unhealthy."""
        self.start_replay_and_wait()
        for proxy in proxies:
            proxy.pause_forwarding()
        self.wait_until_unhealthy()
        for proxy in proxies:
            proxy.resume_forwarding()

    def exhaust_redis_memory(self):
        self.start_replay_and_wait()
        self.deployment.store.redis.config_set("maxmemory", 1)
        self.resend_event()
        self.wait_until_unhealthy()
        self.deployment.store.redis.config_set("maxmemory", 0)

    def lose_redis_writes(self):
        """Kill Redis, and restart it from a snapshot that may lack the latest commits."""
        self.start_replay_and_wait()
        self.deployment.store.redis.save()
        saved_post_count = self.deployment.count_posts()
        wait_until(
            lambda: (
                self.deployment.count_posts() > saved_post_count or self.replay.poll() is not None
            )
        )
        self.sleep_randomly(0, 3)
        self.redis.kill()
        self.redis.start()
        wait_until(self.deployment.ping_redis)

    def disconnect_brokers(self):
        self.start_replay_and_wait()
        for proxy in self.kafka_proxies:
            proxy.drop_connections()
        self.wait_until_unhealthy()
        self.sleep_randomly(0, 10)  # sometimes longer than the group's session timeout
        for proxy in self.kafka_proxies:
            proxy.accept_connections()

    def stall_brokers(self):
        self.stall_proxies(self.kafka_proxies)

    def kill_partition_leader(self):
        """Kill the broker that leads a pinned incident's partition, and restart it later.

        With several brokers, the slice must be scored while that one is down.
        """
        self.start_replay_and_wait()
        broker, is_replicated = self.deployment.broker, len(self.kafka.brokers) > 1
        partition = self.deployment.store.get_partitions()[self.rng.choice(self.pinned_incidents)]
        leader = self.kafka.brokers[
            describe_partitions(broker, broker.events_topic)[partition]["leader"]
        ]
        leader.kill()
        if is_replicated:
            self.wait_until_in_sync(len(self.kafka.brokers) - 1)
            self.finish_slice()
        else:
            self.wait_until_unhealthy()
        leader.start()
        self.wait_until_in_sync(len(self.kafka.brokers))

    def wait_until_in_sync(self, replica_count):
        """Wait until every events and alerts partition has `replica_count` in-sync replicas."""
        broker = self.deployment.broker

        def is_in_sync(topic):
            partitions = describe_partitions(broker, topic).values()
            counts = {len(entry["isr"]) if entry["leader"] >= 0 else 0 for entry in partitions}
            return counts == {replica_count}

        topics = broker.events_topic, broker.alerts_topic
        wait_until(
            lambda: all(map(is_in_sync, topics)), description=f"{replica_count} in-sync replicas"
        )

    def interrupt_replay(self):
        self.start_replay_and_wait()
        self.replay.send_signal(self.rng.choice([signal.SIGINT, signal.SIGKILL]))


@contextmanager
def create_fault_injector(directory, model_dir, seed, broker_count=1):
    """Yield a `FaultInjector` with its own Redis and Kafka, which workers reach through proxies."""
    with ExitStack() as stack:
        redis_proxy, *kafka_proxies = (
            stack.enter_context(Proxy()) for _ in range(1 + broker_count)
        )
        redis = stack.enter_context(RedisServer())
        kafka = stack.enter_context(
            KafkaCluster(
                [None] * broker_count,
                advertised=[proxy.address for proxy in kafka_proxies],
                java_options=FAST_START_OPTIONS,
            )
        )
        for proxy, server in zip(
            [redis_proxy, *kafka_proxies], [redis, *kafka.brokers], strict=True
        ):
            proxy.target_port = server.port
        archive = stack.enter_context(open_format_archive(1, directory / "format-1"))
        deployment = stack.enter_context(
            Deployment(kafka.address, redis.url, "drill", model_dir, directory)
        )
        deployment.env["SPREADWATCH_REDIS"] = redis_proxy.address
        yield FaultInjector(deployment, redis, kafka, redis_proxy, kafka_proxies, archive, seed)


def main(fault_count=100, seed=0, broker_count=1):
    """Inject `fault_count` random faults, print a summary, and return whether any state differs.

    With several brokers, every third fault kills a partition's leader.
    """
    faults = random.Random(seed).choices(FAULTS, k=fault_count)
    if broker_count > 1:
        faults[::3] = ["kill_partition_leader"] * len(faults[::3])
    directory = Path(tempfile.mkdtemp(prefix="spreadwatch-drill-"))
    print(f"the processes' logs are in {directory}", flush=True)
    with create_fault_injector(directory, STARTER_DIRECTORY, seed, broker_count) as injector:
        mismatches = injector.inject_faults(faults, lambda line: print(line, flush=True))
        alert_count = len(get_logged_alerts(injector.deployment.store))
        update_count = len(get_logged_claim_updates(injector.deployment.store))
        print(
            f"{injector.deployment.count_posts():,} posts, {alert_count:,} alerts,"
            f" {update_count:,} claim updates, {fault_count} faults"
        )
        print("{} base models and {} refreshes".format(*injector.count_models_used()), end=", ")
        print(f"{len(injector.format1_events)} incidents migrated")
        print(f"slowest takeover: {max(injector.failover_seconds, default=0):.1f} s")
    print("differences:", ", ".join(mismatches) or "none")
    return bool(mismatches)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
