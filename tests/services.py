"""Real servers on loopback, for the tests and benchmarks. Kafka is in `tests/kafka`."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_POLL_INTERVAL_SECONDS = 0.02
_START_TIMEOUT_SECONDS = 120
_LOG_TAIL_CHARACTERS = 4000


def reserve_port():
    """Return a port that the kernel gives to no other socket for about a minute.

    The port is left in TIME_WAIT, so only a server that names it, with SO_REUSEADDR, can bind it.
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return server.getsockname()[1]


def wait_until(condition, timeout_seconds=60, description="the condition"):
    """Poll `condition()` until it returns a truthy value, and return that value.

    After `timeout_seconds`, fail with a message that includes `description`.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_seconds} s for {description}"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return result


def is_listening(port):
    """Return whether a server accepts connections on the loopback `port`."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Server:
    """A server process with a temporary data directory, which survives `kill` and `start`."""

    def __init__(self, port=None):
        self.port = port or reserve_port()
        self.address = f"127.0.0.1:{self.port}"
        self.directory = Path(tempfile.mkdtemp(prefix="spreadwatch-"))
        self.log, self.process = self.directory / "server.log", None

    def start(self):
        """Start the process, and wait until it is ready."""
        self.spawn_process()
        self.wait_until_ready()

    def spawn_process(self):
        """Start the process, without waiting until it is ready."""
        assert not is_listening(self.port), f"port {self.port} is in use"
        with self.log.open("w") as log_file:
            self.process = subprocess.Popen(
                self.build_command(), cwd=self.directory, stdout=log_file, stderr=log_file
            )

    def wait_until_ready(self):
        name = type(self).__name__
        wait_until(
            lambda: self.process.poll() is not None or self.is_ready(), _START_TIMEOUT_SECONDS, name
        )
        assert self.process.poll() is None, (
            f"{name} exited:\n{self.log.read_text()[-_LOG_TAIL_CHARACTERS:]}"
        )

    def is_ready(self):
        return is_listening(self.port)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory)


class RedisServer(Server):
    """A redis-server with no automatic snapshots. `settings` are extra command-line arguments."""

    def __init__(self, *settings, port=None):
        super().__init__(port)
        self.settings, self.url = settings, f"redis://{self.address}"

    def build_command(self):
        defaults = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        return ["redis-server", *defaults, *self.settings]
