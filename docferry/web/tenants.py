"""Tenants and usage."""

from pydantic import BaseModel, ConfigDict

from docferry.model.usage import Grouping
from docferry.web import shapes
from docferry.web.access import TheClient, guarded_router
from docferry.web.queries import Since, Until

router = guarded_router("tenants")


class Limits(BaseModel):
    """A limit that is left out stays as it is, and null lifts it."""

    model_config = ConfigDict(extra="forbid", strict=True)

    max_running: int | None = None
    monthly_pages: int | None = None


@router.get("/tenants/{name:path}")
def get_tenant(client: TheClient, name: str) -> shapes.Tenant:
    """A tenant needs no setting up, so one that is not known yet has no limits and has spent nothing."""
    return shapes.Tenant.model_construct(**client.tenant(name))


@router.patch("/tenants/{name:path}")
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
