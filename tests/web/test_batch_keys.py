"""A batch with an idempotency key is recorded once."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from docferry import LedgerUnavailable
from docferry.client.submit import recording
from docferry.sandbox.samples import make_pdf
from tests.support.waiting import until
from tests.web.calls import ok, refused

FILES = [("a.pdf", make_pdf("a")), ("b.pdf", make_pdf("b")), ("empty.pdf", b"")]
KEY = {"Idempotency-Key": "import-3"}


def test_repeats_at_once_are_one_batch_with_one_webhook(stack, serve, receiver):
    api = serve()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: api.submit_many(FILES, headers=KEY, webhook=receiver.url), range(8)))

    assert Counter(answer.status_code for answer in answers) == {201: 1, 200: 7}
    (batch,) = ok(api.get("/v1/batches"))["items"]
    assert {(answer.json()["id"], answer.json()["total"]) for answer in answers} == {(batch["id"], 3)}
    for other in (api.submit_many(FILES[:1], headers=KEY), api.submit_many(FILES, headers=KEY, to="epub")):
        assert batch["id"] in refused(other, 409, "idempotency_conflict", "Idempotency-Key")
    assert len(stack.client.jobs()) == len(list((stack.home / "store/sources").iterdir())) == 2

    stack.add_worker()
    until(lambda: any(event["type"] == "batch.succeeded" for _, event in receiver.events))
    assert ok(api.submit_many(FILES, headers=KEY, webhook=receiver.url))["status"] == "succeeded"
    assert (len(stack.client.deliveries(batch["id"])), stack.charges) == (1, 2)

    # A batch that adds no job is usually dropped within the hour, but a key must last.
    assert ok(api.submit_many(FILES, headers={"Idempotency-Key": "import-4"}), 201)["id"] != batch["id"]
    assert stack.redis.client.zcard("docferry:idle_batches") == 0


def test_a_repeat_completes_a_batch_that_was_cut_short(stack, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK", 1)
    jobs = stack.client.ledger.jobs
    real = jobs.submit

    def first_only(account, entries, batch):
        if batch["offset"]:
            raise LedgerUnavailable("Redis has gone.")
        return real(account, entries, batch)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "submit", first_only)
        with pytest.raises(LedgerUnavailable):
            stack.submit_many(FILES, idempotency_key="k")
    batch = stack.submit_many(FILES, idempotency_key="k")

    assert [row.source for row in batch.rows()] == [name for name, _ in FILES]
    assert (batch.record.sealed, len(stack.client.batches())) == (True, 1)
    assert stack.submit_many(FILES, idempotency_key="k").repeated
