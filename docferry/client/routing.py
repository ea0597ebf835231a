"""Which service a client's jobs are for, when its own settings don't say."""

from dataclasses import replace

from docferry.ledger import Ledger
from docferry.model.account import DEFAULT_ACCOUNT, SANDBOX, Account
from docferry.settings import Settings


def account_for(settings: Settings, ledger: Ledger, name: str | None) -> Account:
    """A client that has neither an API key nor a base URL uses the one service that the workers do."""
    own = settings.account_named(name)
    if own.name != DEFAULT_ACCOUNT or own.api_key or settings.pdfcraft_base_url:
        return own
    records = [record for record in ledger.reports.accounts() if record.name == own.name]
    if settings.redis_url is None:
        served = [record for record in records if record.workers]
    elif any(record.id == own.id and record.trusted for record in records):
        # On a shared Redis that has ever reached the real service, no rehearsal can divert a job from it.
        return own
    else:
        served = [each for each in records if each.service != SANDBOX and (each.workers or each.trusted)]
    return replace(own, service=served[0].service) if len(served) == 1 else own
