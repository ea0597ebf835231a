"""Workers' logs, as text or JSON. A line about a job carries its id and its remote task's."""

import json
import logging
from datetime import UTC, datetime

from docferry.model.text import printable
from docferry.settings import Settings

_IDS = ("job", "remote_id")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        ids = {name: value for name in _IDS if (value := getattr(record, name, None))}
        traceback = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"time": time, "level": record.levelname, "logger": record.name, "message": record.getMessage()}
            return json.dumps(line | ids | ({"traceback": traceback} if traceback else {}))
        words = [time, record.levelname, record.getMessage(), *(f"{name}={value}" for name, value in ids.items())]
        return printable(" ".join(words)) + (f"\n{traceback}" if traceback else "")


def configure(settings: Settings, level: int | str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    # Libraries stay at WARNING whatever the level: httpx and botocore would log whole signed URLs.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("docferry").setLevel(level)
