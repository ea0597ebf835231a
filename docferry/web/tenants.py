"""Tenants, usage and payments."""

from pydantic import BaseModel, ConfigDict

from docferry.model.spending import Grouping
from docferry.web import shapes
from docferry.web.access import TheClient, guarded_router
from docferry.web.problems import WITH_BODY
from docferry.web.queries import Since, Until
from docferry.web.shapes import Cursor, Limit

router = guarded_router("tenants")


class Limits(BaseModel):
    """A limit that is left out stays as it is, and null lifts it."""

    model_config = ConfigDict(extra="forbid", strict=True)

    max_running: int | None = None
    monthly_pages: int | None = None


@router.get("/tenants")
def list_tenants(client: TheClient) -> shapes.Items[shapes.Tenant]:
    """Every tenant that has had a job or a limit, in the order of their names."""
    return shapes.Items(items=[shapes.Tenant.model_construct(**tenant) for tenant in client.tenants()])


@router.get("/tenants/{name:path}")
def get_tenant(client: TheClient, name: str) -> shapes.Tenant:
    """A tenant needs no setting up, so one that is not known yet has no limits and has spent nothing."""
    return shapes.Tenant.model_construct(**client.tenant(name))


@router.patch("/tenants/{name:path}", responses=WITH_BODY)
def set_tenant(client: TheClient, name: str, limits: Limits) -> shapes.Tenant:
    return shapes.Tenant.model_construct(**client.set_tenant(name, **limits.model_dump(exclude_unset=True)))


@router.delete("/tenants/{name:path}")
def forget_tenant(client: TheClient, name: str) -> shapes.Erasure:
    """Erases the tenant, with all its jobs and their files in the store. Safe to repeat."""
    return shapes.Erasure.of(client.forget(tenant=name))


@router.get("/usage")
def get_usage(
    client: TheClient, by: Grouping = "month", tenant: str | None = None, since: Since = None, until: Until = None
) -> shapes.Items[shapes.Usage]:
    """Pages, not credits: the service's price also depends on how much is translated."""
    totals = client.usage(by=by, tenant=tenant, since=since, until=until)
    return shapes.Items(items=[shapes.Usage(**total) for total in totals])


@router.get("/payments")
def list_payments(
    client: TheClient,
    tenant: str | None = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> shapes.Page[shapes.Payment]:
    """One for each launch that was charged, oldest first. They add up to the usage of the same tenant and times."""
    payments = client.payments(tenant=tenant, since=since, until=until, limit=limit + 1, after=cursor)
    return shapes.Page.of({each["id"]: shapes.Payment.model_construct(**each) for each in payments}, limit)
