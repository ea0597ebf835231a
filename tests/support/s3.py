"""A real S3-protocol server on loopback. Import the `bucket` fixture to use it."""

import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from weakref import finalize

import boto3
import pytest

from tests.support.processes import Process, free_port
from tests.support.waiting import until


class Server(Process):
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        port = free_port()
        self.env_of_clients = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
        super().__init__(command, Path(self._folder.name, "s3.log"), os.environ | self.env_of_clients)
        finalize(self, self.teardown)
        until(lambda: "Running on" in self.logs() or not self.ready())
        assert self.ready(), self.logs()


# One for each test process, since fsspec keeps its S3 client, and with it the endpoint.
server = cache(Server)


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

    def keys(self, prefix=""):
        """Without docferry's bookkeeping."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", ()) if "/.docferry" not in each["Key"]]


@pytest.fixture
def bucket(monkeypatch):
    """An empty bucket. This process, and those that it starts, know no other endpoint and no real credentials."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")):
            monkeypatch.delenv(name)
    for name, value in server().env_of_clients.items():
        monkeypatch.setenv(name, value)
    return Bucket()
