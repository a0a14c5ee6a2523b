"""The metrics of one replay."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from spreadwatch.queries.dataset import Incident
from spreadwatch.training.evaluation.trace import Cohort, Trace
from spreadwatch.training.fit.labels import label_spreaders
from spreadwatch.training.fit.stance import CHALLENGE_STANCES
from spreadwatch.training.report import Row, compute_ratio

RESAMPLE_COUNT = 200
SCORE_METRICS = ("early_auc", "average_precision", "calibration_error")
BIN_COUNT = 10
CONDUCTS = ("started", "supported", "denied_or_queried", "commented")


def assign_bins(scores: np.ndarray) -> np.ndarray:
    """Return the index of each score's bin, among `BIN_COUNT` equal-width bins on [0, 1]."""
    return np.minimum((scores * BIN_COUNT).astype(int), BIN_COUNT - 1)


def bootstrap_metrics(
    cohort: Cohort, scores: np.ndarray, seed: int, resample_count: int = RESAMPLE_COUNT
) -> np.ndarray:
    """Return `SCORE_METRICS` as an array [1 + `resample_count`, 3].

    Row 0 is as observed, and the other rows are bootstrap resamples; one that lacks a class is NaN.
    Threads are resampled, not users, since the users of one thread are correlated.
    """
    labels, thread_count = cohort.labels, int(cohort.thread_indices.max()) + 1
    draws = np.random.default_rng(seed).multinomial(
        thread_count, np.ones(thread_count) / thread_count, resample_count
    )
    metrics = np.full((1 + resample_count, len(SCORE_METRICS)), np.nan)
    ranks, bin_indices = np.unique(-scores, return_inverse=True)[1], assign_bins(scores)
    for resample_index, thread_weights in enumerate([np.ones(thread_count), *draws]):
        weights = thread_weights[cohort.thread_indices]
        if weights[labels].any() and weights[~labels].any():
            bin_errors = np.bincount(bin_indices, weights * (scores - labels))
            calibration_error = np.abs(bin_errors).sum() / weights.sum()
            metrics[resample_index] = (
                *_compute_ranking_metrics(ranks, labels, weights),
                calibration_error,
            )
    return metrics


