"""Progress messages for compiling the engine, which would otherwise look like a hang."""

import logging
import time
from collections.abc import Iterable

from numba.core.event import Event, Listener

# A command may compile a few functions that earlier ones did not use, in a second or two.
_MIN_FUNCTION_COUNT = 10
_REPORT_INTERVAL_SECONDS = 8
log = logging.getLogger(__name__)


class CompileProgress(Listener):
    """A listener that logs the share of `dispatchers` compiled. A cache hit logs nothing."""

    def __init__(self, dispatchers: Iterable[object]) -> None:
        self._dispatchers, self._compiled = set(dispatchers), set[object]()
        self._next_report_time: float | None = None

    def on_start(self, event: Event) -> None:
        """Do nothing: a function is counted when its compilation ends."""

    def on_end(self, event: Event) -> None:
        self._compiled |= self._dispatchers & {event.data["dispatcher"]}
        now = time.monotonic()
        if len(self._compiled) < _MIN_FUNCTION_COUNT or now < (self._next_report_time or now):
            return
        if self._next_report_time is None:
            log.warning(
                "Compiling the engine for this machine. This takes a minute or two and happens"
                " once; later runs load it from the cache."
            )
        else:
            log.warning(
                "Compiling the engine: %d%%", 100 * len(self._compiled) / len(self._dispatchers)
            )
        self._next_report_time = now + _REPORT_INTERVAL_SECONDS
