"""The evaluation of the engine on each incident, with models that were not trained on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from spreadwatch.core.progress import ProgressCallback, ignore_progress
from spreadwatch.model.model import Model
from spreadwatch.queries.dataset import VERDICT_DELAY, Incident
from spreadwatch.training.evaluation import measures, notes
from spreadwatch.training.evaluation.claims import (
    build_desk_row,
    build_grouping_rows,
    prepend_total_row,
)
from spreadwatch.training.evaluation.learning import (
    MIN_USERS_PER_CLASS,
    build_learning_rows,
    draw_learning_curves,
)
from spreadwatch.training.evaluation.spread import RumourSpread
from spreadwatch.training.evaluation.trace import Cohort, ReplaySettings, Trace, replay_incident
from spreadwatch.training.evaluation.variants import (
    VARIANTS,
    VariantModels,
    select_default_variants,
)
from spreadwatch.training.fit.base_model import strip_profiles
from spreadwatch.training.fit.grouping import ClaimLabels
from spreadwatch.training.fit.model_cache import (
    STARTER_DIRECTORY,
    get_insufficient_data_reason,
    select_disjoint_incidents,
)
from spreadwatch.training.fit.word2vec_extra import import_gensim
from spreadwatch.training.report import Plot, Report, Row, Table, compute_ratio, prepend_mean_rows

_ALL_USERS_GROUP = "everyone in rumour threads"
_VARIANTS_WITHOUT_ALERTS = "risk", "offline"  # one has no engine, and one has seen the verdicts


@dataclass
class Evaluation:
    """The settings and intermediate results of one run of the live measure.

    Each incident is held out in turn. One with no other incidents to train on is split in time
    instead: it is replayed with the model from `get_initial_model`, and measured on the users who
    first posted after the split.
    """

    incidents: Mapping[str, Incident]
    replay_settings: ReplaySettings = field(default_factory=ReplaySettings)
    variants: Sequence[str] = field(default_factory=select_default_variants)
    keeps_profiles: bool = True  # whether the held-out incident keeps its profile fields
    stances: Mapping[str, str] = field(default_factory=dict)  # stance labels, by post id
    progress: ProgressCallback = ignore_progress
    encoder: str | None = None
    split_time: datetime | None = None  # by default, where half of the judged threads have started
    get_initial_model: Callable[[Incident], Model] = lambda incident: Model.load(STARTER_DIRECTORY)
    claim_labels: ClaimLabels = field(default_factory=dict)
    simulates_desk: bool = False  # whether to report on a simulated desk

    def build_report(self, held_out: Sequence[str]) -> Report:
        """Replay the incidents named in `held_out`, and return the report on them.

        Raise a `SpreadwatchError` if none of them can be measured.
        """
        if "paper" in self.variants:
            import_gensim()  # fail now, not after the other variants have been trained
        replay_settings = self.replay_settings
        settings = {
            "verdict_delay": "never"
            if replay_settings.verdict_delay is None
            else str(replay_settings.verdict_delay),
            "verdict_share": replay_settings.verdict_share,
            "threshold": replay_settings.policy.threshold,
            "min_reposts": replay_settings.policy.min_reposts,
            "min_claims": replay_settings.policy.min_claims,
            "profiles": self.keeps_profiles,
            "seed": replay_settings.seed,
        }
        settings |= {"encoder": self.encoder} if self.encoder else {}
        report = Report("Spreadwatch: the live measure", settings)
        self._cohorts: dict[str, Cohort] = {}  # the users who were scored before the verdict
        self._first_hour_cohorts: dict[str, Cohort] = {}
        self._traces: dict[tuple[str, str], Trace] = {}
        self._learning_rows: list[Row] = []
        self._grouping_rows: list[Row] = []
        self._desk_rows: list[Row] = []
        self._load_rows: list[Row] = []
        self._ranking_rows: list[Row] = []
        self._settings = settings
        for incident_index, name in enumerate(held_out):
            self.progress("Replaying held-out incidents", incident_index, len(held_out))
            if reason := self._evaluate_incident(self.incidents[name]):
                report.skipped[name] = reason
        if not self._cohorts:
            raise report.make_all_skipped_error()
        panels = list(self._cohorts)
        report.parts = [
            Table(
                "scores",
                "Scores before the verdict",
                notes.SCORES,
                self._build_score_rows(self._cohorts),
            ),
            Table(
                "first_hour",
                "Scores in a thread's first hour",
                notes.FIRST_HOUR,
                self._build_first_hour_rows(),
            ),
            Plot("ROC curves", "At each user's first post.", panels, self._draw_roc),
            Plot("Calibration", notes.CALIBRATION, panels, self._draw_calibration),
            Table(
                "learning", "Early AUC as verdicts accumulate", notes.LEARNING, self._learning_rows
            ),
            Plot(
                "Learning",
                notes.LEARNING,
                panels,
                partial(draw_learning_curves, self._learning_rows),
            ),
            Table(
                "grouping",
                "Claims",
                notes.GROUPING,
                prepend_mean_rows(self._grouping_rows, "grouping"),
            ),
            Table(
                "desk",
                "A desk with ten checks an hour",
                notes.DESK,
                prepend_total_row(self._desk_rows),
            ),
            Table("alerts", "Alerts", notes.ALERTS, self._build_alert_rows()),
            Table("load", "Alert load and coverage", notes.LOAD, self._load_rows),
            Table("rankings", "Superspreaders", notes.RANKINGS, self._ranking_rows),
            Table("conduct", "Who is alerted", notes.CONDUCT, self._build_conduct_rows()),
            Table(
                "verified", "Alerts by verified status", notes.VERIFIED, self._build_verified_rows()
            ),
            Table(
                "challengers",
                "Alerts on challengers",
                notes.CHALLENGERS,
                self._build_challenger_rows(),
            ),
        ]
        return report

    def _evaluate_incident(self, incident: Incident) -> str | None:
        """Replay `incident` with each variant, and store the results.

        Return the reason if the incident cannot be measured, and otherwise None.
        """
        cohort = Cohort.from_incident(incident)
        if reason := get_small_cohort_reason(cohort):
            return reason
        name, variant_models = incident.name, self._make_variant_models(incident)
        variants = [
            name for name in self.variants if variant_models.split_time or name != "offline"
        ]
        if untrainable_reason := get_insufficient_data_reason(variant_models.training_incidents):
            # Only a split incident can lack training data, and its initial model needs none.
            variants = [name for name in variants if VARIANTS[name].kind == "start"]
            if not variants:
                return untrainable_reason
            self._settings[f"{name}, with no trained baseline"] = untrainable_reason
        split_time, replayed_incident = (
            variant_models.split_time,
            incident if self.keeps_profiles else strip_profiles(incident),
        )
        spread, trace_by_variant = RumourSpread(incident), {}
        trace_by_recipe: dict[object, Trace] = {}
        for variant in variants:
            kind, refreshed_parts = recipe = VARIANTS[variant]
            if recipe not in trace_by_recipe:
                trace_by_recipe[recipe] = replay_incident(
                    replayed_incident,
                    variant_models.get_model(kind),
                    self.replay_settings,
                    refreshed_parts,
                    None if trace_by_recipe else spread.split_time,
                )
            variant_trace = trace_by_recipe[recipe]
            trace_by_variant[variant] = (
                variant_trace._replace(scores=variant_trace.rumour_probabilities)
                if variant == "risk"
                else variant_trace
            )
        if not trace_by_variant:
            return "offline is only for an incident that has no others to train on"
        split_index = (
            sum(post.created_at < split_time for post in incident.posts) if split_time else 0
        )
        before_verdict = ~variant_trace.is_after_verdict[cohort.post_indices]
        measured_cohort = cohort.select_subset(
            before_verdict & (cohort.post_indices >= split_index)
        )
        if reason := get_small_cohort_reason(measured_cohort):
            return reason
        self._cohorts[name], self._first_hour_cohorts[name] = (
            measured_cohort,
            cohort.select_subset(cohort.post_indices >= split_index),
        )
        self._traces |= {
            (name, variant): variant_trace for variant, variant_trace in trace_by_variant.items()
        }
        self._learning_rows += build_learning_rows(
            name, cohort.select_subset(before_verdict), split_index, trace_by_variant
        )
        self._load_rows += spread.build_load_rows(
            {
                variant: trace.first_alerts
                for variant, trace in trace_by_variant.items()
                if variant not in _VARIANTS_WITHOUT_ALERTS
            }
        )
        self._ranking_rows += spread.build_ranking_rows(self._get_first_trace(name).rankings)
        if self.claim_labels and not untrainable_reason:
            self._grouping_rows += build_grouping_rows(
                replayed_incident, variant_models.fit_grouping_models(), self.claim_labels
            )
        if self.simulates_desk:
            self._desk_rows.append(
                build_desk_row(replayed_incident, variant_models.get_model("start"))
            )
        if split_time and variant_models.initial_model:
            initial_card = variant_models.initial_model.card
            self._settings[name] = (
                f"from model {initial_card.version}, split at {split_time:%Y-%m-%d %H:%M}"
            )
        return None

    def _make_variant_models(self, incident: Incident) -> VariantModels:
        """Return the model factory for `incident`.

        It trains on the other incidents. If they have too few verdicts, or `split_time` is set, it
        trains on the posts and verdicts of `incident` from before the split.
        """
        other_incidents = select_disjoint_incidents(
            list(self.incidents.values()), incident.thread_start_times.keys()
        )
        make_models = partial(
            VariantModels,
            incident.name,
            seed=self.replay_settings.seed,
            encoder=self.encoder,
            claim_labels=self.claim_labels,
        )
        if not (self.split_time or get_insufficient_data_reason(other_incidents)):
            return make_models(other_incidents)
        start_times = sorted(
            incident.thread_start_times[thread_id] for thread_id in incident.verdicts
        )
        split_time = self.split_time or start_times[len(start_times) // 2]
        start_time_limit = split_time - (self.replay_settings.verdict_delay or VERDICT_DELAY)
        earlier_posts = [post for post in incident.posts if post.created_at < split_time]
        earlier_verdicts = [
            verdict
            for thread_id, verdict in incident.verdicts.items()
            if incident.thread_start_times[thread_id] < start_time_limit
        ]
        training_incident = Incident.from_events(incident.name, [*earlier_posts, *earlier_verdicts])
        return make_models(
            [training_incident],
            split_time=split_time,
            initial_model=self.get_initial_model(incident),
        )

    def _get_first_trace(self, incident_name: str) -> Trace:
        """Return the trace of the first variant that was replayed on `incident_name`."""
        return self._traces[incident_name, self._list_variants(incident_name)[0]]

    def _list_variants(self, incident_name: str) -> list[str]:
        """Return the names of the variants that were replayed on `incident_name`."""
        return [variant for name, variant in self._traces if name == incident_name]

    def _get_early_scores(self, incident_name: str, variant: str) -> np.ndarray:
        """Return the score that `variant` gave each cohort user's first post in `incident_name`."""
        return self._traces[incident_name, variant].scores[
            self._cohorts[incident_name].post_indices
        ]

    def _build_score_rows(self, cohorts: Mapping[str, Cohort]) -> list[Row]:
        """Return a row of score metrics on `cohorts` for each trace, after each variant's mean."""
        rows, resamples_by_trace = [], {}
        for completed_count, ((name, variant), variant_trace) in enumerate(self._traces.items(), 1):
            cohort = cohorts[name]
            resamples = measures.bootstrap_metrics(
                cohort, variant_trace.scores[cohort.post_indices], self.replay_settings.seed
            )
            resamples_by_trace[name, variant] = resamples
            counts = {"users": len(cohort.labels), "spreader_share": float(cohort.labels.mean())}
            if cohorts is self._first_hour_cohorts:
                counts["after_verdict"] = float(
                    variant_trace.is_after_verdict[cohort.post_indices].mean()
                )
            metrics = (
                measures.summarise_score_metrics(resamples)
                | counts
                | {"refreshes": variant_trace.refresh_count}
            )
            rows.append({"incident": name, "model": variant} | metrics)
            self.progress("Resampling threads", completed_count, len(self._traces))
        rows = prepend_mean_rows(rows, "model")
        for mean_row in (row for row in rows if row["incident"] == "mean"):
            variant_resamples = [
                resamples
                for (_, variant), resamples in resamples_by_trace.items()
                if variant == mean_row["model"]
            ]
            mean_row |= measures.summarise_score_metrics(np.mean(variant_resamples, 0))
        return rows

    def _build_first_hour_rows(self) -> list[Row]:
        """Return the first-hour cohorts' score rows; none if no user posted after a verdict."""
        are_cohorts_equal = all(
            len(cohort.post_indices) == len(self._first_hour_cohorts[name].post_indices)
            for name, cohort in self._cohorts.items()
        )
        return [] if are_cohorts_equal else self._build_score_rows(self._first_hour_cohorts)

    def _build_alert_rows(self) -> list[Row]:
        """Return a row of alert metrics for each trace, plus mean and pooled rows."""
        rows = [
            {"incident": name, "model": variant}
            | measures.compute_alert_metrics(self.incidents[name], variant_trace)
            for (name, variant), variant_trace in self._traces.items()
            if variant not in _VARIANTS_WITHOUT_ALERTS
        ]
        return prepend_mean_rows(rows, "model") + measures.pool_early_alerts(rows)

    def _build_conduct_rows(self) -> list[Row]:
        """Return user counts by conduct, for all users, alerted users and each alert role."""
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for name in self._cohorts if self.stances else ():
            first_alerts = self._get_first_trace(name).first_alerts
            for user_id, user_conduct in measures.classify_conduct(
                self.incidents[name], self.stances
            ).items():
                alert = first_alerts.get(user_id)
                for group in _ALL_USERS_GROUP, *(("alerted", f"as {alert.role}") if alert else ()):
                    counts[group][user_conduct] += 1
        return [
            {"who": group, "users": conduct_counts.total()}
            | {name: conduct_counts[name] for name in measures.CONDUCTS}
            | {
                "started_or_supported": compute_ratio(
                    conduct_counts["started"] + conduct_counts["supported"], conduct_counts.total()
                ),
                "challenged": compute_ratio(
                    conduct_counts["denied_or_queried"], conduct_counts.total()
                ),
                "of_all_starters": compute_ratio(
                    conduct_counts["started"], counts[_ALL_USERS_GROUP]["started"]
                ),
            }
            for group, conduct_counts in sorted(counts.items())
        ]

    def _build_verified_rows(self) -> list[Row]:
        """Return rows of alert metrics for verified and other accounts, under the first variant."""
        rows = [
            {"incident": name, "accounts": group, "users": len(user_ids)}
            | measures.compute_alert_metrics(
                self.incidents[name], self._get_first_trace(name), user_ids
            )
            for name in self._cohorts
            for group, user_ids in measures.group_users_by_verified(self.incidents[name]).items()
        ]
        return prepend_mean_rows(rows, "accounts")

    def _build_challenger_rows(self) -> list[Row]:
        """Return rows with the alerted share of challengers and of other repliers."""
        user_counts: Counter[str] = Counter()
        alerted_counts: Counter[str] = Counter()
        for name in self._cohorts if self.stances else ():
            first_alerts = self._get_first_trace(name).first_alerts
            for group, user_ids in measures.group_repliers_by_stance(
                self.incidents[name], self.stances
            ).items():
                user_counts[group] += len(user_ids)
                alerted_counts[group] += len(user_ids & first_alerts.keys())
        return [
            {
                "who": group,
                "users": user_count,
                "alerted": alerted_counts[group],
                "share": compute_ratio(alerted_counts[group], user_count),
            }
            for group, user_count in user_counts.items()
        ]

    def _draw_roc(self, axes: Axes, incident_name: str) -> None:
        for variant in self._list_variants(incident_name):
            false_positive_rates, true_positive_rates, _ = roc_curve(
                self._cohorts[incident_name].labels, self._get_early_scores(incident_name, variant)
            )
            axes.plot(
                false_positive_rates,
                true_positive_rates,
                label=variant,
                linestyle="--" if variant == "no-refresh" else "-",
            )
        axes.set(xlabel="false positive rate", ylabel="true positive rate")

    def _draw_calibration(self, axes: Axes, incident_name: str) -> None:
        """Plot each score bin's spreader share against its mean score, for each variant."""
        for variant in self._list_variants(incident_name):
            scores = self._get_early_scores(incident_name, variant)
            bin_indices = measures.assign_bins(scores)
            counts = np.bincount(bin_indices)
            sums = (
                np.bincount(bin_indices, values)
                for values in (scores, self._cohorts[incident_name].labels)
            )
            has_enough_users = counts >= MIN_USERS_PER_CLASS
            axes.plot(
                *(total[has_enough_users] / counts[has_enough_users] for total in sums),
                "o-",
                label=variant,
                ms=3,
            )
        axes.axline((0, 0), slope=1, color="#bbbbbb", linewidth=1, zorder=0)
        axes.set(xlabel="score", ylabel="share who are spreaders", xlim=(0, 1), ylim=(0, 1))


def get_small_cohort_reason(cohort: Cohort) -> str | None:
    """Return why `cohort` has too few users of one class to measure, or None if it has enough."""
    spreader_count, other_count = int(cohort.labels.sum()), int((~cohort.labels).sum())
    if min(spreader_count, other_count) >= MIN_USERS_PER_CLASS:
        return None
    return (
        f"it has {spreader_count} early spreaders and {other_count} others,"
        f" and needs {MIN_USERS_PER_CLASS} of each"
    )
