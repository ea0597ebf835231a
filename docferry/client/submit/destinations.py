"""Where a result goes in the output folder, and what lies there already."""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from docferry.client.submit.inspection import Inspected
from docferry.client.submit.submission import Submission, scoped_id
from docferry.client.submit.wants import Output, Want
from docferry.errors import OutputConflict
from docferry.files import locations
from docferry.files.intake.listing import is_within, real_location
from docferry.files.intake.source import output_name
from docferry.files.paid import Order, Paid, find_paid
from docferry.files.results.receipts import Receipt
from docferry.model.account import Account


@dataclass(frozen=True, slots=True)
class Destination:
    # The order names the result that is wanted, and its path in the output folder.
    order: Order
    paid: Paid


def choose_destination(submission: Submission, inspected: Inspected, want: Want) -> Destination:
    """Refuses an output that the account can't make, or that would replace too much."""
    source, document, output, folder = inspected.source, inspected.document, want.output, submission.folder
    account = submission.account
    account.accepts.check(account.name, document.format, document.size, output.parameters)
    wanted = Receipt.wanted(account.service, document.sha256, output.identity, want.terms.tenant_id)
    names = output_name(source, output.parameters, output.zip)
    within = subfolder(submission, want, source.name, document.sha256)
    plain, distinct = posixpath.join(within, names.plain), posixpath.join(within, names.distinct)
    name, other = (distinct, plain) if names.contested else (plain, distinct)
    # A namesake may have come or gone since this source was converted. Its result keeps the name that it got.
    if (earlier := folder.receipt_at(other, wanted)) and not (names.contested and earlier.differs_from(wanted)):
        own = folder.receipt_at(name, wanted)
        name = name if own and not own.differs_from(wanted) else other
    order = Order(account.id, wanted, name, is_folder=output.parameters.to == "markdown" and not output.zip)
    paid = find_paid(order, store=submission.kept, folder=folder)
    if paid.finding.state == "conflict" and submission.overwrite:
        if is_within(real_location(source.location), place := locations.join(folder.real_location, name)):
            message = "Replacing $path would destroy the source. Choose another folder."
            raise OutputConflict(message, field="out", facts={"path": place})
        if refusal := folder.refusal_to_replace(name, wanted):
            raise refusal
    return Destination(order, paid)


def subfolder(submission: Submission, want: Want, name: str, sha256: str) -> str:
    """What a result's name starts with. Only a folder in the store has subfolders."""
    if submission.subfolder is not None:
        return submission.subfolder
    account, tenant = submission.account, want.terms.tenant
    if want.key is None:
        return f"{submission.ledger_id}-{request_folder(account, tenant, [name, sha256], [want.output])}"
    return f"{submission.ledger_id}-{scoped_id(account, tenant, 'key', want.key)}"


def request_folder(account: Account, tenant: str | None, contents: Sequence[str], wanted: Sequence[Output]) -> str:
    """Names a folder in the store after each source's name and hash. The ledger's id goes before this."""
    identities = sorted({each.identity_text for each in wanted})
    return scoped_id(account, tenant, "request", json.dumps([contents, identities]))
