"""The remote services. This is the only code that knows their wire formats."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

from docferry.conversion import TaskGone, Trouble
from docferry.errors import ConfigurationError, DocferryError
from docferry.model.account import Account
from docferry.providers.base import Provider
from docferry.providers.http import Http, Pace
from docferry.providers.pdfcraft.provider import PdfCraft
from docferry.providers.refabric import Refabric
from docferry.settings import Settings

PROVIDERS: dict[str, Callable[[Account, Http], Provider]] = {"pdfcraft": PdfCraft, "refabric": Refabric}


def connect(
    account: Account,
    stall_seconds: float,
    on_answer: Callable[[str], None] = lambda status: None,
    pace: Pace | None = None,
) -> Provider:
    """Connections don't survive a fork, so call this in the process that will use the provider."""
    choices = f"Account {account.name}'s provider must be {', '.join(PROVIDERS)}, or your own as module:Class"
    if account.provider not in PROVIDERS and ":" not in account.provider:
        raise ConfigurationError(f"{choices}.")
    try:
        provider_class = PROVIDERS.get(account.provider) or resolve_name(account.provider)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigurationError(f"{choices}: {error}.") from None
    return provider_class(account, Http(account, stall_seconds, on_answer, pace))


def observe(settings: Settings, account_id: str, remote_id: str) -> Mapping[str, Any]:
    account = next((each for each in settings.accounts_with_keys() if each.id == account_id and each.base_url), None)
    if account is None:
        raise ConfigurationError(f"Asking the service needs the API key of account {account_id}.", code="no_api_key")
    try:
        return connect(account, min(settings.stall_seconds, 5)).observe(remote_id)
    except Trouble as trouble:
        raise trouble.error from None
    except TaskGone:
        raise DocferryError("The service no longer has the task.", code="result_expired") from None
