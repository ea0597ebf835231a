"""An application's broker: how to connect to it, and a name for it that outlasts a change of password."""

import json
import re
from typing import Any

from celery import Celery
from kombu.utils.url import parse_url

from docferry.model.text import digest

# kombu's name for each part of a connection, and Celery's.
_PARTS = {
    "hostname": "broker_write_url",
    "userid": "broker_user",
    "password": "broker_password",
    "virtual_host": "broker_vhost",
    "port": "broker_port",
    "transport": "broker_transport",
    "ssl": "broker_use_ssl",
    "login_method": "broker_login_method",
    "transport_options": "broker_transport_options",
}
_CREDENTIAL = re.compile(r"password|secret|token|access_key|^ssl$", re.IGNORECASE)


def connection_of(app: Celery) -> dict[str, Any]:
    """The arguments of kombu's Connection."""
    return {ours: value for ours, theirs in _PARTS.items() if (value := getattr(app.conf, theirs))}


def name_of(connection: dict[str, Any]) -> str:
    """The user and the options count, since they can decide where a message may go, and where it does."""
    urls = connection.get("hostname", [])
    urls = urls.split(";") if isinstance(urls, str) else urls
    place = connection | {"hostname": [parse_url(url) if "://" in url else url for url in urls]}
    return digest("broker", json.dumps(_without_credentials(place), sort_keys=True, default=str), length=32)


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            str(name): _without_credentials(part) for name, part in value.items() if not _CREDENTIAL.search(str(name))
        }
    return [_without_credentials(part) for part in value] if isinstance(value, list) else value
