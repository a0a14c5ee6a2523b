"""Converts the engine's array of users to the records that are stored."""

from itertools import compress

import numpy as np

from spreadwatch.core.events import ROLES
from spreadwatch.engine.results import STORED_DECIMALS, UNRANKED, Ranking, User, UserSnapshot
from spreadwatch.engine.users.ranking import compute_rankings
from spreadwatch.log.encoder import EventEncoder
from spreadwatch.log.schema import NONE, AlertTransition

_NULL = np.array(None)
_ROLES = np.array(ROLES, object)
_VERIFIED = np.array([False, True, None], object)  # indexed by 0, 1 or NONE
_COUNT_FIELDS = "post_count", "judged_post_count", "rumour_post_count", "received_reply_count"
_SPREAD_FIELDS = "reposts_drawn", "h_index", "claim_count"
_KEY_RADIX = float(2**26)  # so that a second count only breaks ties, and a key is an exact double


def build_user_snapshot(
    user_indices: np.ndarray, all_users: np.ndarray, ids: EventEncoder
) -> UserSnapshot:
    """Return the stored form of the records at `user_indices` in `all_users`."""
    users, index_list = all_users.take(user_indices), user_indices.tolist()
    user_ids = list(map(ids.users.ids.__getitem__, index_list))
    roles, reaches, scores, score_keys, priorities = compute_rankings(users)
    has_posts = users["post_count"] > 0
    is_alerted = users["alert_status"] == AlertTransition.RAISED
    screen_names, row_count = ids.screen_names, len(ids.screen_names)
    states = map(
        User,
        *(users[field].tolist() for field in _COUNT_FIELDS),
        np.where(has_posts, scores, _NULL).tolist(),
        np.where(has_posts, users["scored_at"], _NULL).tolist(),
        np.where(has_posts | (users["action_counts"][:, 0] > 0), _ROLES[roles], _NULL).tolist(),
        is_alerted.tolist(),
        [
            ids.get_screen_name(user_index, NONE, row_count)
            if row_index == NONE
            else screen_names[row_index]
            for user_index, row_index in zip(
                index_list, users["screen_name_row"].tolist(), strict=True
            )
        ],
        _VERIFIED[users["verified"]].tolist(),
        users["spreading_post_count"].tolist(),
        reaches.tolist(),
        *(users[field].tolist() for field in _SPREAD_FIELDS),
        priorities.tolist(),
        users["is_trusted"].tolist(),
        strict=True,
    )

    def select_keys(is_selected: np.ndarray, keys: np.ndarray) -> dict[str, float]:
        selected_ids = compress(user_ids, is_selected.tobytes())
        return dict(zip(selected_ids, keys[is_selected].tolist(), strict=True))

    ranks: dict[Ranking, dict[str, float]] = {"score": select_keys(has_posts, score_keys)}
    # Most small batches change none of the other rankings.
    if (has_alert_status := users["alert_status"] != 0).any():
        keys = priorities + (len(ROLES) - roles) / 10 ** (STORED_DECIMALS + 1)
        ranks["priority"] = select_keys(has_alert_status, np.where(is_alerted, keys, UNRANKED))
    if (has_drawn := users["has_drawn_reposts"]).any():
        reposts, h_indices = users["reposts_drawn"], users["h_index"]
        repost_keys, h_keys = reposts * _KEY_RADIX + h_indices, h_indices * _KEY_RADIX + reposts
        ranks["reposts"] = select_keys(has_drawn, np.where(reposts, repost_keys, UNRANKED))
        ranks["h-index"] = select_keys(has_drawn, np.where(reposts, h_keys, UNRANKED))
    return UserSnapshot(dict(zip(user_ids, states, strict=True)), ranks)
