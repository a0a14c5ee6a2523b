"""A runner for docker-compose.yml's own services, as local processes without Docker."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.deployment import Process
from tests.services import reserve_port

COMPOSE_FILE = Path(__file__).parents[1] / "docker-compose.yml"
_VARIABLE = re.compile(r"\$\$|\$\{(\w+):-([^}]*)\}")


def load_services(variables):
    """Return the services, with `variables` applied as Compose applies those of the shell."""

    def substitute_variable(match):
        return variables.get(match[1]) or match[2] if match[1] else "$"

    services = yaml.safe_load(_VARIABLE.sub(substitute_variable, COMPOSE_FILE.read_text()))[
        "services"
    ]
    for service in services.values():
        environment = service.get("environment", {})
        environment |= {
            key: variables.get(key) for key, value in environment.items() if value is None
        }
    return services


class ComposeProject:
    """A local emulation of the Compose project.

    Each volume is a directory. Each start of a service gets a new home directory, as a recreated
    container does.
    """

    def __init__(self, deployment, **variables):
        self.services, self._site = load_services(variables), deployment
        self.console_port = reserve_port()
        self._replacements = {
            "kafka:29092": deployment.env["SPREADWATCH_KAFKA"],
            "redis://redis:6379": deployment.env["SPREADWATCH_REDIS"],
            "0.0.0.0": "127.0.0.1",
            "8750": str(self.console_port),
            "9464": str(reserve_port()),
            "9465": str(reserve_port()),
        }
        self._env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SPREADWATCH_PREFIX": deployment.broker.prefix,
            "SPREADWATCH_HEALTH_PORT": "0",
        }

    def get_volume(self, name):
        """Return the directory for the volume `name`, and create it if it does not exist."""
        directory = self._site.directory / name  # a bind mount's absolute path is unchanged
        directory.mkdir(exist_ok=True)
        return directory

    def start_service(self, name):
        """Start the service `name` with local paths and ports, and return its process."""
        service, processes = self.services[name], self._site.processes
        home = self.get_volume(f"container-{len(processes)}")
        mounts = (volume.split(":")[:2] for volume in service.get("volumes", ()))
        paths = {target: str(self.get_volume(source)) for source, target in mounts}
        replacements = paths | {"/home/spreadwatch": str(home)} | self._replacements
        command = [*service.get("entrypoint", ["spreadwatch"]), *service["command"]]
        env = {
            key: _replace_all(value, replacements)
            for key, value in service["environment"].items()
            if value is not None
        }
        process = Process(
            [_replace_all(argument, replacements) for argument in command],
            env | self._env,
            home / f"{name}.log",
            _replace_all(service.get("working_dir", "/home/spreadwatch"), replacements),
        )
        processes.append(process)
        return process

    def is_healthy(self, name):
        """Return whether the health check of the service `name` succeeds."""
        command = _replace_all(self.services[name]["healthcheck"]["test"], self._replacements)
        completed = subprocess.run(command, shell=True, env=self._env, capture_output=True)
        return completed.returncode == 0


def _replace_all(text, replacements):
    """Apply `replacements` to whole words and paths in `text`.

    A partial match could corrupt a random port or name.
    """
    pattern = "|".join(rf"(?<![\w.-]){re.escape(old)}(?![\w.-])" for old in replacements)
    return re.sub(pattern, lambda match: replacements[match[0]], text)
