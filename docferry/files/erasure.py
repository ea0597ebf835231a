"""Deletes from a store what belonged to erased jobs."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from docferry.files import locations, sources
from docferry.files.intake.listing import is_within
from docferry.files.results.places import place_at
from docferry.files.results.receipts import Receipt, receipt_name
from docferry.files.store import FOLDERS, RESULTS, Store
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


def delete_old_versions(store: Store, erased: Iterable[ErasedFiles]) -> None:
    """A versioned bucket only hides what is deleted. This removes all that it hides in the store's own folders.

    An erased job's source may have been deleted long ago, under a name that the ledger no longer has.
    """
    if not store.location.startswith("s3://"):
        return
    folders = {locations.join(store.location, name) for name in (*FOLDERS, RESULTS)}
    outs = {posixpath.dirname(files.folder) for files in erased if files.folder}
    folders |= {out for out in outs if not any(is_within(out, folder) for folder in folders)}
    with locations.reaching(store.location):
        for folder in folders:
            s3, path = locations.resolve(folder)
            bucket, _, prefix = f"{path}/".partition("/")
            try:
                hidden = list(_hidden_versions(s3, bucket, prefix))
            except OSError:
                # Not every login may list versions. A deletion's answer shows whether the bucket keeps any.
                probe = {"Bucket": bucket, "Key": f"{prefix}.docferry-probe"}
                s3.call_s3("put_object", **probe)
                if s3.call_s3("delete_object", **probe).get("DeleteMarker"):
                    raise
                return
            for key, version in hidden:
                s3.call_s3("delete_object", Bucket=bucket, Key=key, VersionId=version)


def _hidden_versions(s3: Any, bucket: str, prefix: str) -> Iterator[tuple[str, str]]:
    """The marker that hides a file comes last, so that an interruption brings no version back."""
    versions, markers, position = defaultdict(list), dict[str, str](), dict[str, str]()
    while True:
        page = s3.call_s3("list_object_versions", Bucket=bucket, Prefix=prefix, **position)
        markers |= {each["Key"]: each["VersionId"] for each in page.get("DeleteMarkers", ()) if each["IsLatest"]}
        for each in (*page.get("Versions", ()), *page.get("DeleteMarkers", ())):
            if not each["IsLatest"]:
                versions[each["Key"]].append(each["VersionId"])
        if not page["IsTruncated"]:
            break
        position = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if page.get(f"Next{name}")}
    return ((key, version) for key, marker in markers.items() for version in (*versions[key], marker))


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
