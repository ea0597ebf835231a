"""Erasing: first the records, and then the files that the ledger lists as left over, so it can stop at any point."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from docferry.errors import StorageUnavailable
from docferry.files import locations
from docferry.files.erasure import delete_files, delete_old_versions
from docferry.files.store import Store
from docferry.ledger import Ledger
from docferry.model.erasure import TORN_LOGS, ErasedFiles
from docferry.model.reports import ErasureReport

log = logging.getLogger("docferry")


def erase(ledger: Ledger, *, jobs: Sequence[str] = (), tenant_id: str | None = None) -> dict[str, Any]:
    store, erasure = Store(ledger.settings), ledger.erasures.erase(jobs, tenant_id)
    erasure.pending, unsettled = delete_erased_files(ledger, store)
    if unsettled:
        time.sleep(unsettled)
        erasure.pending, _ = delete_erased_files(ledger, store)
    # Any other Redis is its operator's to rewrite.
    if tenant_id and ledger.connection.address.embedded:
        ledger.erasures.rewrite_log()
        locations.delete_tree(str(ledger.settings.home / "redis" / TORN_LOGS))
    return ErasureReport.of(erasure).model_dump()


def delete_erased_files(ledger: Ledger, store: Store) -> tuple[int, float]:
    """Returns how many entries this host can't delete, and in how many seconds others must be deleted again."""
    listed, settles_in, deleted = 0, 0, list[ErasedFiles]()
    while entries := ledger.erasures.files(start=listed):
        ledger.erasures.recall_messages(entries)
        listed, ledger_id = listed + len(entries), ledger.stores.ledger_id()
        for files in entries:
            settles_in = max(settles_in, files.settles_in)
            with suppress(StorageUnavailable):
                if delete_files(store, files, ledger_id):
                    deleted.append(files)
    try:
        if deleted:
            delete_old_versions(store, deleted)
    except StorageUnavailable as error:
        log.warning("Erased files may survive as old versions. %s", error)
        deleted = []
    ledger.erasures.done([files for files in deleted if not files.settles_in])
    return listed - len(deleted), settles_in / 1000
