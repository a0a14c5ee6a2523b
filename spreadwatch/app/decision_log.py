"""The append-only file in which an in-process run saves a reviewer's decisions."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from spreadwatch.core.errors import InvalidEventError, SpreadwatchError
from spreadwatch.core.events import Review, Trust, Verdict, encode_json
from spreadwatch.core.paths import report_full_disk
from spreadwatch.engine.event_kinds.decoding import decode_event

DecisionEvent = Verdict | Review | Trust


class DecisionOrigin(msgspec.Struct, omit_defaults=True):
    """The dataset, and the position in it, at which a decision was made.

    The field names are stored in the file. Release 0.2.0 wrote only `posts_before`.
    """

    posts_before: int = 0
    clock: float | None = None  # the incident's event time, which `--match` does not change
    anchor_id: str | None = None  # a post of the thread or the user that was decided on
    anchor_digest: str | None = None  # the digest of that post's id, author and time


class SavedDecision(NamedTuple):
    """One line of a `DecisionLog`."""

    event: DecisionEvent
    origin: DecisionOrigin


class DecisionLog:
    """An events file in which each line also has the fields of a `DecisionOrigin`."""

    def __init__(self, path: Path) -> None:
        """Load the decisions in `path`, if it exists, as `pending_decisions`."""
        self.path, self.pending_decisions = path, list[SavedDecision]()
        lines = path.read_text("utf-8-sig", "replace").split("\n") if path.exists() else []
        self._ends_with_newline = not (lines and lines[-1])
        for line_number, line in enumerate(lines, 1):
            try:
                if line.strip() and isinstance(event := decode_event(line.encode()), DecisionEvent):
                    self.pending_decisions.append(
                        SavedDecision(event, msgspec.json.decode(line, type=DecisionOrigin))
                    )
            except (InvalidEventError, ValueError) as error:
                raise SpreadwatchError(
                    f"{path} line {line_number}: {error}; mend or delete it"
                ) from None

    def append_decisions(self, decisions: Sequence[SavedDecision]) -> None:
        """Append `decisions` and fsync. Drop this run's pending decisions on the same subjects."""
        lines = [
            encode_json(msgspec.to_builtins(event) | msgspec.to_builtins(origin))
            for event, origin in decisions
        ]
        with report_full_disk(self.path), self.path.open("ab") as file:
            file.write(b"\n" * (not self._ends_with_newline) + b"\n".join([*lines, b""]))
            file.flush()
            os.fsync(file.fileno())
        self._ends_with_newline, subjects = True, {_get_subject(event) for event, _ in decisions}
        self.pending_decisions = [
            decision
            for decision in self.pending_decisions
            if _get_subject(decision.event) not in subjects
        ]

    def pop_due_decisions(
        self,
        is_applicable: Callable[[SavedDecision], bool],
        is_due: Callable[[SavedDecision], bool],
    ) -> list[SavedDecision]:
        """Remove and return the pending decisions that are applicable and due, in file order.

        Earlier decisions on the subject of a returned one are returned too if applicable, and
        otherwise dropped, so that none can be applied after it.
        """
        due_decisions, subjects, remaining_decisions = [], set(), []
        for decision in reversed(self.pending_decisions):
            is_replaced = _get_subject(decision.event) in subjects
            if is_applicable(decision) and (is_replaced or is_due(decision)):
                due_decisions.append(decision)
                subjects.add(_get_subject(decision.event))
            elif not is_replaced:
                remaining_decisions.append(decision)
        self.pending_decisions = remaining_decisions[::-1]
        return due_decisions[::-1]


def check_log_writable(path: Path) -> None:
    """Raise `SpreadwatchError` unless decisions can be appended to `path`. Leave no new file."""
    try:
        if path.exists():
            path.open("ab").close()
        else:
            target_path = path.resolve()  # `path` may be a symbolic link to a missing file
            target_path.touch(exist_ok=False)
            target_path.unlink()
    except OSError as error:
        raise SpreadwatchError(
            f"cannot write decisions to {path}: {error.strerror}; give another path with --desk"
        ) from None


def _get_subject(event: DecisionEvent) -> tuple[str, type, str]:
    """Return the incident, event type and thread or user id that `event` decides on."""
    return event.incident, type(event), event.target_id
