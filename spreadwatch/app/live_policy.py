"""An alert policy that reloads its mute list and its trust list when their files change."""

import logging
import time
from dataclasses import replace
from pathlib import Path

from spreadwatch.app.account_lists import read_account_list
from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.policy import Policy

_MIN_FILE_AGE_SECONDS = 0.5  # a file that was modified more recently may be partly written
log = logging.getLogger(__name__)


class _AccountListFile:
    """The accounts in the file `path`, which is empty if None. `list_name` is for messages."""

    def __init__(self, list_name: str, path: Path | None) -> None:
        self._list_name, self._path = list_name, path
        self._loaded_mtime = path.stat().st_mtime if path else None
        self.accounts = read_account_list(path) if path else frozenset[str]()

    def reload_if_changed(self) -> bool:
        """Return whether `accounts` was reloaded. A missing or unreadable file leaves it as is."""
        try:
            if self._path and self._path.is_file():
                mtime = self._path.stat().st_mtime
                if mtime != self._loaded_mtime and abs(time.time() - mtime) > _MIN_FILE_AGE_SECONDS:
                    self._loaded_mtime = mtime
                    self.accounts = read_account_list(self._path)
                    return True
        except (OSError, SpreadwatchError) as error:
            log.warning("the %s list stays as it was: %s", self._list_name, error)
        return False


class ReloadingPolicy:
    """A callable that returns `policy` with the current lists in `mute_path` and `trust_path`."""

    def __init__(
        self, policy: Policy, mute_path: Path | None, trust_path: Path | None = None
    ) -> None:
        self._mute_file = _AccountListFile("mute", mute_path)
        self._trust_file = _AccountListFile("trust", trust_path)
        self._policy = self._apply_lists(policy)

    def __call__(self) -> Policy:
        """Return the current policy. It is the same object until a list is reloaded."""
        if self._mute_file.reload_if_changed() | self._trust_file.reload_if_changed():
            self._policy = self._apply_lists(self._policy)
        return self._policy

    def _apply_lists(self, policy: Policy) -> Policy:
        return replace(policy, muted=self._mute_file.accounts, trusted=self._trust_file.accounts)
