"""The delivery log of webhooks and callbacks."""

from docferry.web import shapes
from docferry.web.access import TheClient, guarded_router
from docferry.web.shapes import Id

router = guarded_router("deliveries")


@router.get("/jobs/{job_id}/deliveries")
def list_job_deliveries(client: TheClient, job_id: Id) -> shapes.Items[shapes.Delivery]:
    return _log(client, job_id)


@router.get("/batches/{batch_id}/deliveries")
def list_batch_deliveries(client: TheClient, batch_id: Id) -> shapes.Items[shapes.Delivery]:
    return _log(client, batch_id)


@router.post("/deliveries/{delivery_id}/resend")
def resend_delivery(client: TheClient, delivery_id: Id) -> shapes.Delivery:
    """Sends the event again, under the id that it first had."""
    return shapes.Delivery(**client.redeliver(delivery_id))


def _log(client: TheClient, subject_id: str) -> shapes.Items[shapes.Delivery]:
    return shapes.Items(items=[shapes.Delivery(**delivery) for delivery in client.deliveries(subject_id)])
