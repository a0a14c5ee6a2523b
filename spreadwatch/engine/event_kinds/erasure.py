"""The erasure of a user. `spreadwatch.log.erasure` redacts what is already stored."""

from spreadwatch.core.events import Erase
from spreadwatch.engine.alerts.clearing import ERASED_REASON
from spreadwatch.engine.event_kinds.definition import EventKind, RowHandler
from spreadwatch.log.schema import NONE, ErasureKind
lazy from spreadwatch.core.jit import Record
lazy from spreadwatch.engine.alerts.reasons import ResolvedIds, Trigger
lazy from spreadwatch.engine.alerts.rules import AlertContext
lazy from spreadwatch.engine.state import EngineState
lazy from spreadwatch.model.user_features.updates import erase_personal_features


def _apply_erasure(state: EngineState, row_index: int, row: Record) -> None:
    """Mute the user of `row`, remove their screen name and profile, and queue any with a score.

    Their later posts arrive already muted, and with no screen name or profile.
    """
    user_index = row.parent_user
    user = state.users[user_index]
    user.is_muted = True
    user.screen_name_row = user.followers = user.verified = NONE
    erase_personal_features(user, state.user_features[user_index])
    state.rescore_queue[0], state.totals[0].rescore_count = user_index, user.last_update_row != NONE


def _describe_erasure(erasure: Erase, context: AlertContext, resolved: ResolvedIds) -> Trigger:
    """Return the trigger of an alert that `erasure` cleared."""
    return Trigger(ERASED_REASON)


KIND = EventKind(Erase, handler=RowHandler(ErasureKind, _apply_erasure, _describe_erasure))
