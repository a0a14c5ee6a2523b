"""Weak labels: from verdicts on threads to labels for users."""

from collections import Counter
from collections.abc import Iterable, Sequence

from spreadwatch.queries.dataset import Incident

MIN_SPREADER_INTENSITY = 0.5
_MIN_AGREEMENT_JACCARD = 0.5  # the least similarity at which a reply agrees with its root post


def label_posts_by_thread(incident: Incident) -> list[bool | None]:
    """Return, for each post, whether its thread is a rumour, or None if it has no verdict."""
    label_by_thread = {
        thread_id: verdict.rumour for thread_id, verdict in incident.verdicts.items()
    }
    return [label_by_thread.get(post.thread_id) for post in incident.posts]


def compute_intensities(incident: Incident, post_labels: Iterable[bool | None]) -> dict[str, float]:
    """Return the final intensity, by user id, of each user with a label in `post_labels`."""
    judged_counts: Counter[str] = Counter()
    rumour_counts: Counter[str] = Counter()
    for post, label in zip(incident.posts, post_labels, strict=True):
        if label is not None:
            judged_counts[post.user_id] += 1
            rumour_counts[post.user_id] += label
    return {
        user_id: rumour_counts[user_id] / judged_count
        for user_id, judged_count in judged_counts.items()
    }


def label_spreaders(incident: Incident) -> dict[str, bool]:
    """Return whether each labelled user ends as a spreader under the `thread` rule, by user id."""
    final_intensities = compute_intensities(incident, label_posts_by_thread(incident))
    return {
        user_id: intensity >= MIN_SPREADER_INTENSITY
        for user_id, intensity in final_intensities.items()
    }


def label_posts_by_paper_rule(incident: Incident, stems: Sequence[list[str]]) -> list[bool | None]:
    """Return each post's label under the paper's rule, given the `stems` of each post.

    A reply takes the opposite of its thread's label, unless it resembles the root post.
    """
    posts = list(zip(incident.posts, map(set, stems), label_posts_by_thread(incident), strict=True))
    stems_by_root = {
        post.id: post_stems for post, post_stems, _ in posts if post.id == post.thread_id
    }
    labels = []
    for post, post_stems, label in posts:
        root_stems = stems_by_root.get(post.thread_id, set())
        jaccard = len(post_stems & root_stems) / max(len(post_stems | root_stems), 1)
        agrees = post.id == post.thread_id or post.repost or jaccard >= _MIN_AGREEMENT_JACCARD
        labels.append(label if agrees or label is None else not label)
    return labels
