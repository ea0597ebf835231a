"""Starting finished jobs again. Like a submit, a retry first looks for a payment that the ledger doesn't know of."""

from collections.abc import Iterable
from itertools import islice

from docferry.client.mounts import prepare_output
from docferry.files.paid import Order, find_paid
from docferry.files.results.folder import OutputFolder, host_marker
from docferry.files.store import Store
from docferry.ledger import Ledger
from docferry.ledger.jobs import Outcome, Proofs
from docferry.model.job import ANYONE, JobRecord


def look_for_payments(ledger: Ledger, jobs: Iterable[JobRecord]) -> Proofs:
    """It changes nothing, so a quote can ask it too."""
    services = {account.id: account.service for account in ledger.reports.accounts()}
    store, folders, proofs = Store.at_hand(ledger.settings), dict[str, OutputFolder](), {}
    for job in jobs:
        folder = folders.setdefault(job.out, OutputFolder.of(job))
        proofs[job.id] = find_paid(Order.of(job, services[job.account]), store=store, folder=folder).proof
    return proofs


def retry(ledger: Ledger, proofs: Proofs, pay: bool, redo: bool = False) -> list[Outcome]:
    # The jobs of one call have one output folder.
    for job in ledger.reports.each_job(islice(proofs, 1)):
        prepare_output(ledger, OutputFolder.of(job))
    reporter = ANYONE if ledger.reports_charges else None
    return list(ledger.jobs.retry(proofs, pay=pay, redo=redo, marker=host_marker(), reporter=reporter))
