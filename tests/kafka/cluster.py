"""Apache Kafka in KRaft mode, on loopback. `make kafka` downloads its jars."""

import base64
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.services import Server, reserve_port

JARS_DIRECTORY = Path(__file__).with_name("jars")
# Without the optimising compiler, a broker starts sooner and leaves more CPU time to the tests.
FAST_START_OPTIONS = ("-XX:TieredStopAtLevel=1",)


class KafkaBroker(Server):
    """One node, which is both a broker and a controller."""

    def __init__(self, node_id, port, java_options):
        super().__init__(port)
        self.node_id, self.controller_port = node_id, reserve_port()
        self._java_options, self._properties_path = (
            java_options,
            self.directory / "server.properties",
        )

    def format_storage(self, cluster_id, settings, format_arguments):
        """Write `settings` to the node's properties file, and format its log directory."""
        settings = settings | {"node.id": self.node_id, "log.dirs": self.directory / "data"}
        self._properties_path.write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        command = self._build_java_command("kafka.tools.StorageTool", FAST_START_OPTIONS)
        command += ["format", f"--cluster-id={cluster_id}", "--config", self._properties_path]
        completed = subprocess.run([*command, *format_arguments], capture_output=True, text=True)
        assert completed.returncode == 0, completed.stdout + completed.stderr

    def build_command(self):
        return [*self._build_java_command("kafka.Kafka", self._java_options), self._properties_path]

    def is_ready(self):
        return "Kafka Server started" in self.log.read_text()

    def _build_java_command(self, main_class, options):
        assert JARS_DIRECTORY.is_dir(), f"{JARS_DIRECTORY} does not exist; run `make kafka`"
        return [
            *("java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", *options),
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # for `is_ready`
            *("-classpath", JARS_DIRECTORY / "*", main_class),
        ]


class KafkaCluster:
    """A broker for each item of `ports`, where None picks a free port. Each replicates every topic.

    `advertised` has the address that each broker gives to clients, such as that of a proxy.
    `listeners` maps more security protocols to their ports, and is for a single broker.
    """

    def __init__(
        self,
        ports=(None,),
        *,
        advertised=None,
        listeners=None,
        settings=None,
        format_arguments=(),
        java_options=(),
    ):
        self._ports, self._advertised, self._listeners = ports, advertised, listeners or {}
        self._settings, self._format_arguments = settings or {}, format_arguments
        self._java_options = java_options

    def __enter__(self):
        with ExitStack() as stack:
            self.brokers = [
                stack.push(KafkaBroker(node_id, port, self._java_options))
                for node_id, port in enumerate(self._ports)
            ]
            self._advertised = self._advertised or [broker.address for broker in self.brokers]
            self.address = ",".join(self._advertised)
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")

            def spawn_broker(broker):
                settings = self._build_settings(broker) | self._settings
                broker.format_storage(cluster_id, settings, self._format_arguments)
                broker.spawn_process()

            with ThreadPoolExecutor() as executor:
                list(executor.map(spawn_broker, self.brokers))
            for broker in self.brokers:  # none is ready until a quorum is running
                broker.wait_until_ready()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _build_settings(self, broker):
        """Return the default server properties for `broker`."""
        replica_count = len(self.brokers)
        voters = (f"{node.node_id}@127.0.0.1:{node.controller_port}" for node in self.brokers)
        ports = self._listeners | {"INTERNAL": reserve_port()}
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        protocols = dict.fromkeys(["CLIENT", "INTERNAL", "CONTROLLER"], "PLAINTEXT")
        protocols |= {protocol: protocol for protocol in self._listeners}
        return {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INTERNAL",
            "listeners": f"CLIENT://{broker.address},{listeners},"
            f"CONTROLLER://127.0.0.1:{broker.controller_port}",
            "advertised.listeners": f"CLIENT://{self._advertised[broker.node_id]},{listeners}",
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replica_count,
            "min.insync.replicas": replica_count // 2 + 1,
            "offsets.topic.replication.factor": replica_count,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": replica_count,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
        }
