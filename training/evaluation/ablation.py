"""The ablation of each feature group and of the graph, measured without the held-out incident."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

import numpy as np
from sklearn.metrics import roc_auc_score

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.progress import ProgressCallback
from spreadwatch.model.user_features.table import COLUMNS_BY_GROUP
from spreadwatch.queries.dataset import Incident
from spreadwatch.training.evaluation.evaluation import get_small_cohort_reason
from spreadwatch.training.evaluation.trace import Cohort, ReplaySettings, replay_incident
from spreadwatch.training.fit.base_model import DEFAULT_GROUPS, Trainer
from spreadwatch.training.fit.labels import label_spreaders
from spreadwatch.training.fit.model_cache import select_disjoint_incidents
from spreadwatch.training.report import Report, Row, Table

_ABLATION_NOTE = (
    "Every pair of incidents is left out of training, and each of the two is replayed. The figures"
    " are means; guessing gives 0.5. The last columns count the held-out incidents for which the"
    " variant beats the default on the other incidents alone."
)


def run_ablation(
    incidents: Mapping[str, Incident], replay_settings: ReplaySettings, progress: ProgressCallback
) -> Report:
    """Report the AUCs of the default model, and with the graph or one feature group toggled.

    Each pair of `incidents` is excluded from training in turn, and both of the pair are replayed.
    """
    variants = {"default": (set(DEFAULT_GROUPS), True), "no graph": (set(DEFAULT_GROUPS), False)}
    for group in COLUMNS_BY_GROUP:
        name = f"without {group}" if group in DEFAULT_GROUPS else f"with {group}"
        variants[name] = set(DEFAULT_GROUPS) ^ {group}, True
    cohorts = {name: Cohort.from_incident(incident) for name, incident in incidents.items()}
    skipped = {
        name: reason for name in cohorts if (reason := get_small_cohort_reason(cohorts[name]))
    }
    names = [name for name in cohorts if name not in skipped]
    if len(names) < 3:
        raise SpreadwatchError("the ablation needs three labelled incidents")

    # By (variant, held-out incident): the early and every-post AUC on each of the other incidents.
    aucs: defaultdict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    pairs = list(combinations(names, 2))
    for pair_index, pair in enumerate(pairs):
        progress("Training without each pair of incidents", pair_index, len(pairs))
        held_out_thread_ids = {
            thread_id for name in pair for thread_id in incidents[name].thread_start_times
        }
        trainer = Trainer(
            select_disjoint_incidents(list(incidents.values()), held_out_thread_ids),
            pair,
            replay_settings.seed,
            fits_word_vectors=True,
        )
        for variant, (groups, use_graph) in variants.items():
            model = trainer.fit_model(sorted(groups), use_graph)
            for held_out, name in pair, pair[::-1]:
                scores = replay_incident(
                    incidents[name], model, replay_settings, refreshed_parts=()
                ).scores
                aucs[variant, held_out].append(
                    _compute_aucs(incidents[name], cohorts[name], scores)
                )

    mean_aucs = {
        variant: np.array([np.mean(aucs[variant, name], 0) for name in names])
        for variant in variants
    }
    rows: list[Row] = []
    for variant, variant_aucs in mean_aucs.items():
        early_auc, every_post_auc = variant_aucs.mean(0).tolist()
        early_win_count, every_post_win_count = (
            (variant_aucs > mean_aucs["default"]).sum(0).tolist()
        )
        rows.append(
            {"variant": variant, "early_auc": early_auc, "every_post_auc": every_post_auc}
            | {"better_early": early_win_count, "better_on_every_post": every_post_win_count}
        )
    settings = {"incidents": len(names), "seed": replay_settings.seed}
    table = Table("ablation", "Features and graph layers", _ABLATION_NOTE, rows)
    return Report("Spreadwatch: ablation", settings, [table], skipped)


def _compute_aucs(incident: Incident, cohort: Cohort, scores: np.ndarray) -> tuple[float, float]:
    """Return the AUC of the per-post `scores` on `cohort`, and on all posts by labelled users."""
    label_by_user = label_spreaders(incident)
    labels = np.array([label_by_user.get(post.user_id, np.nan) for post in incident.posts], float)
    has_label = ~np.isnan(labels)
    early_auc = roc_auc_score(cohort.labels, scores[cohort.post_indices])
    return early_auc, roc_auc_score(labels[has_label], scores[has_label])
