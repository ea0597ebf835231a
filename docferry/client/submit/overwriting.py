"""`overwrite` never moves aside what the same call reports as already there."""

from collections.abc import Iterable, Iterator

from docferry.client.submit.candidates import Candidate, Offered
from docferry.errors import OutputConflict
from docferry.files import locations
from docferry.files.results.folder import OutputFolder


def spare_results(folder: OutputFolder, offered: Iterable[Offered]) -> Iterator[Offered]:
    """What was moved to a destination may prove to be a later source's result, so what would replace it comes last."""
    owners: dict[str | None, str] = {}
    last: list[Candidate] = []
    for each in offered:
        if not isinstance(each, Candidate):
            yield each
        elif each.found == "conflict" and not folder.is_as_delivered(each.job["target"]):
            last.append(each)
        else:
            if each.found == "there":
                owners[each.output_place] = each.job["name"]
            yield _sparing(each, owners)
    yield from (_sparing(each, owners) for each in last)


def _sparing(candidate: Candidate, owners: dict[str | None, str]) -> Candidate:
    job = candidate.job
    if candidate.found == "conflict" and (owner := owners.get(job["place"])):
        message = "$path is the result of $owner. Move it, or choose another folder."
        facts = {"path": locations.join(job["out"], job["target"]), "owner": owner}
        candidate.conflict, job["overwrite"] = OutputConflict(message, field="out", facts=facts).to_stored(), None
    return candidate
