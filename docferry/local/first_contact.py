"""The run of one `doctor --live`. It needs no Redis and no worker."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version

from docferry.errors import ConfigurationError
from docferry.model.account import PDFCRAFT_URL
from docferry.model.check import Check
from docferry.providers.pdfcraft.live.session import Session
from docferry.providers.pdfcraft.live.trial import Trial
from docferry.providers.pdfcraft.live.unknowns import Unknowns
from docferry.sandbox.samples import make_pdf
from docferry.settings import Settings

_PAGE = "A Test Page\n\ndocferry doctor sent this page to check how the service answers."


@dataclass(frozen=True, slots=True)
class Contact:
    """Holds no key, link or file name."""

    title: str
    findings: list[Check]
    unknowns: dict[str, str]


def make_contact(settings: Settings, pay: bool, patience: float, note: Callable[[str], None]) -> Contact:
    """`patience` is how many seconds the paid page may take."""
    if settings.sandbox:
        raise ConfigurationError("--live asks the service itself. Unset DOCFERRY_SANDBOX.", field="DOCFERRY_SANDBOX")
    account = settings.account_named()
    if account.provider != "pdfcraft":
        raise ConfigurationError(f"--live knows only PDF Craft, and account {account.name} has another provider.")
    if not account.api_key:
        raise ConfigurationError(f"--live needs account {account.name}'s API key, set here.", code="no_api_key")
    session = Session(account)
    if pay:
        note(f"If the free checks pass, this converts one page, and account {account.name} pays for it.")
    findings = list(Trial(session, make_pdf(_PAGE), patience).run(pay))
    service = "PDF Craft" if account.base_url == PDFCRAFT_URL else "a base URL that isn't PDF Craft's"
    title = f"docferry {version('docferry')} doctor --live{' --pay' * pay}, against {service}"
    return Contact(title, findings, Unknowns(session).rows())
