"""Status, accounts and budgets."""

from typing import Annotated

from fastapi import Body, Query

from docferry.errors import InvalidRequest
from docferry.web import shapes
from docferry.web.access import TheClient, guarded_router
from docferry.web.jobs import cancel_outcome
from docferry.web.problems import WITH_BODY

router = guarded_router("accounts")


@router.get("/status")
def get_status(client: TheClient) -> shapes.Items[shapes.AccountStatus]:
    """How each account stands, and why nothing is finishing, if nothing is."""
    return shapes.Items(items=[shapes.AccountStatus.of(status) for status in client.status()])


@router.post("/accounts/{name}/pause", status_code=204)
def pause_account(client: TheClient, name: str) -> None:
    """Nothing is launched until a resume. Paid results are still collected. The usual name is `default`."""
    client.pause(name)


@router.post("/accounts/{name}/resume", status_code=204)
def resume_account(client: TheClient, name: str) -> None:
    client.resume(name)


@router.post("/accounts/{name}/cancel")
def cancel_all_jobs(
    client: TheClient, name: str, confirmed: Annotated[bool, Query(alias="all", description="Must be true.")]
) -> shapes.Items[shapes.Outcome]:
    if not confirmed:
        raise InvalidRequest("To cancel every unlaunched job of the account, send all=true.", field="all")
    return shapes.Items(items=[cancel_outcome(job) for job in client.cancel_all(name)])


@router.get("/budgets")
def list_budgets(client: TheClient) -> shapes.Items[shapes.Budget]:
    return shapes.Items(items=[shapes.Budget(**budget) for budget in client.budgets()])


@router.get("/budgets/{name}")
def get_budget(client: TheClient, name: str) -> shapes.Budget:
    return shapes.Budget(**client.budget(name))


@router.put("/budgets/{name}", responses=WITH_BODY)
def set_budget(client: TheClient, name: str, pages: Annotated[int, Body(embed=True, strict=True)]) -> shapes.Budget:
    """Makes a budget, or changes its size. What is held and spent stays."""
    return shapes.Budget(**client.set_budget(name, pages))


@router.delete("/budgets/{name}", status_code=204)
def delete_budget(client: TheClient, name: str) -> None:
    """Jobs that hold pages in it carry on, and new ones that name it are refused."""
    client.delete_budget(name)
