"""A worker's answer to `docferry doctor`: who it is, and how its keys and the store look from where it runs."""

import os
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import lru_cache
from socket import gethostname
from typing import Any

from celery import Celery
from celery.worker.control import inspect_command

from docferry import providers
from docferry.conversion import Trouble
from docferry.errors import DocferryError, StorageUnavailable
from docferry.files import locations
from docferry.model.account import Account
from docferry.settings import Settings

COMMAND = "docferry_checkup"
UNPROVED = {"scope": "unproved"}
_REQUEST_SECONDS = 5


def install(app: Celery, settings: Settings, siblings: int) -> None:
    """`siblings` is how many workers its supervisor runs, so that the doctor can tell when one is missing."""
    accounts = settings.accounts_with_keys()

    # Commands run in the worker's event loop, which must never wait for a disk or a service.
    # So the first question starts the checks, and the doctor asks again until they have ended.
    @lru_cache(maxsize=8)
    def checks(store: str, probe: str) -> Future[dict[str, Any]]:
        def run() -> None:
            keys = {account.id: key_trouble(account) for account in accounts}
            outcome.set_result({"keys": keys, "store": _store_trouble(store, probe)})

        outcome: Future[dict[str, Any]] = Future()
        threading.Thread(target=run, name="checkup", daemon=True).start()
        return outcome

    def checkup(state: Any, store: str | None = None, probe: str = "") -> dict[str, Any]:
        """Describe this worker. Given a store, also check that and the API keys."""
        outcome = checks(store, probe) if store else None
        return {
            "host": gethostname(),
            "pid": os.getpid(),
            "supervisor": os.getppid(),
            "supervised": siblings,
            "queues": list(app.amqp.queues.consume_from),
            "checks": outcome.result() if outcome and outcome.done() else None,
        }

    inspect_command(name=COMMAND)(checkup)


def key_trouble(account: Account) -> dict[str, Any] | None:
    """Makes the free request. Only a 2xx proves a key: some providers ask nothing, or make do with a 404."""
    answers: list[str] = []
    try:
        providers.connect(account, _REQUEST_SECONDS, answers.append).running([])
    except Trouble as trouble:
        return trouble.to_stored()
    except DocferryError as error:
        return Trouble.of(error).to_stored()
    return None if any(status.startswith("2") for status in answers) else UNPROVED


@contextmanager
def probe_in(store: str) -> Iterator[str]:
    """Leaves a file in the store while the block runs, and yields its id."""
    probe = os.urandom(8).hex()
    filesystem, path = locations.resolve(_location(store, probe))
    with locations.reaching(store):
        if locations.is_local(store):
            locations.make_folder(store)
        filesystem.pipe_file(path, b"Left by docferry doctor. Safe to delete.\n")
    try:
        yield probe
    finally:
        with suppress(StorageUnavailable), locations.reaching(store):
            filesystem.rm_file(path)


def _store_trouble(store: str, probe: str) -> str | None:
    """A job names its source as the submitter spelled it, so this worker's own DOCFERRY_STORE doesn't count."""
    try:
        with locations.reaching(store):
            try:
                locations.open_read(_location(store, probe)).close()
            except FileNotFoundError:
                return f"{gethostname()} doesn't see the file that was just left in {store}."
        with probe_in(store):
            return None
    except DocferryError as error:
        return error.message


def _location(store: str, probe: str) -> str:
    if not re.fullmatch("[0-9a-f]{16}", probe):
        raise DocferryError("That isn't a probe's id.")
    return locations.join(store, f".doctor-{probe}")
