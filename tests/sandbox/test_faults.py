from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from docferry.sandbox.samples import make_pdf
from tests.sandbox.customer import MARKDOWN, wait_until


@pytest.mark.parametrize(("fault", "status"), [("lose_answer", "running"), ("drop", "waiting_for_upload")])
def test_a_dropped_connection_may_hide_an_action(sandbox, customer, fault, status):
    uuid = customer.stage()
    sandbox.inject("launch", fault)
    with pytest.raises(httpx.TransportError):
        customer.launch(uuid)
    assert customer.status(uuid) == status
    assert sandbox.requests("launch")[-1].answered_at is None


@pytest.mark.parametrize("act", [True, False])
def test_garbage_is_a_200_that_may_hide_an_action(sandbox, customer, act):
    sandbox.inject("create", "garbage", act=act)
    response = customer.post_create()
    assert (response.status_code, response.headers["content-type"]) == (200, "text/html")
    assert len(customer.listed("waiting-for-upload")) == act


def test_a_status_strikes_matching_requests_so_many_times_without_acting(sandbox, customer):
    sandbox.inject("create", "status", times=2, match="odd", status=429, code="SLOW", retryable=False, retry_after=7)
    responses = [customer.post_create(name) for name in ("even.pdf", "odd.pdf", "odd.pdf", "odd.pdf")]
    assert [response.status_code for response in responses] == [201, 429, 429, 201]
    assert responses[1].headers["retry-after"] == "7"
    assert responses[1].json()["error"].items() >= {"code": "SLOW", "retryable": False}.items()
    assert len(customer.listed("waiting-for-upload")) == 2


def test_an_outage_of_the_api_spares_storage_and_lasts_until_cleared(sandbox, customer):
    uuid = customer.create()
    link = customer.upload_urls(uuid)
    sandbox.inject("api", "status", times=None, status=502)
    assert "<h1>502 Bad Gateway" in customer.read(uuid).text
    assert customer.put(link).status_code == 200
    assert customer.launch(uuid).status_code == 502
    sandbox.clear_faults()
    assert customer.launch(uuid).status_code == 200


def test_a_mistyped_fault_is_an_error(sandbox):
    with pytest.raises(ValueError, match="'lunch' is none of"):
        sandbox.inject("lunch", "drop")
    with pytest.raises(ValueError, match="staus"):
        sandbox.inject("launch", "status", staus=500)


@pytest.mark.parametrize("padding", [0, 8 << 20])
@pytest.mark.parametrize(("fault", "stored"), [("cut", False), ("drop", False), ("lose_answer", True)])
def test_a_broken_upload_is_stored_whole_or_not_at_all(sandbox, customer, fault, stored, padding):
    uuid = customer.create()
    sandbox.inject("upload", fault)
    with pytest.raises(httpx.TransportError):
        customer.put(customer.upload_urls(uuid), make_pdf("Text", padding=padding))
    assert ("get_url" in customer.upload_urls(uuid)) == stored


def test_a_cut_download_ends_half_way(sandbox, customer):
    sandbox.set_result(b"0123456789")
    sandbox.inject("download", "cut")
    with customer.storage.stream("GET", customer.result_url(customer.convert())) as response:
        chunks = response.iter_raw(5)
        assert next(chunks) == b"01234"
        with pytest.raises(httpx.RemoteProtocolError):
            next(chunks)


def test_a_stalled_download_goes_on_when_the_gates_open(sandbox, customer):
    sandbox.set_result(b"0123456789")
    sandbox.inject("download", "stall")
    with customer.storage.stream("GET", customer.result_url(customer.convert())) as response:
        chunks = response.iter_raw(5)
        assert next(chunks) == b"01234"
        assert [request.operation for request in sandbox.gated()] == ["download"]
        sandbox.open_gates()
        assert list(chunks) == [b"56789"]


@pytest.mark.parametrize(("when", "status"), [("before", "waiting_for_upload"), ("after", "running")])
def test_a_gate_blocks_before_or_after_acting(sandbox, customer, when, status):
    uuid = customer.stage()
    sandbox.inject("launch", "gate", when=when)
    with ThreadPoolExecutor() as pool:
        launch = pool.submit(customer.launch, uuid)
        wait_until(sandbox.gated)
        assert (customer.status(uuid), launch.done()) == (status, False)
        sandbox.open_gates()
        assert launch.result().json()["status"] == "running"
    assert sandbox.gated() == []


def test_a_gated_request_lands_after_its_client_has_gone(sandbox, customer):
    uuid = customer.stage()
    sandbox.inject("launch", "gate")
    with pytest.raises(httpx.ReadTimeout):
        customer.api.post(f"/transforms/{uuid}/launch", json=MARKDOWN, timeout=httpx.Timeout(30, read=0.05))
    wait_until(sandbox.gated)
    assert customer.status(uuid) == "waiting_for_upload"
    sandbox.open_gates()
    wait_until(lambda: customer.status(uuid) == "running")


def test_random_faults_follow_the_seed(sandbox, customer):
    def outcome():
        try:
            return customer.api.get("/transforms/running/").status_code
        except httpx.TransportError:
            return "lost"

    def outcomes(seed):
        sandbox.configure(seed=seed, lost_answer_rate=0.3, gateway_error_rate=0.3)
        return [outcome() for _ in range(30)]

    first = outcomes(1)
    assert first == outcomes(1) != outcomes(2)
    assert {200, "lost"} < set(first) <= {200, "lost", 408, 429, 500, 502, 503, 504}


def test_transfers_are_cut_at_random_but_api_answers_are_not(sandbox, customer):
    sandbox.configure(cut_transfer_rate=1)
    link = customer.upload_urls(customer.create())
    with pytest.raises(httpx.TransportError):
        customer.put(link)
