"""Keeps a worker's store within its limit, and tells the ledger whether it can take more."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from docferry.client.erasure import delete_erased_files
from docferry.errors import StorageUnavailable
from docferry.files import locations
from docferry.files.store import KeptResult, Store
from docferry.ledger import Ledger
from docferry.model.store import StoreReport
from docferry.settings import Settings
from docferry.workers.loop import Loop

log = logging.getLogger("docferry.worker")

# A store that nothing has changed is still measured this often, since others use its disk too.
MEASURE_ANYWAY = 60
# Measuring reads the whole listing, so it takes at most one part in this many of the time.
PAUSE_FACTOR = 50
SWEEP_EVERY = 3600
# A submitter records its job within seconds of storing the file.
ORPHAN_AFTER = 86400


def tidy_results(store: Store, ledger: Ledger) -> StoreReport:
    try:
        results = store.results()
        discarded = ledger.stores.discarded([name for kept in results for name in _names(kept)])
        staying = []
        for kept in results:
            if discarded.isdisjoint(_names(kept)):
                staying.append(_with_delivery(kept, store, ledger))
            else:
                store.delete(kept)
        return store.report(store.evict(staying))
    except StorageUnavailable as error:
        return replace(store.report([]), trouble=error.message)


def _names(kept: KeptResult) -> list[str]:
    parts = (kept.proof.remote_id, f"generation-{kept.proof.generation}")
    return [f"{kept.account}/{kept.conversion}/{part}" for part in parts]


def _with_delivery(kept: KeptResult, store: Store, ledger: Ledger) -> KeptResult:
    """Another host may have delivered the result, from a copy of its own."""
    conversion = None if kept.delivered_at else ledger.stores.conversion(kept.account, kept.conversion)
    if conversion and conversion.delivered and conversion.remote_id == kept.proof.remote_id:
        store.mark_delivered(kept)
        return replace(kept, delivered_at=time.time())
    return kept


def sweep_orphans(store: Store, ledger: Ledger, retention: float) -> None:
    """Deletes what killed submitters and workers left. Another ledger's uploads get the whole retention time."""
    folder, own = locations.join(store.location, "sources"), f"{ledger.stores.ledger_id()}-"
    with locations.reaching(store.location):
        store.workspaces.tidy()
        ages = {name: time.time() - locations.modified_at(each) for name, each in locations.list_files(folder).items()}
    old = {name for name, age in ages.items() if age > retention or (age > ORPHAN_AFTER and name.startswith(own))}
    for name in old - ledger.stores.sources_in_use() if old else ():
        locations.delete_file(locations.join(folder, name))


class Housekeeping(Loop):
    def __init__(self, settings: Settings, ledger: Ledger, accounts: Sequence[str]) -> None:
        super().__init__(ledger, "store")
        self._store, self._accounts = Store(settings), accounts
        self._retention = settings.retention_days * 86400
        self._report = self._store.report([])
        self._changes: int | None = None
        self._measured_at = self._paused_until = self._next_sweep = 0.0

    def round(self) -> float:
        changes, now = self._tell_ledger(), time.monotonic()
        stale = changes != self._changes or self._report.trouble or now > self._measured_at + MEASURE_ANYWAY
        if stale and now >= self._paused_until:
            delete_erased_files(self.ledger, self._store)
            earlier, self._report = self._report, tidy_results(self._store, self.ledger)
            self._changes, self._measured_at = changes, time.monotonic()
            self._paused_until = self._measured_at + PAUSE_FACTOR * (self._measured_at - now)
            if self._report.trouble and not earlier.trouble:
                log.warning("The store can take no more: %s", self._report.trouble)
            self._tell_ledger()
        if now >= self._next_sweep:
            self._next_sweep = now + min(SWEEP_EVERY, self._retention)
            sweep_orphans(self._store, self.ledger, self._retention)
        return 1

    def _tell_ledger(self) -> int:
        return self.ledger.stores.report(self._store.id, self._report, self._accounts)
