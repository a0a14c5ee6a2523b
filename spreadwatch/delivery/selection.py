"""Selects the alerts and claim updates that one consumer group delivers."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from cachetools import LRUCache

from spreadwatch.core.events import Alert, ClaimUpdate, encode_json
from spreadwatch.delivery.items import Item, get_claim_id
from spreadwatch.queries.false_claims import FalseClaimIndex
from spreadwatch.stream.store.redis import RedisStore

_ANNOUNCED_CLAIMS_TTL = timedelta(days=90)  # from an incident's latest announcement
_MAX_INDEXED_INCIDENTS = 32
_SUSPECT_VERDICTS = "false", "rumour"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Filters:
    """The command-line options that select what is delivered."""

    min_priority: float = 0.0
    roles: Sequence[str] = ()
    incident: Sequence[str] = ()  # names of incidents or feeds; empty for all
    replays: bool = False  # whether to include the items of replayed files
    only_false: bool = False

    @property
    def has_alert_filter(self) -> bool:
        """Whether some of an incident's raised alerts are left out."""
        return bool(self.min_priority or self.roles or self.only_false)

    def is_role_and_priority_match(self, alert: Alert) -> bool:
        has_role = not self.roles or alert.role in self.roles
        return has_role and (alert.priority or 0) >= self.min_priority

    def derive_group_name(self, prefix: str, url: str) -> str:
        """Return the default consumer group for `url` and these filters.

        Different filters must not share a group, or each would miss what the other consumed. An
        existing group's name must never change, so a newer filter counts only if it is set.
        """
        identity = [url, self.min_priority, sorted(self.roles), sorted(self.incident), self.replays]
        if self.only_false:
            identity.append("only-false")
        return f"{prefix}.deliver.{hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]}"


