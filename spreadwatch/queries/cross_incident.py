"""Queries about accounts that span incidents. They need no history."""

from collections import defaultdict

from msgspec import Struct

from spreadwatch.queries.incident import IncidentQueries
from spreadwatch.queries.incident.users import Account, UserOrder
from spreadwatch.queries.store import NotFoundError, ReadOnlyStore


class RecurringAccount(Struct):
    """An account with an active alert in more than one incident."""

    user_id: str
    screen_name: str | None
    verified: bool | None
    incidents: list[str]  # those in which it has an active alert
    spread: int  # the sum of `Profile.spread` over those incidents
    reposts_drawn: int  # also a sum
    h_index: int  # the highest in any one of them


def find_accounts(
    store: ReadOnlyStore, incident: str | None, id_or_handle: str, limit: int | None
) -> list[Account]:
    """Return the report on the user `id_or_handle` in `incident`, or in each incident if None.

    `limit` caps the neighbours and posts of each report. Raise `NotFoundError` for an unknown user.
    """
    if incident is None:
        user_id_by_incident = dict.fromkeys(store.get_user_incidents(id_or_handle), id_or_handle)
    else:
        user_id_by_incident = (
            {incident: id_or_handle}
            if IncidentQueries(store, incident).users.get_profiles([id_or_handle])
            else {}
        )
    for incident_name in (
        () if user_id_by_incident else [incident] if incident else store.list_incidents()
    ):
        users = IncidentQueries(store, incident_name).users
        if user_id := users.find_id_by_handle(id_or_handle.removeprefix("@")):
            user_id_by_incident[incident_name] = user_id
    if not user_id_by_incident:
        raise NotFoundError(
            f"unknown user {id_or_handle!r} in {repr(incident) if incident else 'any incident'}"
        )
    if incident is None:  # add the incidents in which the user has a different handle
        user_id_by_incident = {
            incident_name: matched_id
            for matched_id in set(user_id_by_incident.values())
            for incident_name in store.get_user_incidents(matched_id)
        } | user_id_by_incident
    return [
        IncidentQueries(store, incident_name).users.read_account(user_id, limit)
        for incident_name, user_id in sorted(user_id_by_incident.items())
    ]


def find_recurring_accounts(
    store: ReadOnlyStore, limit: int | None, by: UserOrder = "score"
) -> list[RecurringAccount]:
    """Return up to `limit` accounts with active alerts in several incidents.

    Scores do not add up, so by "score" those with the most incidents come first.
    """
    incidents_by_user: defaultdict[str, list[str]] = defaultdict(list)
    for incident in store.list_incidents():
        for user_id in store.get_ranking(incident, "priority"):
            incidents_by_user[user_id].append(incident)
    user_ids_by_incident: defaultdict[str, list[str]] = defaultdict(list)
    for user_id, incidents in incidents_by_user.items():
        for incident in incidents if len(incidents) > 1 else ():
            user_ids_by_incident[incident].append(user_id)
    accounts_by_user: dict[str, RecurringAccount] = {}
    for incident, user_ids in user_ids_by_incident.items():
        for profile in IncidentQueries(store, incident).users.get_profiles(user_ids):
            new_account = RecurringAccount(
                profile.user_id,
                profile.screen_name,
                profile.verified,
                incidents_by_user[profile.user_id],
                0,
                0,
                0,
            )
            account = accounts_by_user.setdefault(profile.user_id, new_account)
            account.spread += profile.spread
            account.reposts_drawn += profile.reposts_drawn
            account.h_index = max(account.h_index, profile.h_index)

    def get_sort_key(account: RecurringAccount) -> tuple[int, int, int, int, str]:
        h_index = account.h_index if by == "h-index" else 0
        repost_count = 0 if by == "score" else account.reposts_drawn
        return -h_index, -repost_count, -len(account.incidents), -account.spread, account.user_id

    return sorted(accounts_by_user.values(), key=get_sort_key)[:limit]
