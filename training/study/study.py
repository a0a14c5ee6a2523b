"""The paper's study on each incident, and its report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from spreadwatch.core.progress import ProgressCallback, ignore_progress
from spreadwatch.queries.dataset import Incident
from spreadwatch.training.report import Plot, Report, Row, Table, prepend_mean_rows
from spreadwatch.training.study import evidence
from spreadwatch.training.study.classifiers import CLASSIFIERS, MAX_EXACT_SVM_USERS
from spreadwatch.training.study.folds import (
    ROC_GRID,
    CrossValidationResult,
    cross_validate,
    iter_folds,
    make_splits,
)
from spreadwatch.training.study.users import FEATURE_GROUPS, UserDataset, build_user_dataset

PAPER_F1, PAPER_AUC = 0.864, 0.720  # on its best incident; the AUC is from 0/1 predictions
# The GCN's accuracy and F1 in the runs that are stored in the authors' notebooks.
AUTHORS_METRICS = {
    "ferguson": (0.706, 0.783),
    "germanwings-crash": (0.716, 0.709),
    "sydneysiege": (0.656, 0.691),
}


@dataclass
class Study:
    """The settings and results of one run of the paper's study."""

    label_rule: str = "thread"  # or "paper"
    split_by: str = "threads"  # or "users"
    models: Sequence[str] = tuple(CLASSIFIERS)
    seed: int = 0
    progress: ProgressCallback = ignore_progress
    users: dict[str, UserDataset] = field(default_factory=dict)  # of each incident that was studied

    def build_report(self, incidents: Sequence[Incident]) -> Report:
        """Cross-validate `models` on each of `incidents`, and return the report.

        Raise a `SpreadwatchError` if none of them can be measured.
        """
        settings = {"labels": self.label_rule, "split": self.split_by, "seed": self.seed}
        report = Report("Spreadwatch: the paper's study", settings)
        self._rows: defaultdict[str, list[Row]] = defaultdict(list)
        self._results: defaultdict[str, dict[str, CrossValidationResult]] = defaultdict(dict)
        self._fold_numbers: dict[
            str, np.ndarray
        ] = {}  # each user's test fold, from 1; NaN if untested
        for incident in incidents:
            if reason := self._study_incident(incident, report):
                report.skipped[incident.name] = reason
        if not self.users:
            raise report.make_all_skipped_error()
        rows, panels, users, label_rule = self._rows, list(self.users), self.users, self.label_rule
        report.parts = [
            Table("labels", "Spreaders under each label rule", _LABELS_NOTE, rows["labels"]),
            Table("models", "Models", _MODELS_NOTE, prepend_mean_rows(rows["models"], "model")),
            Table("paper", "Beside the paper", _PAPER_NOTE, self._compare_with_paper()),
            Table(
                "authors", "Beside the authors' runs", _AUTHORS_NOTE, self._compare_with_authors()
            ),
            Plot("ROC curves", "The mean over the folds.", panels, self._draw_roc),
            Table(
                "ablation",
                "Ablation of the GCN",
                _ABLATION_NOTE,
                prepend_mean_rows(rows["gcn"], "variant"),
            ),
            Table("features", "Relevance of the features", _FEATURES_NOTE, rows["features"]),
            Table(
                "sentiment",
                "Sentiment",
                _SENTIMENT_NOTE,
                prepend_mean_rows(rows["sentiment"], "replies"),
            ),
            Table("degree", "Intensity and degree", _DEGREE_NOTE, rows["degree"]),
            Plot(
                "Intensity against degree",
                "Degree is on a log scale.",
                panels,
                lambda axes, name: evidence.draw_degrees(axes, users[name], label_rule),
            ),
            Plot(
                "The reply graph",
                "The largest connected part of a random sample of threads. Size shows degree.",
                panels,
                lambda axes, name: evidence.draw_graph(axes, users[name], label_rule, self.seed),
            ),
        ]
        return report

    def build_prediction_frame(self, incident_name: str) -> pd.DataFrame:
        """Return a frame with each user's test fold, if any, and each model's prediction there."""
        users = self.users[incident_name]
        frame = pd.DataFrame(
            {
                "user_id": pd.array(users.ids, "string"),
                "role": users.roles,
                "posts": users.post_counts,
                "degree": users.degree,
                "intensity": users.intensity[self.label_rule],
                "spreader": users.compute_labels(self.label_rule),
                "fold": pd.array(self._fold_numbers[incident_name], "Int64"),
            }
        )
        for model, cv_result in self._results[incident_name].items():
            if model != "everyone":
                frame[f"{model}_score"] = cv_result.scores
                frame[f"{model}_flagged"] = pd.array(cv_result.flagged, "boolean")
        return frame

    def _study_incident(self, incident: Incident, report: Report) -> str | None:
        """Cross-validate and analyse `incident`, and store its rows.

        Return the reason if the incident cannot be measured, and otherwise None.
        """
        name = incident.name
        runs: list[tuple[str, str | None]] = [(model, None) for model in self.models]
        runs += [("gcn", group) for group in FEATURE_GROUPS if "gcn" in self.models]
        self.progress(name, 0, len(runs) + 1)
        if not incident.verdicts:
            return "it has no verdicts"
        users = build_user_dataset(incident, self.seed)
        labels = users.compute_labels(self.label_rule)
        try:
            splits = make_splits(users, labels, self.split_by, self.seed)
        except ValueError as reason:
            return str(reason)
        self.users[name], self._fold_numbers[name] = users, np.full(len(labels), np.nan)
        for fold_number, (_, test_indices) in enumerate(splits, 1):
            self._fold_numbers[name][test_indices] = fold_number
        if "svm" in self.models and any(
            len(train_indices) > MAX_EXACT_SVM_USERS for train_indices, _ in splits
        ):
            report.settings[f"SVM on {name}"] = "Nystroem approximation of the kernel"

        def add_rows(table_name: str, *rows: Row) -> None:
            self._rows[table_name] += ({"incident": name} | row for row in rows)

        for completed_count, (model, excluded_group) in enumerate(runs, 1):
            folds = iter_folds(users, labels, splits, self.seed, excluded_group)
            cv_result = cross_validate(CLASSIFIERS[model], folds, labels)
            if not excluded_group:
                self._results[name][model] = cv_result
                add_rows("models", {"model": model} | cv_result.metrics)
            if model == "gcn":
                add_rows(
                    "gcn",
                    {"variant": f"without {excluded_group}" if excluded_group else "whole"}
                    | cv_result.metrics,
                )
            self.progress(name, completed_count, len(runs) + 1)
        counts = {
            f"{label_rule}_rule": int(users.compute_labels(label_rule).sum())
            for label_rule in users.intensity
        }
        add_rows(
            "labels",
            {
                "users": len(users.ids),
                "tested": sum(len(test_indices) for _, test_indices in splits),
            }
            | counts,
        )
        add_rows("features", *evidence.measure_feature_relevance(users, labels))
        add_rows("sentiment", *evidence.measure_sentiment(incident, users, labels))
        add_rows("degree", evidence.measure_degree_correlation(users, self.label_rule))
        self.progress(name, len(runs) + 1, len(runs) + 1)
        return None

    def _compare_with_paper(self) -> list[Row]:
        """Return rows that compare the GCN's best F1 and AUC with those that the paper reports.

        There are no rows unless the GCN ran with the paper's label rule and split.
        """
        if (self.label_rule, self.split_by) != ("paper", "users") or "gcn" not in self.models:
            return []
        rows = []
        for metric, paper_value in ("f1", PAPER_F1), ("auc_0/1", PAPER_AUC):
            value_by_incident = {
                name: cv_results["gcn"].metrics[metric]
                for name, cv_results in self._results.items()
            }
            best_incident = max(value_by_incident, key=value_by_incident.__getitem__)
            baseline_value = self._results[best_incident]["everyone"].metrics[metric]
            rows.append(
                {
                    "measure": metric,
                    "best_incident": best_incident,
                    "gcn": value_by_incident[best_incident],
                }
                | {"the_paper": paper_value, "flagging_everyone": baseline_value}
            )
        return rows

    def _compare_with_authors(self) -> list[Row]:
        """Return rows that compare the GCN with `AUTHORS_METRICS`, on the incidents there."""
        same_protocol = "yes" if (self.label_rule, self.split_by) == ("paper", "users") else "no"
        return [
            {"incident": name, "same_protocol": same_protocol}
            | {
                "accuracy": cv_results["gcn"].metrics["accuracy"],
                "their_accuracy": AUTHORS_METRICS[name][0],
            }
            | {"f1": cv_results["gcn"].metrics["f1"], "their_f1": AUTHORS_METRICS[name][1]}
            | {"f1_flagging_everyone": cv_results["everyone"].metrics["f1"]}
            for name, cv_results in self._results.items()
            if name in AUTHORS_METRICS and "gcn" in cv_results
        ]

    def _draw_roc(self, axes: Axes, incident_name: str) -> None:
        for model, cv_result in self._results[incident_name].items():
            axes.plot(ROC_GRID, cv_result.roc, label=model)
        axes.set(xlabel="false positive rate", ylabel="true positive rate")


_LABELS_NOTE = (
    "Under the thread rule a reply takes its thread's label. Under the paper rule it takes the"
    " opposite one, unless its words resemble the source post's. A split by threads tests"
    " only the users whose threads are all in one fold."
)
_MODELS_NOTE = (
    "Mean ± standard deviation over five folds; in the mean rows, both are averaged over the"
    " incidents. everyone flags every user. Only AUC 0/1, from 0/1 predictions, can be compared"
    " with the paper's AUC."
)
_PAPER_NOTE = "The paper's headline figures are those of its best incident."
_AUTHORS_NOTE = (
    "The GCN, beside the runs that are stored in the authors' published notebooks. Those use the"
    " paper's label rule and split users at random, as --paper does; other settings cannot be"
    " compared. They also keep the model between folds and stop early on test users."
)
_ABLATION_NOTE = "Without the ego-network, the GCN loses both user_imp and its graph."
_FEATURES_NOTE = "Each feature is cut into deciles. Information gain is in bits."
_SENTIMENT_NOTE = (
    "TextBlob polarity of replies, as shares. The paper reports mostly negative replies under"
    " rumours, and mostly positive ones otherwise."
)
_DEGREE_NOTE = "Degree in the paper's reply graph, and Spearman's correlation of it with intensity."
