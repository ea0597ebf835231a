"""URLs, addresses and secrets are judged without any connection."""

import base64

import pytest
from pydantic import SecretStr
from standardwebhooks.webhooks import Webhook

from docferry.errors import ConfigurationError, InvalidRequest
from docferry.notify.signing import Signer
from docferry.notify.targets import check_url, is_public


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("255.255.255.255", "192.0.0.9", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1", "2001::1"),
        *("::ffff:127.0.0.1", "::ffff:10.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:7f00:1::"),
    ],
)
def test_private_addresses(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34", "64:ff9b::93.184.216.34"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "LOCALHOST.", "app.localhost", "2130706433", "0x7f.1", "[::1]", "[::ffff:10.0.0.1]"]
)
def test_a_plainly_private_host_needs_the_operators_consent(host):
    url = f"http://{host}:8000/hook"
    with pytest.raises(InvalidRequest, match="DOCFERRY_ALLOW_PRIVATE_URLS"):
        check_url(url, allow_private=False)
    assert check_url(url, allow_private=True) == url


@pytest.mark.parametrize(
    "url",
    [
        *("", 7, "app.example", "ftp://app.example", "http://", "http://[::1", "http://a..example", "http://a b/"),
        *("http://me:hunter2@app.example:99999", "http://app.example/\r\nX: y", "http://app.example/\udcff"),
        pytest.param("http://app.example/" + "x" * 2000, id="long"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidRequest) as refusal:
        check_url(url, allow_private=True)
    assert refusal.value.field == "webhook"
    assert "hunter2" not in refusal.value.message


@pytest.mark.parametrize("url", ["https://me:pw@app.example:8443/a?b=c", "https://bücher.example/größe"])
def test_a_name_is_accepted_without_a_look_up(url):
    assert check_url(url, allow_private=False) == url


@pytest.mark.parametrize("form", ["whsec_{}=", "whsec_{}"])
@pytest.mark.parametrize("length", [16, 32])
def test_a_secret_is_read_as_the_library_reads_it(form, length):
    secret = form.format(base64.b64encode(bytes(range(length))).decode().rstrip("="))
    assert Webhook(secret).verify(b"[1]", Signer(SecretStr(secret)).headers("evt_1", b"[1]")) == [1]


@pytest.mark.parametrize(
    "secret",
    ["whsec_c2hvcnQ=", "correct horse battery staple, and more", "whsec_" + "A" * 41, "CorrectHorseBatteryStaple123"],
)
def test_an_unusable_secret_is_named_but_not_quoted(secret):
    with pytest.raises(ConfigurationError, match="DOCFERRY_WEBHOOK_SECRET") as refusal:
        Signer(SecretStr(secret))
    assert secret not in refusal.value.message
