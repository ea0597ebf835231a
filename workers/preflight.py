"""What a worker checks before it starts: its packages, its settings and its Redis."""

import re
from contextlib import closing
from importlib.metadata import version

from docferry.errors import ConfigurationError
from docferry.ledger.address import RedisAddress
from docferry.ledger.connection import Connection
from docferry.ledger.split import judge_split
from docferry.notify.signing import Signer
from docferry.settings import Settings

NO_KEY = (
    "There is no API key. Set PDFCRAFT_API_KEY to use PDF Craft, "
    "or rehearse for free with --sandbox (or DOCFERRY_SANDBOX=1)."
)
# The bounds in pyproject.toml are lower, so that a client fits into any application.
# celery_app.py has settings that an older Celery ignores, and kombu_adapter.py extends this kombu's Redis transport.
NEEDED = {"celery": "5.7", "kombu": "5.7"}


def check_versions() -> None:
    if old := [name for name, least in NEEDED.items() if _numbers(version(name)) < _numbers(least)]:
        needs = " and ".join(f"{name} {NEEDED[name]} or newer (this is {version(name)})" for name in old)
        wanted = " ".join(f"'{name}>={NEEDED[name]}'" for name in old)
        raise ConfigurationError(
            f"A worker needs {needs}. Run `pip install {wanted}`, or give workers an environment of their own: "
            "the application can keep its versions.",
            code="outdated_package",
        )


def check_server(settings: Settings) -> list[str]:
    """Raises unless a worker can run with these settings. Returns warnings."""
    if not settings.accounts_with_keys():
        raise ConfigurationError(NO_KEY, code="no_api_key")
    if settings.webhook_secret:
        Signer(settings.webhook_secret, settings.old_webhook_secret)
    with closing(Connection(RedisAddress.of(settings), settings.prefix)) as connection:
        warnings = connection.check_server()
        for check in judge_split(connection, settings.allow_sentinel_split):
            if check.level == "failed":
                raise ConfigurationError(str(check))
            if check.level == "warning":
                warnings.append(str(check))
        return warnings


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:2]]
