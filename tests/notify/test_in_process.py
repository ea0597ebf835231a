"""An application's tests can use an eager or a `memory://` app."""

import json

import pytest
from celery import chord
from celery.contrib.testing.worker import start_worker

from docferry import InvalidDocument, InvalidRequest
from docferry.canvas import convert
from tests.notify import workflows
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def make_app(live, monkeypatch):
    for name, value in live.env.items():
        monkeypatch.setenv(name, value)
    (live.folder / "calls").touch()
    return lambda broker, **settings: workflows.make_app(broker, "cache+memory://", live.folder / "calls", **settings)


def indexed(stack):
    return [json.loads(line)[1] for line in (stack.folder / "calls").read_text().split("\n")[:-1]]


def run_workflows(stack, app):
    def converting(*sources):
        return app.tasks[convert.name].s(*map(str, sources), to="markdown", out=str(stack.out))

    echo = app.tasks["echo"]
    chained = (echo.s(str(stack.document("chained.pdf"))) | converting() | echo.s()).delay()
    assert chained.get(PATIENCE, interval=0.05)["status"] == "succeeded"
    assert [job.id for job in stack.client.jobs(task_id=chained.parent.id)] == [chained.result["id"]]
    joined = chord(map(converting, stack.documents(2)), echo.s()).delay()
    assert [job["name"] for job in joined.get(PATIENCE, interval=0.05)] == ["doc-0000.pdf", "doc-0001.pdf"]
    (page := stack.folder / "page.pdf").write_text("<html>Gone</html>")
    with pytest.raises(InvalidDocument) as refusal:
        converting(page).delay().get(PATIENCE, interval=0.05)
    assert refusal.value.code == "not_a_document"


def test_with_an_eager_app_everything_has_run_when_the_call_returns(live, make_app):
    app = make_app(None, task_always_eager=True)
    index = app.tasks["index"]

    job = live.submit(on_done=index.s())
    assert (job.status, indexed(live)) == ("succeeded", [job.id])
    batch = live.submit_many(live.documents(2, "batch"), on_done=index.s())
    assert indexed(live)[1:] == [each.id for each in batch.jobs]
    with pytest.raises(InvalidRequest, match="JSON"):
        live.submit(on_done=index.s(object()))

    run_workflows(live, app)


def test_with_a_broker_in_memory_the_submit_returns_first(live, make_app):
    app = make_app("memory://", broker_transport_options={"polling_interval": 0.02}, worker_hijack_root_logger=False)
    live.client.pause()
    with live.new_client() as client:
        job = client.submit(live.document(), to="epub", out=live.out, on_done=app.tasks["index"].s())

    with start_worker(app, perform_ping_check=False, queues=["library", "conversions"]):
        assert (job.status, indexed(live)) == ("queued", [])
        live.client.resume()
        assert until(lambda: indexed(live)) == [job.id]
        run_workflows(live, app)
