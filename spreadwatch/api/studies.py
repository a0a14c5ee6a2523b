"""`spreadwatch.train`, `spreadwatch.evaluate` and `spreadwatch.cv`."""

import html
import os
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Unpack

import pandas as pd

from spreadwatch.api.arguments import (
    OneOrMoreNames,
    ReadKeywords,
    SourceLike,
    build_policy,
    format_call,
    parse_read_keywords,
    parse_sources,
    resolve_model,
    use_keywords_in_errors,
)
from spreadwatch.app.feed import read_incidents
from spreadwatch.app.input_options import parse_choices, parse_strings
from spreadwatch.app.model_selector import ModelSelector
from spreadwatch.core.policy import Policy
from spreadwatch.core.progress import ProgressCallback, ignore_progress
from spreadwatch.model.model import Model
from spreadwatch.output.provenance import build_provenance
from spreadwatch.output.reports import save_report
from spreadwatch.queries.dataset import Incident
from spreadwatch.training.evaluation.evaluation import Evaluation
from spreadwatch.training.evaluation.trace import ReplaySettings
from spreadwatch.training.evaluation.variants import VARIANTS, select_default_variants
from spreadwatch.training.fit import base_model
from spreadwatch.training.fit.model_cache import select_training_incidents
from spreadwatch.training.report import Report
from spreadwatch.training.study.classifiers import CLASSIFIERS
from spreadwatch.training.study.study import Study

OneOrMoreSources = SourceLike | Sequence[SourceLike]


class ReportTables(dict[str, pd.DataFrame]):
    """A report's tables by name, also available as attributes. A notebook shows the HTML page."""

    def __init__(self, report: Report) -> None:
        super().__init__({table.name: pd.DataFrame(table.rows) for table in report.tables})
        self._report, self.settings, self.skipped = report, report.settings, report.skipped

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(f"there is no table {name!r}; there are: {', '.join(self)}")
        return self[name]

    def save(self, folder: str | os.PathLike) -> None:
        """Write the HTML page and its CSV files to the directory `folder`, as `--report` does."""
        save_report(self._report, Path(folder))

    def _repr_html_(self) -> str:
        page = html.escape(self._report.render_html())
        return f'<iframe srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'


def train(
    incidents: OneOrMoreSources | Iterable[Incident],
    held_out: OneOrMoreNames | Collection[str] = (),
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
    groups: Collection[str] = base_model.DEFAULT_GROUPS,
    encoder: str | None = None,
    **read_keywords: Unpack[ReadKeywords],
) -> Model:
    """Fit a model on one or more sources or frames, or on `Incident`s.

    `held_out` names the incidents to be scored, which are excluded from training. `encoder` names a
    pretrained sentence encoder on Hugging Face, or a directory that contains one.
    """
    held_out_names, read_settings = (
        parse_strings(held_out, "held_out"),
        parse_read_keywords(read_keywords),
    )
    is_iterable = isinstance(incidents, Iterable) and not isinstance(incidents, SourceLike)
    inputs = list(incidents) if is_iterable else [incidents]  # type: ignore[arg-type]
    with use_keywords_in_errors():
        if all(isinstance(candidate, Incident) for candidate in inputs):
            training_incidents = [
                candidate for candidate in inputs if isinstance(candidate, Incident)
            ]
        else:
            incidents_by_name = read_incidents(
                parse_sources(inputs),
                read_settings.read_options,
                [*read_settings.incident_names, *held_out_names],
            )
            training_incidents = select_training_incidents(
                incidents_by_name, read_settings.incident_names, held_out_names
            )
        groups = base_model.parse_feature_groups(groups) if isinstance(groups, str) else groups
        return base_model.train_base_model(
            training_incidents, held_out_names, seed, progress, groups, encoder
        )


