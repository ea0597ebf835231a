"""Keeps a worker's store within its limit, and tells the ledger whether it can take more."""

import logging
import time
from collections.abc import Sequence

from docferry.client.erasure import delete_erased_files
from docferry.errors import StorageUnavailable
from docferry.files import locations
from docferry.files.store import Store
from docferry.ledger import Ledger
from docferry.model.store import StoreReport
from docferry.settings import Settings
from docferry.workers.loop import Loop

log = logging.getLogger("docferry.worker")

# A store that nothing has changed is still measured this often, since others use its disk too.
MEASURE_ANYWAY = 60
# Measuring reads the whole listing, so it rests for this many times as long. But it also deletes erased results.
PAUSE_FACTOR, LONGEST_PAUSE = 50, 30
SWEEP_EVERY = 3600
# A submitter records its job within seconds of storing the file.
ORPHAN_AFTER = 86400


def tidy_results(store: Store, ledger: Ledger) -> StoreReport:
    try:
        return store.tidy(ledger.stores.ledger_id(), ledger.stores.uses)
    except StorageUnavailable as error:
        return store.out_of_order(error)


def sweep_orphans(store: Store, ledger: Ledger) -> None:
    """Deletes what this ledger's killed submitters and workers left."""
    folder, own = locations.join(store.location, "sources"), f"{ledger.stores.ledger_id()}-"
    with locations.reaching(store.location):
        store.workspaces.tidy()
        ages = {name: time.time() - locations.modified_at(each) for name, each in locations.list_files(folder).items()}
    old = {name for name, age in ages.items() if age > ORPHAN_AFTER and name.startswith(own)}
    for name in old - ledger.stores.sources_in_use() if old else ():
        locations.delete_file(locations.join(folder, name))


class Housekeeping(Loop):
    def __init__(self, settings: Settings, ledger: Ledger, accounts: Sequence[str]) -> None:
        super().__init__(ledger, "store")
        self._store, self._accounts = Store(settings), accounts
        # Nothing is said of the store until it has been measured.
        self._report: StoreReport | None = None
        self._changes: int | None = None
        self._measured_at = self._paused_until = self._next_sweep = 0.0

    def round(self) -> float:
        earlier, now = self._report, time.monotonic()
        changes = self._tell_ledger(earlier) if earlier else None
        stale = not earlier or earlier.trouble or changes != self._changes or now > self._measured_at + MEASURE_ANYWAY
        if stale and now >= self._paused_until:
            delete_erased_files(self.ledger, self._store)
            self._report = tidy_results(self._store, self.ledger)
            self._changes, self._measured_at = changes, time.monotonic()
            self._paused_until = self._measured_at + min(PAUSE_FACTOR * (self._measured_at - now), LONGEST_PAUSE)
            if self._report.trouble and not (earlier and earlier.trouble):
                log.warning("The store can take no more: %s", self._report.trouble)
            self._tell_ledger(self._report)
        if now >= self._next_sweep:
            self._next_sweep = now + SWEEP_EVERY
            sweep_orphans(self._store, self.ledger)
        return 1

    def _tell_ledger(self, report: StoreReport) -> int:
        return self.ledger.stores.report(self._store.id, report, self._accounts)
