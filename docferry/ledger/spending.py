"""Reading the payments, and the limits whose tallies are sums of them. Nothing here changes the ledger."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

from docferry.errors import NotFound
from docferry.ledger.connection import Connection, decode
from docferry.model.filters import JobFilter
from docferry.model.spending import Budget, Holder, Payment, Tenant, Usage, add_up
from docferry.model.tenants import tenant_id
from docferry.model.text import moment

_PAGE, _HOLDERS_SHOWN = 500, 10


class Spending:
    """A limit is read with one of its tallies: the sandbox's if `rehearsed`, or else that of all real accounts."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._prefix = connection, connection.prefix

    def payments(self, wanted: JobFilter | None = None, after: str | None = None) -> Iterator[Payment]:
        """Those of the filter's tenant and times, oldest first, with their tenants' names."""
        wanted = wanted or JobFilter()
        self._connection.make_ready()
        key = self._prefix + (f"tenant:{wanted.tenant_id}:payments" if wanted.tenant_id else "payments")
        with self._connection.redis() as client:
            first = 0 if wanted.since is None else client.zcount(key, "-inf", f"({wanted.since}")
            end = client.zcount(key, "-inf", "+inf" if wanted.until is None else f"({wanted.until}")
            if (passed := -1 if after is None else client.zrank(key, after)) is None:
                raise NotFound(f"There is no payment {str(after)[:40]!r} to go on from.", field="after")
        for start in range(max(first, passed + 1), end, _PAGE):
            with self._connection.redis() as client:
                ids = client.zrange(key, start, min(start + _PAGE, end) - 1)
            payments = list(filter(None, self._connection.records(Payment, "payment", ids)))
            names = self.tenant_names(each.tenant_id for each in payments)
            yield from (replace(each, tenant=names.get(each.tenant_id)) for each in payments)

    def tenant_names(self, ids: Iterable[str | None]) -> dict[str | None, str]:
        """By id, of those that are known."""
        tenants = self._connection.records(dict, "tenant", list({each or "" for each in ids}))
        return {tenant["id"]: tenant["name"] for tenant in tenants if tenant}

    def usage(self, by: str, wanted: JobFilter) -> list[Usage]:
        return add_up(self.payments(wanted), by)

    def budgets(self, rehearsed: bool = False, names: Sequence[str] = ()) -> list[Budget]:
        """Those that are named and exist, or all."""
        self._connection.make_ready()
        stored = self._connection.records(dict, "budget", names or self._connection.members("budgets"))
        # One that was deleted has no size.
        return [self._budget(budget, _side(rehearsed)) for budget in stored if budget and "pages" in budget]

    def tenant(self, name: str, rehearsed: bool = False) -> Tenant:
        """One that is not known yet has no limits."""
        now, own_id = self._connection.make_ready(), tenant_id(name)
        (stored,) = self._connection.records(dict, "tenant", [own_id])
        return _tenant(stored or {"id": own_id, "name": name}, _side(rehearsed), now)

    def tenants(self, rehearsed: bool = False) -> list[Tenant]:
        """In the order of their names."""
        now = self._connection.make_ready()
        chunks = batched(self._connection.members("tenants"), _PAGE, strict=False)
        stored = (tenant for ids in chunks for tenant in self._connection.records(dict, "tenant", ids) if tenant)
        return sorted((_tenant(tenant, _side(rehearsed), now) for tenant in stored), key=lambda tenant: tenant.name)

    def _budget(self, stored: dict[str, Any], side: str) -> Budget:
        key = f"{self._prefix}holders:{side}:budget:{stored['name']}"
        with self._connection.redis() as client:
            largest = client.zrevrange(key, 0, _HOLDERS_SHOWN - 1, withscores=True, score_cast_func=int)
        tally = stored.get(side, {"spent": stored.get("opening", 0) * (side == "real")})
        return decode(Budget, stored | tally | {"holders": [Holder(*each) for each in largest]})


def _side(rehearsed: bool) -> str:
    return "rehearsed" if rehearsed else "real"


def _tenant(stored: dict[str, Any], side: str, now: int) -> Tenant:
    tally, today = stored.get(side, {}), moment(now)
    # lua/lib/limits.lua counts months from March of the year 0, and starts a new tally when it next needs one.
    is_current = tally.get("month") == 12 * today.year + today.month - 3
    return decode(Tenant, stored | tally | ({} if is_current else {"spent": 0}))
