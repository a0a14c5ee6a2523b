"""Output files, and checks that writing them destroys no input or other output."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.paths import report_full_disk

_MAX_STEM_CHARACTERS = 200  # leaves room for a suffix in a file name of 255 bytes


def make_file_stem(incident: str) -> str:
    """Return `incident`, percent-encoded and truncated for use in a file name."""
    return quote(incident, safe="")[:_MAX_STEM_CHARACTERS]


def is_stdout(path: Path | None) -> bool:
    return str(path) in ("-", "/dev/stdout")


def check_distinct_paths(
    inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]
) -> None:
    """Raise `SpreadwatchError` if an output is the same file as an input or another output.

    Files are compared by identity, not by name. A directory represents the files in it, and `-` the
    file behind a standard stream.
    """
    outputs_by_identity: dict[object, Path] = {}
    for output in filter(None, outputs):
        if (
            identity := _get_file_identity(output, 1 if is_stdout(output) else None)
        ) in outputs_by_identity:
            raise _make_duplicate_path_error(output)
        if str(output) != os.devnull:
            outputs_by_identity[identity] = output
    has_existing_output = any(
        is_stdout(output) or output.is_file() for output in outputs_by_identity.values()
    )
    for input_name in filter(None, inputs) if has_existing_output else ():
        for path in _iterate_input_files(Path(input_name), outputs_by_identity.values()):
            if conflicting_output := outputs_by_identity.get(
                _get_file_identity(path, 0 if str(input_name) == "-" else None)
            ):
                raise _make_duplicate_path_error(conflicting_output)


def _iterate_input_files(path: Path, outputs: Iterable[Path]) -> Iterator[Path]:
    """Yield `path` or, if it is a directory, the `outputs` in it that would be read as input.

    In a PHEME or model directory, only `.json` and `.safetensors` files are read.
    """
    if not path.is_dir():
        yield path
        return
    for output in outputs:
        if output.is_file() and path.resolve() in output.resolve().parents:
            from spreadwatch.replay.readers.pheme import has_pheme_files  # slow to import

            is_read_selectively = (path / "model.json").exists() or has_pheme_files(path)
            yield from [output] * (
                not is_read_selectively or output.suffix in (".json", ".safetensors")
            )


def _get_file_identity(path: Path, file_descriptor: int | None) -> object:
    """Return a key for the file at `file_descriptor`, or at `path` if that is None.

    A regular file's key is its device and inode, so all of its names have the same key.
    """
    try:
        file_status = path.stat() if file_descriptor is None else os.fstat(file_descriptor)
    except OSError:
        return path.resolve()
    if stat.S_ISREG(file_status.st_mode):
        return file_status.st_dev, file_status.st_ino
    return path.resolve() if file_descriptor is None else file_descriptor


def _make_duplicate_path_error(output: Path) -> SpreadwatchError:
    name = "standard output" if is_stdout(output) else output
    return SpreadwatchError(f"{name} is given twice, and writing it would lose its content")


class LinesFile:
    """An append-only file, or standard output. Existing content stays until `truncate_file`."""

    def __init__(self, path: Path) -> None:
        self._is_file = not is_stdout(path)
        self._name = path if self._is_file else "standard output"
        self._file = path.open("ab") if self._is_file else sys.stdout.buffer

    def __enter__(self) -> LinesFile:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_file:
            with report_full_disk(self._name):
                self._file.close()

    def truncate_file(self) -> None:
        """Discard the file's content, if it is a regular file and not standard output."""
        if self._is_file and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            self._file.truncate(0)

    def write_lines(self, lines: bytes) -> None:
        """Append `lines` and flush."""
        with report_full_disk(self._name):
            self._file.write(lines)
            self._file.flush()
