"""The download and cache of the PHEME dataset."""

import os
from contextlib import suppress
from pathlib import Path

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import Event
from spreadwatch.core.paths import get_cache_directory
from spreadwatch.replay.options import ReadOptions
from spreadwatch.replay.readers.pheme import read_pheme

PHEME_URL = "https://ndownloader.figshare.com/files/6453753"
_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS = 5, 30


def load_pheme(options: ReadOptions) -> list[Event]:
    """Return PHEME's events, and download its archive first unless a valid one is cached.

    A download stays in the cache only if it parses as PHEME.
    """
    path = get_cache_directory("downloads") / "pheme-rnr-dataset.tar.bz2"
    url = os.environ.get("SPREADWATCH_PHEME_URL", PHEME_URL)
    if path.exists():
        with suppress(SpreadwatchError):
            return read_pheme(path, options)
        path.unlink(missing_ok=True)
    _download_file(url, path)
    try:
        return read_pheme(path, options)
    except SpreadwatchError:
        size = path.stat().st_size
        path.unlink()
        raise SpreadwatchError(f"{url} answered with {size:,} bytes that are not PHEME") from None


def _download_file(url: str, path: Path) -> None:
    import pooch  # slow to import

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(
        progressbar=True, timeout=(_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS)
    )
    try:
        pooch.retrieve(url, None, path.name, path.parent, downloader=downloader)
    except OSError as error:
        raise SpreadwatchError(f"cannot download PHEME from {url}: {error}") from None
