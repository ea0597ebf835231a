"""Makes output folders, but never on the bare mount point of a drive that has dropped out."""

import os
from pathlib import Path

from docferry import storage
from docferry.errors import StorageUnavailable
from docferry.ledger import Ledger
from docferry.results.folder import OutputFolder, host_marker
from docferry.results.receipts import BOOKKEEPING


def prepare_output(ledger: Ledger, folder: OutputFolder) -> None:
    location = folder.location
    if storage.is_local(location) and not os.path.isdir(storage.join(location, BOOKKEEPING)):
        path = Path(location).resolve()
        lineage = [str(each) for each in (path, *path.parents)]
        mounted = [each for each in lineage if os.path.ismount(each)]
        if gone := ledger.jobs.note_mounts(host_marker(), mounted).intersection(lineage).difference(mounted):
            raise StorageUnavailable(
                f"{max(gone)} was a mounted drive, and isn't now. Mount it. If results are meant to go to this disk, "
                f"make the folder {storage.join(location, BOOKKEEPING)} yourself.",
                field="out",
            )
    folder.prepare()
