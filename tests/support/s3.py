"""An S3-protocol server on loopback: moto's, or Ceph's with S3_SERVER=ceph. Import the `bucket` fixture to use it."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from uuid import uuid4
from weakref import finalize

import boto3
import pytest

from tests.support.processes import Process, free_port, is_listening
from tests.support.waiting import PATIENCE, until

# Canaries, like the stack's API key.
ACCESS_KEY, SECRET_KEY = "s3-login-canary-51c8", "s3-secret-canary-e03a"


def _env_of_clients(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


class Moto(Process):
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        port = free_port()
        self.env_of_clients = _env_of_clients(port)
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
        super().__init__(command, Path(self._folder.name, "s3.log"), os.environ | self.env_of_clients)
        finalize(self, self.teardown)
        until(lambda: "Running on" in self.logs() or not self.ready())
        assert self.ready(), self.logs()


class Ceph(Process):
    """Ceph's object gateway, over a cluster of one monitor and one disk that is held in memory."""

    def __init__(self):
        assert shutil.which("radosgw"), "Install Ceph: apt-get install radosgw ceph-mon ceph-osd"
        self._folder = tempfile.TemporaryDirectory()
        folder, port, disk = Path(self._folder.name), free_port(), str(uuid4())
        self.env_of_clients = _env_of_clients(port)
        config = Path(__file__).with_name("ceph.conf").read_text()
        (folder / "ceph.conf").write_text(config.format(folder=folder, id=uuid4(), monitor=free_port(), gateway=port))
        (folder / "osd").mkdir()
        env = {"PATH": os.defpath, "CEPH_CONF": str(folder / "ceph.conf")}

        def run(*command):
            subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL, timeout=2 * PATIENCE)

        def start(*command):
            finalize(self, Process([*command, "-d"], folder / f"{command[0]}.log", env).teardown)

        run("ceph-mon", "--id", "a", "--mkfs")
        start("ceph-mon", "--id", "a")
        run("ceph", "osd", "new", disk)
        run("ceph-osd", "--id", "0", "--mkfs", "--osd-uuid", disk)
        start("ceph-osd", "--id", "0")
        login = ["--access-key", ACCESS_KEY, "--secret-key", SECRET_KEY]
        run("radosgw-admin", "user", "create", "--uid", "tests", "--display-name", "tests", *login)
        super().__init__(["radosgw", "-d"], folder / "radosgw.log", env)
        finalize(self, self.teardown)
        until(lambda: is_listening(port) or not self.ready())
        assert self.ready(), self.logs()


# One for each test process, since fsspec keeps its S3 client, and with it the endpoint.
server = cache({"moto": Moto, "ceph": Ceph}[os.environ.get("S3_SERVER", "moto")])


class Bucket:
    """Looks at the store through boto3, and so shares no cache with the code under test."""

    def __init__(self):
        self.name = f"test-{os.urandom(6).hex()}"
        self.url = f"s3://{self.name}"
        self.client = boto3.client("s3")
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def remove(self):
        for each in self.client.list_objects_v2(Bucket=self.name).get("Contents", ()):
            self.delete(each["Key"])
        self.client.delete_bucket(Bucket=self.name)

    def keys(self, prefix=""):
        """Without docferry's bookkeeping."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", ()) if "/.docferry" not in each["Key"]]


@pytest.fixture
def bucket(monkeypatch, tmp_path_factory):
    """An empty bucket. This process, and those that it starts, know no other endpoint and no real credentials."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")):
            monkeypatch.delenv(name)
    for name, value in server().env_of_clients.items():
        monkeypatch.setenv(name, value)
    # Workspaces are named for their jobs, and tests that run side by side have jobs with the same id.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("work")))
    return Bucket()
