"""Workers under the proxy settings that people really have."""

import os
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest

from docferry.errors import ConfigurationError
from docferry.providers.proxies import proxy_for
from tests.providers.direct import connect, serving, trouble_of
from tests.support.stack import delivered

# Nothing listens there, so only the proxy can take a request to the sandbox.
BEHIND_PROXY = "127.0.0.2"
AWKWARD = "[::1],fd00::/8,[fe80::]/10,[::1]:8080,10.0.0.0/8,<local>,:::,["


@pytest.fixture(autouse=True)
def no_proxy_of_the_developers(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextmanager
def listening(handle):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda client, *_: handle(client)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def socks5_to(port):
    def handle(client):
        client.recv(3)
        client.sendall(b"\5\0")
        assert client.recv(10) == b"\5\1\0\1" + socket.inet_aton(BEHIND_PROXY) + port.to_bytes(2)
        with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            client.sendall(b"\5\0\0\1" + bytes(6))
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(data)

    return handle


def test_a_worker_converts_through_socks_whatever_no_proxy_holds(stack):
    stack.env["PDFCRAFT_BASE_URL"] = stack.sandbox.base_url.replace("127.0.0.1", BEHIND_PROXY)
    with listening(socks5_to(stack.sandbox.port)) as proxy:
        stack.env |= {"ALL_PROXY": f"socks5://{proxy}", "NO_PROXY": AWKWARD}
        stack.add_worker()
        delivered(stack.submit())
        assert stack.report("doctor", "--live")["ok"]


@pytest.mark.parametrize("habit", ["hangs up", "says nothing"])
def test_a_broken_socks_proxy_is_a_request_that_was_never_sent(monkeypatch, habit):
    def handle(client):
        while client.recv(100) and habit == "says nothing":
            pass

    with listening(handle) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks://{proxy}/")
        port = proxy.partition(":")[2]
        trouble = trouble_of(connect(f"http://{BEHIND_PROXY}:{port}", "key", stall_seconds=0.3).running, [])
    assert (trouble.refused, "the proxy can't be used" in str(trouble)) == (True, True)


def test_an_http_proxy_is_used_unless_the_host_is_this_one(monkeypatch):
    asked = []
    with serving(lambda request: asked.append(request.path) or (200, {"transforms": []})) as server:
        monkeypatch.setenv("HTTP_PROXY", server)
        connect(elsewhere := server.replace("127.0.0.1", BEHIND_PROXY), "key").running([])
        connect(server, "key").running([])
    assert [path.partition("/transforms")[0] for path in asked] == [elsewhere, ""]


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("[2001:db8::1]", "[2001:db8::1]", "[2001:db8::2]"),
        ("2001:db8::1", "[2001:db8:0::1]:81", "[2001:db8::2]"),
        ("[2001:db8::1]:81", "[2001:db8::1]:81", "[2001:db8::1]"),
        ("2001:db8::/64", "[2001:db8::7]", "[2001:db8:1::7]"),
        ("192.0.2.0/25", "192.0.2.7", "192.0.2.200"),
        ("a.test, Example.test", "api.example.test", "counterexample.test"),
        (".example.test", "api.example.test", "example.test"),
        ("example.test:443", "example.test", "example.test:81"),
        ("https://a.test,http://b.test", "a.test", "b.test"),
        (AWKWARD, "localhost", "example.test"),
    ],
)
def test_what_no_proxy_exempts(no_proxy, direct, proxied):
    proxies = {"all": "socks5://unused:1", "https": "proxy:3128", "no": no_proxy}
    routes = [proxy_for(httpx.URL(f"https://{host}/"), proxies) for host in (direct, proxied)]
    assert routes == [None, "http://proxy:3128"]


def test_an_unusable_proxy_is_named_without_its_password_and_only_where_it_is_needed():
    url, proxies = httpx.URL("https://example.test"), {"all": "socks4://me:secret@proxy"}
    with pytest.raises(ConfigurationError, match=r"^ALL_PROXY must be an http, https, socks5 or socks5h URL\.$"):
        proxy_for(url, proxies)
    assert proxy_for(url, proxies | {"no": "*"}) is None
