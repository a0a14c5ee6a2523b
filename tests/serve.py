"""`make services`: runs Redis and Apache Kafka on their default ports, until it is stopped."""

import signal
from contextlib import suppress

from tests.kafka.cluster import KafkaCluster
from tests.services import RedisServer

signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    suppress(KeyboardInterrupt),
    RedisServer(port=6379) as redis,
    KafkaCluster(ports=[9092]) as kafka,
):
    print(f"export SPREADWATCH_KAFKA={kafka.address} SPREADWATCH_REDIS={redis.url}")
    print("Ctrl-C stops both, and deletes their data.", flush=True)
    kafka.brokers[0].process.wait()
