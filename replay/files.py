"""Opening of plain or compressed files, as bytes or as UTF-8."""

import codecs
import io
import json
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from spreadwatch.core.errors import Parameter, SpreadwatchError
from spreadwatch.core.progress import ProgressCallback
from spreadwatch.replay.options import ReadOptions, UnreadableFileError

STDIN = Path("stdin")  # compared by identity, since a file can have this name too
MAX_EXPANSION_RATIO = 1000  # PHEME's archive expands 17 times
_EXPANSION_ALLOWANCE_BYTES, _CHUNK_BYTES = 64 << 20, 1 << 20


def open_binary(path: Path) -> BinaryIO:
    """Open `path`, which may be `STDIN`, at its start unless it is a pipe."""
    if path is not STDIN:
        return path.open("rb")
    file = open(0, "rb", closefd=False)  # noqa: SIM115
    if file.seekable():
        file.seek(0)
    return file


def stat_file(path: Path) -> os.stat_result:
    """Return the status of `path`, which may be `STDIN`."""
    return os.fstat(0) if path is STDIN else path.stat()


@contextmanager
def open_decompressed(path: Path, progress: ProgressCallback) -> Iterator[io.BufferedReader]:
    """Open `path`, and yield its decompressed content. A pipe is read as its data arrives."""
    try:
        with open_binary(path) as compressed, xopen(compressed, "rb", threads=0) as decompressed:
            yield io.BufferedReader(
                _ChunkStream(_read_decompressed_chunks(path, compressed, decompressed, progress)),
                _CHUNK_BYTES,
            )
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise SpreadwatchError(f"cannot read {path}: {error}") from None


def transcode_to_utf8(
    content: io.BufferedReader, name: str, options: ReadOptions
) -> io.BufferedReader:
    """Return `content` as a UTF-8 stream with no byte-order mark.

    UTF-8 input is not validated here, so that an invalid byte loses only one record.
    """
    encoding = options.encoding or json.detect_encoding(content.peek()[:4])
    if encoding == "utf-8-sig" and not options.encoding:
        content.read(len(codecs.BOM_UTF8))
    elif encoding != "utf-8":
        return io.BufferedReader(
            _ChunkStream(_transcode_chunks(content, name, encoding)), _CHUNK_BYTES
        )
    return content


def make_encoding_error(name: str, encoding: str) -> UnreadableFileError:
    """Return the error for the file `name`, which cannot be decoded as `encoding`."""
    return UnreadableFileError(
        t"{name} is not {encoding} text; save it in UTF-8, or name its encoding with"
        t" {Parameter('encoding')}"
    )


def check_expansion(name: object, compressed_bytes: int, decompressed_bytes: int) -> None:
    """Raise `SpreadwatchError` if the file `name` expands beyond `MAX_EXPANSION_RATIO`."""
    if decompressed_bytes > _EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION_RATIO * compressed_bytes:
        raise SpreadwatchError(f"{name} expands more than {MAX_EXPANSION_RATIO:,} times")


def _read_decompressed_chunks(
    path: Path, compressed: BinaryIO, decompressed: Any, progress: ProgressCallback
) -> Iterator[bytes]:
    """Yield the chunks of `decompressed`. If seekable, report progress and check the expansion."""
    file_size, decompressed_bytes = stat_file(path).st_size, 0
    while chunk := decompressed.read1(_CHUNK_BYTES):
        decompressed_bytes += len(chunk)
        if compressed.seekable():
            progress(f"Reading {path.name}", compressed.tell(), file_size)
            check_expansion(path, compressed.tell(), decompressed_bytes)
        yield chunk


def _transcode_chunks(content: io.BufferedReader, name: str, encoding: str) -> Iterator[bytes]:
    """Yield `content`, which is in `encoding`, as chunks of UTF-8."""
    try:
        texts = codecs.iterdecode(iter(partial(content.read1, _CHUNK_BYTES), b""), encoding)
        yield from map(str.encode, texts)
    except UnicodeError, LookupError:
        raise make_encoding_error(name, encoding) from None


class _ChunkStream(io.RawIOBase):
    """A readable raw stream over an iterator of byte chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._remainder = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        remainder = self._remainder or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(remainder))
        buffer[:size], self._remainder = remainder[:size], remainder[size:]
        return size