def evaluate(
    source: OneOrMoreSources,
    *,
    models: OneOrMoreNames | None = None,
    model: Model | SourceLike | None = None,
    split_at: str | datetime | None = None,
    verdict_share: float = 1.0,
    encoder: str | None = None,
    threshold: float = Policy.threshold,
    alert_roles: OneOrMoreNames = tuple(Policy.roles),
    min_reposts: int = Policy.min_reposts,
    min_claims: int = Policy.min_claims,
    mute: OneOrMoreNames = (),
    trust: OneOrMoreNames = (),
    seed: int = 0,
    **read_keywords: Unpack[ReadKeywords],
) -> ReportTables:
    """Measure the live system, as `spreadwatch evaluate` does. The main table is `scores`."""
    sources, read_settings = parse_sources(source), parse_read_keywords(read_keywords)
    models = select_default_variants() if models is None else models
    variants = parse_choices(models, "models", list(VARIANTS))
    policy = build_policy(threshold, alert_roles, min_reposts, min_claims, mute, trust)
    replay_settings = ReplaySettings(read_settings.verdict_delay, verdict_share, policy, seed)
    selector = ModelSelector(None, resolve_model(model), ignore_progress)
    split_time = pd.to_datetime(split_at, utc=True).to_pydatetime() if split_at else None
    with use_keywords_in_errors():
        incidents_by_name = read_incidents(
            sources, read_settings.read_options, read_settings.incident_names
        )
        if model is not None and not (split_time or len(incidents_by_name) == 1):
            raise ValueError("model is for a single incident, or for split_at")
        report = Evaluation(
            incidents_by_name,
            replay_settings,
            variants,
            encoder=encoder,
            split_time=split_time,
            get_initial_model=lambda incident: selector.select_model(
                incident.name, incident.thread_start_times
            ),
        ).build_report(read_settings.incident_names or list(incidents_by_name))
    settings = {"models": variants, "model": model, "split_at": split_at, "encoder": encoder}
    call_text = format_call(
        "evaluate",
        sources,
        **settings,
        verdict_share=verdict_share,
        threshold=threshold,
        alert_roles=sorted(policy.roles),
        min_reposts=min_reposts,
        min_claims=min_claims,
        mute=sorted(policy.muted),
        trust=sorted(policy.trusted),
        seed=seed,
        **read_keywords,
    )
    report.provenance = build_provenance(sources, call_text)
    return ReportTables(report)


def cv(
    source: OneOrMoreSources,
    *,
    labels: str = "thread",
    split: str = "threads",
    models: OneOrMoreNames = ("gcn", "svm", "forest", "lstm"),
    seed: int = 0,
    **read_keywords: Unpack[ReadKeywords],
) -> ReportTables:
    """Run the paper's cross-validation study, as `spreadwatch cv` does.

    The main table is `models`. `predictions` has each user's fold and each model's prediction.
    """
    sources, read_settings = parse_sources(source), parse_read_keywords(read_keywords)
    (label_rule,) = parse_choices(labels, "labels", ("thread", "paper"))
    (split_unit,) = parse_choices(split, "split", ("users", "threads"))
    model_names = parse_choices(
        models, "models", [name for name in CLASSIFIERS if name != "everyone"]
    )
    with use_keywords_in_errors():
        incidents_by_name = read_incidents(
            sources, read_settings.read_options, read_settings.incident_names
        )
        study = Study(label_rule, split_unit, [*model_names, "everyone"], seed)
        report = study.build_report(
            [incidents_by_name[name] for name in read_settings.incident_names or incidents_by_name]
        )
    call_text = format_call(
        "cv",
        sources,
        labels=label_rule,
        split=split_unit,
        models=model_names,
        seed=seed,
        **read_keywords,
    )
    report.provenance = build_provenance(sources, call_text)
    tables = ReportTables(report)
    predictions_by_incident = {name: study.build_prediction_frame(name) for name in study.users}
    tables["predictions"] = (
        pd.concat(predictions_by_incident, names=["incident"]).reset_index(0).reset_index(drop=True)
    )
    return tables
