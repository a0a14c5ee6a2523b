import random
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import average_precision_score, roc_auc_score

from spreadwatch.queries.dataset import Incident
from spreadwatch.replay.generated import generate_incident
from spreadwatch.training.evaluation.evaluation import Evaluation
from spreadwatch.training.evaluation.measures import bootstrap_metrics
from spreadwatch.training.evaluation.trace import Cohort, ReplaySettings, replay_incident
from spreadwatch.training.fit.base_model import train_base_model
from spreadwatch.training.fit.labels import label_posts_by_paper_rule, label_spreaders
from spreadwatch.training.fit.model_cache import load_or_train_model
from spreadwatch.training.fit.words import stem_texts
from spreadwatch.training.refresh.refresher import MODEL_PARTS
from spreadwatch.training.study.classifiers import CLASSIFIERS
from spreadwatch.training.study.folds import cross_validate, iter_folds, make_splits
from spreadwatch.training.study.users import build_user_dataset
from tests.events import (
    make_intensity_model,
    make_post,
    make_unseen_vocabulary_events,
    make_verdict,
)


def shuffle_labels(incident):
    """Return a copy of `incident` with the rumour labels of its verdicts randomly permuted."""
    labels = [thread_verdict.rumour for thread_verdict in incident.verdicts.values()]
    random.Random(0).shuffle(labels)
    verdicts = {
        thread_id: replace(thread_verdict, rumour=label)
        for (thread_id, thread_verdict), label in zip(
            incident.verdicts.items(), labels, strict=True
        )
    }
    return Incident(incident.name, incident.posts, verdicts)


@pytest.mark.parametrize(
    ("transform", "min_auc", "max_auc"),
    [(lambda incident: incident, 0.75, 1), (shuffle_labels, 0.45, 0.55)],
)
def test_early_auc_is_high_on_real_labels_and_at_chance_on_shuffled_labels(
    transform, min_auc, max_auc
):
    incidents = {
        incident.name: transform(incident)
        for incident in (generate_incident(12_000, seed) for seed in (1, 2, 3))
    }
    report = Evaluation(incidents, variants=["default"]).build_report(
        ["generated-1", "generated-2"]
    )
    mean_row = report.to_dict()["scores"][0]
    assert min_auc < mean_row["early_auc"] < max_auc
    assert mean_row["early_auc_low"] < mean_row["early_auc"] < mean_row["early_auc_high"]


def test_load_and_rankings_are_measured_although_the_earlier_threads_cannot_train_a_model():
    incident = generate_incident(4000, 1)
    split_time = incident.posts[200].created_at
    evaluation = Evaluation(
        {incident.name: incident}, variants=["no-refresh", "offline"], split_time=split_time
    )
    report = evaluation.build_report([incident.name]).to_dict()
    engine_row, originators_row, everyone_row = report["load"]
    assert engine_row["model"] == "no-refresh"
    assert originators_row["coverage"] < engine_row["coverage"] <= everyone_row["coverage"] == 1
    assert engine_row["load"] < everyone_row["load"] / 2
    shares = {row["ranking"]: row["top_10"] for row in report["rankings"]}
    assert shares["score"] < shares["reposts"] <= shares["best possible"]


def test_truncating_an_incident_leaves_earlier_scores_unchanged_with_refresh(model):
    full_incident = Incident.from_events("flood", make_unseen_vocabulary_events(400))
    truncated_incident = Incident.from_events(
        full_incident.name, [*full_incident.posts[:600], *full_incident.verdicts.values()]
    )
    full_trace, truncated_trace = (
        replay_incident(incident, model, ReplaySettings(), refreshed_parts=MODEL_PARTS)
        for incident in (full_incident, truncated_incident)
    )
    assert truncated_trace.refresh_count > 0
    assert full_trace.scores[:600].tolist() == truncated_trace.scores.tolist()


def test_training_is_deterministic():
    first, second = (
        train_base_model([generate_incident(1500, 1)], groups=["text", "risk"]) for _ in range(2)
    )
    assert first.version == second.version
    assert len(first.tensors["vectors"]) > 20


def test_the_cohort_contains_the_users_whose_first_post_was_early():
    events = [
        make_post("1", "a"),
        make_post("2", "b", thread="1", minute=59),
        make_post("3", "c", thread="1", minute=60),
        make_post("4", "c", minute=61),
    ]
    cohort = Cohort.from_incident(
        Incident.from_events("x", [*events, make_verdict("1"), make_verdict("4", rumour=False)])
    )
    assert cohort.post_indices.tolist() == [0, 1]


def test_calibration_error_is_the_weighted_gap_in_each_bin():
    cohort = Cohort(np.arange(4), np.array([False, False, True, False]), np.arange(4))
    ((auc, _, error),) = bootstrap_metrics(
        cohort, np.array([0.15, 0.15, 0.85, 0.85]), 0, resample_count=0
    )
    assert (auc, error) == pytest.approx((5 / 6, (0.15 + 0.35) / 2))


def test_resampled_metrics_equal_scikit_learns_with_tied_scores():
    generator = np.random.default_rng(0)
    scores, labels = generator.integers(0, 9, 200) / 10, generator.random(200) < 0.3
    cohort = Cohort(np.arange(200), labels, np.arange(200) % 20)
    (thread_counts,) = np.random.default_rng(1).multinomial(20, np.ones(20) / 20, 1)
    expected = [
        metric(labels, scores, sample_weight=thread_counts[cohort.thread_indices])
        for metric in (roc_auc_score, average_precision_score)
    ]
    assert bootstrap_metrics(cohort, scores, 1, resample_count=1)[1, :2] == pytest.approx(expected)


