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
    def __init__(self, secret: SecretStr) -> None:
        text = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
        try:
            # The library would skip what isn't base64, and sign with a key that other libraries read differently.
            key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except binascii.Error:
            key = b""
        if len(key) < _SHORTEST_KEY:
            raise ConfigurationError(
                f"{SETTING} must be whsec_ followed by {_SHORTEST_KEY} or more random bytes in base64. "
                "To make one: echo whsec_$(openssl rand -base64 32)",
                field=SETTING,
            )
        self._webhook = Webhook(key)

    def headers(self, event_id: str, body: bytes) -> dict[str, str]:
        now = datetime.now(UTC)
        return {
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._webhook.sign(event_id, now, body.decode()),
        }