def _compute_ranking_metrics(
    ranks: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the weighted ROC AUC and average precision. Rank 0 is the highest score.

    scikit-learn gives the same figures, but sorts the scores again for each resample.
    """
    positives, negatives = (np.bincount(ranks, weights * mask) for mask in (labels, ~labels))
    true_counts, false_counts = positives.cumsum(), negatives.cumsum()
    auc = (negatives * (true_counts - positives / 2)).sum() / false_counts[-1]
    precision = (positives * true_counts / np.maximum(true_counts + false_counts, 1)).sum()
    return auc / true_counts[-1], precision / true_counts[-1]


def summarise_score_metrics(resamples: np.ndarray) -> Row:
    """Return each observed metric and its 95% interval, from the output of `bootstrap_metrics`."""
    low, high = np.nanpercentile(resamples, [2.5, 97.5], axis=0).tolist()
    row: Row = {}
    for metric_index, name in enumerate(SCORE_METRICS):
        row |= {
            name: float(resamples[0, metric_index]),
            f"{name}_low": low[metric_index],
            f"{name}_high": high[metric_index],
        }
    return row


def compute_alert_metrics(
    incident: Incident, trace: Trace, user_ids: Collection[str] | None = None
) -> Row:
    """Return the alert metrics of `trace`, over all labelled users or only those in `user_ids`."""
    label_by_user = {
        user_id: label
        for user_id, label in label_spreaders(incident).items()
        if user_ids is None or user_id in user_ids
    }
    spreader_ids = {user_id for user_id, label in label_by_user.items() if label}
    early_ids, alerted_ids = (
        label_by_user.keys() & trace.early_lead_minutes,
        label_by_user.keys() & trace.first_alerts,
    )
    rumour_thread_ids = {
        thread_id for thread_id, verdict in incident.verdicts.items() if verdict.rumour
    }
    starter_ids = spreader_ids & {
        post.user_id for post in incident.posts if post.id in rumour_thread_ids
    }
    correct_ids = {
        user_id
        for user_id in early_ids
        if trace.first_alerts[user_id].thread_id in rumour_thread_ids
    }
    lead_minutes = [
        minutes
        for user_id in correct_ids
        if (minutes := trace.early_lead_minutes[user_id]) is not None
    ]
    return {
        "spreader_share": compute_ratio(len(spreader_ids), len(label_by_user)),
        "early_alerts": len(early_ids),
        "early_precision": compute_ratio(len(correct_ids), len(early_ids)),
        "early_spreaders": compute_ratio(len(early_ids & spreader_ids), len(early_ids)),
        "early_share": compute_ratio(len(early_ids), len(label_by_user)),
        "starters_caught": compute_ratio(len(early_ids & starter_ids), len(starter_ids)),
        "minutes_gained": float(np.median(lead_minutes)) if lead_minutes else None,
        "alerted_share": compute_ratio(len(alerted_ids), len(label_by_user)),
        "precision": compute_ratio(len(alerted_ids & spreader_ids), len(alerted_ids)),
        "recall": compute_ratio(len(alerted_ids & spreader_ids), len(spreader_ids)),
    }


def pool_early_alerts(rows: list[Row]) -> list[Row]:
    """Return a row for each model in `rows`, with its early alerts pooled over the incidents.

    Some incidents have too few early alerts for their own rates to be reliable.
    """
    pooled_rows = []
    for model in dict.fromkeys(row["model"] for row in rows):
        model_rows = [row for row in rows if row["model"] == model and row["early_alerts"]]
        alert_count = sum(row["early_alerts"] for row in model_rows)
        metrics = {
            name: compute_ratio(
                sum(row[name] * row["early_alerts"] for row in model_rows), alert_count
            )
            for name in ("early_precision", "early_spreaders")
        }
        row_keys = {"incident": "pooled", "model": model, "early_alerts": alert_count}
        pooled_rows.append(dict.fromkeys(rows[0]) | row_keys | metrics)
    return pooled_rows


def group_users_by_verified(incident: Incident) -> dict[str, set[str]]:
    """Split the user ids into "verified" and "others", by each user's latest known status."""
    verified_by_user = {
        post.user_id: post.verified for post in incident.posts if post.verified is not None
    }
    return {
        "verified": {user_id for user_id, is_verified in verified_by_user.items() if is_verified},
        "others": {
            post.user_id for post in incident.posts if not verified_by_user.get(post.user_id)
        },
    }


def group_repliers_by_stance(incident: Incident, stances: Mapping[str, str]) -> dict[str, set[str]]:
    """Split the repliers in threads that have `stances` into challengers and other repliers.

    A challenger is a user whose labelled replies all deny or query.
    """
    labelled_replies = [
        post for post in incident.posts if post.id in stances and post.id != post.thread_id
    ]
    thread_ids = {post.thread_id for post in labelled_replies}
    challengers = {post.user_id for post in labelled_replies} - {
        post.user_id for post in labelled_replies if stances[post.id] not in CHALLENGE_STANCES
    }
    repliers = {
        post.user_id
        for post in incident.posts
        if post.thread_id in thread_ids and post.id != post.thread_id
    }
    return {"challengers": challengers, "other repliers": repliers - challengers}


def classify_conduct(incident: Incident, stances: Mapping[str, str]) -> dict[str, str]:
    """Return, by user id, the first of `CONDUCTS` that applies to the user's rumour posts.

    A user is omitted unless all of their posts in rumour threads have a label in `stances`.
    """
    actions_by_user: defaultdict[str, set[str | None]] = defaultdict(set)
    for post in incident.posts:
        if (verdict := incident.verdicts.get(post.thread_id)) and verdict.rumour:
            stance = stances.get(post.id)
            actions_by_user[post.user_id].add(
                stance and ("start" if post.id == post.thread_id else stance)
            )
    conduct_indices = {"start": 0, "support": 1, "deny": 2, "query": 2}
    return {
        user_id: CONDUCTS[min(conduct_indices.get(action or "", 3) for action in actions)]
        for user_id, actions in actions_by_user.items()
        if None not in actions
    }
