from contextlib import ExitStack

import pytest
import trustme

from tests.support.processes import RedisServer
from tests.support.stack import REDIS_PASSWORD


@pytest.fixture
def new_redis(tmp_path):
    """Starts another Redis, with those options."""
    with ExitStack() as servers:

        def start(*options):
            folder = tmp_path / f"redis-{len(list(tmp_path.glob('redis-*')))}"
            server = RedisServer(folder, *options, password=REDIS_PASSWORD)
            servers.callback(server.teardown)
            return server

        yield start


@pytest.fixture
def certificates(tmp_path):
    """A folder with `ca.pem`, `own.pem` (a key and its certificate for 127.0.0.1) and an unrelated `other-ca.pem`."""
    (folder := tmp_path / "tls+files").mkdir()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    return folder


@pytest.fixture
def tls_options(certificates):
    """For a server that demands a certificate of its clients too."""
    own, authority = certificates / "own.pem", certificates / "ca.pem"
    return ["--tls-cert-file", own, "--tls-key-file", own, "--tls-ca-cert-file", authority]


@pytest.fixture
def tls_query(certificates):
    own = certificates / "own.pem"
    return f"ssl_ca_certs={certificates / 'ca.pem'}&ssl_certfile={own}&ssl_keyfile={own}"