def make_label_rule_incident():
    """Return a rumour thread with a similar reply and a dissimilar one, and an unjudged thread."""
    posts = [
        make_post("1", "a"),
        make_post("2", "b", thread="1", minute=1, text="Bridges closing!"),
        make_post("3", "c", thread="1", minute=2, text="so sad"),
    ]
    return Incident.from_events("x", [*posts, make_post("4", "d", minute=3), make_verdict("1")])


def test_the_paper_rule_inverts_the_label_of_a_dissimilar_reply():
    incident = make_label_rule_incident()
    stems = stem_texts([event.text for event in incident.posts])
    assert label_posts_by_paper_rule(incident, stems) == [True, True, False, None]


def test_the_thread_rule_labels_every_user_in_a_rumour_thread_a_spreader():
    assert label_spreaders(make_label_rule_incident()) == {"a": True, "b": True, "c": True}


def test_stemming_drops_stop_words_links_and_mentions():
    assert stem_texts(["Aaand the SOLDIERS are running!! http://t.co/x @cnn"]) == [
        ["soldier", "run"]
    ]


@pytest.fixture(scope="module")
def study_users():
    """Return the users of an incident in which a marker word is appended to every rumour post."""
    incident = generate_incident(4000, 1)
    for event in incident.posts:
        event.text += " allegedly" * 3 * incident.verdicts[event.thread_id].rumour
    return build_user_dataset(incident, 0)


@pytest.mark.parametrize("classifier_name", ["gcn", "svm", "forest", "lstm"])
def test_each_classifier_learns_real_labels_and_nothing_from_shuffled_ones(
    study_users, classifier_name
):
    def compute_auc(labels):
        folds = iter_folds(study_users, labels, make_splits(study_users, labels, "users", 0), 0)
        return cross_validate(CLASSIFIERS[classifier_name], folds, labels).metrics["auc"]

    real_labels = study_users.compute_labels("thread")
    assert compute_auc(real_labels) > 0.7
    assert compute_auc(np.random.default_rng(0).permutation(real_labels)) == pytest.approx(
        0.5, abs=0.05
    )


def test_thread_folds_share_no_thread_and_scale_on_training_users(study_users):
    labels = study_users.compute_labels("thread")
    for fold in iter_folds(study_users, labels, make_splits(study_users, labels, "threads", 0), 0):
        train_threads, test_threads = (
            {
                thread
                for user_index in user_indices
                for thread in study_users.thread_indices[user_index]
            }
            for user_indices in (fold.train_indices, fold.test_indices)
        )
        assert train_threads.isdisjoint(test_threads)
        assert len(fold.test_indices) > 100
        assert fold.features[fold.train_indices, 0].mean() == pytest.approx(0, abs=1e-5)
        assert set(fold.split_for_validation()[1][0]) <= set(fold.train_indices)


def test_a_score_after_its_verdict_is_not_counted_as_before_it():
    incidents = {
        incident.name: incident for incident in (generate_incident(3000, seed) for seed in (1, 2))
    }
    evaluation = Evaluation(
        incidents, ReplaySettings(timedelta(minutes=10)), ["no-refresh", "risk"]
    )
    report = evaluation.build_report(["generated-1"]).to_dict()
    (before_verdict_row, risk_row, *_), (first_hour_row, *_) = (
        report["scores"],
        report["first_hour"],
    )
    incident = incidents["generated-1"]
    first_posts = {post.user_id: post for post in reversed(incident.posts)}.values()
    delays = [post.created_at - incident.thread_start_times[post.thread_id] for post in first_posts]
    assert before_verdict_row["users"] == sum(delay <= timedelta(minutes=10) for delay in delays)
    assert first_hour_row["after_verdict"] == pytest.approx(
        1 - before_verdict_row["users"] / first_hour_row["users"]
    )
    assert first_hour_row["early_auc"] > before_verdict_row["early_auc"]
    assert risk_row["early_auc"] > 0.6


def test_one_incident_is_split_in_time_and_the_offline_model_never_sees_the_later_part():
    incident = Incident.from_events("flood", make_unseen_vocabulary_events(400))
    evaluation = Evaluation({"flood": incident}, variants=["default", "no-refresh", "offline"])
    report = evaluation.build_report(["flood"]).to_dict()
    auc_by_model = {row["model"]: row["early_auc"] for row in report["scores"]}
    assert auc_by_model["default"] > 0.95
    assert auc_by_model["no-refresh"] < 0.95
    assert auc_by_model["offline"] > 0.8
    assert report["scores"][0]["users"] == 400
    assert [row["offline"] is None for row in report["learning"]] == [True] * 3 + [False] * 3

    split_time, verdicts = incident.posts[400].created_at, incident.verdicts.items()
    flipped_verdicts = {
        thread_id: replace(
            thread_verdict,
            rumour=thread_verdict.rumour != (incident.thread_start_times[thread_id] >= split_time),
        )
        for thread_id, thread_verdict in verdicts
    }
    evaluation = Evaluation(
        {"flood": Incident("flood", incident.posts, flipped_verdicts)}, variants=["offline"]
    )
    assert evaluation.build_report(["flood"]).to_dict()["scores"][0]["early_auc"] < 0.6


def test_the_model_cache_key_includes_veracity(tmp_path):
    incident, build_calls = generate_incident(300, 77), []
    verdicts = {
        thread_id: replace(thread_verdict, veracity=None)
        for thread_id, thread_verdict in incident.verdicts.items()
    }
    for candidate in incident, incident, Incident(incident.name, incident.posts, verdicts):
        load_or_train_model(
            [candidate], str(tmp_path), lambda: build_calls.append(None) or make_intensity_model()
        )
    assert len(build_calls) == 2
