"""The PHEME dataset, in any of its three published layouts, as a directory or a tar archive."""

import hashlib
import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from spreadwatch.core.errors import InvalidEventError, SpreadwatchError
from spreadwatch.core.events import MAX_RECORD_BYTES, Event, Post, Veracity, Verdict, encode_json
from spreadwatch.core.paths import atomic_write, get_cache_directory
from spreadwatch.engine.event_kinds.decoding import decode_event
from spreadwatch.queries.dataset import Incident
from spreadwatch.replay.files import STDIN, open_decompressed, stat_file
from spreadwatch.replay.options import ReadOptions, validate_event
from spreadwatch.replay.readers.cells import AmbiguousInputError
from spreadwatch.replay.readers.detection import SourceFile
from spreadwatch.replay.readers.twitter_v1 import TweetV1
from spreadwatch.replay.readers.unsupported import make_unsupported_format_error

FileFingerprint = tuple[str, int, int]  # a file's path, size in bytes and mtime in nanoseconds
_CACHE_FORMAT = 2
_PROGRESS_INTERVAL_FILES = 256
_MAX_RETWEETS_BYTES = 256 << 20
_FILE_PATTERN = re.compile(
    r"(?:^|/)(?P<incident>[^/]+?)(?:-all-rnr-threads)?/(?:(?P<label>rumours|non-rumours)/)?"
    r"(?P<thread>(?(label)[^/]+|\d+))/(?:(?:source-tweet(?(label)s?|s)|reactions)/[^/.][^/]*"
    r"|(?P<note>annotation)|(?P<retweets>retweets))\.json$"
)


class _Annotation(msgspec.Struct):
    is_rumour: str = ""  # used only if no directory name gives the label
    misinformation: int | None = None
    true: int | None = None

    def get_veracity(self) -> Veracity:
        if bool(self.misinformation) == bool(self.true):
            return "unverified"
        return "true" if self.true else "false"


_decoder = msgspec.json.Decoder(TweetV1)


def read_archive(file: SourceFile, options: ReadOptions) -> list[Event]:
    """Return the events of the PHEME tar archive `file`."""
    return read_pheme(file.path, options)


def has_pheme_files(directory: Path) -> bool:
    """Return whether any file under `directory` has a path in a PHEME layout."""
    return any(map(_match_path, _walk_file_paths(directory)))


def read_pheme(path: Path, options: ReadOptions) -> list[Event]:
    """Return each incident's posts in time order, and its labels as delayed verdicts.

    The parsed events are cached, keyed by the paths, sizes and modification times of the files.
    """
    is_directory = path is not STDIN and path.is_dir()
    if is_directory:
        statuses = {file_path: os.stat(file_path) for file_path in _list_pheme_files(path)}  # noqa: PTH116
    else:
        statuses = {str(path.resolve()): stat_file(path)}
    fingerprints = [
        (file_path, status.st_size, status.st_mtime_ns) for file_path, status in statuses.items()
    ]
    cache_key = hashlib.sha256(encode_json([_CACHE_FORMAT, fingerprints])).hexdigest()[:24]
    cache_path = get_cache_directory("pheme") / f"{cache_key}.jsonl"
    if cache_path.exists():
        events = [decode_event(line) for line in cache_path.read_bytes().splitlines()]
    else:
        files = (
            _read_directory_files(fingerprints, options)
            if is_directory
            else _read_archive_files(path, options)
        )
        events = _parse_files(files, options)
        if not events:
            advice = "" if is_directory else " (to read other files, unpack it and give the folder)"
            raise make_unsupported_format_error(
                path, f"without a PHEME thread that can be read{advice}"
            )
        if not options.skipped_counts:  # a cache hit would not report the broken records
            with atomic_write(cache_path) as temporary_path:
                temporary_path.write_bytes(b"\n".join(map(encode_json, events)))
    for event in events:
        if isinstance(event, Verdict):
            event.created_at += options.verdict_delay
    return events


def _match_path(file_path: str) -> re.Match[str] | None:
    """Match `file_path` against PHEME's layouts.

    Only its last five components can match, and searching the others is slow.
    """
    return _FILE_PATTERN.search("/".join(file_path.rsplit("/", 5)[-5:]))


