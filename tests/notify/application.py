"""An application with Celery tasks of its own. Run as a script, it is their worker."""

import json
import sys

from celery import Celery
from kombu import Exchange, Queue


def make_app(broker, calls_file):
    app = Celery("shop", broker=broker, backend=broker, set_as_current=False)
    app.conf.update(
        accept_content=["json", "pickle"],
        broker_transport_options={"global_keyprefix": "shop:"},
        task_default_queue="shop",
        task_queues=[Queue("shop"), Queue("mail"), Queue("urgent", Exchange("alerts", "topic"), "alert.#")],
        task_routes={"shop.mail": {"queue": "mail"}},
    )

    def record(task, *args, **kwargs):
        request = task.request
        call = {"task": task.name, "args": args, "kwargs": kwargs, "job": request.get("docferry_job")}
        call |= {"route": request.delivery_info["routing_key"]}
        with open(calls_file, "a") as calls:
            print(json.dumps(call, default=repr), file=calls)

    app.task(name="shop.done", bind=True, shared=False)(record)
    app.task(name="shop.mail", bind=True, shared=False, serializer="pickle")(record)
    return app


if __name__ == "__main__":
    make_app(*sys.argv[1:]).worker_main(["worker", "--pool", "solo", "--without-mingle", "--without-gossip"])
