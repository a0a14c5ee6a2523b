"""A Quix Streams application that counts each user's events, and prints its records a second.

It runs in its own environment, which `make benchmark` installs. The count is kept in the state of
the record's own key, since a `group_by` would add a second topic.
"""

import os
import sys
import time

from quixstreams import Application, State


def main(broker_address: str, topic: str, record_count: int, state_directory: str) -> None:
    """Consume `record_count` records from `topic`, print the throughput, and exit the process."""
    start_times = []

    def count_event(event: dict, state: State) -> None:
        if not start_times:
            start_times.append(time.perf_counter())
        if user_id := event.get("user_id"):
            state.set(user_id, state.get(user_id, 0) + 1)

    app = Application(
        broker_address,
        consumer_group=f"quix-{time.time_ns()}",
        auto_offset_reset="earliest",
        state_dir=state_directory,
        loglevel="ERROR",
    )
    events_topic = app.topic(topic)
    app.dataframe(events_topic).update(count_event, stateful=True)
    commit = app._processing_context.commit_checkpoint

    def commit_and_report(force: bool = False, **options: bool) -> None:
        """Commit the checkpoint; after the final one, print the throughput and exit at once.

        The final commit is timed. Shutdown is neither timed nor waited for.
        """
        commit(force, **options)
        if force and start_times:
            print(record_count / (time.perf_counter() - start_times[0]), flush=True)
            os._exit(0)

    app._processing_context.commit_checkpoint = commit_and_report
    app.run(count=record_count, collect=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
