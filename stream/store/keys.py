"""The names of the Redis keys. The Lua scripts in `scripts` append the same suffixes."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class KeyBuilder:
    """A builder of key names under `prefix`.

    Keys that one atomic step touches share a hash tag, as Redis Cluster requires.
    """

    prefix: str

    def get_shared_key(self, name: str) -> str:
        """Return the key for `name`, which belongs to no partition."""
        return f"{self.prefix}:{{shared}}:{name}"

    def get_partition_prefix(self, partition: int) -> str:
        """Return the prefix of all keys of `partition`."""
        return f"{self.prefix}:{{{partition}}}:"

    def get_commit_marker_key(self, partition: int) -> str:
        """Return the key of the marker that exists only during a commit on `partition`.

        It guards against a partial commit in two ways. Redis does not roll back a script that fails
        midway, and the marker then remains as evidence. And during a slot migration, Redis Cluster
        rejects a whole script if a key that it declares is absent.
        """
        return self.get_partition_prefix(partition) + "writing"

    def get_incident_prefix(self, partition: int, name: str) -> str:
        """Return the prefix of all keys of the incident `name`.

        Percent-encoding removes every colon from `name`, so no two incidents can share a key.
        """
        return f"{self.get_partition_prefix(partition)}incident:{quote(name, safe='')}:"
