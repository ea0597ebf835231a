"""Makes output folders, but never on the bare mount point of a drive that has dropped out."""

import os
from pathlib import Path

from docferry.errors import StorageUnavailable
from docferry.files import locations
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.files.results.receipts import BOOKKEEPING
from docferry.ledger import Ledger


def prepare_output(ledger: Ledger, folder: OutputFolder) -> None:
    location = folder.location
    if locations.is_local(location) and not os.path.isdir(locations.join(location, BOOKKEEPING)):
        path = Path(location).resolve()
        lineage = [str(each) for each in (path, *path.parents)]
        mounted = [each for each in lineage if os.path.ismount(each)]
        if gone := ledger.jobs.note_mounts(host_marker(), mounted).intersection(lineage).difference(mounted):
            raise StorageUnavailable(
                f"{max(gone)} was a mounted drive, and isn't now. Mount it. If results are meant to go to this disk, "
                f"make the folder {locations.join(location, BOOKKEEPING)} yourself.",
                field="out",
            )
    folder.prepare()
