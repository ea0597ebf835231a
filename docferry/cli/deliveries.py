"""`deliveries` and `redeliver`."""

from typing import Annotated

from typer import Argument

from docferry.cli.common import Json, connected
from docferry.cli.output import say, say_json
from docferry.model.text import counted


def deliveries(
    subject: Annotated[str, Argument(metavar="ID", help="A job or a batch.")], as_json: Json = False
) -> None:
    """Show a job's or a batch's webhooks and callbacks, with every attempt."""
    with connected() as client:
        found = client.deliveries(subject)
    if as_json:
        say_json(found)
        return
    for each in found:
        say(f"{each['id']}  {each['type']}  {each['url']}  {each['state']}, {counted(each['attempts'], 'attempt')}")
        for attempt in each["log"]:
            say(f"  {attempt['at']}  {attempt['detail']}")
        if each["state"] == "pending" and not each["log"]:
            needs = "" if each["url"].startswith("celery:") else " that has DOCFERRY_WEBHOOK_SECRET"
            say(f"  It waits for a worker{needs}.")
    if not found:
        say(f"{subject} has no deliveries. It has no webhook or callback, or hasn't ended yet.")


def redeliver(
    delivery: Annotated[str, Argument(metavar="DELIVERY_ID", help="From `docferry deliveries`.")], as_json: Json = False
) -> None:
    """Send a webhook or a callback again, under the same id."""
    with connected() as client:
        queued = client.redeliver(delivery)
    if as_json:
        say_json(queued)
    else:
        say(f"A worker will send it to {queued['url']} again. See `docferry deliveries {queued['subject']}`.")
