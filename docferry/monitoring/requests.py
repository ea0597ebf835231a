"""Which of the job API's requests FastAPI may trace. It records each one's path and query as they came."""

import re
from collections.abc import Mapping
from typing import Any

# Any other may hold a secret, a tenant, metadata or a file's name, even if it is only mistyped.
_NAMELESS = re.compile(r"/v1/(jobs|batches|plans)(/[0-9a-f]+(/(result|cancel|retry|pause|resume))?)?\?(wait=[\d.]+)?")


def telemetry(url_prefix: str) -> Any:
    """For `FastAPI(telemetry=...)`. Its logs would quote what a request got wrong."""

    def may_hold_a_name(scope: Mapping[str, Any]) -> bool:
        path = scope["path"].removeprefix(url_prefix)
        return not _NAMELESS.fullmatch(f"{path}?{scope['query_string'].decode('latin-1')}")

    return {"exclude": may_hold_a_name, "logs": False}
