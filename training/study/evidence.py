"""The paper's analyses of its features and labels: relevance, sentiment and degree."""

from collections.abc import Iterator

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score
from textblob import TextBlob

from spreadwatch.queries.dataset import Incident
from spreadwatch.training.report import COLOURS, Row, compute_ratio
from spreadwatch.training.study.users import FEATURE_GROUPS, SCALAR_FEATURES, UserDataset

_MAX_SAMPLED_USERS = 700  # in the plot of the reply graph
_HUB_DEGREE_THRESHOLD = (
    3  # an unsampled user is plotted too, with more sampled neighbours than this
)


def measure_feature_relevance(users: UserDataset, labels: np.ndarray) -> Iterator[Row]:
    """Yield a row for each feature: chi-square, information gain in bits, and gain ratio.

    Each feature is binned by decile, and compared with `labels`.
    """
    text_features = np.nan_to_num(users.features[:, FEATURE_GROUPS["text"]])
    columns = dict(zip(SCALAR_FEATURES, users.features.T, strict=False))
    if text_features.any():
        columns["text (first component)"] = PCA(1, random_state=0).fit_transform(text_features)[
            :, 0
        ]
    for name, values in columns.items():
        is_known = ~np.isnan(values)
        if len(np.unique(values[is_known])) < 2 or len(np.unique(labels[is_known])) < 2:
            continue
        bin_edges = np.unique(np.quantile(values[is_known], np.arange(10) / 10))
        bin_indices, known_labels = np.searchsorted(bin_edges, values[is_known]), labels[is_known]
        chi_square = stats.chi2_contingency(
            stats.contingency.crosstab(bin_indices, known_labels).count
        )
        gain = mutual_info_score(bin_indices, known_labels)
        yield {
            "feature": name,
            "chi_square": float(chi_square.statistic),
            "p": float(chi_square.pvalue),
            "information_gain": float(gain / np.log(2)),
            "gain_ratio": compute_ratio(gain, stats.entropy(np.bincount(bin_indices))),
        }


def measure_sentiment(incident: Incident, users: UserDataset, labels: np.ndarray) -> Iterator[Row]:
    """Yield rows of TextBlob polarity for the replies in judged threads.

    The replies are grouped by their thread's verdict, and by their author's label in `labels`.
    """
    verdicts, label_by_user = incident.verdicts, dict(zip(users.ids, labels, strict=True))
    replies = [
        post
        for post in incident.posts
        if post.id != post.thread_id and post.thread_id in verdicts and not post.repost
    ]
    polarity = np.array([TextBlob(post.text).polarity for post in replies])
    is_rumour = np.array([verdicts[post.thread_id].rumour for post in replies], bool)
    is_spreader = np.array([label_by_user[post.user_id] for post in replies], bool)
    groups = {
        "under rumours": is_rumour,
        "under non-rumours": ~is_rumour,
        "intensity 0.5 or more": is_spreader,
        "intensity under 0.5": ~is_spreader,
    }
    for name, mask in groups.items():
        group_polarity, reply_count = polarity[mask], int(mask.sum())
        yield {
            "replies": name,
            "count": reply_count,
            "negative": compute_ratio((group_polarity < 0).sum(), reply_count),
            "neutral": compute_ratio((group_polarity == 0).sum(), reply_count),
            "positive": compute_ratio((group_polarity > 0).sum(), reply_count),
            "mean_polarity": compute_ratio(group_polarity.sum(), reply_count),
        }


def measure_degree_correlation(users: UserDataset, label_rule: str) -> Row:
    """Return a row with each class's mean degree, and degree's rank correlation with intensity."""
    degree, labels = users.degree, users.compute_labels(label_rule)
    correlation = stats.spearmanr(degree, users.intensity[label_rule]) if np.ptp(degree) else None
    return {
        "mean_degree_of_spreaders": float(degree[labels].mean()),
        "mean_degree_of_others": float(degree[~labels].mean()),
        "rank_correlation": correlation and float(correlation.statistic),
        "p": correlation and float(correlation.pvalue),
    }


def draw_degrees(axes: Axes, users: UserDataset, label_rule: str) -> None:
    """Plot each user's intensity against degree, with the mean of each power-of-two degree bin."""
    degree, intensity = np.maximum(users.degree, 1), users.intensity[label_rule]
    axes.scatter(degree, intensity, s=6, alpha=0.15, linewidths=0, label="a user")
    bin_indices = np.log2(degree).astype(int)
    means = [
        (degree[bin_indices == bin_index].mean(), intensity[bin_indices == bin_index].mean())
        for bin_index in np.unique(bin_indices)
    ]
    axes.plot(*np.transpose(means), color=COLOURS[1], label="mean intensity")
    axes.set(xscale="log", xlabel="degree", ylabel="intensity")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def draw_graph(axes: Axes, users: UserDataset, label_rule: str, seed: int) -> None:
    """Plot the largest connected component of the reply graph of a random sample of threads.

    The whole graph would be too dense to read.
    """
    first_threads = np.array([threads[0] for threads in users.thread_indices])
    thread_ranks = np.random.default_rng(seed).permutation(first_threads.max() + 1)
    sampled_users = np.argsort(thread_ranks[first_threads], kind="stable")[:_MAX_SAMPLED_USERS]
    endpoints = users.edges[:, :2]
    graph = nx.Graph(endpoints[np.isin(endpoints, sampled_users).any(1)].tolist())
    plotted_users = {
        *sampled_users.tolist(),
        *(node for node in graph if graph.degree[node] > _HUB_DEGREE_THRESHOLD),
    }
    graph = graph.subgraph(plotted_users)
    graph = graph.subgraph(max(nx.connected_components(graph), key=len, default=()))
    positions, labels = (
        nx.spring_layout(graph, seed=seed, method="force"),
        users.compute_labels(label_rule),
    )
    nx.draw_networkx_edges(graph, positions, ax=axes, edge_color="#cccccc", width=0.4)
    for label, colour, name in (False, COLOURS[0], "other user"), (True, COLOURS[1], "spreader"):
        nodes = [node for node in graph if labels[node] == label]
        sizes = [3 + graph.degree[node] / 2 for node in nodes]
        nx.draw_networkx_nodes(
            graph, positions, nodes, sizes, colour, ax=axes, label=name, linewidths=0
        )
    axes.set_axis_off()