def _list_pheme_files(directory: Path) -> list[str]:
    """Return the sorted paths of the files under `directory` that are in a PHEME layout."""
    return sorted(filter(_match_path, _walk_file_paths(directory)))


def _walk_file_paths(directory: Path) -> Iterator[str]:
    """Yield the absolute path of each file under `directory`, with forward slashes."""
    for parent, _, file_names in os.walk(directory.resolve(), followlinks=True):
        prefix = parent.replace(os.sep, "/")  # as in an archive, also on Windows
        yield from (f"{prefix}/{name}" for name in file_names)


def _get_max_file_bytes(file_path: str) -> int:
    return _MAX_RETWEETS_BYTES if file_path.endswith("/retweets.json") else MAX_RECORD_BYTES


def _read_directory_files(
    fingerprints: list[FileFingerprint], options: ReadOptions
) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each file in `fingerprints`, truncated at its size limit."""
    for file_index, (file_path, size, _) in enumerate(fingerprints):
        if file_index % _PROGRESS_INTERVAL_FILES == 0:
            options.progress("Reading PHEME", file_index, len(fingerprints))
        with open(file_path, "rb", buffering=0) as file:  # noqa: PTH123
            yield file_path, file.read(min(size + 1, _get_max_file_bytes(file_path)))


def _read_archive_files(path: Path, options: ReadOptions) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each PHEME file in the tar archive at `path`.

    Members are read in memory and never extracted, so their names are never used as paths on disk.
    """
    try:
        with (
            open_decompressed(path, options.progress) as file,
            tarfile.open(fileobj=file, mode="r|") as tar,
        ):
            for member in tar:
                path_match = member.isfile() and _match_path(member.name)
                if path_match and (content := tar.extractfile(member)):
                    yield member.name, content.read(_get_max_file_bytes(member.name))
    except tarfile.TarError as error:
        raise SpreadwatchError(f"cannot read {path}: {error}") from None


def _parse_files(files: Iterable[tuple[str, bytes]], options: ReadOptions) -> list[Event]:
    """Parse (path, content) pairs into posts, and verdicts dated at their threads' start times."""
    posts: defaultdict[str, list[Post]] = defaultdict(list)
    rumours: dict[tuple[str, str], bool] = {}
    veracities: dict[tuple[str, str], Veracity] = {}
    for file_path, content in files:
        path_match = _match_path(file_path)
        assert path_match
        incident, thread_id = key = path_match["incident"], path_match["thread"]
        if path_match["label"]:
            rumours[key] = path_match["label"] == "rumours"
        try:
            if path_match["note"]:
                annotation = msgspec.json.decode(
                    content.decode("utf-8-sig"), type=_Annotation, strict=False
                )
                if annotation.is_rumour in ("rumour", "nonrumour"):
                    rumours.setdefault(key, annotation.is_rumour == "rumour")
                if rumours.get(key):
                    veracities[key] = annotation.get_veracity()
                continue
            for tweet in _decode_tweets(content.decode("utf-8-sig"), bool(path_match["retweets"])):
                post = tweet.to_post(incident)
                post.thread_id = thread_id
                if path_match["retweets"] and not post.repost:
                    post.repost, post.parent_id = True, thread_id
                posts[incident].append(validate_event(post))
        except (ValueError, RecursionError, InvalidEventError, AmbiguousInputError) as error:
            options.report_broken_record(file_path, error)
    events: list[Event] = []
    for incident in sorted(posts):
        # Tweet ids rise with time, so they order the posts of one second.
        sorted_posts = sorted(
            posts[incident], key=lambda post: (len(post.id), post.id, post.thread_id)
        )
        dataset = Incident.from_events(incident, sorted_posts)
        events += dataset.posts
        events += (
            Verdict(
                incident,
                thread_id,
                rumours[incident, thread_id],
                start_time,
                veracities.get((incident, thread_id)),
            )
            for thread_id, start_time in sorted(dataset.thread_start_times.items())
            if (incident, thread_id) in rumours
        )
    return events


def _decode_tweets(text: str, is_json_lines: bool) -> list[TweetV1]:
    """Decode `text` as an array of tweets, or else one per line if `is_json_lines`, or else one."""
    if text.lstrip().startswith("["):
        return msgspec.json.decode(text, type=list[TweetV1])
    return _decoder.decode_lines(text) if is_json_lines else [_decoder.decode(text)]
