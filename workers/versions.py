"""What a worker needs beyond the bounds in pyproject.toml, which are low so that a client fits into any application."""

import re
from importlib.metadata import version

from docferry.errors import ConfigurationError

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


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:2]]
