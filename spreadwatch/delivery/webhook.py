"""The JSON webhook format, signed according to the Standard Webhooks specification."""

import logging
import os
import re
import secrets
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import standardwebhooks
from msgspec.structs import asdict

from spreadwatch.core.errors import SpreadwatchError
from spreadwatch.core.events import encode_json
from spreadwatch.core.paths import get_state_directory, report_full_disk
from spreadwatch.core.reasons import insert_wording
from spreadwatch.core.text import truncate_text
from spreadwatch.delivery.context import AlertWithContext, Context, UpdateWithContext

_SECRET_VARIABLE = "SPREADWATCH_DELIVER_SECRET"
_SECRET_FORMAT = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2,4}={0,2}")
_MAX_WORDING_LENGTH = 100  # in a reason; the alert's `claim` has the whole text
log = logging.getLogger(__name__)


class Webhook:
    """The `Target` that builds signed JSON requests."""

    IS_READ_BY_PEOPLE = False
    DEFAULT_WINDOW = timedelta(0)
    MAX_BODY_BYTES = 19_999  # the specification recommends under 20 kB
    MAX_ITEMS_PER_REQUEST = 16  # this many typical alerts fit in `MAX_BODY_BYTES`
    REQUEST_INTERVAL_SECONDS = 0.0

    def __init__(self) -> None:
        secret = (os.environ.get(_SECRET_VARIABLE) or _load_or_create_secret()).strip()
        if not _SECRET_FORMAT.fullmatch(secret):
            raise SpreadwatchError(
                f"{_SECRET_VARIABLE} must be whsec_ and base64, which is how receivers' libraries"
                " read it. To keep a plain key,"
                " use whsec_$(printf %s KEY | base64 | tr -d '\\n')"
            )
        self._signer = standardwebhooks.Webhook(secret)

    def build_request(
        self, contexts: Sequence[Context], request_id: str
    ) -> tuple[bytes, dict[str, str]]:
        alerts = [context for context in contexts if isinstance(context, AlertWithContext)]
        updates = [context for context in contexts if isinstance(context, UpdateWithContext)]
        message: dict[str, object] = {
            "type": "digest" if len(contexts) > 1 else "alert" if alerts else "claim_update",
            "alerts": list(map(_build_alert_object, alerts)),
        }
        if updates:
            message["claim_updates"] = [
                asdict(context.item) | {"post": context.post, "console_url": context.claim_url}
                for context in updates
            ]
        body = encode_json(message)
        now = datetime.now(UTC)
        return body, {
            "webhook-id": request_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(request_id, now, body.decode()),
        }


def _build_alert_object(context: AlertWithContext) -> dict[str, object]:
    wording = context.wording and truncate_text(context.wording, _MAX_WORDING_LENGTH)
    return asdict(context.item) | {
        "reasons": insert_wording(context.item, wording),
        "post": context.post,
        "claim": context.claim,
        "console_url": context.console_url,
    }


def _load_or_create_secret() -> str:
    """Return the signing secret in the state directory, generating it on first use."""
    path = get_state_directory() / "deliver-secret"
    path.touch(0o600)
    if not path.stat().st_size:
        with report_full_disk(path):
            path.write_text(f"whsec_{b64encode(secrets.token_bytes(32)).decode()}\n")
    log.info("%s is not set, so requests are signed with the secret in %s", _SECRET_VARIABLE, path)
    return path.read_text().strip()
