"""The cache and state directories, and atomic file writes."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from spreadwatch.core.errors import SpreadwatchError

ENGINE_PACKAGES = "core", "log", "model", "engine", "queries/history"  # all compiled code


def hash_sources(*packages: str) -> str:
    """Return a digest of the code and tables in `packages`, which are relative to `spreadwatch`."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(path for package in packages for path in (root / package).rglob("*.*")):
        if path.suffix in (".py", ".toml"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of the cache directory, creating it if necessary."""
    root = os.environ.get("SPREADWATCH_CACHE") or platformdirs.user_cache_dir("spreadwatch")
    directory = Path(root) / name
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def get_state_directory() -> Path:
    """Return the directory for files that cannot be regenerated, creating it if necessary."""
    root = os.environ.get("SPREADWATCH_STATE_FOLDER") or platformdirs.user_state_dir("spreadwatch")
    Path(root).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(root)


@contextmanager
def report_full_disk(target: object) -> Iterator[None]:
    """Convert an out-of-space `OSError` into a `SpreadwatchError` that names `target`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise SpreadwatchError(f"cannot write {target}: {error.strerror}") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds.

    A failure leaves `path` unchanged. If `path` exists but is not a regular file, yield it instead.
    """
    if path.exists() and not path.is_file():  # a pipe or /dev/stdout
        with report_full_disk(path):
            yield path
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with report_full_disk(path):
            yield temporary_path
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
