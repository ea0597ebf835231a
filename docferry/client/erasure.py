"""Erasing: first the records, and then the files that the ledger lists as left over, so it can stop at any point."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from docferry.errors import StorageUnavailable
from docferry.files.erasure import delete_files
from docferry.files.store import Store
from docferry.ledger import Ledger
from docferry.model.reports import ErasureReport


def erase(ledger: Ledger, *, jobs: Sequence[str] = (), tenant_id: str | None = None) -> dict[str, Any]:
    store, erasure = Store(ledger.settings), ledger.erasures.erase(jobs, tenant_id)
    erasure.pending, unsettled = delete_erased_files(ledger, store)
    if unsettled:
        time.sleep(unsettled)
        erasure.pending, _ = delete_erased_files(ledger, store)
    # Any other Redis is its operator's to rewrite.
    if tenant_id and ledger.connection.address.embedded:
        ledger.erasures.rewrite_log()
    return ErasureReport.of(erasure).model_dump()


def delete_erased_files(ledger: Ledger, store: Store) -> tuple[int, float]:
    """Returns how many entries this host can't delete, and in how many seconds others must be deleted again."""
    left = unreached = settles_in = 0
    while entries := ledger.erasures.files(start=left):
        ledger.erasures.recall_messages(entries)
        done, ledger_id = [], ledger.stores.ledger_id()
        for files in entries:
            deleted = False
            with suppress(StorageUnavailable):
                deleted = delete_files(store, files, ledger_id)
            unreached += not deleted
            settles_in = max(settles_in, files.settles_in)
            if deleted and not files.settles_in:
                done.append(files)
        ledger.erasures.done(done)
        left += len(entries) - len(done)
    return unreached, settles_in / 1000
