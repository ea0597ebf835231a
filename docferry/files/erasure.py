"""Deletes from a store what belonged to erased jobs."""

from docferry.files import locations, sources
from docferry.files.intake.listing import is_within
from docferry.files.results.places import place_at
from docferry.files.results.receipts import Receipt, receipt_name
from docferry.files.store import Store
from docferry.model.erasure import ErasedFiles


def delete_files(store: Store, files: ErasedFiles, ledger_id: str) -> bool:
    """Returns False, and deletes nothing, if they lie in another store."""
    if not all(is_within(location, store.location) for location in (files.source, files.folder) if location):
        return False
    for kept in store.results(files.account, files.conversion) if files.generation else ():
        if kept.proof.generation <= (files.generation or 0):
            store.release(kept, ledger_id)
    if files.source:
        sources.delete(files.source)
    if files.job and not files.result_in_use:
        with locations.reaching(store.location):
            store.workspaces.tidy(files.job)
            if files.folder and files.target:
                _delete_result(files, files.job, files.folder, files.target)
    return True


def _delete_result(files: ErasedFiles, job_id: str, folder: str, target: str) -> None:
    parent, _, subfolder = folder.rpartition("/")
    place = place_at(parent)
    place.workspaces.tidy(job_id)
    # A result that was rejected, or found its name taken, lies beside the target with the job's id in its name.
    beside = (f"{subfolder}/{name}" for name in place.names_in(subfolder) if f"-{job_id[:8]}" in name)
    for name in (target, *beside):
        receipt = Receipt.parse(place.read(receipt_name(name)))
        if receipt and receipt.conversion != files.conversion:
            # Another job has delivered to a name that this one never got to use.
            continue
        # The receipt goes first, since it is found by the result's name.
        locations.delete_file(locations.join(parent, receipt_name(name)))
        locations.delete_tree(locations.join(parent, name))
    if not files.folder_in_use:
        locations.delete_tree(folder)
