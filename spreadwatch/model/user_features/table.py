"""The table of user feature groups. The engine's state and the GCN's shape are built from it."""

from itertools import accumulate

from spreadwatch.model.user_features import activity, importance, intensity, profile, risk, text

# In column order. Stored models depend on it, so a new group goes last.
GROUPS = (
    profile.GROUP,
    importance.GROUP,
    risk.GROUP,
    intensity.GROUP,
    activity.GROUP,
    text.GROUP,
)

GROUP_BY_COLUMN = [group for group in GROUPS for _ in range(group.column_count)]
FEATURE_COUNT = len(GROUP_BY_COLUMN)
COLUMNS_BY_GROUP = {
    group.name: range(stop - group.column_count, stop)
    for group, stop in zip(GROUPS, accumulate(group.column_count for group in GROUPS), strict=True)
}
