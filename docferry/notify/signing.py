"""Signatures to the Standard Webhooks specification."""

import base64
import binascii
from datetime import UTC, datetime

from pydantic import SecretStr
from standardwebhooks.webhooks import Webhook

from docferry.errors import ConfigurationError

SETTING = "DOCFERRY_WEBHOOK_SECRET"
_SHORTEST_KEY = 16


class Signer:
    """While a secret is being replaced, it signs with the old one too. A receiver needs only one to be right."""

    def __init__(self, secret: SecretStr, old_secret: SecretStr | None = None) -> None:
        self._webhooks = [Webhook(_key(secret, SETTING))]
        if old_secret:
            self._webhooks.append(Webhook(_key(old_secret, "DOCFERRY_OLD_WEBHOOK_SECRET")))

    def headers(self, event_id: str, body: bytes) -> dict[str, str]:
        now = datetime.now(UTC)
        return {
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(webhook.sign(event_id, now, body.decode()) for webhook in self._webhooks),
        }


def _key(secret: SecretStr, setting: str) -> bytes:
    prefix, _, text = secret.get_secret_value().rstrip("=").partition("_")
    try:
        # The library would skip what isn't base64, and sign with a key that other libraries read differently.
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except binascii.Error:
        key = b""
    # Many a password is valid base64 too.
    if prefix != "whsec" or len(key) < _SHORTEST_KEY:
        raise ConfigurationError(
            f"{setting} must be whsec_ followed by {_SHORTEST_KEY} or more random bytes in base64. "
            "To make one: echo whsec_$(openssl rand -base64 32)",
            field=setting,
        )
    return key
