"""The refresh schedule of one incident: when it is retrained, and on which verdicts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import asdict

from spreadwatch.core.events import Event, Post, Verdict
from spreadwatch.core.policy import DEFAULT_REFRESH_INTERVAL
from spreadwatch.engine.results import BatchResult
from spreadwatch.log.decoder import TextLookup
from spreadwatch.model.card import ModelCard
from spreadwatch.model.model import Model, make_blank_tensors
from spreadwatch.queries.sampler import Sampler

if TYPE_CHECKING:
    from spreadwatch.training.refresh.gate import WeightUpdate

MIN_VERDICTS = 20  # to train on, and as many newer ones to validate on
MAX_VALIDATION_THREADS = 200
_VALIDATION_DIVISOR = 5  # the newest 1/5 of the judged threads is the validation set
MAX_SAMPLES, MAX_CLAIMS = 8192, 4096  # so that a refresh takes bounded time
ModelPart = Literal["claims", "network", "graph"]  # "graph" is the GCN's neighbour weights
MODEL_PARTS: tuple[ModelPart, ...] = "claims", "network", "graph"


class RefreshOutcome(NamedTuple):
    """The new model from one refresh attempt, if any, and the reason for the outcome."""

    model: Model | None  # None if nothing changes
    reason: str

    def __str__(self) -> str:
        return f"{f'published {self.model.version}' if self.model else 'no change'} ({self.reason})"


class Refresher:
    """A consumer of one incident's log that samples point-in-time user features and retrains.

    It is also a `ModelSchedule` that refreshes at the end of each period of event time, so that a
    run is deterministic.
    """

    def __init__(
        self,
        incident: str,
        base_model: Model,
        interval: timedelta = DEFAULT_REFRESH_INTERVAL,
        fetch_texts: TextLookup | None = None,
        parts: Collection[ModelPart] = MODEL_PARTS,
        inherited: Model | None = None,
    ) -> None:
        """Prepare to refresh the `parts` of `base_model` once in each `interval` of event time.

        Without `fetch_texts`, cache the root post texts from the results passed to
        `observe_result`. If `inherited` is the previous day's refresh of `base_model`, start from
        its weights.
        """
        self.base_model = base_model
        self.initial_model = self.current_model = (
            _reset_card(inherited) if inherited and inherited.card.base else base_model
        )
        self.published_cards: list[ModelCard] = []  # of the models that `split_by_model` promoted
        self._interval_seconds, self._parts = interval.total_seconds(), parts
        self._root_texts: dict[str, str] = {}
        self._fetch_texts = fetch_texts or self._get_cached_texts
        blank_model_tensors = make_blank_tensors()
        unscaled_tensors = dict(base_model.tensors) | {
            name: blank_model_tensors[name] for name in ("centre", "scale")
        }
        self.sampler = Sampler(
            incident, Model(base_model.card, unscaled_tensors), max_samples=MAX_SAMPLES
        )
        # The periods of event time that need no further refresh.
        self._visited_periods: set[float | None] = set()
        self._validated_thread_count = 0  # the judged thread count at the last attempt

    @property
    def is_due(self) -> bool:
        """Whether the log has reached a period, after its first, that has had no refresh."""
        exempt_periods = {None, self._get_period(self.sampler.first_time)}
        return (
            self._get_period(self.sampler.last_time) not in exempt_periods | self._visited_periods
        )

    def split_by_model(self, events: Sequence[Event]) -> Iterator[tuple[Model, Sequence[Event]]]:
        """Yield runs of `events`, each with its model, and refresh between the runs.

        Only the first event of a period starts a run, so interleaved clocks cause no extra runs.
        """
        start_index, visited_periods = 0, self._visited_periods
        for event_index, period in enumerate(map(self._get_event_period, events)):
            if period is None or period in visited_periods:
                continue
            if event_index > start_index:
                yield self.current_model, events[start_index:event_index]
            start_index, has_earlier_period = event_index, bool(visited_periods)
            visited_periods.add(period)
            if has_earlier_period and (model := self.refresh_model(self.current_model).model):
                self.current_model = model
                self.published_cards.append(model.card)
        yield self.current_model, events[start_index:]

    def observe_result(self, result: BatchResult) -> None:
        """Apply the log entry of `result` to the sampler, and update the cached root post texts."""
        self.sampler.restore_entry(result.entry)
        root_post_ids = filter(result.texts.__contains__, result.entry.get_claim_post_ids())
        self._root_texts |= {post_id: result.texts[post_id] for post_id in root_post_ids}
        for post_id in result.deleted_post_ids:
            self._root_texts.pop(post_id, None)

    def _get_cached_texts(self, post_ids: Sequence[str]) -> Mapping[str, str]:
        """Return all cached root post texts by post id; `post_ids` is ignored."""
        return self._root_texts

    def _get_event_period(self, event: Event) -> float | None:
        """Return the period index of a post or verdict, and None for any other `event`.

        The timestamps of other events do not indicate how far the incident has advanced.
        """
        advances_clock = type(event) is Post or type(event) is Verdict
        return event.created_at.timestamp() // self._interval_seconds if advances_clock else None

    def _get_period(self, timestamp: float | None) -> float | None:
        """Return the index of the period that contains the Unix `timestamp`, or None for None."""
        return None if timestamp is None else timestamp // self._interval_seconds

    def refresh_model(self, current_model: Model) -> RefreshOutcome:
        """Try to improve on `current_model`, and return the outcome.

        The newest judged threads are the validation set. The fit uses only verdicts that arrived
        before the first of those threads opened, since a later verdict would leak into the
        validation.
        """
        self._visited_periods.add(self._get_period(self.sampler.last_time))
        root_rows = self.sampler.get_judged_opening_rows()
        new_verdict_count = len(root_rows) - max(self._validated_thread_count, MIN_VERDICTS)
        if new_verdict_count < MIN_VERDICTS:
            missing_count = MIN_VERDICTS - new_verdict_count
            return RefreshOutcome(
                None, f"too few verdicts: the next refresh needs {missing_count} more"
            )
        validation_count = min(
            max(len(root_rows) // _VALIDATION_DIVISOR, MIN_VERDICTS), MAX_VALIDATION_THREADS
        )
        cutoff_row, self._validated_thread_count = int(root_rows[-validation_count]), len(root_rows)
        if cutoff_row <= current_model.card.rows:
            return RefreshOutcome(None, "the current model has learnt from these verdicts already")

        updates = self._refresh_parts(current_model, cutoff_row)
        if not updates:
            return RefreshOutcome(
                None, f"nothing did clearly better on the newest {validation_count} verdicts"
            )
        tensors, metrics = dict(current_model.tensors), {"checked": float(validation_count)}
        for prefix, update in updates.items():
            tensors |= update.tensors
            metrics |= {prefix + name: metric for name, metric in update.metrics.items()}
        base_card = self.base_model.card
        model = Model.from_tensors(
            tensors,
            trained_on=[*base_card.trained_on, self.sampler.incident],
            groups=base_card.groups,
            encoder=base_card.encoder,
            encoder_source=base_card.encoder_source,
            figures=metrics,
            base=base_card.version,
            rows=cutoff_row,
        )
        return RefreshOutcome(model, model.card.format_metrics())

    def _refresh_parts(self, current_model: Model, cutoff_row: int) -> dict[str, WeightUpdate]:
        """Refit each enabled part, and return the updates that pass the promotion gate.

        Each key is the prefix of that part's metrics in a model card.
        """
        # These modules are slow to import, and often not needed.
        from spreadwatch.training.refresh.claims import refresh_claim_weights
        from spreadwatch.training.refresh.network import refresh_network

        updates = {}
        if "claims" in self._parts:
            claims = self.sampler.get_judged_claims(self._fetch_texts, MAX_CLAIMS)
            updates["claims_"] = refresh_claim_weights(
                claims, self.initial_model, current_model, cutoff_row
            )
        if "network" in self._parts:
            samples, use_graph = self.sampler.get_samples(), "graph" in self._parts
            updates[""] = refresh_network(
                samples, self.initial_model, current_model, cutoff_row, use_graph
            )
        return {prefix: update for prefix, update in updates.items() if update}


def _reset_card(model: Model) -> Model:
    """Return `model` with no metrics and a training cut-off of 0, for use on a new incident."""
    card_fields = asdict(model.card) | {"version": "", "figures": {}, "rows": 0}
    return Model.from_tensors(model.tensors, **card_fields)
