"""The rules of one attempt, on the real ledger and a real receiver, without waiting for the backoff."""

import base64
import socket
import ssl
from contextlib import closing

import pytest
import trustme

from docferry.errors import InvalidRequest
from docferry.notify import events, post
from tests.notify.receiver import Receiver, attempt_now, ended_job


def test_a_webhook_keeps_its_id_for_31_attempts_and_can_then_be_sent_again(stack, receiver):
    receiver.answers = [408, 429, 500, lambda handler: None, *[503] * 27]
    job = ended_job(stack, receiver.url)

    attempts = [attempt_now(stack) for _ in range(31)]

    assert [attempt.state for attempt in attempts] == ["pending"] * 30 + ["failed"]
    assert attempts[0].retry_in <= 1
    assert 2 * 86400 < sum(attempt.retry_in for attempt in attempts) < 3 * 86400
    assert stack.client.ledger.outbox.take({"webhook": 1}, [])[0] == []
    (delivery,) = stack.client.deliveries(job.id)
    assert (delivery["state"], delivery["attempts"]) == ("failed", 31)
    assert [entry["http_status"] for entry in delivery["log"]] == [408, 429, 500, None, *[503] * 27]

    job.retry(pay=True)
    stack.client.redeliver(delivery["id"])
    assert attempt_now(stack).state == "delivered"
    assert len(stack.client.deliveries(job.id)[0]["log"]) == 32
    assert {(each.headers["webhook-id"], each.body) for each in receiver.requests} == {
        (delivery["id"], receiver.requests[0].body)
    }
    assert receiver.requests[-1].event["data"]["status"] == "cancelled"


def test_any_other_3xx_or_4xx_is_final_and_no_redirect_is_followed(stack, receiver):
    statuses = (301, 302, 307, 308, 400, 401, 404, 410, 422)
    for status in statuses:
        receiver.answers = [(status, {"Location": receiver.url})]
        ended_job(stack, receiver.url, f"{status}.pdf")
        attempt = attempt_now(stack)
        assert (attempt.state, attempt.http_status) == ("failed", status)
    assert receiver.connections == len(statuses)


def test_retry_after_lengthens_the_wait_up_to_an_hour(stack, receiver):
    receiver.answers = [(429, {"Retry-After": value}) for value in ("120", "999999999", "soon", "0")]
    ended_job(stack, receiver.url)

    asked, huge, unreadable, zero = (attempt_now(stack).retry_in for _ in range(4))

    assert (asked, huge) == (120, 3600)
    assert 3 <= unreadable <= 4
    assert 6 <= zero <= 8


def test_no_receiver_can_keep_an_attempt_going(stack, receiver):
    def endless(start, piece, pause):
        def answer(handler):
            handler.wfile.write(start)
            while not receiver.released.wait(pause):
                handler.wfile.write(piece)

        return answer

    receiver.answers = [
        endless(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a", 0.05),
        endless(b"HTTP/1.1 200 OK\r\nX-Huge: ", b"a" * 65536, 0),
        endless(b"HTTP/1.1 200 OK\r\n\r\n", b"a" * 65536, 0),
    ]
    ended_job(stack, receiver.url)

    assert attempt_now(stack, time_limit=1).detail == "No answer within 1 s."
    assert attempt_now(stack).detail == "No answer (RemoteProtocolError)."
    assert attempt_now(stack).state == "delivered"


def test_a_closed_port_is_tried_again(stack, receiver):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ended_job(stack, f"http://127.0.0.1:{closed.getsockname()[1]}/")
        assert attempt_now(stack).state == "pending"


def test_the_guard_refuses_before_connecting(stack, receiver):
    for host in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"):
        ended_job(stack, receiver.url.replace("127.0.0.1", host), f"{len(host)}-{host[1]}.pdf")
        attempt = attempt_now(stack, allow_private=False)
        assert (attempt.state, "DOCFERRY_ALLOW_PRIVATE_URLS" in attempt.detail) == ("failed", True)
    assert receiver.connections == 0

    strict = stack.new_client(DOCFERRY_ALLOW_PRIVATE_URLS=None)
    for submit in (strict.submit, strict.submit_many):
        with pytest.raises(InvalidRequest, match="private"):
            submit(stack.document(), to="epub", out=stack.out, webhook=receiver.url)


def test_the_checked_address_is_used_and_the_certificate_must_fit_the_name(stack, receiver, monkeypatch):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("hooks.test").configure_cert(serving)
    looked_up, real = [], socket.getaddrinfo

    def resolve(host, *arguments, **options):
        looked_up.append(host.decode() if isinstance(host, bytes) else host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(post, "tls_context", lambda: trusting)
    monkeypatch.setattr(post, "is_public", lambda address: address == "127.0.0.1")
    with closing(Receiver(serving)) as secure:
        ended_job(stack, f"https://hooks.test:{secure.server_port}/", "right.pdf")
        assert attempt_now(stack, allow_private=False).state == "delivered"
        ended_job(stack, f"https://other.test:{secure.server_port}/", "wrong.pdf")
        assert "CERTIFICATE_VERIFY_FAILED" in attempt_now(stack, allow_private=False).detail

    assert [request.headers["host"] for request in secure.requests] == [f"hooks.test:{secure.server_port}"]
    assert looked_up.count("hooks.test") == 1


def test_credentials_come_from_the_url_alone_and_are_never_shown(stack, receiver, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login operator password private")
    plain = ended_job(stack, receiver.url, "plain.pdf")
    with closing(Receiver()) as proxy, monkeypatch.context() as patch:
        for name, value in {"NETRC": tmp_path / "netrc", "http_proxy": proxy.url, "no_proxy": ""}.items():
            patch.setenv(name, str(value))
        attempt_now(stack)
    job = ended_job(stack, receiver.url.replace("//", "//me:hunter%402@") + "?token=hunter3")
    attempt_now(stack)

    first, second = receiver.requests
    assert (proxy.connections, first.event["data"]["id"], first.headers.get("authorization")) == (0, plain.id, None)
    assert second.path == "/hook?token=hunter3"
    assert second.headers["authorization"] == f"Basic {base64.b64encode(b'me:hunter@2').decode()}"
    assert stack.client.deliveries(job.id)[0]["url"] == receiver.url
    assert "hunter" not in str([stack.client.deliveries(job.id), job.reload().to_dict(), second.body])


def test_a_batchs_warnings_are_bounded(stack, receiver):
    uploads = [(f"{number}.pdf", b"not a PDF") for number in range(events.MOST_WARNINGS + 5)]
    stack.submit_many(uploads, webhook=receiver.url)
    attempt_now(stack)

    event = receiver.requests[0].event
    assert str(stack.folder) not in str(event)
    summary = event["data"]["summary"]
    assert (event["type"], len(summary["warnings"]), summary["warnings_omitted"]) == ("batch.failed", 100, 5)
