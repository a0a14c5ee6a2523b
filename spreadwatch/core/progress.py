"""The callback through which long jobs report progress, independently of its display."""

from collections.abc import Callable

# Called with a task's name, the work done so far and the total, if it is known.
ProgressCallback = Callable[[str, int, int | None], None]


def ignore_progress(task: str, completed_count: int, total_count: int | None) -> None:
    """Discard a progress report."""