class Selector:
    """Applies `filters`, and always selects the clearing or correction of what it has selected.

    For that, Redis holds the users whose raised alert was selected, until its clearing is
    delivered, and each incident's announced claims. With `skips_routine_verdicts`, a verdict that
    finds no fault with a claim is selected only if that claim was announced.
    """

    def __init__(
        self,
        filters: Filters,
        store: RedisStore,
        group: str,
        includes_claims: bool,
        skips_routine_verdicts: bool,
    ) -> None:
        self._filters, self._store, self._group = filters, store, group
        self._includes_claims = includes_claims
        self._skips_routine_verdicts = skips_routine_verdicts
        self._alerted_users_key = store.keys.get_shared_key(f"told:{group}")
        # By user key: the id of their last selected alert, if it is a clearing still in progress.
        self._clearing_ids: dict[bytes, str] = {}
        self._indices = LRUCache[tuple[str, str], FalseClaimIndex](_MAX_INDEXED_INCIDENTS)
        self._has_logged_replay_skip = False

    def select_items(self, candidates: Sequence[Item]) -> list[tuple[Item, Item]]:
        """Return a (candidate, item) pair for each item that `candidates` cause to be delivered.

        They differ for an earlier alert that a false verdict releases. The call can be repeated
        after a Redis error.
        """
        if not self._filters.replays:
            if not self._has_logged_replay_skip and any(item.replay for item in candidates):
                self._has_logged_replay_skip = True
                log.info("replayed files are left out; --replays delivers them")
            candidates = [item for item in candidates if not item.replay]
        indices = self._update_indices(candidates) if self._filters.only_false else {}
        pairs = [
            (candidate, item)
            for candidate in candidates
            for item in _expand_candidate(candidate, indices.get(candidate.incident))
        ]
        if self._filters.has_alert_filter:
            pairs = self._filter_alerts(pairs, indices)
        pairs = self._filter_claim_updates(pairs)
        for _, item in pairs:
            if isinstance(item, Alert) and self._filters.has_alert_filter:
                if item.status == "cleared":
                    self._clearing_ids[_encode_user_key(item)] = item.id
                else:
                    self._clearing_ids.pop(_encode_user_key(item), None)
        return pairs

    def delete_cleared_users(self, committed_items: Sequence[Item]) -> None:
        """Stop tracking each user whose last selected alert is a clearing in `committed_items`."""
        user_keys = [
            user_key
            for item in committed_items
            if isinstance(item, Alert)
            and self._clearing_ids.get(user_key := _encode_user_key(item)) == item.id
        ]
        if user_keys:
            self._store.redis.srem(self._alerted_users_key, *user_keys)
        for user_key in user_keys:
            self._clearing_ids.pop(user_key, None)

    def _update_indices(self, items: Sequence[Item]) -> dict[str, FalseClaimIndex]:
        """Return the current index of each incident of `items` that still exists."""
        indices = {}
        for incident in {item.incident for item in items}:
            if metadata := self._store.get_metadata(incident):
                indices[incident] = self._indices.setdefault(
                    (incident, metadata.generation), FalseClaimIndex(self._store, incident)
                )
                indices[incident].read_new_entries()
        return indices

    def _filter_alerts(
        self, pairs: Sequence[tuple[Item, Item]], indices: dict[str, FalseClaimIndex]
    ) -> list[tuple[Item, Item]]:
        """Drop the alerts in `pairs` that fail the filters, unless their user's was selected."""
        user_keys = {_encode_user_key(item) for _, item in pairs if isinstance(item, Alert)}
        alerted_keys = self._find_members(self._alerted_users_key, user_keys)
        alerted_keys -= self._clearing_ids.keys()
        selected_pairs, raised_keys = [], set()
        for candidate, item in pairs:
            if isinstance(item, Alert):
                user_key, index = _encode_user_key(item), indices.get(item.incident)
                is_claim_match = (
                    not self._filters.only_false
                    or item is not candidate
                    or (index and index.is_raised_after_verdict(item))
                )
                if user_key not in alerted_keys and not (
                    item.status == "raised"
                    and is_claim_match
                    and self._filters.is_role_and_priority_match(item)
                ):
                    continue
                if item.status == "raised":
                    alerted_keys.add(user_key)
                    raised_keys.add(user_key)
                else:
                    alerted_keys.discard(user_key)
            selected_pairs.append((candidate, item))
        if raised_keys:
            self._store.redis.sadd(self._alerted_users_key, *raised_keys)
        return selected_pairs

    def _filter_claim_updates(self, pairs: Sequence[tuple[Item, Item]]) -> list[tuple[Item, Item]]:
        """Drop the updates in `pairs` that neither announce a claim nor judge an announced one."""
        if not self._includes_claims:
            return [(candidate, item) for candidate, item in pairs if isinstance(item, Alert)]
        if not (self._filters.only_false or self._skips_routine_verdicts):
            return list(pairs)
        claim_ids: dict[str, set[bytes]] = {}
        for _, item in pairs:
            claim_ids.setdefault(item.incident, set()).add(get_claim_id(item).encode())
        announced_ids = {
            incident: self._find_members(self._get_announced_key(incident), ids)
            for incident, ids in claim_ids.items()
        }
        selected_pairs = []
        for candidate, item in pairs:
            claim_id = get_claim_id(item).encode()
            if self._is_announcement(item):
                announced_ids[item.incident].add(claim_id)
            elif isinstance(item, ClaimUpdate) and not (
                item.status == "judged" and claim_id in announced_ids[item.incident]
            ):
                continue
            selected_pairs.append((candidate, item))
        pipeline = self._store.redis.pipeline(transaction=False)
        for incident, ids in announced_ids.items():
            if ids:
                pipeline.sadd(self._get_announced_key(incident), *ids)
                pipeline.expire(self._get_announced_key(incident), _ANNOUNCED_CLAIMS_TTL)
        pipeline.execute()
        return selected_pairs

    def _is_announcement(self, item: Item) -> bool:
        """Return whether `item` is delivered as news of its claim, and not as a correction."""
        if isinstance(item, Alert):
            return item.status == "raised"
        if self._filters.only_false:
            return item.verdict == "false"
        return item.status != "judged" or item.verdict in _SUSPECT_VERDICTS

    def _get_announced_key(self, incident: str) -> str:
        return self._store.keys.get_shared_key(f"announced:{self._group}:{incident}")

    def _find_members(self, key: str, values: set[bytes]) -> set[bytes]:
        """Return those of `values` that are in the Redis set at `key`."""
        flags = self._store.redis.smismember(key, list(values)) if values else []
        return {value for value, is_member in zip(values, flags, strict=True) if is_member}


def _expand_candidate(candidate: Item, index: FalseClaimIndex | None) -> Iterator[Item]:
    """Yield `candidate`. With an `index`, alerts that precede a false verdict follow its update."""
    if not (index and isinstance(candidate, Alert) and index.is_covered_by_verdict(candidate)):
        yield candidate
    if index and isinstance(candidate, ClaimUpdate):
        yield from index.list_earlier_alerts(candidate)


def _encode_user_key(alert: Alert) -> bytes:
    """Return the Redis set member that identifies the incident and user of `alert`."""
    return encode_json([alert.incident, alert.user_id])
