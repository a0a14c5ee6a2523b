"""The learning curve: early AUC against the number of verdicts that an incident has had."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_auc_score

from spreadwatch.training.evaluation.trace import Cohort, Trace
from spreadwatch.training.report import Row

STAGE_COUNT = 3  # on each side of the time split
MIN_USERS_PER_CLASS = 10  # an AUC needs this many users of each class
_PLOTTED_VARIANTS = "default", "no-refresh", "offline"


def build_learning_rows(
    incident_name: str, cohort: Cohort, split_index: int, traces: Mapping[str, Trace]
) -> list[Row]:
    """Return a row of AUCs for each equal-sized stage of `cohort`, in order of arrival.

    The offline model was trained on the posts before `split_index`, so it is measured only on later
    users. A stage with too few users of one class is omitted.
    """
    rows: list[Row] = []
    verdict_counts = next(iter(traces.values())).verdict_counts[cohort.post_indices]
    for side_mask in cohort.post_indices < split_index, cohort.post_indices >= split_index:
        for user_indices in np.array_split(np.flatnonzero(side_mask), STAGE_COUNT):
            labels, post_indices = cohort.labels[user_indices], cohort.post_indices[user_indices]
            if min(labels.sum(), (~labels).sum()) < MIN_USERS_PER_CLASS:
                continue
            row: Row = {
                "incident": incident_name,
                "verdicts_from": int(verdict_counts[user_indices[0]]),
            }
            row |= {"to": int(verdict_counts[user_indices[-1]]), "users": len(user_indices)}
            for variant in filter(traces.__contains__, _PLOTTED_VARIANTS):
                is_training_data = variant == "offline" and post_indices[0] < split_index
                row[variant] = (
                    None
                    if is_training_data
                    else roc_auc_score(labels, traces[variant].scores[post_indices])
                )
            rows.append(row)
    return rows


def draw_learning_curves(rows: list[Row], axes: Axes, incident_name: str) -> None:
    """Plot each variant's early AUC against the verdict count, from the `rows` of an incident."""
    incident_rows = [row for row in rows if row["incident"] == incident_name]
    midpoints = [(row["verdicts_from"] + row["to"]) / 2 for row in incident_rows]
    for variant in (
        variant for variant in _PLOTTED_VARIANTS if incident_rows and variant in incident_rows[0]
    ):
        axes.plot(
            midpoints,
            np.array([row[variant] for row in incident_rows], float),
            "o-",
            label=variant,
            ms=3,
        )
    axes.set(xlabel="verdicts so far", ylabel="early AUC")
