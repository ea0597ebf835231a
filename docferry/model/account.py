"""An account: one user at one service, with a token bucket and records of its own."""

from dataclasses import dataclass, field
from typing import Any

from docferry.model.accepts import ANYTHING, BUILT_IN, Accepts
from docferry.model.text import digest

PDFCRAFT_URL = "https://api.pdfcraft.ai/v1/pcc-api"
SANDBOX = "sandbox"
DEFAULT_ACCOUNT = "default"


def is_rehearsal(account_id: str) -> bool:
    return account_id.endswith(f"@{SANDBOX}")


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    # The base URL, or SANDBOX for the built-in one, whose port changes from run to run.
    service: str
    slots: int
    provider: str = "pdfcraft"
    base_url: str = ""
    api_key: str | None = field(default=None, repr=False)
    auth_header: str | None = None

    @property
    def id(self) -> str:
        """Includes the service, so that a rehearsal or a mistyped URL never touches the real account's records."""
        if self.service == PDFCRAFT_URL:
            return self.name
        return f"{self.name}@{SANDBOX if self.service == SANDBOX else digest(self.service, length=8)}"

    @property
    def accepts(self) -> Accepts:
        """Only workers load a user's own provider, so they check its declaration, before anything is paid."""
        return BUILT_IN.get(self.provider, ANYTHING)

    @property
    def key_fingerprint(self) -> str:
        return digest("api key", self.api_key or "", length=8)

    def to_stored(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "service": self.service, "slots": self.slots}
