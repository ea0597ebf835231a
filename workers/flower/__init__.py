"""Flower, with a Conversions page and docferry's metrics. It runs as a child process, so this is light to import."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from docferry.errors import ConfigurationError
from docferry.local import listening
from docferry.local.listening import FLOWER_PORT, LOOPBACK, url_of
from docferry.local.processes import Child, python_module
from docferry.settings import Settings


def listen(host: str, port: int, settings: Settings) -> socket.socket:
    """Left to itself, Flower would listen on every interface, with no password."""
    return listening.listen(host, port, guard="DOCFERRY_FLOWER_PASSWORD", guarded=bool(settings.flower_password))


@contextmanager
def running(settings: Settings, port: int) -> Iterator[str]:
    """Flower on loopback. Yields its address, which has a free port if the default one is taken."""
    try:
        listener = listen(LOOPBACK, port, settings)
    except ConfigurationError:
        if port != FLOWER_PORT:
            raise
        listener = listen(LOOPBACK, 0, settings)
    address = url_of(listener)
    with serving(settings, listener):
        yield address


@contextmanager
def serving(settings: Settings, listener: socket.socket, url_prefix: str = "") -> Iterator[Child]:
    """Hands the socket to a child that never outlives this process. Early requests wait until the child is ready."""
    secrets = {"DOCFERRY_REDIS_URL": settings.redis_url, "DOCFERRY_FLOWER_PASSWORD": settings.flower_password}
    environment = os.environ | {"DOCFERRY_HOME": str(settings.home), "DOCFERRY_PREFIX": settings.prefix}
    environment |= {name: secret.get_secret_value() if secret else "" for name, secret in secrets.items()}
    with listener:
        command = python_module("docferry.workers.flower", listener.fileno(), url_prefix)
        child = Child(command, env=environment, pass_fds=[listener.fileno()])
    try:
        yield child
    finally:
        # It keeps nothing that a warm shutdown would save.
        child.end()
