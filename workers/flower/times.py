"""Times as the pages show them. All are in UTC."""

from datetime import datetime

from docferry.model.text import moment


def clock(time: str | int) -> str:
    return f"{datetime.fromisoformat(time) if isinstance(time, str) else moment(time):%Y-%m-%d %H:%M:%S} UTC"
