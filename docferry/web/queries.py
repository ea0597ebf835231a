"""Query parameters: those that several routes take, and the refusal of any that a route doesn't."""

from typing import Annotated

from fastapi import Query, Request

from docferry.errors import InvalidRequest
from docferry.model.text import printable

_TIME = "ISO 8601, such as 2027-01, 2027-01-31 or 2027-01-31T09:30Z. In UTC unless it says otherwise."

Since = Annotated[str | None, Query(description=f"From this time on. {_TIME}")]
Until = Annotated[str | None, Query(description=f"Before this time. {_TIME}")]


async def refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter would otherwise list everyone's jobs."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            field = printable(name[:64])
            takes = f"It takes: {', '.join(known)}." if known else "It takes none in the URL."
            raise InvalidRequest(f"This request has no parameter '{field}'. {takes}", field=field)
